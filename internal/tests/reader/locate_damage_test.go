package reader

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

// firstEventOf returns the seq of the first event of an input, or else of a later one.
func firstEventOf(input uint64) uint64 { return fixture.EventsThrough(input-1) + 1 }

// wantLookUpsAround checks that look-ups fail only where the answer lies in a lost segment. The
// record after lost events is lost too, since one of those might be of the same input.
func wantLookUpsAround(t *testing.T, r *daybook.Reader, last uint64, inputs, events daybook.Segment) {
	t.Helper()
	for seq := uint64(1); seq < last; seq += 7 {
		got, err := r.SearchInputs(t.Context(), atSecond(seq))
		if inputs.FirstSeq <= seq && seq <= inputs.LastSeq {
			fixture.WantDamage(t, err)
		} else if err != nil || got.Seq != seq {
			t.Fatalf("the input at second %d is %d, %v", seq, got.Seq, err)
		}
		got, err = r.SearchEvents(t.Context(), seq)
		if want := firstEventOf(seq); events.FirstSeq <= want && want <= events.LastSeq+1 {
			fixture.WantDamage(t, err)
		} else if err != nil || got.Seq != want {
			t.Fatalf("the first event of input %d is %d, %v", seq, got.Seq, err)
		}
	}
}

func problemFiles(r *daybook.Reader) (files []string) {
	for _, p := range fixture.StatusOf(r).Problems {
		files = append(files, p.File)
	}
	return files
}

func TestLookUpsStepAroundABadArchive(t *testing.T) {
	t.Parallel()
	rising := func(seq uint64) uint64 { return seq }
	sound, j := timedHistory(t, fixture.SmallOptions(), 600, rising)
	must.Do(j.Close())
	must.Get(fixture.ArchiveTo(sound, daybook.Remote{}))
	other, _ := timedHistory(t, fixture.SmallOptions(), 600, rising)
	s := fixture.StatusOf(fixture.ReaderOf(sound))
	for name, harm := range map[string]func(dir, file string){
		"damaged": func(dir, file string) { fixture.FlipBit(filepath.Join(dir, file), 200) },
		"missing": func(dir, file string) { must.Do(os.Remove(filepath.Join(dir, file))) },
		"foreign": func(dir, file string) {
			fixture.WriteFile(dir, file, string(must.Get(os.ReadFile(fixture.Glob(other, "archive/*.log.*")[0]))))
		},
	} {
		t.Run(name, func(t *testing.T) {
			for _, eighths := range []int{0, 2, 4, 7} {
				dir := fixture.CloneDir(t, sound)
				inputs, events := s.Input.Segments[s.Input.Archived.Segments*eighths/8], s.Events.Segments[len(s.Events.Segments)*eighths/8]
				harm(dir, inputs.File)
				harm(dir, events.File)
				wantLookUpsAround(t, fixture.ReaderOf(dir), 600, inputs, events)
			}
		})
	}
}

func TestLookUpsStepAroundADamagedBlock(t *testing.T) {
	t.Parallel()
	const last = 60_000
	opts := fixture.SmallOptions()
	opts.SegmentSize = 3 << 20
	dir, j := timedHistory(t, opts, last, func(seq uint64) uint64 { return seq })
	must.Do(j.Close())
	must.Get(fixture.ArchiveTo(dir, daybook.Remote{}))
	archive := fixture.StatusOf(fixture.ReaderOf(dir)).Events.Segments[0]
	fixture.FlipBit(filepath.Join(dir, archive.File), int(archive.StoredBytes/2))
	r, failed := fixture.ReaderOf(dir), 0
	for input := uint64(1); input < last; input += 2999 {
		want := firstEventOf(input)
		_, errBefore := r.LocateEvent(t.Context(), want-1)
		_, errAt := r.LocateEvent(t.Context(), want)
		if got, err := r.SearchEvents(t.Context(), input); errBefore != nil || errAt != nil {
			fixture.WantDamage(t, err, archive.File)
			failed++
		} else if err != nil || got.Seq != want {
			t.Fatalf("the first event of input %d is %d, %v", input, got.Seq, err)
		}
	}
	if failed == 0 || failed > 3 {
		t.Fatalf("%d look-ups were in the damaged block", failed)
	}
}

