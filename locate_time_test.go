package daybook_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	. "github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/vfs"
)

const timesFile = "input.times"

// unevenClocks give the second of each input.
var unevenClocks = map[string]func(seq uint64) uint64{
	"a long day, then a short one": func(seq uint64) uint64 {
		if seq <= 200 {
			return seq * 3
		}
		return seq - 200
	},
	"the same day again and again": func(seq uint64) uint64 { return (seq - 1) % 200 },
	"one outlier": func(seq uint64) uint64 {
		if seq == 100 {
			return 590
		}
		return seq
	},
	"backwards": func(seq uint64) uint64 { return 600 - seq },
}

// wantFirstInputs compares look-ups by time with a plain search of the clock.
func wantFirstInputs(t *testing.T, r *Reader, last uint64, second func(uint64) uint64) {
	t.Helper()
	for step := range uint64(50) {
		at, want := step*37%50*13, uint64(1)
		for want <= last && second(want) < at {
			want++
		}
		got, err := r.SearchInputs(t.Context(), atSecond(at))
		if want > last && !errors.Is(err, ErrPastEnd) || want <= last && (err != nil || got.Seq != want) {
			t.Fatalf("the first input from second %d on is %d, %v; want %d of %d", at, got.Seq, err, want, last)
		}
	}
}

func TestSearchFindsTheFirstInputWhereTimeGoesBack(t *testing.T) {
	t.Parallel()
	for name, second := range unevenClocks {
		t.Run(name, func(t *testing.T) {
			dir, j := timedHistory(t, smallOptions(), 600, second)
			wantFirstInputs(t, j.Reader(), 600, second)
			wantFirstInputs(t, readerOf(dir), 600, second)
			check(j.Close())
			b := newMemBucket()
			must(archiveTo(dir, b.remote()))
			wantFirstInputs(t, b.readerOf(dir), 600, second)
			check(os.RemoveAll(filepath.Join(dir, timesFile)))
			wantFirstInputs(t, b.readerOf(dir), 600, second)
		})
	}
}

func TestABadTimeIndexIsIgnoredAndMadeAgain(t *testing.T) {
	t.Parallel()
	second := unevenClocks["one outlier"]
	sound, j := timedHistory(t, smallOptions(), 600, second)
	check(j.Close())
	must(archiveTo(sound, Remote{}))
	other, _ := timedHistory(t, smallOptions(), 600, func(uint64) uint64 { return 0 })
	index := contents(sound)[timesFile]
	for name, content := range map[string]string{
		"empty": "", "cut": index[:len(index)-30], "longer": index + index, "foreign": contents(other)[timesFile],
		"zeroed": index[:60] + string(make([]byte, len(index)-60)), "a bad header": *flipped(index, 9), "a bad entry": *flipped(index, 70),
	} {
		t.Run(name, func(t *testing.T) {
			dir := cloneDir(t, sound)
			writeFile(dir, timesFile, content)
			wantFirstInputs(t, readerOf(dir), 600, second)
			wantWhole(t, readerOf(dir), 600)
			must(archiveTo(dir, Remote{}))
			wantEqual(t, "the index is as before", contents(dir)[timesFile] == index, true)
		})
	}
}

func TestTimesFromBeforeARollbackAreIgnored(t *testing.T) {
	t.Parallel()
	dir, j := timedHistory(t, smallOptions(), 200, func(seq uint64) uint64 { return seq })
	check(j.Close())
	old := cloneDir(t, dir)
	goOn := func(dir string, second func(uint64) uint64) {
		j := openChain(t, dir, smallOptions())
		for seq := uint64(201); seq <= 600; seq++ {
			must(j.SubmitBatch(t.Context(), []Input{{Data: nthInput(seq), Time: atSecond(second(seq))}}))
		}
		check(j.Close())
	}
	rising := func(seq uint64) uint64 { return seq }
	goOn(dir, func(uint64) uint64 { return 0 })
	r := readerOf(dir)
	_, err := r.SearchInputs(t.Context(), atSecond(201))
	wantError(t, err, ErrPastEnd)
	must(archiveTo(dir, Remote{}))

	writeFile(old, timesFile, contents(dir)[timesFile])
	wantFirstInputs(t, readerOf(old), 200, rising)
	goOn(old, rising)
	swapFolder(t, dir, old)
	wantFirstInputs(t, r, 600, rising)
	must(archiveTo(dir, Remote{}))
	wantFirstInputs(t, readerOf(dir), 600, rising)
}

