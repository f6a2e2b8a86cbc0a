package machine

import (
	"errors"
	"fmt"

	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/snapshot"
)

// maxEventBytes bounds the events that an [Applier] gathers before its owner takes them.
const maxEventBytes = 1 << 30

// ErrTooLarge means that an input, an event or a batch of them is over its limit.
var ErrTooLarge = errors.New("too large")

// An Applier gives a machine inputs that have their order and their time already, wherever
// those were decided, and turns what it emits into event records.
type Applier struct {
	Machine Machine
	// Input and Event are the seqs of the last of each.
	Input, Event uint64
	// Events gathers the event records. The applier's owner empties it.
	Events []byte

	maxRecord int
	emit      func([]byte)
	nanos     int64
	// last is the offset in Events of this input's latest event, or -1.
	last int
	err  error
}

// NewApplier takes a machine whose state is that at a point of its history. maxRecord
// bounds each event.
func NewApplier(m Machine, at snapshot.Point, maxRecord int) *Applier {
	a := &Applier{Machine: m, Input: at.Input, Event: at.Event, maxRecord: maxRecord}
	a.emit = a.add // bound once, since binding allocates
	return a
}

// Apply applies the next input. After an error the machine's state must not be used.
func (a *Applier) Apply(nanos int64, data []byte) (err error) {
	defer contain(&err)
	a.Input++
	a.nanos, a.last = nanos, -1
	a.Machine.Apply(record.Input{Seq: a.Input, Time: record.Time(nanos), Data: data}, a.emit)
	if a.last >= 0 {
		record.MarkLast(a.Events[a.last:])
	}
	return a.err
}

func (a *Applier) add(event []byte) {
	switch {
	case a.err != nil:
	case len(event) > a.maxRecord:
		a.err = fmt.Errorf("the machine emitted an event that is %w: %d bytes, and the limit is %d", ErrTooLarge, len(event), a.maxRecord)
	case len(a.Events) > maxEventBytes:
		a.err = fmt.Errorf("the machine's events are %w: over %d bytes at once", ErrTooLarge, maxEventBytes)
	default:
		a.Event++
		a.last = len(a.Events)
		a.Events = record.AppendEvent(a.Events, a.nanos, a.Input, event)
	}
}
