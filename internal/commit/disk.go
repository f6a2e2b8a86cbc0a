package commit

import (
	"errors"
	"time"

	"github.com/daybook/daybook/internal/snapshot"
	"github.com/daybook/daybook/internal/wal"
)

// A Disk is the [Store] of a journal on one disk: the writers of its two logs.
//
// The event log is synced only when a segment ends, before a snapshot and at Close, because
// recovery can regenerate its end.
type Disk struct {
	inputs, events *wal.Writer
	// The horizons are how far the readers in this process may go.
	InputHorizon, EventHorizon wal.Horizon
}

// NewDisk takes two writers whose inputs are all durable.
func NewDisk(inputs, events *wal.Writer) *Disk {
	d := &Disk{inputs: inputs, events: events}
	end := d.Written()
	d.InputHorizon.Advance(end.Input + 1)
	d.EventHorizon.Advance(end.Event + 1)
	return d
}

// Commit is the order of writes that everything else rests on: no event is written, and
// nothing is shown to anyone, before the inputs behind it are synced.
func (d *Disk) Commit(inputs, events []byte) (Receipt, error) {
	fsync, err := d.inputs.Commit(inputs, d.events)
	if err != nil {
		return Receipt{}, err
	}
	return d.publish(fsync, events)
}

// publish follows the fsync of some inputs, and writes their events.
func (d *Disk) publish(fsync time.Duration, events ...[]byte) (Receipt, error) {
	// Another process can read an event, and set a cursor on it, as soon as it is written. A
	// reader in this one would take that cursor for lost inputs if it could not see them yet.
	next, _ := d.inputs.Position()
	d.InputHorizon.Advance(next)

	if err := d.events.AppendEach(events); err != nil {
		return Receipt{}, err
	}
	end := d.Written()
	d.EventHorizon.Advance(end.Event + 1)
	return Receipt{End: end, Fsync: fsync}, nil
}

// Written returns the end of both logs.
func (d *Disk) Written() snapshot.Point { return EndOf(d.inputs, d.events) }

// EndOf returns the end of what two writers have written.
func EndOf(inputs, events *wal.Writer) snapshot.Point {
	nextInput, inputCRC := inputs.Position()
	nextEvent, eventCRC := events.Position()
	return snapshot.Point{Input: nextInput - 1, Event: nextEvent - 1, InputCRC: inputCRC, EventCRC: eventCRC}
}

// Check makes sure that both files are still at their paths, with what was written to them.
func (d *Disk) Check() error {
	if err := d.inputs.Check(); err != nil {
		return err
	}
	return d.events.Check()
}

// Secure implements [Store].
func (d *Disk) Secure() error {
	if err := d.events.Sync(); err != nil {
		return err
	}
	return d.Check()
}

// End implements [Store].
func (d *Disk) End(reason error) {
	d.InputHorizon.End(reason)
	d.EventHorizon.End(reason)
}

// Close closes both logs cleanly.
func (d *Disk) Close() error { return errors.Join(d.inputs.Close(), d.events.Close()) }

// Abandon closes both files, and writes nothing more.
func (d *Disk) Abandon() {
	d.inputs.Abandon()
	d.events.Abandon()
}
