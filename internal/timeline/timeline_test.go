package timeline

import (
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"runtime"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/must"
)

// A stretch is so many segments in one place.
type stretch struct {
	where    string
	segments int
}

// logOf has ten records in each segment.
func logOf(stretches ...stretch) (log daybook.LogStatus) {
	for _, s := range stretches {
		for range s.segments {
			log.Segments = append(log.Segments, daybook.Segment{FirstSeq: log.LastSeq + 1, LastSeq: log.LastSeq + 10, Where: s.where, Bytes: 7, StoredBytes: 3})
			log.LastSeq += 10
		}
	}
	return log
}

// walk yields a log's segments as a reader would.
func walk(log daybook.LogStatus) iter.Seq2[daybook.Segment, error] {
	return func(yield func(daybook.Segment, error) bool) {
		for _, segment := range log.Segments {
			if !yield(segment, nil) {
				return
			}
		}
	}
}

func spanAt(spans []Span, seq uint64) Span {
	return spans[slices.IndexFunc(spans, func(s Span) bool { return s.LastSeq >= seq })]
}

// spansCover checks that few spans tell the truth about every segment.
func spansCover(spans []Span, segments []daybook.Segment) error {
	for _, s := range spans {
		want, places := Span{FirstSeq: segments[0].FirstSeq, Segments: s.Segments}, map[string]bool{}
		for _, segment := range segments[:s.Segments] {
			want.LastSeq, want.Where, places[segment.Where] = segment.LastSeq, segment.Where, true
			want.Bytes, want.StoredBytes = want.Bytes+segment.Bytes, want.StoredBytes+segment.StoredBytes
		}
		if len(places) > 1 {
			want.Where = "mixed"
		}
		if s != want {
			return fmt.Errorf("got the span %+v, want %+v", s, want)
		}
		segments = segments[s.Segments:]
	}
	if len(segments) > 0 || len(spans) > maxSpans {
		return fmt.Errorf("%d spans leave out %d segments", len(spans), len(segments))
	}
	return nil
}

func TestSpansAreFewAndTrue(t *testing.T) {
	stretches := rapid.Custom(func(t *rapid.T) stretch {
		return stretch{rapid.SampledFrom([]string{"live", "archive", "remote"}).Draw(t, "where"), rapid.IntRange(0, 500).Draw(t, "segments")}
	})
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.IntRange(0, 100).Draw(t, "n")
		log := logOf(rapid.SliceOfN(stretches, n, n).Draw(t, "stretches")...)
		seqs := rapid.Uint64Range(0, log.LastSeq+20)
		log.SafePoint = seqs.Draw(t, "safe point")
		spans, err := spansOf(log, 1, walk(log), rapid.SliceOfN(seqs, 0, 100).Draw(t, "marks"), nil)
		if err := cmp.Or(err, spansCover(spans, log.Segments)); err != nil {
			t.Fatal(err)
		}
	})
}

func TestSpansEndWhereTheLogIsDurable(t *testing.T) {
	log := logOf(stretch{"live", 3})
	log.LastSeq = 15
	if got, err := spansOf(log, 1, walk(log), nil, nil); err != nil || len(got) != 2 || got[0].LastSeq != 10 || got[1].LastSeq != 15 {
		t.Errorf("got %+v", got)
	}
}

func TestTimelineOfALongHistory(t *testing.T) {
	log := logOf(stretch{"archive", 1}, stretch{"remote", 80_000}, stretch{"archive", 999}, stretch{"live", 19_000})
	log.SafePoint = 810_005
	status := daybook.Status{
		Input: log, Events: log, Cursors: map[string]uint64{"stalled": log.SafePoint, "behind": 900_000},
		Snapshots: []daybook.Snapshot{{EventSeq: 990_000}, {EventSeq: 995_000}, {EventSeq: 999_000}},
		Problems:  make([]daybook.Problem, 100_000),
	}
	status.Input.Segments, status.Events.Segments = nil, nil
	got, err := timelineOf(status, walk(log), walk(log))
	must.Do(err)
	must.Do(spansCover(got.Events, log.Segments))
	for _, seq := range []uint64{log.SafePoint - 10, log.SafePoint, 900_000, 990_000, 995_000, 999_000, log.LastSeq} {
		if s := spanAt(got.Events, seq); s.Segments != 1 {
			t.Errorf("event %d is folded into %+v", seq, s)
		}
	}
	if s := spanAt(got.Events, 11); s.Where != "remote" || s.Segments != 80_000 {
		t.Errorf("the remote segments begin with %+v", s)
	}
	if size := len(must.Get(json.Marshal(got))); size > 16<<10 {
		t.Errorf("the timeline has %d bytes", size)
	}
}

func TestSpansOfAMillionSegmentsTakeLittleMemory(t *testing.T) {
	const segments = 1_000_000
	all := func(yield func(daybook.Segment, error) bool) {
		for seq := uint64(1); seq <= segments && yield(daybook.Segment{FirstSeq: seq, LastSeq: seq, Where: "remote"}, nil); seq++ {
			continue
		}
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	spans, err := spansOf(daybook.LogStatus{LastSeq: segments, SafePoint: segments / 2}, 1, all, nil, nil)
	runtime.ReadMemStats(&after)
	must.Do(err)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 8<<20 || spanAt(spans, segments/2).Segments != 1 {
		t.Errorf("%d bytes were allocated for %+v", allocated, spans)
	}
}

func TestSamplesCoverTheWholeRun(t *testing.T) {
	var s samples
	began := time.Date(2025, time.January, 6, 0, 0, 0, 0, time.UTC)
	failed := daybook.Failure{Task: "archive", Error: "no room", Time: began}
	now := began.Add(s.add(daybook.Status{Failures: []daybook.Failure{failed}}, began))
	for now.Before(began.AddDate(1, 0, 0)) {
		now = now.Add(s.add(daybook.Status{}, now))
	}
	got, last := s.upTo(daybook.Status{})
	if len(got) <= maxSamples/2 || len(got) > maxSamples+1 || !got[0].Time.Equal(began) || last == nil || *last != failed {
		t.Fatalf("got %d samples from %v on, and the failure %v", len(got), got[0].Time, last)
	}
	for i := range got[:len(got)-2] {
		if gap := got[i+1].Time.Sub(got[i].Time); gap > 2*now.Sub(began)/maxSamples {
			t.Errorf("%v pass after sample %d", gap, i)
		}
	}
}

func TestDamageAndGapsStandAloneInALongHistory(t *testing.T) {
	log := logOf(stretch{"archive", 2 * maxUnfolded})
	log.Segments[700].File = "archive/damaged"
	log.Segments = slices.Delete(log.Segments, 900, 902)[3:]
	spans := must.Get(spansOf(log, 1, walk(log), nil, []daybook.Problem{{File: "archive/damaged"}}))
	must.Equal(t, "the first span", spans[0], Span{FirstSeq: 1, LastSeq: 30, Where: missing})
	must.Equal(t, "the gap", spanAt(spans, 9001), Span{FirstSeq: 9001, LastSeq: 9020, Where: missing})
	must.Equal(t, "the damaged segment", spanAt(spans, 7001),
		Span{FirstSeq: 7001, LastSeq: 7010, Where: "archive", Damaged: "archive/damaged", Segments: 1, Bytes: 7, StoredBytes: 3})
}
