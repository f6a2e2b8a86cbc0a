// Package pruned says where a journal's history begins once its oldest part has been deleted.
//
// That is kept in one small file, whose arrival is what makes a prune happen. From then on every segment before
// the start is out of the journal, whether or not it has been deleted yet. Any other segment that is missing is
// still damage.
package pruned

import (
	"errors"
	"fmt"
	"time"

	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/segment"
)

// A Start is the place after which a journal's history begins. The zero value is that of a whole history.
type Start struct {
	// Input and Event are the last that have been pruned, with the running checksums after them. An archived
	// snapshot holds the state there.
	Input, Event       uint64
	InputCRC, EventCRC uint32
	// InputFloor and EventFloor are where the first segments begin. Only whole segments are deleted, so these
	// may hold some pruned records too.
	InputFloor, EventFloor Floor
	// Nanos is the time of the last pruned input, Latest the latest time of them all, and At that of the prune.
	Nanos, Latest, At int64
}

// A Floor is the first seq of a log's first segment, and the running checksum before it.
type Floor struct {
	First uint64
	CRC   uint32
}

// The names of the two logs that can be pruned.
const (
	InputLog = "input"
	EventLog = "events"
)

// Any reports whether anything has been pruned.
func (s Start) Any() bool { return s.Input > 0 }

// Floor returns where a log's first segment begins.
func (s Start) Floor(log segment.Identity) segment.Position {
	switch {
	case !s.Any():
		return segment.Position{Next: log.Origin}
	case log.Name == InputLog:
		return segment.Position{Next: s.InputFloor.First, CRC: s.InputFloor.CRC}
	}
	return segment.Position{Next: s.EventFloor.First, CRC: s.EventFloor.CRC}
}

// CheckInput gives an [*Error] if an input has been pruned.
func (s Start) CheckInput(seq uint64) error {
	if s.Any() && seq <= s.Input {
		return s.Refuse(fmt.Sprintf("input %d", max(seq, 1)))
	}
	return nil
}

// CheckEvent gives an [*Error] if an event has been pruned.
func (s Start) CheckEvent(seq uint64) error {
	if max(seq, 1) <= s.Event {
		return s.Refuse(fmt.Sprintf("event %d", max(seq, 1)))
	}
	return nil
}

// Check is CheckInput or CheckEvent, as suits a log.
func (s Start) Check(log segment.Identity, seq uint64) error {
	if log.Name == InputLog {
		return s.CheckInput(seq)
	}
	return s.CheckEvent(seq)
}

// Refuse returns the error for something that lies before the start.
func (s Start) Refuse(what string) error {
	return &Error{Asked: what, FirstInput: s.Input + 1, FirstEvent: s.Event + 1}
}

// RefuseTime returns the error for a time that the pruned inputs reach.
func (s Start) RefuseTime() error {
	return s.Refuse("the time up to " + record.Time(s.Latest).Format(time.RFC3339Nano))
}

// Err is what every [*Error] matches.
var Err = errors.New("pruned") //nolint:errname // callers write pruned.Err

// An Error says that what was asked for has been pruned. Package daybook documents its fields.
type Error struct {
	Asked                  string
	FirstInput, FirstEvent uint64
}

func (e *Error) Error() string {
	return fmt.Sprintf("%s has been %v: history begins at input %d and event %d", e.Asked, Err, e.FirstInput, e.FirstEvent)
}

func (*Error) Unwrap() error { return Err }
