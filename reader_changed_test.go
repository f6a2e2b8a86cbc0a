package daybook_test

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/vfs"
)

// A follower gathers inputs and events in the background, in a synctest bubble.
type follower struct {
	mu             sync.Mutex
	inputs, events []string
	errs           []error
}

func startFollower(t *testing.T, r *Reader) *follower {
	f := new(follower)
	keep := func(lines *[]string, line string, err error) {
		f.mu.Lock()
		defer f.mu.Unlock()
		if err != nil {
			f.errs = append(f.errs, err)
		} else {
			*lines = append(*lines, line)
		}
	}
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for in, err := range r.FollowInputs(ctx, 1) {
			keep(&f.inputs, lineOf(in), err)
		}
	})
	running.Go(func() {
		for e, err := range r.FollowEvents(ctx, 1) {
			keep(&f.events, lineOf(e), err)
		}
	})
	t.Cleanup(func() {
		stop()
		running.Wait()
	})
	synctest.Wait()
	return f
}

// settled returns what the follower has after a while on the bubble's clock.
func (f *follower) settled() (inputs, events []string, errs []error) {
	time.Sleep(4 * time.Second)
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.inputs, f.events, f.errs
}

func (f *follower) wantAllOf(t *testing.T, dir string) {
	t.Helper()
	inputs, events, errs := f.settled()
	r := readerOf(dir)
	if len(errs) > 0 || !slices.Equal(inputs, must(collect(r.Inputs(t.Context(), 1)))) || !slices.Equal(events, must(collect(r.Events(t.Context(), 1)))) {
		t.Fatalf("the follower has %d inputs, %d events and the errors %v", len(inputs), len(events), errs)
	}
}

func swapFolder(t *testing.T, dir, with string) {
	check(os.Rename(dir, filepath.Join(t.TempDir(), "old")))
	check(os.Rename(with, dir))
}

// copyOver is cp, which writes into the files that are there.
func copyOver(dir, from string) {
	files := contents(from)
	for name := range contents(dir) {
		if _, kept := files[name]; !kept {
			check(os.Remove(filepath.Join(dir, name)))
		}
	}
	for name, content := range files {
		writeFile(dir, name, content)
	}
}

func restoredCopy(t *testing.T, dir string) string {
	to := filepath.Join(t.TempDir(), "restored")
	must(readerOf(dir).Restore(t.Context(), to, chainDef, RestoreOptions{Options: smallOptions()}))
	return to
}

// replacements leave no trace of the journal in dir.
var replacements = map[string]func(t *testing.T, dir string){
	"replaced by a restored journal": func(t *testing.T, dir string) { swapFolder(t, dir, restoredCopy(t, dir)) },
	"written over by another":        func(t *testing.T, dir string) { copyOver(dir, history(t, smallOptions(), 300)) },
	"removed":                        func(_ *testing.T, dir string) { check(os.RemoveAll(dir)) },
	"emptied":                        func(t *testing.T, dir string) { copyOver(dir, t.TempDir()) },
}

func wantFollowerTold(t *testing.T, f *follower, given uint64) {
	t.Helper()
	inputs, _, errs := f.settled()
	if len(errs) != 2 || uint64(len(inputs)) != given {
		t.Fatalf("the follower has %d inputs and the errors %v", len(inputs), errs)
	}
	for _, err := range errs {
		wantError(t, err, ErrJournalChanged)
	}
}

func TestAFollowerIsToldThatItsJournalIsGone(t *testing.T) {
	t.Parallel()
	for name, replace := range replacements {
		runInBubble(t, name, func(t *testing.T) {
			dir := history(t, smallOptions(), 200)
			f := startFollower(t, readerOf(dir))
			replace(t, dir)
			wantFollowerTold(t, f, 200)
		})
	}
}

func TestAFollowerIsToldOfARollback(t *testing.T) {
	t.Parallel()
	for how, put := range map[string]func(*testing.T, string, string){
		"moved in": swapFolder, "copied over": func(_ *testing.T, dir, from string) { copyOver(dir, from) },
	} {
		// The old copy may have been written to, up to the follower's place or beyond it.
		for name, c := range map[string]struct{ old, rewritten uint64 }{
			"a little": {197, 197}, "by segments": {50, 50}, "and level again": {197, 200}, "and ahead again": {50, 400},
		} {
			runInBubble(t, how+" "+name, func(t *testing.T) {
				dir := history(t, smallOptions(), c.old)
				old := cloneDir(t, dir)
				extend(t, dir, 200)
				time.Sleep(time.Second) // so that the same inputs get other times
				extend(t, old, c.rewritten)
				f := startFollower(t, readerOf(dir))
				put(t, dir, old)
				wantFollowerTold(t, f, 200)
			})
		}
	}
}

func TestAFollowerThatBeganAtTheEndIsToldOfARollback(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T) {
		dir := history(t, smallOptions(), 190)
		old := cloneDir(t, dir)
		extend(t, dir, 200)
		ctx, stop := context.WithTimeout(t.Context(), time.Minute)
		defer stop()
		time.AfterFunc(time.Second, func() { swapFolder(t, dir, old) })
		_, err := collect(readerOf(dir).FollowInputs(ctx, 201))
		wantError(t, err, ErrJournalChanged, "rolled back to seq 190")
	})
}

