package reader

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

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs"
)

// A follower gathers inputs and events in the background, in a synctest bubble.
type follower struct {
	mu             sync.Mutex
	inputs, events []string
	errs           []error
}

func startFollower(t *testing.T, r *daybook.Reader) *follower {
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
			keep(&f.inputs, fixture.LineOf(in), err)
		}
	})
	running.Go(func() {
		for e, err := range r.FollowEvents(ctx, 1) {
			keep(&f.events, fixture.LineOf(e), err)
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
	r := fixture.ReaderOf(dir)
	if len(errs) > 0 || !slices.Equal(inputs, must.Get(fixture.Collect(r.Inputs(t.Context(), 1)))) || !slices.Equal(events, must.Get(fixture.Collect(r.Events(t.Context(), 1)))) {
		t.Fatalf("the follower has %d inputs, %d events and the errors %v", len(inputs), len(events), errs)
	}
}

func swapFolder(t *testing.T, dir, with string) {
	must.Do(os.Rename(dir, filepath.Join(t.TempDir(), "old")))
	must.Do(os.Rename(with, dir))
}

// copyOver is cp, which writes into the files that are there.
func copyOver(dir, from string) {
	files := fixture.Contents(from)
	for name := range fixture.Contents(dir) {
		if _, kept := files[name]; !kept {
			must.Do(os.Remove(filepath.Join(dir, name)))
		}
	}
	for name, content := range files {
		fixture.WriteFile(dir, name, content)
	}
}

func restoredCopy(t *testing.T, dir string) string {
	to := filepath.Join(t.TempDir(), "restored")
	must.Get(fixture.ReaderOf(dir).Restore(t.Context(), to, fixture.ChainDef, daybook.RestoreOptions{Options: fixture.SmallOptions()}))
	return to
}

// replacements leave no trace of the journal in dir.
var replacements = map[string]func(t *testing.T, dir string){
	"replaced by a restored journal": func(t *testing.T, dir string) { swapFolder(t, dir, restoredCopy(t, dir)) },
	"written over by another":        func(t *testing.T, dir string) { copyOver(dir, fixture.History(t, fixture.SmallOptions(), 300)) },
	"removed":                        func(_ *testing.T, dir string) { must.Do(os.RemoveAll(dir)) },
	"emptied":                        func(t *testing.T, dir string) { copyOver(dir, t.TempDir()) },
}

func wantFollowerTold(t *testing.T, f *follower, given uint64) {
	t.Helper()
	inputs, _, errs := f.settled()
	if len(errs) != 2 || uint64(len(inputs)) != given {
		t.Fatalf("the follower has %d inputs and the errors %v", len(inputs), errs)
	}
	for _, err := range errs {
		must.Fail(t, err, daybook.ErrJournalChanged)
	}
}

func TestAFollowerIsToldThatItsJournalIsGone(t *testing.T) {
	t.Parallel()
	for name, replace := range replacements {
		fixture.RunInBubble(t, name, func(t *testing.T) {
			dir := fixture.History(t, fixture.SmallOptions(), 200)
			f := startFollower(t, fixture.ReaderOf(dir))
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
			fixture.RunInBubble(t, how+" "+name, func(t *testing.T) {
				dir := fixture.History(t, fixture.SmallOptions(), c.old)
				old := fixture.CloneDir(t, dir)
				fixture.Extend(t, dir, 200)
				time.Sleep(time.Second) // so that the same inputs get other times
				fixture.Extend(t, old, c.rewritten)
				f := startFollower(t, fixture.ReaderOf(dir))
				put(t, dir, old)
				wantFollowerTold(t, f, 200)
			})
		}
	}
}

func TestAFollowerThatBeganAtTheEndIsToldOfARollback(t *testing.T) {
	t.Parallel()
	fixture.InBubble(t, func(t *testing.T) {
		dir := fixture.History(t, fixture.SmallOptions(), 190)
		old := fixture.CloneDir(t, dir)
		fixture.Extend(t, dir, 200)
		ctx, stop := context.WithTimeout(t.Context(), time.Minute)
		defer stop()
		time.AfterFunc(time.Second, func() { swapFolder(t, dir, old) })
		_, err := fixture.Collect(fixture.ReaderOf(dir).FollowInputs(ctx, 201))
		must.Fail(t, err, daybook.ErrJournalChanged, "rolled back to seq 190")
	})
}

func TestAFollowerOfABackupGetsEachRefresh(t *testing.T) {
	t.Parallel()
	fixture.InBubble(t, func(t *testing.T) {
		opts, to := fixture.SmallOptions(), t.TempDir()
		opts.KeepSnapshots = 1
		j := fixture.OpenChain(t, t.TempDir(), opts)
		must.Get(j.Reader().Backup(t.Context(), to, daybook.BackupOptions{}))
		f := startFollower(t, fixture.ReaderOf(to))
		for _, last := range []uint64{5, 9, 300, 301, 700} {
			fixture.SubmitThrough(j, last)
			if last > 300 {
				must.Get(j.Snapshot(t.Context()))
				must.Get(j.Archive(t.Context()))
			}
			must.Get(j.Reader().Backup(t.Context(), to, daybook.BackupOptions{}))
			f.wantAllOf(t, to)
		}
	})
}

func TestAFollowerCarriesOnInACopyOfItsHistory(t *testing.T) {
	t.Parallel()
	for name, replace := range map[string]func(t *testing.T, dir string){
		"moved in after a moment": func(t *testing.T, dir string) {
			clone := fixture.CloneDir(t, dir)
			must.Do(os.RemoveAll(dir))
			time.Sleep(300 * time.Millisecond)
			must.Do(os.Rename(clone, dir))
		},
		"repaired": func(t *testing.T, dir string) {
			fixture.FlipBit(slices.Max(fixture.Glob(dir, "events-*.log")), 100)
			must.Equal(t, "the repair", must.Get(daybook.Repair(t.Context(), dir, fixture.ChainDef, daybook.RepairOptions{Apply: true})).OK, true)
		},
	} {
		fixture.RunInBubble(t, name, func(t *testing.T) {
			dir := fixture.History(t, fixture.SmallOptions(), 200)
			f := startFollower(t, fixture.ReaderOf(dir))
			replace(t, dir)
			fixture.Extend(t, dir, 400)
			f.wantAllOf(t, dir)
		})
	}
}

func TestAReaderDoesNothingInAFolderThatIsNoLongerItsJournal(t *testing.T) {
	t.Parallel()
	for name, replace := range replacements {
		t.Run(name, func(t *testing.T) {
			ctx, dir := t.Context(), fixture.History(t, fixture.SmallOptions(), 200)
			r := fixture.ReaderOf(dir)
			must.Do(r.SetCursor(ctx, "reader", 5))
			fixture.StatusOf(r)
			replace(t, dir)

			_, errStatus := r.Status(ctx, daybook.StatusOptions{})
			_, errInfo := r.Info(ctx)
			_, errEvents := fixture.Collect(r.Events(ctx, 1))
			_, errTime := r.SearchInputs(ctx, time.Time{})
			_, errInput := r.SearchEvents(ctx, 1)
			_, errCursor := r.Cursor(ctx, "reader")
			for _, err := range []error{errStatus, errInfo, errEvents, errTime, errInput, errCursor, r.SetCursor(ctx, "new", 0), r.DropCursor(ctx, "reader")} {
				must.Fail(t, err, daybook.ErrJournalChanged)
			}
			if _, err := os.Stat(dir); len(fixture.Glob(dir, "cursors/new*")) > 0 || name == "removed" && !errors.Is(err, fs.ErrNotExist) {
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
	dir, other := fixture.History(t, fixture.SmallOptions(), 20), fixture.History(t, fixture.SmallOptions(), 20)
	must.Do(fixture.ReaderOf(other).SetCursor(t.Context(), "reader", 1))
	r := must.Get(daybook.OpenReader(dir, vfs.With(daybook.ReadOptions{}, meddlingFS{vfs.OS, sync.OnceFunc(func() { swapFolder(t, dir, other) })})))
	must.Fail(t, r.SetCursor(t.Context(), "reader", 9), daybook.ErrJournalChanged)
	must.Equal(t, "the new journal's cursor", must.Get(fixture.ReaderOf(dir).Cursor(t.Context(), "reader")), 1)
}

func TestAReaderForgetsWhatARollbackHasTakenAway(t *testing.T) {
	t.Parallel()
	ctx, dir := t.Context(), fixture.History(t, fixture.SmallOptions(), 5000)
	old := fixture.CloneDir(t, dir)
	fixture.Extend(t, dir, 5300)
	r, fresh := fixture.ReaderOf(dir), fixture.ReaderOf(old)
	for range 2 { // each looks again at some of the files, and the next at the oldest
		fixture.StatusOf(r)
	}
	must.Get(fixture.Collect(r.Events(ctx, 1)))
	want, wantPlace := fixture.StatusOf(fresh), must.Get(fresh.LocateInput(ctx, 5000))
	swapFolder(t, dir, old)
	must.Equal(t, "the last input's place", must.Get(r.LocateInput(ctx, 5000)), wantPlace)
	if got := fixture.StatusOf(r); len(got.Problems) > 0 || !slices.Equal(got.Input.Segments, want.Input.Segments) || !slices.Equal(got.Events.Segments, want.Events.Segments) {
		t.Fatalf("the status ends at input %d, with the problems %v", got.Input.LastSeq, got.Problems)
	}
	must.Fail(t, r.SetCursor(ctx, "reader", fixture.EventsThrough(5300)), daybook.ErrPastEnd)
}
