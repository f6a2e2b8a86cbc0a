// Package span selects the records of a log by seq and by time, the same way for cat and export.
package span

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/daybook/daybook"
)

// A Span holds the records whose seq is from From to To, and whose time, in Unix nanoseconds, is from
// Since to Until. All four bounds are inside it.
//
// Times need not rise, so its records need not be neighbours, and one that is later than Until is
// not the end.
type Span struct {
	From  uint64 `json:"from"`
	To    uint64 `json:"to"`
	Since int64  `json:"since"`
	Until int64  `json:"until"`
}

// New returns a span that begins at seq 1 or later. A zero time is no bound.
func New(from, to uint64, since, until time.Time) Span {
	s := Span{From: max(from, 1), To: to, Since: math.MinInt64, Until: math.MaxInt64}
	earliest, latest := time.Unix(0, s.Since), time.Unix(0, s.Until)
	if since.After(latest) || !until.IsZero() && until.Before(earliest) {
		s.To = 0
		return s
	}
	if since.After(earliest) {
		s.Since = since.UnixNano()
	}
	if !until.IsZero() && until.Before(latest) {
		s.Until = until.UnixNano()
	}
	return s
}

// Has reports whether a record is in s.
func (s Span) Has(seq uint64, nanos int64) bool {
	return s.From <= seq && seq <= s.To && s.Since <= nanos && nanos <= s.Until
}

// IsEmpty reports whether no record can be in s.
func (s Span) IsEmpty() bool { return s.From > s.To || s.Since > s.Until }

// Intersect returns what s and t have in common.
func (s Span) Intersect(t Span) Span {
	return Span{max(s.From, t.From), min(s.To, t.To), max(s.Since, t.Since), min(s.Until, t.Until)}
}

// Last returns the last seq of the event log, or else of the input log.
func Last(ctx context.Context, r *daybook.Reader, events bool) (uint64, error) {
	if events {
		return r.LastEvent(ctx)
	}
	return r.LastInput(ctx)
}

// Kept returns s from the start of history on, if it names no beginning of its own and does not end before that
// start. Any other span that reaches into pruned history is left to fail when it is read.
func (s Span) Kept(ctx context.Context, r *daybook.Reader, events bool) (Span, error) {
	start, err := r.Start(ctx)
	first := firstOf(start, events)
	if err == nil && first > 1 && s.Since == math.MinInt64 && s.To >= first && s.Until > start.PrunedUntil.UnixNano() {
		s.From = max(s.From, first)
	}
	return s, err
}

func firstOf(start daybook.Start, events bool) uint64 {
	if events {
		return start.FirstEvent
	}
	return start.FirstInput
}

// Start returns a seq before which s has no record of the event log, or else of the input log. It
// may be just past the log's end.
func (s Span) Start(ctx context.Context, r *daybook.Reader, events bool) (uint64, error) {
	if s.Since == math.MinInt64 || s.IsEmpty() {
		return s.From, nil
	}
	// The end is read first, so that what the search does not find can only come after it.
	last, errEnd := Last(ctx, r, events)
	found, err := r.SearchInputs(ctx, time.Unix(0, s.Since))
	if events && err == nil {
		found, err = r.SearchEvents(ctx, found.Seq)
	}
	_, damaged := errors.AsType[*daybook.DamageError](err)
	gone, pruned := errors.AsType[*daybook.PrunedError](err)
	switch {
	case pruned && s.From >= firstOf(daybook.Start{FirstInput: gone.FirstInput, FirstEvent: gone.FirstEvent}, events):
		return s.From, nil
	case errors.Is(err, daybook.ErrPastEnd) && errEnd == nil:
		return max(s.From, last+1), nil
	case errors.Is(err, daybook.ErrPastEnd), damaged:
		return s.From, nil // the search only saves reading, and the damage may lie outside s
	}
	return max(s.From, found.Seq), err
}
