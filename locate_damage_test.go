package daybook_test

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

	. "github.com/daybook/daybook"
)

// firstEventOf returns the seq of the first event of an input, or else of a later one.
func firstEventOf(input uint64) uint64 { return eventsThrough(input-1) + 1 }

// wantLookUpsAround checks that look-ups fail only where the answer lies in a lost segment. The
// record after lost events is lost too, since one of those might be of the same input.
func wantLookUpsAround(t *testing.T, r *Reader, last uint64, inputs, events Segment) {
	t.Helper()
	for seq := uint64(1); seq < last; seq += 7 {
		got, err := r.SearchInputs(t.Context(), atSecond(seq))
		if inputs.FirstSeq <= seq && seq <= inputs.LastSeq {
			wantDamage(t, err)
		} else if err != nil || got.Seq != seq {
			t.Fatalf("the input at second %d is %d, %v", seq, got.Seq, err)
		}
		got, err = r.SearchEvents(t.Context(), seq)
		if want := firstEventOf(seq); events.FirstSeq <= want && want <= events.LastSeq+1 {
			wantDamage(t, err)
		} else if err != nil || got.Seq != want {
			t.Fatalf("the first event of input %d is %d, %v", seq, got.Seq, err)
		}
	}
}

func problemFiles(r *Reader) (files []string) {
	for _, p := range statusOf(r).Problems {
		files = append(files, p.File)
	}
	return files
}

func TestLookUpsStepAroundABadArchive(t *testing.T) {
	t.Parallel()
	rising := func(seq uint64) uint64 { return seq }
	sound, j := timedHistory(t, smallOptions(), 600, rising)
	check(j.Close())
	must(archiveTo(sound, Remote{}))
	other, _ := timedHistory(t, smallOptions(), 600, rising)
	s := statusOf(readerOf(sound))
	for name, harm := range map[string]func(dir, file string){
		"damaged": func(dir, file string) { flipBit(filepath.Join(dir, file), 200) },
		"missing": func(dir, file string) { check(os.Remove(filepath.Join(dir, file))) },
		"foreign": func(dir, file string) { writeFile(dir, file, string(must(os.ReadFile(glob(other, "archive/*")[0])))) },
	} {
		t.Run(name, func(t *testing.T) {
			for _, eighths := range []int{0, 2, 4, 7} {
				dir := cloneDir(t, sound)
				inputs, events := s.Input.Segments[s.Input.Archived.Segments*eighths/8], s.Events.Segments[len(s.Events.Segments)*eighths/8]
				harm(dir, inputs.File)
				harm(dir, events.File)
				wantLookUpsAround(t, readerOf(dir), 600, inputs, events)
			}
		})
	}
}

func TestLookUpsStepAroundADamagedBlock(t *testing.T) {
	t.Parallel()
	const last = 60_000
	opts := smallOptions()
	opts.SegmentSize = 3 << 20
	dir, j := timedHistory(t, opts, last, func(seq uint64) uint64 { return seq })
	check(j.Close())
	must(archiveTo(dir, Remote{}))
	archive := statusOf(readerOf(dir)).Events.Segments[0]
	flipBit(filepath.Join(dir, archive.File), int(archive.StoredBytes/2))
	r, failed := readerOf(dir), 0
	for input := uint64(1); input < last; input += 2999 {
		want := firstEventOf(input)
		_, errBefore := r.LocateEvent(t.Context(), want-1)
		_, errAt := r.LocateEvent(t.Context(), want)
		if got, err := r.SearchEvents(t.Context(), input); errBefore != nil || errAt != nil {
			wantDamage(t, err, archive.File)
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
	dir, j := timedHistory(t, smallOptions(), 3000, func(seq uint64) uint64 { return seq })
	check(j.Close())
	b := newMemBucket()
	must(archiveTo(dir, b.remote()))
	r, sound := b.readerOf(dir), b.clone()
	s := statusOf(r)
	inputs, events := s.Input.Segments[len(s.Input.Segments)/2], s.Events.Segments[len(s.Events.Segments)/2-1]
	b.change(func(objects map[string][]byte) {
		delete(objects, inputs.File)
		objects[events.File] = []byte(*flipped(string(objects[events.File]), 200))
	})
	wantLookUpsAround(t, r, 3000, inputs, events)

	b.count("get")
	if got := problemFiles(r); !slices.Equal(got, []string{events.File, inputs.File}) || b.count("get") > 0 {
		t.Fatalf("the status has the problems %v, or has sent a request", got)
	}
	b.change(func(objects map[string][]byte) {
		objects[inputs.File], objects[events.File] = sound.objects[inputs.File], sound.objects[events.File]
	})
	wantWhole(t, r, 3000)
	wantEqual(t, "the problems once the objects are back", len(problemFiles(r)), 0)
}

func TestStatusRemembersDamageUntilItIsRepaired(t *testing.T) {
	t.Parallel()
	for name, meet := range map[string]func(*testing.T, *Journal, Segment){
		"reading":   func(t *testing.T, j *Journal, _ Segment) { _, _ = collect(j.Reader().Events(t.Context(), 1)) },
		"a look-up": func(t *testing.T, j *Journal, s Segment) { _, _ = j.Reader().LocateEvent(t.Context(), s.LastSeq) },
		"Verify":    func(t *testing.T, j *Journal, _ Segment) { must(j.Reader().Verify(t.Context(), VerifyOptions{})) },
		"Check": func(t *testing.T, j *Journal, _ Segment) {
			_, _ = j.Reader().Check(t.Context(), chainDef, CheckOptions{})
		},
		"archiving": func(t *testing.T, j *Journal, _ Segment) {
			must(j.Snapshot(t.Context()))
			_, _ = j.Archive(t.Context())
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir, j := timedHistory(t, smallOptions(), 600, func(seq uint64) uint64 { return seq })
			segments := statusOf(j.Reader()).Events.Segments
			s := segments[1]
			if name == "archiving" {
				s = segments[len(segments)-2]
			}
			file := filepath.Join(dir, s.File)
			flipBit(file, 200)
			wantEqual(t, "the problems at a glance", len(problemFiles(j.Reader())), 0)
			meet(t, j, s)
			for range 2 {
				if got := problemFiles(j.Reader()); !slices.Equal(got, []string{s.File}) {
					t.Fatalf("the status has the problems %v, want %s", got, s.File)
				}
			}
			flipBit(file, 200)
			wantEqual(t, "the problems afterwards", len(problemFiles(j.Reader())), 0)
		})
	}
}

func TestStatusDoesNotTakeWhatACrashLeavesForDamage(t *testing.T) {
	t.Parallel()
	dir := history(t, smallOptions(), 200)
	writeFile(dir, "input-00000000000000000201.log", "")
	r := readerOf(dir)
	for range 2 {
		wantWhole(t, r, 200)
	}
	wantEqual(t, "the problems", len(problemFiles(r)), 0)
}

func TestAReadSaysThatAMissingArchiveWasOnlyUnpacked(t *testing.T) {
	t.Parallel()
	dir, j := timedHistory(t, smallOptions(), 600, func(seq uint64) uint64 { return seq })
	check(j.Close())
	archive := glob(dir, "archive/input-*.gz")[1]
	unpacked := must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(must(os.ReadFile(archive)))))))
	check(errors.Join(os.WriteFile(strings.TrimSuffix(archive, ".gz"), unpacked, 0o600), os.Remove(archive)))
	_, err := collect(readerOf(dir).Inputs(t.Context(), 1))
	wantDamage(t, err, "repair")
}
