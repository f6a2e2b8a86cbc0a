package admin

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/segment"
)

// Until says where a restore stops: at the input Seq, or before the first input that is later
// than Time. The zero value keeps every input.
type Until struct {
	Seq  *uint64
	Time time.Time
}

func (u Until) isSet() bool { return u.Seq != nil || !u.Time.IsZero() }

// findFork finds the last input to keep.
func (r *restoration) findFork(ctx context.Context) (err error) {
	switch until := r.Until; {
	case until.Seq != nil && !until.Time.IsZero():
		return journal.OptionError("a restore takes UntilSeq or UntilTime, not both")
	case until.Seq != nil:
		r.fork = *until.Seq
		return r.checkForkExists(ctx)
	case !until.Time.IsZero():
		return r.findForkByTime(ctx, until.Time)
	}
	r.fork, err = r.from.History.Inputs.LastSeq(ctx)
	return err
}

func (r *restoration) checkForkExists(ctx context.Context) error {
	if r.fork < r.start.Input {
		return r.start.CheckInput(r.fork + 1)
	} else if r.start.Any() && r.fork == r.start.Input {
		return nil
	}
	inputs := r.from.History.Inputs
	it := inputs.Read(ctx, r.fork)
	defer it.Close()
	if it.Next() || it.Err() != nil {
		return it.Err()
	}
	last, err := inputs.LastSeq(ctx)
	return cmp.Or(err, fmt.Errorf("input %d is %w: the last is %d", r.fork, journal.ErrPastEnd, last))
}

// findForkByTime reads every input, since an importer's times need not be in order.
func (r *restoration) findForkByTime(ctx context.Context, until time.Time) error {
	it := r.from.History.Inputs.Scan(ctx, r.start.Input+1)
	defer it.Close()
	var (
		last       = r.from.Info.Created
		firstLater time.Time
		// lastNotLater is the last input from until or before, wherever it stands.
		lastNotLater uint64
	)
	if r.start.Any() {
		if record.Time(r.start.Latest).After(until) {
			return r.start.RefuseTime()
		}
		last, lastNotLater = record.Time(r.start.Nanos), r.start.Input
	}
	for it.Next() {
		last = record.Time(record.Nanos(it.Record()))
		switch {
		case !last.After(until):
			lastNotLater = it.Seq()
		case firstLater.IsZero():
			firstLater, r.fork = last, it.Seq()-1
		}
	}
	stamp := func(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }
	switch err := it.Err(); {
	case err != nil && (firstLater.IsZero() || !segment.IsDamage(err)):
		return err
	case firstLater.IsZero() && (last.Before(until) || lastNotLater == 0):
		// The inputs in between may be on a disk that this is only a backup of.
		return fmt.Errorf("%s is %w: the last input, %d, is from %s", stamp(until), journal.ErrPastEnd, lastNotLater, stamp(last))
	case firstLater.IsZero():
		r.fork = lastNotLater
	case lastNotLater > r.fork:
		return journal.OptionError(fmt.Sprintf("%s is ambiguous in this journal, because its times go back: input %d is later than that, and input %d is not. "+
			"Restore until a seq instead: seq %d keeps nothing that is later, and seq %d keeps everything that is not",
			stamp(until), r.fork+1, lastNotLater, r.fork, lastNotLater))
	case r.fork == 0:
		return journal.OptionError(fmt.Sprintf("a restore until %s would keep no input, since the first is from %s. For an empty journal, restore until seq 0",
			stamp(until), stamp(firstLater)))
	case err != nil:
		problem := journal.ProblemOf("", err)
		problem.Error += "; the times of the inputs from there on are unknown"
		r.Warnings = append(r.Warnings, problem)
	}
	return nil
}
