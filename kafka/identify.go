package kafka

import (
	"context"
	"errors"
	"slices"

	"github.com/daybook/daybook"
)

// A move ends a stream whose cursor does not describe the topic that it has found. Nothing
// is sent to that topic until the cursor has the new state.
type move struct {
	to daybook.CursorState
	// why is for the log. It is empty if the cursor's seq was right.
	why string
}

func (*move) Error() string { return "the cursor is not yet that of this Kafka topic" }

// identify checks the cursor's state against the topic that c has found. It returns a
// [*move] if the state has to change. Whenever it is in doubt it chooses to send events
// again, since consumers drop repeats.
func (s *sender) identify(ctx context.Context, c *connection, ends []int64, errEnds error) error {
	state := daybook.CursorState{Seq: s.acked.Load(), Note: s.note}
	ps := placesOf(state, s.info)
	same := func(at place) bool { return at.is(c.topicInfo) || at.Topic == c.name && !at.Found }
	i := slices.IndexFunc(ps.Topics, same)
	provenByID := i >= 0 && c.id != "" && ps.Topics[i].ID == c.id

	if errEnds != nil && i == 0 && provenByID && slices.Max(ends) != unknownEnd {
		return nil // one partition that fails must not hold up the others
	} else if errEnds != nil {
		return errEnds
	}
	records := sum(ends)
	c.records = records
	begin := func(seq uint64, why string) error {
		return &move{ps.with(beginAfter(seq, c.topicInfo, records), same), why}
	}

	if len(ps.Topics) == 0 {
		if has, err := s.hasEventsThrough(ctx, c, ends, state.Seq); err != nil {
			return err
		} else if has {
			return begin(state.Seq, "")
		}
		return begin(0, "the cursor does not say which Kafka topic it is for, and nothing shows that this one has the earlier events, so it gets all history")
	}
	if i < 0 {
		return begin(0, "the Kafka topic was made again or is in another cluster, so it gets all history")
	}
	switch at := ps.Topics[i]; {
	case !at.Found:
		return begin(at.Seq, "")
	case records < at.leastRecords() && provenByID:
		return begin(min(at.Begin, at.Seq), "the Kafka topic has lost records that it acknowledged, so its events are sent again")
	case records < at.leastRecords():
		return begin(0, "the Kafka topic was made again or has lost records, so it gets all history")
	case i > 0, at.ID == "" && c.id != "":
		at.ID = c.id
		return &move{to: ps.with(at, same)}
	}
	return nil
}

// hasEventsThrough looks for evidence that a topic is the one that a cursor without a note
// was for. The newest records settle it, if they may be read. Otherwise the topic must
// have taken exactly one record for each event.
func (s *sender) hasEventsThrough(ctx context.Context, c *connection, ends []int64, seq uint64) (bool, error) {
	sawAny := false
	for partition, end := range ends {
		if end == 0 {
			continue
		}
		records, err := c.fetch(ctx, int32(partition), end-1)
		if err != nil && !errors.Is(err, errUnreadable) {
			return false, err
		}
		for _, record := range records {
			if p := readHeaders(record); min(p.Seq, sharedWith(s.info, p.Journal)) >= max(seq, 1) {
				return true, nil
			}
			sawAny = true
		}
	}
	return !sawAny && uint64(sum(ends)) == seq, nil
}
