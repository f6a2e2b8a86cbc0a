package digest

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/daybook/daybook/internal/cores"
	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/segment"
)

// yieldEvery is how many small inputs are hashed in about 25 µs.
const yieldEvery = 64

// A Point is a place in history from which hashing can go on.
type Point struct {
	// Range ends with the last input that has been hashed.
	Range
	// Event is the last event of the inputs so far, or 0.
	Event uint64
}

// Input returns the last input that has been hashed.
func (p Point) Input() uint64 { return p.end - 1 }

// A Hasher reads inputs and their events from the two logs, and adds their leaves to its Point. It must be closed.
//
// An input without events looks like one whose events have not been written yet. The caller has to know how far
// the event log is complete.
type Hasher struct {
	Point
	// Bytes counts the records that have been read.
	Bytes int64

	leaf           Leaf
	log            *history.Log
	inputs, events *history.Iterator
	// ahead says that the iterator holds an event that has not been hashed.
	ahead bool
}

// NewHasher does no I/O. It leaves from as it is.
func NewHasher(ctx context.Context, inputs, events *history.Log, from Point) *Hasher {
	return &Hasher{
		Point: Point{from.Clone(), from.Event}, log: events,
		inputs: inputs.Scan(ctx, from.end), events: events.Scan(ctx, from.Event+1),
	}
}

// Extend returns from with the inputs up to and including last.
func Extend(ctx context.Context, inputs, events *history.Log, from Point, last uint64) (Point, error) {
	h := NewHasher(ctx, inputs, events, from)
	defer h.Close()
	err := h.RunTo(last)
	return h.Point, err
}

// Close releases the hasher's files.
func (h *Hasher) Close() {
	h.inputs.Close()
	h.events.Close()
}

// RunTo hashes up to and including the input last, as [Hasher.Next] does.
func (h *Hasher) RunTo(last uint64) error {
	for h.end <= last {
		if err := h.Next(); err != nil {
			return err
		}
	}
	return nil
}

// Next hashes one more input, or gives [history.ErrShort] at the end of the input log. After an error the Point is
// still sound, and the hasher is of no further use.
func (h *Hasher) Next() error {
	if h.end%yieldEvery == 0 {
		cores.Yield()
	}
	if !h.inputs.Next() {
		return cmp.Or(h.inputs.Err(), history.ErrShort)
	}
	h.Bytes += int64(len(h.inputs.Record()))
	count, err := h.addEvents(h.leaf.begin(h.end, h.inputs.Record()))
	if err != nil {
		return err
	}
	h.Append(h.leaf.sum())
	h.Event += count
	return nil
}

// addEvents hashes the data of an input's events. The rest of an event follows from its place, and is checked
// instead, so that no part of one can be changed unnoticed.
func (h *Hasher) addEvents(nanos int64) (count uint64, _ error) {
	for {
		if !h.ahead && !h.events.Next() {
			return count, h.events.Err()
		}
		h.ahead = true
		event := h.events.Record()
		switch cause := record.Cause(event); {
		case cause > h.end && count == 0:
			return 0, nil
		case cause != h.end:
			return 0, h.misplaced()
		case record.EventNanos(event) != nanos:
			return 0, h.damage(fmt.Sprintf("the event has another time than its input, %d", cause))
		}
		h.leaf.field(event[record.EventPrefix:])
		h.ahead, h.Bytes, count = false, h.Bytes+int64(len(event)), count+1
		if record.IsLast(event) {
			return count, nil
		}
	}
}

// ErrLateEvent comes with the damage that [Hasher.CheckRest] looks for.
var ErrLateEvent = errors.New("an event has been added to an older input")

// CheckRest reads the event log to its end, and makes sure that no later event claims an input that has been hashed.
func (h *Hasher) CheckRest() error {
	for ; h.ahead || h.events.Next(); h.ahead = false {
		if record.Cause(h.events.Record()) < h.end {
			return fmt.Errorf("%w: %w", ErrLateEvent, h.misplaced())
		}
	}
	return h.events.Err()
}

func (h *Hasher) misplaced() error {
	return h.damage(fmt.Sprintf("an event of input %d cannot come here", record.Cause(h.events.Record())))
}

func (h *Hasher) damage(reason string) error {
	e := &segment.DamageError{File: h.log.File(history.Copy{}), Seq: h.events.Seq(), Reason: reason}
	if list, err := h.log.Segments.List(); err == nil {
		if i := history.Locate(list, e.Seq); i >= 0 && len(list[i].Copies) > 0 {
			e.File = h.log.File(list[i].Copies[0])
		}
	}
	return e
}
