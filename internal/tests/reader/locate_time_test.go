package reader

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs"
)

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
func wantFirstInputs(t *testing.T, r *daybook.Reader, last uint64, second func(uint64) uint64) {
	t.Helper()
	for step := range uint64(50) {
		at, want := step*37%50*13, uint64(1)
		for want <= last && second(want) < at {
			want++
		}
		got, err := r.SearchInputs(t.Context(), atSecond(at))
		if want > last && !errors.Is(err, daybook.ErrPastEnd) || want <= last && (err != nil || got.Seq != want) {
			t.Fatalf("the first input from second %d on is %d, %v; want %d of %d", at, got.Seq, err, want, last)
		}
	}
}

func TestSearchFindsTheFirstInputWhereTimeGoesBack(t *testing.T) {
	t.Parallel()
	for name, second := range unevenClocks {
		t.Run(name, func(t *testing.T) {
			dir, j := timedHistory(t, fixture.SmallOptions(), 600, second)
			wantFirstInputs(t, j.Reader(), 600, second)
			wantFirstInputs(t, fixture.ReaderOf(dir), 600, second)
			must.Do(j.Close())
			b := fixture.NewBucket()
			must.Get(fixture.ArchiveTo(dir, b.Remote()))
			wantFirstInputs(t, b.ReaderOf(dir), 600, second)
			must.Do(os.RemoveAll(filepath.Join(dir, fixture.TimesFile)))
			wantFirstInputs(t, b.ReaderOf(dir), 600, second)
		})
	}
}

func TestABadTimeIndexIsIgnoredAndMadeAgain(t *testing.T) {
	t.Parallel()
	second := unevenClocks["one outlier"]
	sound, j := timedHistory(t, fixture.SmallOptions(), 600, second)
	must.Do(j.Close())
	must.Get(fixture.ArchiveTo(sound, daybook.Remote{}))
	other, _ := timedHistory(t, fixture.SmallOptions(), 600, func(uint64) uint64 { return 0 })
	index := fixture.Contents(sound)[fixture.TimesFile]
	for name, content := range map[string]string{
		"empty": "", "cut": index[:len(index)-30], "longer": index + index, "foreign": fixture.Contents(other)[fixture.TimesFile],
		"zeroed": index[:60] + string(make([]byte, len(index)-60)), "a bad header": *fixture.Flipped(index, 9), "a bad entry": *fixture.Flipped(index, 70),
	} {
		t.Run(name, func(t *testing.T) {
			dir := fixture.CloneDir(t, sound)
			fixture.WriteFile(dir, fixture.TimesFile, content)
			wantFirstInputs(t, fixture.ReaderOf(dir), 600, second)
			fixture.WantWhole(t, fixture.ReaderOf(dir), 600)
			must.Get(fixture.ArchiveTo(dir, daybook.Remote{}))
			must.Equal(t, "the index is as before", fixture.Contents(dir)[fixture.TimesFile] == index, true)
		})
	}
}

func TestTimesFromBeforeARollbackAreIgnored(t *testing.T) {
	t.Parallel()
	dir, j := timedHistory(t, fixture.SmallOptions(), 200, func(seq uint64) uint64 { return seq })
	must.Do(j.Close())
	old := fixture.CloneDir(t, dir)
	goOn := func(dir string, second func(uint64) uint64) {
		j := fixture.OpenChain(t, dir, fixture.SmallOptions())
		for seq := uint64(201); seq <= 600; seq++ {
			must.Get(j.SubmitBatch(t.Context(), []daybook.Input{{Data: fixture.NthInput(seq), Time: atSecond(second(seq))}}))
		}
		must.Do(j.Close())
	}
	rising := func(seq uint64) uint64 { return seq }
	goOn(dir, func(uint64) uint64 { return 0 })
	r := fixture.ReaderOf(dir)
	_, err := r.SearchInputs(t.Context(), atSecond(201))
	must.Fail(t, err, daybook.ErrPastEnd)
	must.Get(fixture.ArchiveTo(dir, daybook.Remote{}))

	fixture.WriteFile(old, fixture.TimesFile, fixture.Contents(dir)[fixture.TimesFile])
	wantFirstInputs(t, fixture.ReaderOf(old), 200, rising)
	goOn(old, rising)
	swapFolder(t, dir, old)
	wantFirstInputs(t, r, 600, rising)
	must.Get(fixture.ArchiveTo(dir, daybook.Remote{}))
	wantFirstInputs(t, fixture.ReaderOf(dir), 600, rising)
}

