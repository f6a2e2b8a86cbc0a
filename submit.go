package daybook

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/daybook/daybook/internal/commit"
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

// SubmitBatch is [Journal.Submit] for up to 64 MiB of inputs, which get consecutive
// seqs and share one fsync. Their Seq is ignored, and a zero Time is stamped.
//
// If one input is refused, none is applied. A batch is no transaction, though: a
// crash before it returns may keep only its first inputs.
func (j *Journal) SubmitBatch(ctx context.Context, inputs []Input) ([]Result, error) {
	var emitted []byte
	results := make([]Result, len(inputs))
	pending, err := j.enqueue(ctx, inputs, func(logged, events []byte) {
		emitted = slices.Clone(events)
		for i := range results {
			var input []byte
			input, logged = segment.Cut(logged, record.InputPrefix)
			results[i].Time = record.Time(record.Nanos(input))
		}
	})
	if err != nil {
		return nil, err
	}
	end, err := pending.Wait(ctx)
	if err != nil {
		return nil, err
	}

	before := pending.ticket.Before
	for i := range results {
		results[i].Seq = before.Input + 1 + uint64(i)
	}
	all, first := make([]Event, 0, end.Event-before.Event), 0
	for data := range record.Events(emitted) {
		event := Event(record.DecodeEvent(before.Event+1+uint64(len(all)), data))
		all = append(all, event)
		if event.Last {
			results[event.Input-before.Input-1].Events = slices.Clip(all[first:])
			first = len(all)
		}
	}
	return results, nil
}

// Enqueue is [Journal.SubmitBatch] without the wait and without the events, so that
// one caller can keep the machine and the disk busy at the same time. It waits only
// while 2 MiB are queued for the disk. The inputs' memory is free when it returns.
//
// Inputs become durable in order, so waiting for the last is waiting for all.
func (j *Journal) Enqueue(ctx context.Context, inputs []Input) (Pending, error) {
	return j.enqueue(ctx, inputs, nil)
}

func (j *Journal) enqueue(ctx context.Context, inputs []Input, see func(inputs, events []byte)) (Pending, error) {
	if err := j.validate(inputs); err != nil {
		return Pending{}, err
	}
	at := func(i int) (time.Time, []byte) { return inputs[i].Time, inputs[i].Data }
	ticket, err := j.sequencer.Submit(ctx, commit.Batch{Len: len(inputs), At: at}, see)
	return Pending{ticket}, err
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

func (j *Journal) validate(inputs []Input) error {
	if len(inputs) == 0 {
		return fmt.Errorf("%w: the batch is empty", ErrInvalid)
	}
	total := 0
	for i := range inputs {
		if err := j.validateOne(&inputs[i]); err != nil {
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

func (j *Journal) validateOne(in *Input) error {
	if len(in.Data) > j.opts.MaxRecordSize {
		return fmt.Errorf("the input is %w: %d bytes, and the limit is %d", ErrTooLarge, len(in.Data), j.opts.MaxRecordSize)
	}
	if !in.Time.IsZero() && !record.Storable(in.Time) {
		return fmt.Errorf("%w: the time %s cannot be stored", ErrInvalid, in.Time.Format(time.RFC3339))
	}
	if j.def.Validate != nil {
		if err := j.def.Validate(in.Data); err != nil {
			return fmt.Errorf("%w: %w", ErrInvalid, err)
		}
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
	return j.sequencer.View(ctx, func(s commit.State) {
		read(s.Machine.(userMachine).Machine, Position{Input: s.At.Input, Event: s.At.Event})
	})
}

// Durable returns the end of what is durable, which includes every input whose Submit
// has returned. Unlike [Journal.View] it holds up no input.
func (j *Journal) Durable() Position {
	at := j.sequencer.Durable()
	return Position{Input: at.Input, Event: at.Event}
}
