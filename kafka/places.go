package kafka

import (
	"encoding/json"
	"math"
	"slices"

	"github.com/daybook/daybook"
)

// maxPlaces is how many topics a cursor remembers. One that it has forgotten gets all
// history again.
const maxPlaces = 16

// A place is how far one topic has come.
type place struct {
	Topic string `json:"topic"`
	// Found says that the topic has been seen, and that the next three fields describe it.
	Found   bool   `json:"found,omitempty"`
	Cluster string `json:"cluster,omitempty"`
	// ID is empty before Kafka 2.8.
	ID string `json:"id,omitempty"`
	// Records is how many records the topic had taken when it was sent the event after
	// Begin. Each later event adds at least one, so a topic with fewer has lost some.
	Records int64  `json:"records,omitempty"`
	Begin   uint64 `json:"begin,omitempty"`
	// Seq is the last event that the topic has. The cursor holds it for the current topic.
	Seq uint64 `json:"seq,omitempty"`
}

// is reports whether the place is that of a topic in a cluster.
func (p place) is(t topicInfo) bool {
	if p.ID != "" && t.id != "" {
		return p.Topic == t.name && p.ID == t.id
	}
	return p.Found && p.Topic == t.name && p.Cluster == t.cluster
}

// leastRecords is how many records the topic must have taken by now.
func (p place) leastRecords() int64 { return p.Records + int64(p.Seq-min(p.Begin, p.Seq)) }

// beginAfter returns the place of a topic whose next event is the one after seq.
func beginAfter(seq uint64, t topicInfo, records int64) place {
	return place{Topic: t.name, Found: true, Cluster: t.cluster, ID: t.id, Records: records, Begin: seq, Seq: seq}
}

// places is what the cursor's note holds: the topic that the cursor stands for, and then
// earlier ones. Those hold nothing live, since the archives can serve them.
type places struct {
	Journal string  `json:"journal"`
	Topics  []place `json:"topics"`
}

// placesOf has no topics for a cursor without a usable note, such as one from release 1.
func placesOf(state daybook.CursorState, info daybook.Info) places {
	var ps places
	if json.Unmarshal([]byte(state.Note), &ps) != nil || len(ps.Topics) == 0 {
		return places{Journal: info.Journal}
	}
	ps.Topics[0].Seq = state.Seq
	if ps.Journal != info.Journal {
		// The note is from before a fork, so no topic has this journal's later events.
		shared := sharedWith(info, ps.Journal)
		for i := range ps.Topics {
			at := &ps.Topics[i]
			at.Seq = min(at.Seq, shared)
			at.Begin = min(at.Begin, at.Seq)
		}
		ps.Journal = info.Journal
	}
	return ps
}

// sharedWith returns the seq up to which the events of a journal are also those of info's.
func sharedWith(info daybook.Info, journal string) uint64 {
	if journal == info.Journal {
		return math.MaxUint64
	}
	for _, a := range info.Ancestors {
		if a.Journal == journal {
			return a.Event
		}
	}
	return 0
}

// with returns the cursor's state once it stands for current. The places that replaced
// matches are forgotten.
func (ps places) with(current place, replaced func(place) bool) daybook.CursorState {
	seq := current.Seq
	current.Seq = 0
	ps.Topics = slices.Insert(slices.DeleteFunc(slices.Clone(ps.Topics), replaced), 0, current)
	ps.Topics = ps.Topics[:min(len(ps.Topics), maxPlaces)]
	note, _ := json.Marshal(ps) // strings and numbers cannot fail
	return daybook.CursorState{Seq: seq, Note: string(note)}
}

// aim returns the state from which to publish to a topic, as far as its name can tell.
func aim(state daybook.CursorState, info daybook.Info, topic string) daybook.CursorState {
	ps := placesOf(state, info)
	named := func(p place) bool { return p.Topic == topic }
	switch i := slices.IndexFunc(ps.Topics, named); {
	case state.Manual, len(ps.Topics) == 0 && state.Seq == 0:
		// The seq is meant for this topic, and has overwritten that of the one before.
		ps.Topics = ps.Topics[min(1, len(ps.Topics)):]
		return ps.with(place{Topic: topic, Seq: state.Seq}, named)
	case len(ps.Topics) == 0:
		return state
	case i < 0:
		return ps.with(place{Topic: topic}, named)
	default:
		return ps.with(ps.Topics[i], func(p place) bool { return p == ps.Topics[i] })
	}
}
