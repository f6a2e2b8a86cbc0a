package archived

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"sort"

	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/segment"
)

// liveDiscount is for a live segment, which may yet compress better than the newest archive did.
const liveDiscount = 0.8

// A Ruler measures history by the bytes of its archives. Each finished segment counts in full at its last
// record, so the stretches between any snapshots add up to no more than the archives do.
type Ruler struct{ inputs, events []notch }

// A notch is the last seq of a segment, and the bytes of all the segments up to there.
type notch struct {
	last  uint64
	bytes int64
}

// NewRuler measures two logs from a snapshot on. It sends no request. With live, a finished segment that waits
// for the archiver counts too, by how well its log's newest archive has compressed.
func NewRuler(ctx context.Context, inputs, events *history.Log, from ID, live bool) (r Ruler, err error) {
	if r.inputs, err = measure(ctx, inputs, from.Input, live); err == nil {
		r.events, err = measure(ctx, events, from.Event, live)
	}
	return r, err
}

func measure(ctx context.Context, l *history.Log, from uint64, live bool) (notches []notch, _ error) {
	list, err := l.SegmentsFrom(ctx, from)
	if err != nil {
		return nil, err
	}
	var (
		total int64
		rate  float64
	)
	for i := len(list) - 1; live && i >= 0 && rate == 0; i-- {
		if c := list[i].Copies[0]; c.Place() != history.Live {
			rate = compression(l, c)
		}
	}
	for i := max(history.Locate(list, from), 0); i+1 < len(list); i++ {
		size, err := storedSize(l, list[i], rate*liveDiscount)
		if err != nil {
			return nil, err
		}
		if total += size; size > 0 {
			notches = append(notches, notch{list[i+1].First - 1, total})
		}
	}
	return notches, nil
}

// compression returns the stored bytes for each byte of a segment, or 0 if that cannot be told.
func compression(l *history.Log, c history.Copy) float64 {
	if c.Place() == history.Remote {
		return float64(c.Entry().Stored) / float64(max(c.Entry().End.Offset, 1))
	}
	r, err := history.OpenFile(l, c)
	if err != nil {
		return 0
	}
	defer r.Close()
	end, sealed, errEnd := r.End()
	stored, err := r.File.Size()
	if err != nil || errEnd != nil || !sealed {
		return 0
	}
	return float64(stored) / float64(max(end.Offset, segment.HeaderSize))
}

// storedSize goes by the copy that has come furthest. A segment that has just moved counts as nothing.
func storedSize(l *history.Log, s history.Segment, liveRate float64) (int64, error) {
	c, rate := s.Copies[len(s.Copies)-1], 1.0
	switch c.Place() {
	case history.Remote:
		return c.Entry().Stored, nil
	case history.Live:
		rate = liveRate
	case history.Archived:
	}
	f, err := l.Source.Open(c)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer f.Close()
	size, err := f.Size()
	return int64(rate * float64(size)), err
}

func passed(notches []notch, seq uint64) int {
	return sort.Search(len(notches), func(i int) bool { return notches[i].last > seq })
}

func (r Ruler) upTo(at ID) (bytes int64) {
	if n := passed(r.inputs, at.Input); n > 0 {
		bytes += r.inputs[n-1].bytes
	}
	if n := passed(r.events, at.Event); n > 0 {
		bytes += r.events[n-1].bytes
	}
	return bytes
}

// Next returns the seqs at which the next segment of each log ends. ok is false if neither has one.
func (r Ruler) Next(input, event uint64) (nextInput, nextEvent uint64, ok bool) {
	nextInput, nextEvent = math.MaxUint64, math.MaxUint64
	if n := passed(r.inputs, input); n < len(r.inputs) {
		nextInput, ok = r.inputs[n].last, true
	}
	if n := passed(r.events, event); n < len(r.events) {
		nextEvent, ok = r.events[n].last, true
	}
	return nextInput, nextEvent, ok
}
