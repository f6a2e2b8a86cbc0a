package daybook

import (
	"context"
	"fmt"
	"time"

	"github.com/daybook/daybook/internal/store"
)

// A Placement says which file a record was read from.
type Placement struct {
	Seq uint64
	// Where and File are as in [Segment].
	Where, File string
	// NextSegment is the first seq of the following segment, or 0 if there is none yet.
	NextSegment uint64
}

// LocateInput reads the input at seq and says where it was, or returns [ErrPastEnd].
// Seq 0 is the setup.
func (r *Reader) LocateInput(ctx context.Context, seq uint64) (Placement, error) {
	hit, ok, err := r.folder.inputs.Locate(ctx, seq)
	if err == nil && !ok {
		err = fmt.Errorf("input %d is %w", seq, ErrPastEnd)
	}
	return placementOf(r.folder.inputs, hit, err)
}

// LocateEvent is [Reader.LocateInput] for an event. Seq 0 stands for the first.
func (r *Reader) LocateEvent(ctx context.Context, seq uint64) (Placement, error) {
	hit, ok, err := r.folder.events.Locate(ctx, seq)
	if err == nil && !ok {
		err = fmt.Errorf("event %d is %w", seq, ErrPastEnd)
	}
	return placementOf(r.folder.events, hit, err)
}

// SearchInputs finds the first input whose time is at or after t, or returns [ErrPastEnd].
// Times need not rise, since an importer gives its own, so later inputs may be before t.
//
// It uses an index that the archiver keeps. What that lacks it reads once, and remembers.
func (r *Reader) SearchInputs(ctx context.Context, t time.Time) (Placement, error) {
	hit, ok, err := r.folder.inputs.SearchTime(ctx, func(nanos int64) bool { return !timeOf(nanos).Before(t) })
	if err == nil && !ok {
		err = fmt.Errorf("the time %s is %w", t.UTC().Format(time.RFC3339Nano), ErrPastEnd)
	}
	return placementOf(r.folder.inputs, hit, err)
}

// SearchEvents finds an input's first event, by binary search. If the input has none,
// it finds the first event of a later one, or returns [ErrPastEnd]. Like the other look-ups,
// it fails on damage only if the answer may lie there.
func (r *Reader) SearchEvents(ctx context.Context, input uint64) (Placement, error) {
	hit, ok, err := r.folder.events.Search(ctx, 1, func(record []byte) bool {
		cause, _ := causeOf(record)
		return cause >= input
	})
	if err == nil && !ok {
		err = fmt.Errorf("the events of input %d are %w", input, ErrPastEnd)
	}
	return placementOf(r.folder.events, hit, err)
}

func placementOf(log *store.Log, hit store.Hit, err error) (Placement, error) {
	if err != nil {
		return Placement{}, err
	}
	return Placement{Seq: hit.Seq, Where: string(hit.Place()), File: log.File(hit.Copy), NextSegment: hit.NextSegment}, nil
}
