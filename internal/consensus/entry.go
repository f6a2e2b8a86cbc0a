package consensus

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/daybook/daybook/internal/cursor"
	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot"
)

// An entry's first byte is its kind. A node passes over a kind from firstOptional on that it does not
// know. It does not accept any other that it does not know, so a leader must not propose a new one before
// every member has been upgraded.
const (
	// inputsKind has the positions before and after some input records, and then those.
	inputsKind = 1
	// cursorKind has a request, in JSON.
	cursorKind    = 2
	firstOptional = 128

	pointSize = 24
)

// ErrUnknownEntry means that the leader runs a later release, and has used something that is new in it.
var ErrUnknownEntry = errors.New("the leader has sent a kind of entry that this release does not know: upgrade this node")

var le = binary.LittleEndian

// Inputs is consecutive input records, with the end of history before and after them. To's checksum of
// the events is what every node's machine must come to.
type Inputs struct {
	From, To snapshot.Point
	Records  []byte
}

// A request is a change that its proposer waits for.
type request struct {
	// Ticket is random, and tells the proposer's own request from all others.
	Ticket uint64         `json:"ticket"`
	Cursor *cursor.Change `json:"cursor,omitempty"`
	Roster *Roster        `json:"roster,omitempty"`
}

// An entry has at most one of these.
type entry struct {
	Inputs
	request
}

func (in Inputs) encode() []byte {
	b := append(make([]byte, 0, 1+2*pointSize+len(in.Records)), inputsKind)
	for _, p := range []snapshot.Point{in.From, in.To} {
		b = le.AppendUint32(le.AppendUint32(le.AppendUint64(le.AppendUint64(b, p.Input), p.Event), p.InputCRC), p.EventCRC)
	}
	return append(b, in.Records...)
}

func pointAt(b []byte) snapshot.Point {
	return snapshot.Point{Input: le.Uint64(b), Event: le.Uint64(b[8:]), InputCRC: le.Uint32(b[16:]), EventCRC: le.Uint32(b[20:])}
}

func (r request) encode() []byte {
	text, _ := json.Marshal(r) // numbers and strings always encode
	return text
}

func decode(raw *pb.Entry) (e entry, _ error) {
	data := raw.GetData()
	switch kind := raw.GetType(); {
	case kind == pb.EntryConfChange:
		change := new(pb.ConfChange)
		if err := errors.Join(proto.Unmarshal(data, change), json.Unmarshal(change.GetContext(), &e.request)); err != nil {
			return e, err
		}
		if e.Roster == nil || e.Roster.Version == 0 || e.Cursor != nil {
			return e, errors.New("a change of members has no valid list of them")
		}
		return e, e.Roster.Check()
	case kind != pb.EntryNormal:
		return e, ErrUnknownEntry
	case len(data) == 0 || data[0] >= firstOptional:
	case data[0] == inputsKind:
		if len(data) <= 1+2*pointSize {
			return e, errors.New("an entry of inputs is cut short")
		}
		e.Inputs = Inputs{From: pointAt(data[1:]), To: pointAt(data[1+pointSize:]), Records: data[1+2*pointSize:]}
	case data[0] == cursorKind:
		if err := json.Unmarshal(data[1:], &e.request); err != nil {
			return e, err
		}
		if e.Cursor == nil || e.Roster != nil {
			return e, errors.New("a change of a cursor names none")
		}
		return e, e.Cursor.Check()
	default:
		return e, ErrUnknownEntry
	}
	return e, nil
}

func hasInputs(raw *pb.Entry) bool {
	return raw.GetType() == pb.EntryNormal && len(raw.GetData()) > 0 && raw.GetData()[0] == inputsKind
}

// verify looks at an entry from the network before it is saved, since one that is saved must be applied.
func verify(raw *pb.Entry) error {
	e, err := decode(raw)
	if err != nil || e.Records == nil {
		return err
	}
	count := e.To.Input - e.From.Input
	if count > uint64(len(e.Records)) || !segment.WellFormed(e.Records, record.InputPrefix, int(count)) || segment.Checksum(e.From.InputCRC, e.Records) != e.To.InputCRC {
		return fmt.Errorf("the inputs from seq %d on fail their checksum", e.From.Input+1)
	}
	return nil
}

// InputsOf returns the inputs in some entries of a log.
func InputsOf(entries []*pb.Entry) (all []Inputs, _ error) {
	for _, raw := range entries {
		e, err := decode(raw)
		if err != nil {
			return nil, err
		}
		if e.Records != nil {
			all = append(all, e.Inputs)
		}
	}
	return all, nil
}
