package admin

import (
	"context"
	"errors"
	"io/fs"

	"github.com/daybook/daybook/internal/digest"
	"github.com/daybook/daybook/internal/machine"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot/archived"
)

// errStop ends a replay early, and is no failure.
var errStop = errors.New("the replay has gone far enough")

func ignoreStop(err error) error {
	if errors.Is(err, errStop) {
		return nil
	}
	return err
}

// A rangeResult is what the replay of one range has found.
type rangeResult struct {
	// input and event are the last that agreed. They and eventsBefore, the last event before the first input that
	// counts, are set only once the range is counting, which is from the checker's from on.
	counting                   bool
	eventsBefore, input, event uint64
	// Agreement counts every snapshot, and archived those among them.
	machine.Agreement
	archived int
	damage   []error
	leaves   piece

	// next is the index of the cut at which the range has ended, unless it has err or is the last and has sum.
	next int
	sum  []byte
	err  error
}

// A rangeRun replays one range.
type rangeRun struct {
	*checker
	rangeResult
	replay *machine.Replay
	// ahead is the index of the first cut that has not been passed.
	ahead int
	// latest is the latest time of the inputs before the range, which a kept snapshot does not tell.
	latest      int64
	knowsLatest bool
}

// runFrom replays the range that begins at a cut.
func (k *checker) runFrom(ctx context.Context, cut int, sum eventSum) *rangeResult {
	e := k.cuts[cut]
	replay, err := k.starter().atArchived(ctx, e)
	if replay == nil {
		// The range before finds the same fault and goes on past this cut, unless the snapshot has changed since.
		if err == nil {
			err = &segment.DamageError{File: e.File(), Seq: e.Input, Reason: "the archived snapshot could be restored once, and not again"}
		}
		return &rangeResult{Agreement: machine.Agreement{LastAgreed: e.Input}, err: err}
	}
	replay.LastAgreed = e.Input
	passed, _ := k.cuts.Split(e.Input)
	r := &rangeRun{checker: k, replay: replay, ahead: len(passed), latest: e.Latest, knowsLatest: true}
	return r.run(ctx, sum)
}

// run goes on to the first cut whose snapshot holds the replayed state, or else to the end.
func (r *rangeRun) run(ctx context.Context, sum eventSum) *rangeResult {
	replay := r.replay
	defer replay.Close()
	r.count()
	r.leaves = r.audit.pieceAfter(replay.Input)
	err := replay.RunTo(r.to, func() error {
		r.leaves.add(replay)
		if r.counting {
			if err := sum.add(replay); err != nil {
				return err
			}
		}
		r.count()
		// Snapshots of other histories may stand at the same input. All of them are this range's to judge.
		var stop error
		for ; r.ahead < len(r.cuts) && r.cuts[r.ahead].Input == replay.Input; r.ahead++ {
			if agreed, err := r.pass(ctx, r.cuts[r.ahead]); err != nil {
				return err
			} else if agreed && replay.Input < r.to {
				r.next, stop = r.ahead, errStop
			}
		}
		return stop
	})
	if err == nil && r.to < r.view.LastInput {
		err = replay.CheckCaughtUp()
	} else if err == nil {
		err = replay.Finish(r.view.Cursors)
	}
	if err == nil {
		r.sum, err = sum.end()
	}
	// The result is a copy, so that it does not keep the machine in memory.
	r.leaves.leaf = digest.Leaf{}
	result := r.rangeResult
	result.Agreement, result.err, r.replay = replay.Agreement, ignoreStop(err), nil
	return &result
}

func (r *rangeRun) count() {
	if !r.counting && r.replay.Input >= r.from {
		r.counting, r.eventsBefore = true, r.replay.Event
	}
	r.input, r.event = r.replay.Input, r.replay.Event
}

// pass compares the replay with an archived snapshot. One that is damaged or is of other inputs joins its two
// ranges, as does one of another version that the machine refuses.
func (r *rangeRun) pass(ctx context.Context, e archived.Entry) (agreed bool, _ error) {
	replay := r.replay
	crc, err := replay.InputChecksum()
	switch {
	case err != nil:
		return false, err
	case crc != e.InputCRC && e.Local:
		r.damage = append(r.damage, ofOtherHistory(e.File(), e.ID, "input"))
		return false, nil
	case crc != e.InputCRC, e.Event == replay.Event && e.Event > r.view.LastEvent:
		return false, nil
	}
	// A logged event that the replay has not given is the earlier difference.
	if err := replay.CheckCaughtUp(); err != nil {
		return false, err
	}
	c, err := r.program.History.Archived.Open(ctx, e)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	case segment.IsDamage(err):
		r.damage = append(r.damage, err)
		return false, nil
	case err != nil:
		return false, err
	}
	defer c.Close()
	matches := c.Event == replay.Event
	if matches {
		at, err := replay.Point()
		if err != nil {
			return false, err
		}
		matches = at == c.Point
	}
	switch {
	case !matches:
		r.damage = append(r.damage, ofOtherHistory(c.Name, e.ID, "event"))
		return false, nil
	case r.knowsLatest && c.Latest != max(r.latest, replay.Latest):
		r.damage = append(r.damage, &segment.DamageError{File: c.Name, Seq: e.Input, Reason: "the archived snapshot is wrong about the latest time of the inputs before it"})
		return false, nil
	}
	before := replay.Agreed
	if err := machine.MustHoldState(replay, c.File); err != nil || replay.Agreed == before {
		return false, err
	}
	r.archived++
	return true, nil
}
