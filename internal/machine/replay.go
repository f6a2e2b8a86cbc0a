package machine

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/daybook/daybook/internal/cursor"
	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/idempotency"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot"
)

// A record does not say whether its time is a stamp or was given by an importer. One that lies
// more than maxStampLead ahead of both the clock and every earlier stamp is taken as given, so
// that a mistyped year cannot hold all later stamps in the future.
const maxStampLead = 7 * 24 * time.Hour

// StampAfter returns the latest stamp, given the one before a logged input, that input's time, and the clock.
func StampAfter(stamp, input, clock int64) int64 {
	if input > stamp && input-max(stamp, clock) <= int64(maxStampLead) {
		return input
	}
	return stamp
}

// A Program is a definition together with a journal that was created for it.
type Program struct {
	Definition
	History journal.History
	Info    journal.Info
}

// Load refuses a journal that was created for another machine.
func Load(ctx context.Context, h journal.History, def Definition) (Program, error) {
	info, err := h.InfoAtCreation(ctx)
	if err == nil && info.Machine != def.Name {
		err = fmt.Errorf("%w: the journal in %s was made for %q, and this program runs %q", journal.ErrWrongMachine, h.Place, info.Machine, def.Name)
	}
	return Program{Definition: def, History: h, Info: info}, err
}

// A Plan says where a replay begins, and what it is compared with.
type Plan struct {
	// From is the snapshot that Machine was restored from. Without them the replay begins at
	// the start of history, which is input 1 unless it has been pruned.
	From    *snapshot.File
	Machine Machine
	// LastLogged is the last event to compare with. It must have been found before the end of
	// the input log was, since a writer adds inputs first.
	LastLogged uint64
	// Ahead lists the snapshots that the replay will pass, oldest first. Each must satisfy Rule.
	Ahead []*snapshot.File
	Rule  SnapshotRule
	// Keys, if set, holds the idempotency keys up to From, and gets those of the replayed inputs.
	Keys *idempotency.Window
}

// A Replay feeds logged inputs to a machine, and compares the events that it gives with the
// logged ones. It writes nothing, and must be closed.
type Replay struct {
	*Applier
	Agreement
	// Stamp is a time that no input so far has been stamped later than.
	Stamp int64
	// Nanos is the time of the last input, and Latest the latest time of those that have been replayed.
	Nanos, Latest int64
	// Unlogged is the end of the last input's Events that lies beyond [Plan.LastLogged].
	Unlogged []byte
	// Passed is the snapshot that was taken after the last input, if there is one.
	Passed *snapshot.File
	// EndsBatch says that the last input is the last of its batch in the log.
	EndsBatch bool

	ctx            context.Context
	program        Program
	plan           Plan
	inputs, logged *history.Iterator
	record         []byte
	// began is the clock's reading at the start.
	began int64
	// gaps are the events that damage keeps from being compared.
	gaps []span
}

