package daybook

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/daybook/daybook/internal/commit"
	"github.com/daybook/daybook/internal/idempotency"
	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/segment"
)

// A Request is the inputs of one call, with who sends them and what makes them safe to send again.
type Request struct {
	// Caller names the sender, such as an account. Each caller has its own keys, and is paused
	// alone if its inputs keep making the machine panic.
	Caller string
	// Key, if set, is an idempotency key of up to 255 bytes. The journal logs only a digest of it,
	// and the machine never sees it.
	Key    string
	Inputs []Input
}

// SubmitOnce is [Journal.Submit] that is safe to repeat under the same key, which must not be
// empty. See [Journal.SubmitRequest].
func (j *Journal) SubmitOnce(ctx context.Context, key string, input []byte) (Result, error) {
	if key == "" {
		return Result{}, fmt.Errorf("%w: the idempotency key is empty", ErrInvalid)
	}
	results, err := j.SubmitRequest(ctx, Request{Key: key, Inputs: []Input{{Data: input}}})
	if err != nil {
		return Result{}, err
	}
	return results[0], nil
}

// SubmitRequest is [Journal.SubmitBatch] with a caller and an idempotency key.
//
// If the key is among the last [Options.KeyWindow], nothing is applied or logged. The call waits
// until the first one is durable, and gets its results again, or [ErrKeyReused] if the inputs' data
// differ. If a crash has kept only the first inputs, the rest are applied now. Keys hold across
// restarts, backups, restores, a resume from the bucket and a cluster's change of leader.
//
// An error says nothing of an earlier call. After [ErrUnknownOutcome], repeat until it succeeds.
func (j *Journal) SubmitRequest(ctx context.Context, r Request) ([]Result, error) {
	if j.node != nil {
		a, err := j.submitToLeader(ctx, r)
		return a.Results, err
	}
	a, err := j.submitHere(ctx, r)
	return a.Results, err
}

func (j *Journal) submitHere(ctx context.Context, r Request) (answer, error) {
	if r.Key != "" {
		if err := checkKey(r.Key); err != nil {
			return answer{}, err
		}
		results, err := j.submitKeyed(ctx, r.Caller, idempotency.DigestOf(r.Caller, r.Key), r.Inputs)
		return answer{Results: results}, err
	}
	batch := batchOf(r.Caller, r.Inputs)
	if err := j.validate(batch, r.Inputs); err != nil {
		return answer{}, err
	}
	results, ticket, err := j.submit(ctx, batch)
	return answer{Results: results, After: ticket.After}, err
}

func checkKey(key string) error {
	if len(key) > idempotency.MaxKey {
		return fmt.Errorf("%w: the idempotency key has %d bytes, and the limit is %d", ErrInvalid, len(key), idempotency.MaxKey)
	}
	return nil
}

func (j *Journal) submitKeyed(ctx context.Context, caller string, key record.Digest, inputs []Input) ([]Result, error) {
	batch := batchOf(caller, inputs)
	batch.Tag = batch.TagFor(key)
	results, ticket, err := j.submitOrFind(ctx, batch, inputs)
	if err != nil || !ticket.Repeat {
		return results, err
	}
	call, results, err := j.readAnswer(ctx, key, ticket)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w: %w", ErrUnknownOutcome, err)
	case call.Tag != batch.Tag || !beginsWith(inputs, call):
		return nil, fmt.Errorf("%w, from seq %d on", ErrKeyReused, results[0].Seq)
	case len(results) == len(inputs):
		j.repeats.Add(1)
		return results, nil
	}
	rest, err := j.submitKeyed(ctx, caller, idempotency.Remainder(key, results[0].Seq), inputs[len(results):])
	if err != nil && !errors.Is(err, ErrUnknownOutcome) {
		err = fmt.Errorf("%w: an earlier call has applied the first %d inputs, and the rest were refused: %w", ErrUnknownOutcome, len(results), err)
	}
	if err != nil {
		return nil, err
	}
	return append(results, rest...), nil
}

// submitOrFind gives a repeat its ticket even if the same inputs would be refused today.
func (j *Journal) submitOrFind(ctx context.Context, batch commit.Batch, inputs []Input) ([]Result, commit.Ticket, error) {
	refusal := j.validate(batch, inputs)
	if refusal == nil && len(inputs[0].Data) > segment.MaxData-record.MaxTag {
		refusal = fmt.Errorf("the input is %w: with a key, the limit is %d bytes", ErrTooLarge, segment.MaxData-record.MaxTag)
	}
	if refusal == nil {
		return j.submit(ctx, batch)
	}
	ticket, known, err := j.sequencer.Find(ctx, batch.Tag.Digest)
	if err != nil || !known {
		return nil, ticket, cmp.Or(err, refusal)
	}
	_, err = Pending{ticket}.Wait(ctx)
	return nil, ticket, err
}

// readAnswer follows the wait for a repeat's ticket.
func (j *Journal) readAnswer(ctx context.Context, key record.Digest, ticket commit.Ticket) (commit.Call, []Result, error) {
	if j.node != nil {
		if err := j.node.Flush(ctx); err != nil {
			return commit.Call{}, nil, err
		}
	}
	call, err := j.answers.Read(ctx, j.reader.folder().History(), key, ticket.Before)
	if err != nil {
		return call, nil, fmt.Errorf("the key is that of input %d, whose answer cannot be read: %w", ticket.Before.Input+1, err)
	}
	results := complete(timesOf(call.Inputs, call.Logged+len(call.Timers)), ticket.Before, call.Applied, call.Logged)
	for i := range results {
		results[i].Repeat = true
	}
	return call, results, nil
}

// beginsWith reports whether the first inputs have the data of a logged call that has as many or fewer.
func beginsWith(inputs []Input, call commit.Call) bool {
	for records := call.Inputs; len(records) > 0; {
		var logged []byte
		logged, records = segment.Cut(records, record.InputPrefix)
		if record.TagOf(logged).Role == record.Between {
			continue
		}
		if _, data := record.SplitInput(logged); !bytes.Equal(data, inputs[0].Data) {
			return false
		}
		inputs = inputs[1:]
	}
	return true
}

// Recall returns the first answer to a [Request] without applying anything, or [ErrUnknownKey].
// There are fewer results than it had inputs if a crash has kept only the first.
func (j *Journal) Recall(ctx context.Context, caller, key string) ([]Result, error) {
	if err := checkKey(key); err != nil {
		return nil, err
	}
	if err := j.catchUp(ctx); err != nil {
		return nil, err
	}
	var all []Result
	for digest := idempotency.DigestOf(caller, key); ; {
		ticket, known, err := j.findDurable(ctx, digest)
		switch {
		case err != nil:
			return nil, err
		case !known && all == nil:
			return nil, ErrUnknownKey
		case !known:
			return all, nil
		}
		call, results, err := j.readAnswer(ctx, digest, ticket)
		if err != nil {
			return nil, err
		}
		if all = append(all, results...); call.Logged >= int(call.Tag.Count) {
			return all, nil
		}
		digest = idempotency.Remainder(digest, results[0].Seq)
	}
}
