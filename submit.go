package daybook

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/daybook/daybook/internal/commit"
	"github.com/daybook/daybook/internal/machine"
	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/segment"
)

// maxBatchBytes bounds the inputs of one call, unless it has only one.
const maxBatchBytes = 64 << 20

// A Result is a durable input and what it caused. It is the caller's to keep.
type Result struct {
	Seq    uint64
	Time   time.Time
	Events []Event
	// Repeat says that the call's key was known, and that this is the first answer again.
	Repeat bool
}

// A Position is a place in a journal's history: the seqs of the last input and the
// last event before it.
type Position struct {
	Input, Event uint64
}

// Submit applies one input, and returns its events once it is durable. Concurrent
// calls share their fsyncs.
//
// Cancelling ctx after the input was applied only ends the wait, with
// [ErrUnknownOutcome]. After any other error the input is not in the journal.
func (j *Journal) Submit(ctx context.Context, input []byte) (Result, error) {
	results, err := j.SubmitBatch(ctx, []Input{{Data: input}})
	if err != nil {
		return Result{}, err
	}
	return results[0], nil
}

// SubmitBatch is [Journal.Submit] for up to 64 MiB of inputs, which share one
// fsync. Only [Timers] can come between them. Their Seq is ignored, and a zero Time is stamped.
//
// If one input is refused, none is applied. A batch is no transaction, though: a
// crash before it returns may keep only its first inputs.
func (j *Journal) SubmitBatch(ctx context.Context, inputs []Input) ([]Result, error) {
	return j.SubmitRequest(ctx, Request{Inputs: inputs})
}

// submit returns no results for a repeat, but its ticket.
func (j *Journal) submit(ctx context.Context, batch commit.Batch) ([]Result, commit.Ticket, error) {
	var applied commit.Applied
	var results []Result
	ticket, err := j.sequencer.Submit(ctx, batch, func(a commit.Applied) {
		applied, results = commit.Applied{Events: slices.Clone(a.Events), Timers: a.Timers}, timesOf(a.Inputs, batch.Len+len(a.Timers))
	})
	if err != nil {
		return nil, ticket, err
	}
	if _, err := (Pending{ticket}).Wait(ctx); err != nil || ticket.Repeat {
		return nil, ticket, err
	}
	return complete(results, ticket.Before, applied, int(ticket.After.Event-ticket.Before.Event)), ticket, nil
}

// timesOf returns a result for each of count input records, with only its time.
func timesOf(inputs []byte, count int) []Result {
	results := make([]Result, count)
	for i := range results {
		var input []byte
		input, inputs = segment.Cut(inputs, record.InputPrefix)
		results[i].Time = record.Time(record.Nanos(input))
	}
	return results
}

// complete gives results their seqs and their events, of which there are about eventCount, and leaves
// out those of timers.
func complete(results []Result, before commit.Position, applied commit.Applied, eventCount int) []Result {
	for i := range results {
		results[i].Seq = before.Input + 1 + uint64(i)
	}
	all, first := make([]Event, 0, eventCount), 0
	for data := range record.Events(applied.Events) {
		event := Event(record.DecodeEvent(before.Event+1+uint64(len(all)), data))
		all = append(all, event)
		if event.Last {
			results[event.Input-before.Input-1].Events = slices.Clip(all[first:])
			first = len(all)
		}
	}
	if len(applied.Timers) == 0 {
		return results
	}
	return slices.DeleteFunc(results, func(r Result) bool {
		_, isTimer := slices.BinarySearch(applied.Timers, r.Seq)
		return isTimer
	})
}

// Enqueue is [Journal.SubmitBatch] without the wait and without the events, so that
// one caller can keep the machine and the disk busy at the same time. It waits only
// while 2 MiB are queued for the disk. The inputs' memory is free when it returns.
//
// Inputs become durable in order, so waiting for the last is waiting for all. To keep that true across a
// change of leader, a node of a cluster does wait.
func (j *Journal) Enqueue(ctx context.Context, inputs []Input) (Pending, error) {
	if j.node != nil {
		a, err := j.submitToLeader(ctx, Request{Inputs: inputs})
		return Pending{commit.Ticket{After: a.After}}, err
	}
	batch := batchOf("", inputs)
	if err := j.validate(batch, inputs); err != nil {
		return Pending{}, err
	}
	ticket, err := j.sequencer.Submit(ctx, batch, nil)
	return Pending{ticket}, err
}

