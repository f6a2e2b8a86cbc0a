package server

import (
	"cmp"
	"fmt"
	"iter"
	"net/http"
	"runtime"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/must"
)

func TestTimelineFollowsTheArchiver(t *testing.T) {
	f := start(t, rigging{
		traders: []string{"A"}, before: restOrders(t, 4000),
		journal: daybook.Options{SegmentSize: 4 << 10, KeepSnapshots: 1, NoArchive: true},
	})
	f.as("A").get("/v1/timeline").is(http.StatusForbidden)
	f.as("nobody").get("/v1/timeline").is(http.StatusUnauthorized)
	f.do(http.MethodPut, "/v1/cursors/slow", `{"seq": 2000}`).is(http.StatusOK)
	f.do(http.MethodPost, "/v1/snapshots", "").is(http.StatusOK)
	_, err := f.journal.Archive(t.Context())
	noError(t, err)

	var got timeline
	must.Eventually(t, "there is a sample from before the request", func() bool {
		got = decoded[timeline](f.get("/v1/timeline").is(http.StatusOK, `"held_by":"cursor:slow"`))
		return len(got.Samples) > 1
	})
	status, err := f.journal.Reader().Status(t.Context(), daybook.StatusOptions{Segments: true})
	noError(t, err)
	noError(t, spansCover(got.Input, status.Input.Segments))
	noError(t, spansCover(got.Events, status.Events.Segments))
	if s := spanAt(got.Events, 2001); s.Segments != 1 || s.Where != "live" || got.Events[0].Where != "archive" || got.Status.Events.Segments != nil {
		t.Errorf("got %+v", got)
	}
	saved := status.Input.Archived.Bytes - status.Input.Archived.StoredBytes + status.Events.Archived.Bytes - status.Events.Archived.StoredBytes
	if now := got.Samples[len(got.Samples)-1]; now.Inputs != 4001 || saved <= 0 || now.UnarchivedBytes-now.DiskBytes != saved {
		t.Errorf("the last sample is %+v, and archiving saved %d bytes", now, saved)
	}
}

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

func spanAt(spans []span, seq uint64) span {
	return spans[slices.IndexFunc(spans, func(s span) bool { return s.LastSeq >= seq })]
}

// spansCover checks that few spans tell the truth about every segment.
func spansCover(spans []span, segments []daybook.Segment) error {
	for _, s := range spans {
		want, places := span{FirstSeq: segments[0].FirstSeq, Segments: s.Segments}, map[string]bool{}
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
		spans, err := spansOf(log, walk(log), rapid.SliceOfN(seqs, 0, 100).Draw(t, "marks"))
		if err := cmp.Or(err, spansCover(spans, log.Segments)); err != nil {
			t.Fatal(err)
		}
	})
}

func TestSpansEndWhereTheLogIsDurable(t *testing.T) {
	log := logOf(stretch{"live", 3})
	log.LastSeq = 15
	if got, err := spansOf(log, walk(log), nil); err != nil || len(got) != 2 || got[0].LastSeq != 10 || got[1].LastSeq != 15 {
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
	noError(t, err)
	noError(t, spansCover(got.Events, log.Segments))
	for _, seq := range []uint64{log.SafePoint - 10, log.SafePoint, 900_000, 990_000, 995_000, 999_000, log.LastSeq} {
		if s := spanAt(got.Events, seq); s.Segments != 1 {
			t.Errorf("event %d is folded into %+v", seq, s)
		}
	}
	if s := spanAt(got.Events, 11); s.Where != "remote" || s.Segments != 80_000 {
		t.Errorf("the remote segments begin with %+v", s)
	}
	if size := len(marshal(got)); size > 16<<10 {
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
	spans, err := spansOf(daybook.LogStatus{LastSeq: segments, SafePoint: segments / 2}, all, nil)
	runtime.ReadMemStats(&after)
	noError(t, err)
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