func TestLookUpsStepAroundAMissingObject(t *testing.T) {
	t.Parallel()
	dir, j := timedHistory(t, fixture.SmallOptions(), 3000, func(seq uint64) uint64 { return seq })
	must.Do(j.Close())
	b := fixture.NewBucket()
	must.Get(fixture.ArchiveTo(dir, b.Remote()))
	r, sound := b.ReaderOf(dir), b.Clone()
	s := fixture.StatusOf(r)
	inputs, events := s.Input.Segments[len(s.Input.Segments)/2], s.Events.Segments[len(s.Events.Segments)/2-1]
	b.Change(func(objects map[string][]byte) {
		delete(objects, inputs.File)
		objects[events.File] = []byte(*fixture.Flipped(string(objects[events.File]), 200))
	})
	wantLookUpsAround(t, r, 3000, inputs, events)

	b.Count("get")
	if got := problemFiles(r); !slices.Equal(got, []string{events.File, inputs.File}) || b.Count("get") > 0 {
		t.Fatalf("the status has the problems %v, or has sent a request", got)
	}
	b.Change(func(objects map[string][]byte) {
		objects[inputs.File], objects[events.File] = sound.Objects[inputs.File], sound.Objects[events.File]
	})
	fixture.WantWhole(t, r, 3000)
	must.Equal(t, "the problems once the objects are back", len(problemFiles(r)), 0)
}

func TestStatusRemembersDamageUntilItIsRepaired(t *testing.T) {
	t.Parallel()
	for name, meet := range map[string]func(*testing.T, *daybook.Journal, daybook.Segment){
		"reading": func(t *testing.T, j *daybook.Journal, _ daybook.Segment) {
			_, _ = fixture.Collect(j.Reader().Events(t.Context(), 1))
		},
		"a look-up": func(t *testing.T, j *daybook.Journal, s daybook.Segment) {
			_, _ = j.Reader().LocateEvent(t.Context(), s.LastSeq)
		},
		"Verify": func(t *testing.T, j *daybook.Journal, _ daybook.Segment) {
			must.Get(j.Reader().Verify(t.Context(), daybook.VerifyOptions{}))
		},
		"Check": func(t *testing.T, j *daybook.Journal, _ daybook.Segment) {
			_, _ = j.Reader().Check(t.Context(), fixture.ChainDef, daybook.CheckOptions{})
		},
		"archiving": func(t *testing.T, j *daybook.Journal, _ daybook.Segment) {
			must.Get(j.Snapshot(t.Context()))
			_, _ = j.Archive(t.Context())
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir, j := timedHistory(t, fixture.SmallOptions(), 600, func(seq uint64) uint64 { return seq })
			segments := fixture.StatusOf(j.Reader()).Events.Segments
			s := segments[1]
			if name == "archiving" {
				s = segments[len(segments)-2]
			}
			file := filepath.Join(dir, s.File)
			fixture.FlipBit(file, 200)
			must.Equal(t, "the problems at a glance", len(problemFiles(j.Reader())), 0)
			meet(t, j, s)
			for range 2 {
				if got := problemFiles(j.Reader()); !slices.Equal(got, []string{s.File}) {
					t.Fatalf("the status has the problems %v, want %s", got, s.File)
				}
			}
			fixture.FlipBit(file, 200)
			must.Equal(t, "the problems afterwards", len(problemFiles(j.Reader())), 0)
		})
	}
}

func TestStatusDoesNotTakeWhatACrashLeavesForDamage(t *testing.T) {
	t.Parallel()
	dir := fixture.History(t, fixture.SmallOptions(), 200)
	fixture.WriteFile(dir, "input-00000000000000000201.log", "")
	r := fixture.ReaderOf(dir)
	for range 2 {
		fixture.WantWhole(t, r, 200)
	}
	must.Equal(t, "the problems", len(problemFiles(r)), 0)
}

func TestAReadSaysThatAMissingArchiveWasOnlyUnpacked(t *testing.T) {
	t.Parallel()
	dir, j := timedHistory(t, fixture.SmallOptions(), 600, func(seq uint64) uint64 { return seq })
	must.Do(j.Close())
	archive := fixture.Glob(dir, "archive/input-*.gz")[1]
	unpacked := must.Get(io.ReadAll(must.Get(gzip.NewReader(bytes.NewReader(must.Get(os.ReadFile(archive)))))))
	must.Do(errors.Join(os.WriteFile(strings.TrimSuffix(archive, ".gz"), unpacked, 0o600), os.Remove(archive)))
	_, err := fixture.Collect(fixture.ReaderOf(dir).Inputs(t.Context(), 1))
	fixture.WantDamage(t, err, "repair")
}