// Replay begins a replay.
func (p Program) Replay(ctx context.Context, plan Plan) (*Replay, error) {
	if plan.From == nil {
		return p.replayFromStart(ctx, plan)
	}
	r := p.replayFrom(ctx, plan, plan.From.Point, plan.From.Time)
	if err := r.checkMatchesLogs(plan.From); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (p Program) replayFrom(ctx context.Context, plan Plan, at snapshot.Point, stamp time.Time) *Replay {
	return &Replay{
		Applier: NewApplier(plan.Machine, at, segment.MaxData), Stamp: stamp.UnixNano(), Latest: math.MinInt64,
		ctx: ctx, program: p, plan: plan, began: time.Now().UnixNano(),
		inputs: p.History.Inputs.Scan(ctx, at.Input+1), logged: p.History.Events.Scan(ctx, at.Event+1),
	}
}

// replayFromStart begins with a new machine, or in a pruned history with the snapshot at its start. It does not
// compare that with the event log, which may be the very thing that the replay is to regenerate.
func (p Program) replayFromStart(ctx context.Context, plan Plan) (*Replay, error) {
	start, err := p.History.Start()
	if err != nil {
		return nil, err
	}
	if !start.Any() {
		if plan.Machine, err = p.Start(p.Info.Setup); err != nil {
			return nil, err
		}
		return p.replayFrom(ctx, plan, snapshot.Point{}, p.Info.Created), nil
	}
	s, err := p.History.OpenStartSnapshot(ctx, start)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	if plan.Machine, err = p.Restore(p.Info.Setup, s.File); err != nil {
		return nil, fmt.Errorf("the history before %s has been pruned, so the machine must be able to restore that snapshot, which version %q took: %w", s.Name, s.Version, err)
	}
	for len(plan.Ahead) > 0 && plan.Ahead[0].Input <= start.Input {
		plan.Ahead = plan.Ahead[1:]
	}
	r := p.replayFrom(ctx, plan, s.Point, s.Time)
	r.Nanos, r.Latest = start.Nanos, start.Latest
	if err := journal.CheckSnapshotMatchesLog(s.File, "input", r.inputs, s.InputCRC); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// Close releases the replay's files.
func (r *Replay) Close() {
	r.inputs.Close()
	r.logged.Close()
}

// Record returns the record of the last input, without its length.
func (r *Replay) Record() []byte { return r.record }

// RunTo replays up to the input last, which must exist, and calls each after every input.
func (r *Replay) RunTo(last uint64, each func() error) error {
	return Guard(func() error {
		for r.Input < last {
			if err := r.step(); err != nil {
				return err
			}
			if err := each(); err != nil {
				return err
			}
		}
		return nil
	})
}

// step replays the next input, which must exist.
func (r *Replay) step() error {
	if !r.inputs.Next() {
		return r.vanished(r.inputs, "input", r.Input+1)
	}
	input, seq := r.inputs.Record(), r.Event+1
	r.record, r.Events, r.Passed, r.EndsBatch = input, r.Events[:0], nil, r.inputs.EndsBatch()
	nanos, data := record.SplitInput(input)
	r.Stamp, r.Nanos, r.Latest = StampAfter(r.Stamp, nanos, r.began), nanos, max(r.Latest, nanos)
	if len(data) < len(input)-record.InputPrefix && r.plan.Keys != nil {
		if tag := record.TagOf(input); tag.Begins() {
			r.plan.Keys.Add(tag.Digest, idempotency.Place{Input: r.Input + 1, Event: seq})
		}
	}
	if err := r.Apply(nanos, data); err != nil {
		return r.diverged(Divergence{Event: seq, Cause: err}, r.Input)
	}
	for r.Unlogged = r.Events; len(r.Unlogged) > 0 && seq <= r.plan.LastLogged; seq++ {
		var replayed []byte
		replayed, r.Unlogged = record.CutEvent(r.Unlogged)
		switch {
		case len(r.gaps) > 0 && r.inGap(seq):
		case !r.logged.Next():
			return r.vanished(r.logged, "event", seq)
		case !bytes.Equal(replayed, r.logged.Record()):
			return r.explain(r.loggedEvent(), record.DecodeEvent(seq, replayed))
		}
	}
	if len(r.plan.Ahead) == 0 || r.plan.Ahead[0].Input != r.Input {
		return nil
	}
	r.Passed, r.plan.Ahead = r.plan.Ahead[0], r.plan.Ahead[1:]
	// A snapshot's time covers the stamps before it, and leaves out the times that an
	// importer gave, which may lie anywhere.
	r.Stamp = r.Passed.Time.UnixNano()
	r.record = bytes.Clone(input) // the rule may read on, to find the running checksum
	return r.plan.Rule(r, r.Passed)
}

// vanished is the error of an iterator that did not give a record that is known to exist.
func (r *Replay) vanished(it *history.Iterator, kind string, seq uint64) error {
	return cmp.Or(it.Err(), fmt.Errorf("%s %d in %s has gone while the journal was being read", kind, seq, r.program.History.Place))
}

// Finish ends a replay that has had every input. A snapshot, an event or a cursor that lies
// beyond it shows that inputs are lost.
func (r *Replay) Finish(cursors []cursor.Cursor) error {
	h := r.program.History
	if len(r.plan.Ahead) > 0 {
		return h.LostInputs(r.plan.Ahead[0].Name+" is ahead of it", r.Input)
	}
	if r.Event < r.plan.LastLogged {
		return r.leftOver()
	}
	for _, c := range cursors {
		if c.Seq > r.Event {
			return h.LostInputs(fmt.Sprintf("%s stands at event %d and these inputs give only %d", cursor.File(c.Name), c.Seq, r.Event), r.Input)
		}
	}
	return nil
}

// Point returns where the replay stands. The event log must reach that far.
func (r *Replay) Point() (snapshot.Point, error) {
	inputCRC, err := r.InputChecksum()
	if err != nil {
		return snapshot.Point{}, err
	}
	eventCRC, ok := r.logged.Checksum()
	if !ok {
		return snapshot.Point{}, r.vanished(r.logged, "event", r.Event)
	}
	return snapshot.Point{Input: r.Input, Event: r.Event, InputCRC: inputCRC, EventCRC: eventCRC}, nil
}

// InputChecksum returns the input log's running checksum after the last input.
func (r *Replay) InputChecksum() (uint32, error) {
	crc, ok := r.inputs.Checksum()
	if !ok {
		return 0, r.vanished(r.inputs, "input", r.Input)
	}
	return crc, nil
}

// CheckCaughtUp makes sure that the log has no further event of the inputs so far. A replay that goes on
// finds that by itself, so it is for one that ends in the middle of history.
func (r *Replay) CheckCaughtUp() error {
	if r.Event >= r.plan.LastLogged {
		return nil
	}
	next := r.program.History.Events.Read(r.ctx, r.Event+1)
	defer next.Close()
	switch {
	case !next.Next():
		return r.vanished(next, "event", r.Event+1)
	case record.Cause(next.Record()) <= r.Input:
		return r.leftOver()
	}
	return nil
}

// leftOver is the error for a logged event that the replay should have given by now.
func (r *Replay) leftOver() error {
	h := r.program.History
	if r.inGap(r.Event + 1) {
		return h.LostInputs(fmt.Sprintf("the event log reaches seq %d and these inputs give only %d", r.plan.LastLogged, r.Event), r.Input)
	}
	if !r.logged.Next() {
		return r.vanished(r.logged, "event", r.Event+1)
	}
	extra := r.loggedEvent()
	if extra.Input > r.Input {
		return h.LostInputs(fmt.Sprintf("event %d is of input %d", extra.Seq, extra.Input), r.Input)
	}
	return r.diverged(Divergence{Event: extra.Seq, Logged: &extra}, extra.Input)
}