func TestSearchByTimeReadsLittleOfALongHistory(t *testing.T) {
	t.Parallel()
	const last = 120_000
	opts, cost := smallOptions(), new(costs)
	opts.SegmentSize = 2 << 20
	dir, j := timedHistory(t, opts, last, func(seq uint64) uint64 { return seq })
	check(j.Close())
	must(archiveTo(dir, Remote{}))
	s := statusOf(readerOf(dir))
	lookUp := func(r *Reader, limit int64) {
		t.Helper()
		seq := s.Input.Segments[len(s.Input.Segments)-1].FirstSeq - 10
		wantEqual(t, "the input", must(r.SearchInputs(t.Context(), atSecond(seq))).Seq, seq)
		wantAtMost(t, "bytes read", &cost.bytes, limit)
	}
	all := s.Input.Archived.StoredBytes
	lookUp(must(OpenReader(dir, vfs.With(ReadOptions{}, tallyFS{vfs.OS, cost}))), all/3)

	check(os.Remove(filepath.Join(dir, timesFile)))
	r := must(OpenReader(dir, vfs.With(ReadOptions{}, tallyFS{vfs.OS, cost})))
	lookUp(r, 2*all)
	lookUp(r, all/3)
}

func TestTheTimeIndexCatchesUpWithRemoteHistory(t *testing.T) {
	t.Parallel()
	for name, catchUp := range map[string]func(t *testing.T, dir string, b *memBucket){
		"as it is archived": nil,
		"by Archive":        func(_ *testing.T, dir string, b *memBucket) { must(archiveTo(dir, b.remote())) },
		"after a look-up": func(t *testing.T, dir string, b *memBucket) {
			opts := smallOptions()
			opts.Remote = b.remote()
			j := openChain(t, dir, opts)
			b.count("get")
			must(j.Archive(t.Context()))
			wantEqual(t, "the writer's own requests", b.count("get"), 0)
			must(j.Reader().SearchInputs(t.Context(), atSecond(2000)))
			must(j.Archive(t.Context()))
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir, j := timedHistory(t, smallOptions(), 2000, func(seq uint64) uint64 { return seq })
			check(j.Close())
			b := newMemBucket()
			must(archiveTo(dir, b.remote()))
			if catchUp != nil {
				check(os.Remove(filepath.Join(dir, timesFile)))
				catchUp(t, dir, b)
			}
			b.count("get")
			wantEqual(t, "where it is", must(b.readerOf(dir).SearchInputs(t.Context(), atSecond(1500))).Where, "remote")
			wantEqual(t, "the requests", b.count("get"), 1)
		})
	}
}

func FuzzTimeIndex(f *testing.F) {
	f.Add(uint16(0), []byte{}, true)
	f.Add(uint16(36), make([]byte, 24), false)
	f.Add(uint16(70), []byte{1}, true)
	f.Fuzz(func(t *testing.T, offset uint16, patch []byte, cut bool) {
		second := unevenClocks["one outlier"]
		dir, _ := timedHistory(t, smallOptions(), 600, second)
		file := must(vfs.OS.OpenWrite(filepath.Join(dir, timesFile)))
		defer file.Close()
		must(file.WriteAt(patch, int64(offset)))
		if cut {
			check(file.Truncate(int64(offset) + int64(len(patch))))
		}
		wantFirstInputs(t, readerOf(dir), 600, second)
	})
}