func TestAFollowerOfABackupGetsEachRefresh(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T) {
		opts, to := smallOptions(), t.TempDir()
		opts.KeepSnapshots = 1
		j := openChain(t, t.TempDir(), opts)
		must(j.Reader().Backup(t.Context(), to, BackupOptions{}))
		f := startFollower(t, readerOf(to))
		for _, last := range []uint64{5, 9, 300, 301, 700} {
			submitThrough(j, last)
			if last > 300 {
				must(j.Snapshot(t.Context()))
				must(j.Archive(t.Context()))
			}
			must(j.Reader().Backup(t.Context(), to, BackupOptions{}))
			f.wantAllOf(t, to)
		}
	})
}

func TestAFollowerCarriesOnInACopyOfItsHistory(t *testing.T) {
	t.Parallel()
	for name, replace := range map[string]func(t *testing.T, dir string){
		"moved in after a moment": func(t *testing.T, dir string) {
			clone := cloneDir(t, dir)
			check(os.RemoveAll(dir))
			time.Sleep(300 * time.Millisecond)
			check(os.Rename(clone, dir))
		},
		"repaired": func(t *testing.T, dir string) {
			flipBit(slices.Max(glob(dir, "events-*.log")), 100)
			wantEqual(t, "the repair", must(Repair(t.Context(), dir, chainDef, RepairOptions{Apply: true})).OK, true)
		},
	} {
		runInBubble(t, name, func(t *testing.T) {
			dir := history(t, smallOptions(), 200)
			f := startFollower(t, readerOf(dir))
			replace(t, dir)
			extend(t, dir, 400)
			f.wantAllOf(t, dir)
		})
	}
}

func TestAReaderDoesNothingInAFolderThatIsNoLongerItsJournal(t *testing.T) {
	t.Parallel()
	for name, replace := range replacements {
		t.Run(name, func(t *testing.T) {
			ctx, dir := t.Context(), history(t, smallOptions(), 200)
			r := readerOf(dir)
			check(r.SetCursor(ctx, "reader", 5))
			statusOf(r)
			replace(t, dir)

			_, errStatus := r.Status(ctx, StatusOptions{})
			_, errInfo := r.Info(ctx)
			_, errEvents := collect(r.Events(ctx, 1))
			_, errTime := r.SearchInputs(ctx, time.Time{})
			_, errInput := r.SearchEvents(ctx, 1)
			_, errCursor := r.Cursor(ctx, "reader")
			for _, err := range []error{errStatus, errInfo, errEvents, errTime, errInput, errCursor, r.SetCursor(ctx, "new", 0), r.DropCursor(ctx, "reader")} {
				wantError(t, err, ErrJournalChanged)
			}
			if _, err := os.Stat(dir); len(glob(dir, "cursors/new*")) > 0 || name == "removed" && !errors.Is(err, fs.ErrNotExist) {
				t.Fatal("the reader has written to the folder")
			}
		})
	}
}

// A meddlingFS does something before the first file is created.
type meddlingFS struct {
	vfs.FS
	meddle func()
}

func (m meddlingFS) Create(name string) (vfs.File, error) {
	m.meddle()
	return m.FS.Create(name)
}

func TestACursorDoesNotLandInAJournalThatArrivesWhileItIsSet(t *testing.T) {
	t.Parallel()
	dir, other := history(t, smallOptions(), 20), history(t, smallOptions(), 20)
	check(readerOf(other).SetCursor(t.Context(), "reader", 1))
	r := must(OpenReader(dir, vfs.With(ReadOptions{}, meddlingFS{vfs.OS, sync.OnceFunc(func() { swapFolder(t, dir, other) })})))
	wantError(t, r.SetCursor(t.Context(), "reader", 9), ErrJournalChanged)
	wantEqual(t, "the new journal's cursor", must(readerOf(dir).Cursor(t.Context(), "reader")), 1)
}

func TestAReaderForgetsWhatARollbackHasTakenAway(t *testing.T) {
	t.Parallel()
	ctx, dir := t.Context(), history(t, smallOptions(), 5000)
	old := cloneDir(t, dir)
	extend(t, dir, 5300)
	r, fresh := readerOf(dir), readerOf(old)
	for range 2 { // each looks again at some of the files, and the next at the oldest
		statusOf(r)
	}
	must(collect(r.Events(ctx, 1)))
	want, wantPlace := statusOf(fresh), must(fresh.LocateInput(ctx, 5000))
	swapFolder(t, dir, old)
	wantEqual(t, "the last input's place", must(r.LocateInput(ctx, 5000)), wantPlace)
	if got := statusOf(r); len(got.Problems) > 0 || !slices.Equal(got.Input.Segments, want.Input.Segments) || !slices.Equal(got.Events.Segments, want.Events.Segments) {
		t.Fatalf("the status ends at input %d, with the problems %v", got.Input.LastSeq, got.Problems)
	}
	wantError(t, r.SetCursor(ctx, "reader", eventsThrough(5300)), ErrPastEnd)
}
