package daybook_test

import (
	"math"
	"os"
	"path/filepath"
	"testing"
	"time"

	. "github.com/daybook/daybook"
)

var firstTime = time.Date(2012, time.June, 21, 13, 30, 0, 0, time.UTC)

// timedHistory has inputs 1 to last at the given seconds, the first half archived.
func timedHistory(t *testing.T, opts Options, last uint64, second func(seq uint64) uint64) (dir string, _ *Journal) {
	dir, opts.KeepSnapshots = t.TempDir(), 1
	j := openChain(t, dir, opts)
	var batch []Input
	for seq := uint64(1); seq <= last; seq++ {
		batch = append(batch, Input{Data: nthInput(seq), Time: atSecond(second(seq))})
		if seq%50 == 0 || seq == last {
			must(j.SubmitBatch(t.Context(), batch))
			batch = nil
		}
		if seq == last/2 {
			must(j.Snapshot(t.Context()))
		}
	}
	must(j.Archive(t.Context()))
	return dir, j
}

func atSecond(n uint64) time.Time { return firstTime.Add(time.Duration(n) * time.Second) }

func TestLocateAgreesWithStatus(t *testing.T) {
	ctx := t.Context()
	dir, j := timedHistory(t, smallOptions(), 600, func(seq uint64) uint64 { return seq })
	for _, r := range []*Reader{j.Reader(), readerOf(dir)} {
		s := statusOf(r)
		for log, locate := range map[*LogStatus]func(uint64) (Placement, error){
			&s.Input:  func(seq uint64) (Placement, error) { return r.LocateInput(ctx, seq) },
			&s.Events: func(seq uint64) (Placement, error) { return r.LocateEvent(ctx, seq) },
		} {
			if log.Archived.Segments < 2 || log.Live.Segments < 2 {
				t.Fatalf("the history is too short to show anything: %+v", log)
			}
			for i, segment := range log.Segments {
				for _, seq := range []uint64{segment.FirstSeq, segment.LastSeq} {
					want := Placement{Seq: seq, Where: segment.Where, File: segment.File}
					if i+1 < len(log.Segments) {
						want.NextSegment = segment.LastSeq + 1
					}
					wantEqual(t, "placement", must(locate(seq)), want)
				}
			}
			for _, seq := range []uint64{log.LastSeq + 1, math.MaxUint64} {
				_, err := locate(seq)
				wantError(t, err, ErrPastEnd)
			}
		}
	}
}

func TestLocateNamesTheCopyThatServed(t *testing.T) {
	dir, _ := timedHistory(t, smallOptions(), 600, func(seq uint64) uint64 { return seq })
	archived := statusOf(readerOf(dir)).Input.Segments[1]
	// A nearer copy that cannot be read is passed over.
	live := filepath.Base(archived.File[:len(archived.File)-len(".gz")])
	writeFile(dir, live, "not a segment, though it is long enough to be taken for the header of one")
	wantEqual(t, "file", must(readerOf(dir).LocateInput(t.Context(), archived.FirstSeq)).File, archived.File)

	check(os.Remove(filepath.Join(dir, archived.File)))
	_, err := readerOf(dir).SearchInputs(t.Context(), atSecond(archived.FirstSeq+1))
	wantDamage(t, err, live)
}

func TestSearch(t *testing.T) {
	// Large segments are bisected inside, and small ones only among themselves.
	for size, last := range map[int64]uint64{4 << 10: 600, 256 << 10: 20_000} {
		opts := smallOptions()
		opts.SegmentSize = size
		// Three inputs share each time, and every other second has none.
		dir, j := timedHistory(t, opts, last, func(seq uint64) uint64 { return (seq - 1) / 3 * 2 })
		ctx, r := t.Context(), j.Reader()
		seqs := []uint64{1, last - 1}
		for _, segment := range statusOf(r).Input.Segments[1:] {
			seqs = append(seqs, segment.FirstSeq-1, segment.FirstSeq, (segment.FirstSeq+segment.LastSeq)/2)
		}
		for _, seq := range seqs {
			second := (seq - 1) / 3 * 2
			want := must(r.LocateInput(ctx, seq-(seq-1)%3))
			wantEqual(t, "at a time", must(r.SearchInputs(ctx, atSecond(second))), want)
			wantEqual(t, "just before it", must(r.SearchInputs(ctx, atSecond(second).Add(-time.Second))), want)
			wantEqual(t, "first event", must(r.SearchEvents(ctx, seq)), must(r.LocateEvent(ctx, eventsThrough(seq-1)+1)))
		}

		r = readerOf(dir)
		wantEqual(t, "before all", must(r.SearchInputs(ctx, time.Time{})).Seq, 1)
		_, err := r.SearchInputs(ctx, firstTime.AddDate(5000, 0, 0))
		wantError(t, err, ErrPastEnd, "7012-06-21")
		_, err = r.SearchEvents(ctx, last) // which gave no event
		wantError(t, err, ErrPastEnd)
	}
}

func TestSearchOfAnEmptyJournal(t *testing.T) {
	r := openChain(t, t.TempDir(), smallOptions()).Reader()
	_, err := r.SearchInputs(t.Context(), time.Time{})
	wantError(t, err, ErrPastEnd)
	_, err = r.SearchEvents(t.Context(), 1)
	wantError(t, err, ErrPastEnd)
	wantEqual(t, "the setup", must(r.LocateInput(t.Context(), 0)).Where, "live")
}
