package reader

import (
	"math"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

var firstTime = time.Date(2012, time.June, 21, 13, 30, 0, 0, time.UTC)

// timedHistory has inputs 1 to last at the given seconds, the first half archived.
func timedHistory(t *testing.T, opts daybook.Options, last uint64, second func(seq uint64) uint64) (dir string, _ *daybook.Journal) {
	dir, opts.KeepSnapshots = t.TempDir(), 1
	j := fixture.OpenChain(t, dir, opts)
	var batch []daybook.Input
	for seq := uint64(1); seq <= last; seq++ {
		batch = append(batch, daybook.Input{Data: fixture.NthInput(seq), Time: atSecond(second(seq))})
		if seq%50 == 0 || seq == last {
			must.Get(j.SubmitBatch(t.Context(), batch))
			batch = nil
		}
		if seq == last/2 {
			must.Get(j.Snapshot(t.Context()))
		}
	}
	must.Get(j.Archive(t.Context()))
	return dir, j
}

func atSecond(n uint64) time.Time { return firstTime.Add(time.Duration(n) * time.Second) }

func TestLocateAgreesWithStatus(t *testing.T) {
	ctx := t.Context()
	dir, j := timedHistory(t, fixture.SmallOptions(), 600, func(seq uint64) uint64 { return seq })
	for _, r := range []*daybook.Reader{j.Reader(), fixture.ReaderOf(dir)} {
		s := fixture.StatusOf(r)
		for log, locate := range map[*daybook.LogStatus]func(uint64) (daybook.Placement, error){
			&s.Input:  func(seq uint64) (daybook.Placement, error) { return r.LocateInput(ctx, seq) },
			&s.Events: func(seq uint64) (daybook.Placement, error) { return r.LocateEvent(ctx, seq) },
		} {
			if log.Archived.Segments < 2 || log.Live.Segments < 2 {
				t.Fatalf("the history is too short to show anything: %+v", log)
			}
			for i, segment := range log.Segments {
				for _, seq := range []uint64{segment.FirstSeq, segment.LastSeq} {
					want := daybook.Placement{Seq: seq, Where: segment.Where, File: segment.File}
					if i+1 < len(log.Segments) {
						want.NextSegment = segment.LastSeq + 1
					}
					must.Equal(t, "placement", must.Get(locate(seq)), want)
				}
			}
			for _, seq := range []uint64{log.LastSeq + 1, math.MaxUint64} {
				_, err := locate(seq)
				must.Fail(t, err, daybook.ErrPastEnd)
			}
		}
	}
}

func TestLocateNamesTheCopyThatServed(t *testing.T) {
	dir, _ := timedHistory(t, fixture.SmallOptions(), 600, func(seq uint64) uint64 { return seq })
	archived := fixture.StatusOf(fixture.ReaderOf(dir)).Input.Segments[1]
	// A nearer copy that cannot be read is passed over.
	live := filepath.Base(archived.File[:len(archived.File)-len(".gz")])
	fixture.WriteFile(dir, live, "not a segment, though it is long enough to be taken for the header of one")
	must.Equal(t, "file", must.Get(fixture.ReaderOf(dir).LocateInput(t.Context(), archived.FirstSeq)).File, archived.File)

	must.Do(os.Remove(filepath.Join(dir, archived.File)))
	_, err := fixture.ReaderOf(dir).SearchInputs(t.Context(), atSecond(archived.FirstSeq+1))
	fixture.WantDamage(t, err, live)
}

func TestSearch(t *testing.T) {
	// Large segments are bisected inside, and small ones only among themselves.
	for size, last := range map[int64]uint64{4 << 10: 600, 256 << 10: 20_000} {
		opts := fixture.SmallOptions()
		opts.SegmentSize = size
		// Three inputs share each time, and every other second has none.
		dir, j := timedHistory(t, opts, last, func(seq uint64) uint64 { return (seq - 1) / 3 * 2 })
		ctx, r := t.Context(), j.Reader()
		seqs := []uint64{1, last - 1}
		for _, segment := range fixture.StatusOf(r).Input.Segments[1:] {
			seqs = append(seqs, segment.FirstSeq-1, segment.FirstSeq, (segment.FirstSeq+segment.LastSeq)/2)
		}
		for _, seq := range seqs {
			second := (seq - 1) / 3 * 2
			want := must.Get(r.LocateInput(ctx, seq-(seq-1)%3))
			must.Equal(t, "at a time", must.Get(r.SearchInputs(ctx, atSecond(second))), want)
			must.Equal(t, "just before it", must.Get(r.SearchInputs(ctx, atSecond(second).Add(-time.Second))), want)
			must.Equal(t, "first event", must.Get(r.SearchEvents(ctx, seq)), must.Get(r.LocateEvent(ctx, fixture.EventsThrough(seq-1)+1)))
		}

		r = fixture.ReaderOf(dir)
		must.Equal(t, "before all", must.Get(r.SearchInputs(ctx, time.Time{})).Seq, 1)
		_, err := r.SearchInputs(ctx, firstTime.AddDate(5000, 0, 0))
		must.Fail(t, err, daybook.ErrPastEnd, "7012-06-21")
		_, err = r.SearchEvents(ctx, last) // which gave no event
		must.Fail(t, err, daybook.ErrPastEnd)
	}
}

func TestSearchOfAnEmptyJournal(t *testing.T) {
	r := fixture.OpenChain(t, t.TempDir(), fixture.SmallOptions()).Reader()
	_, err := r.SearchInputs(t.Context(), time.Time{})
	must.Fail(t, err, daybook.ErrPastEnd)
	_, err = r.SearchEvents(t.Context(), 1)
	must.Fail(t, err, daybook.ErrPastEnd)
	must.Equal(t, "the setup", must.Get(r.LocateInput(t.Context(), 0)).Where, "live")
}