func batchOf(caller string, inputs []Input) commit.Batch {
	return commit.Batch{Caller: caller, Len: len(inputs), At: func(i int) (time.Time, []byte) { return inputs[i].Time, inputs[i].Data }}
}

// A Pending is inputs that are applied and on their way to the disk. The zero value
// waits for nothing.
type Pending struct{ ticket commit.Ticket }

// Wait returns the position after the inputs once they are durable. Its error is
// [ErrUnknownOutcome].
func (p Pending) Wait(ctx context.Context) (Position, error) {
	if group := p.ticket.Group; group != nil {
		if err := group.Wait(ctx); err != nil {
			return Position{}, fmt.Errorf("%w: %w", ErrUnknownOutcome, err)
		}
	}
	return Position(p.ticket.After), nil
}

func (j *Journal) validate(batch commit.Batch, inputs []Input) error {
	if len(inputs) == 0 {
		return fmt.Errorf("%w: the batch is empty", ErrInvalid)
	}
	if err := j.sequencer.Screen(batch); err != nil {
		return err
	}
	total := 0
	for i := range inputs {
		if err := j.validateOne(batch.Caller, &inputs[i]); err != nil {
			if len(inputs) > 1 {
				return fmt.Errorf("number %d of the batch: %w", i+1, err)
			}
			return err
		}
		total += segment.LengthSize + record.InputPrefix + len(inputs[i].Data)
	}
	if total > maxBatchBytes && len(inputs) > 1 {
		return fmt.Errorf("the batch is %w: %d bytes, and the limit is %d", ErrTooLarge, total, maxBatchBytes)
	}
	return nil
}

func (j *Journal) validateOne(caller string, in *Input) error {
	if len(in.Data) > j.opts.MaxRecordSize {
		return fmt.Errorf("the input is %w: %d bytes, and the limit is %d", ErrTooLarge, len(in.Data), j.opts.MaxRecordSize)
	}
	if !in.Time.IsZero() && !record.Storable(in.Time) {
		return fmt.Errorf("%w: the time %s cannot be stored", ErrInvalid, in.Time.Format(time.RFC3339))
	}
	var refusal, panicked error
	switch {
	case j.def.Validate == nil:
	case j.opts.SurvivePanics:
		refusal, panicked = machine.Check(j.def.Validate, in.Data)
	default:
		refusal = j.def.Validate(in.Data)
	}
	if panicked != nil {
		// The copy keeps the caller's batch off the heap.
		return j.sequencer.Blame(strings.Clone(caller), record.Input{Time: in.Time, Data: in.Data}, panicked)
	}
	if refusal != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, refusal)
	}
	return nil
}

// View calls read with the machine, at a moment when every input that it has applied
// is durable. That includes every input whose Submit has returned.
//
// Inputs wait while read runs, so it should copy what it needs and return. It must
// not change the machine, keep it, or call the journal.
func (j *Journal) View(ctx context.Context, read func(m Machine, at Position)) error {
	if err := j.Err(); err != nil {
		return err
	}
	if err := j.catchUp(ctx); err != nil {
		return err
	}
	return j.sequencer.View(ctx, func(s commit.State) {
		read(userOf(s.Machine), Position{Input: s.At.Input, Event: s.At.Event})
	})
}

// Durable returns the end of what is durable, which includes every input whose Submit
// has returned. Unlike [Journal.View] it holds up no input. A node of a cluster may be a moment behind
// its leader: see [Journal.Sync].
func (j *Journal) Durable() Position {
	at := j.sequencer.Durable()
	if j.node != nil {
		at = j.node.Applied()
	}
	return Position{Input: at.Input, Event: at.Event}
}