func TestSearchByTimeReadsLittleOfALongHistory(t *testing.T) {
	t.Parallel()
	const last = 120_000
	opts, cost := fixture.SmallOptions(), new(costs)
	opts.SegmentSize = 2 << 20
	dir, j := timedHistory(t, opts, last, func(seq uint64) uint64 { return seq })
	must.Do(j.Close())
	must.Get(fixture.ArchiveTo(dir, daybook.Remote{}))
	s := fixture.StatusOf(fixture.ReaderOf(dir))
	lookUp := func(r *daybook.Reader, limit int64) {
		t.Helper()
		seq := s.Input.Segments[len(s.Input.Segments)-1].FirstSeq - 10
		must.Equal(t, "the input", must.Get(r.SearchInputs(t.Context(), atSecond(seq))).Seq, seq)
		wantAtMost(t, "bytes read", &cost.bytes, limit)
	}
	all := s.Input.Archived.StoredBytes
	lookUp(must.Get(daybook.OpenReader(dir, vfs.With(daybook.ReadOptions{}, countingFS{vfs.OS, cost}))), all/3)

	must.Do(os.Remove(filepath.Join(dir, fixture.TimesFile)))
	r := must.Get(daybook.OpenReader(dir, vfs.With(daybook.ReadOptions{}, countingFS{vfs.OS, cost})))
	lookUp(r, 2*all)
	lookUp(r, all/3)
}

func TestTheTimeIndexCatchesUpWithRemoteHistory(t *testing.T) {
	t.Parallel()
	for name, catchUp := range map[string]func(t *testing.T, dir string, b *fixture.Bucket){
		"as it is archived": nil,
		"by Archive":        func(_ *testing.T, dir string, b *fixture.Bucket) { must.Get(fixture.ArchiveTo(dir, b.Remote())) },
		"after a look-up": func(t *testing.T, dir string, b *fixture.Bucket) {
			opts := fixture.SmallOptions()
			opts.Remote = b.Remote()
			j := fixture.OpenChain(t, dir, opts)
			b.Count("get")
			must.Get(j.Archive(t.Context()))
			must.Equal(t, "the writer's own requests", b.Count("get"), 0)
			must.Get(j.Reader().SearchInputs(t.Context(), atSecond(2000)))
			must.Get(j.Archive(t.Context()))
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir, j := timedHistory(t, fixture.SmallOptions(), 2000, func(seq uint64) uint64 { return seq })
			must.Do(j.Close())
			b := fixture.NewBucket()
			must.Get(fixture.ArchiveTo(dir, b.Remote()))
			if catchUp != nil {
				must.Do(os.Remove(filepath.Join(dir, fixture.TimesFile)))
				catchUp(t, dir, b)
			}
			b.Count("get")
			must.Equal(t, "where it is", must.Get(b.ReaderOf(dir).SearchInputs(t.Context(), atSecond(1500))).Where, "remote")
			must.Equal(t, "the requests", b.Count("get"), 1)
		})
	}
}

func FuzzTimeIndex(f *testing.F) {
	f.Add(uint16(0), []byte{}, true)
	f.Add(uint16(36), make([]byte, 24), false)
	f.Add(uint16(70), []byte{1}, true)
	f.Fuzz(func(t *testing.T, offset uint16, patch []byte, cut bool) {
		second := unevenClocks["one outlier"]
		dir, _ := timedHistory(t, fixture.SmallOptions(), 600, second)
		file := must.Get(vfs.OS.OpenWrite(filepath.Join(dir, fixture.TimesFile)))
		defer file.Close()
		must.Get(file.WriteAt(patch, int64(offset)))
		if cut {
			must.Do(file.Truncate(int64(offset) + int64(len(patch))))
		}
		wantFirstInputs(t, fixture.ReaderOf(dir), 600, second)
	})
}
