package daybook_test

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	. "github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

func TestDeletingTheLockFileLetsNoSecondWriterIn(t *testing.T) {
	dir := history(t, smallOptions(), 100)
	j := openChain(t, dir, smallOptions())
	check(os.Remove(filepath.Join(dir, "LOCK")))

	_, err := Open(t.Context(), dir, chainDef, smallOptions())
	wantError(t, err, ErrLocked)
	_, err = Archive(t.Context(), dir, ArchiveOptions{})
	wantError(t, err, ErrLocked)
	_, err = Repair(t.Context(), dir, chainDef, RepairOptions{Apply: true})
	wantError(t, err, ErrLocked)
	submitThrough(j, 200)
	check(j.Close())
	wantWhole(t, openChain(t, dir, smallOptions()).Reader(), 200)
}

// slips are what an operator can do to the folder of a running writer. earlier is a copy
// of that folder from a few inputs ago.
var slips = map[string]func(dir, earlier string){
	"the last input segment is removed": func(dir, _ string) { check(os.Remove(newest(glob(dir, "input-*")))) },
	"the last event segment is removed": func(dir, _ string) { check(os.Remove(newest(glob(dir, "events-*")))) },
	"the last input segment is emptied": func(dir, _ string) { check(os.Truncate(newest(glob(dir, "input-*")), 0)) },
	"the folder is removed":             func(dir, _ string) { check(os.RemoveAll(dir)) },
	"the folder is moved":               func(dir, _ string) { check(os.Rename(dir, dir+".old")) },
	"the folder is replaced": func(dir, earlier string) {
		check(os.Rename(dir, dir+".old"))
		check(os.Rename(earlier, dir))
	},
	"other files are moved over it": func(dir, earlier string) {
		for _, path := range glob(earlier, "*.log") {
			check(os.Rename(path, filepath.Join(dir, filepath.Base(path))))
		}
	},
	"other files are copied over it": func(dir, earlier string) {
		for name, content := range contents(earlier) {
			writeFile(dir, name, content)
		}
	},
}

// sizes maps each file in dir, which need not exist, to its size.
func sizes(dir string) map[string]int64 {
	sizes := map[string]int64{}
	for _, path := range glob(dir, "*") {
		sizes[path] = must(os.Stat(path)).Size()
	}
	return sizes
}

func TestWriterAcknowledgesNothingOnceItsFilesAreNotTheJournal(t *testing.T) {
	for name, slip := range slips {
		for _, idle := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				dir := filepath.Join(t.TempDir(), "journal")
				j := openChain(t, dir, smallOptions())
				submitThrough(j, 3)
				earlier := cloneDir(t, dir)
				submitThrough(j, 6)
				slip(dir, earlier)
				before := sizes(dir)

				if idle {
					<-j.Done()
				}
				// Enough to pass a segment's end.
				_, err := j.Submit(t.Context(), []byte("echo"+strings.Repeat("x", 5<<10)))
				wantError(t, err, ErrStopped, dir, "while it was in use")
				wantError(t, j.Close(), ErrStopped)
				if !strings.Contains(name, "event segment") { // where the input itself has a place
					wantEqual(t, "whether the folder is as the slip left it", maps.Equal(sizes(dir), before), true)
				}
			})
		}
	}
}

func TestSwappedFoldersAreBothLeftSound(t *testing.T) {
	dir, restored := filepath.Join(t.TempDir(), "journal"), history(t, smallOptions(), 30)
	j := openChain(t, dir, smallOptions())
	submitThrough(j, 50)
	before := contents(restored)
	slips["the folder is replaced"](dir, restored)

	_, err := j.Snapshot(t.Context())
	wantError(t, err, ErrStopped)
	wantError(t, j.Close(), ErrStopped)
	wantEqual(t, "whether the restored folder is untouched", maps.Equal(contents(dir), before), true)
	wantWhole(t, openChain(t, dir+".old", smallOptions()).Reader(), 50)
}

func TestWriterStopsIfItsFileGoesDuringTheFsync(t *testing.T) {
	onSimBench(t, func(b *simBench) {
		j := b.open()
		b.on(inputSync, func(int64) simfs.Fault {
			_ = b.disk.Start().Remove(b.pathsWith("input-")[0])
			return simfs.None
		})
		_, err := j.Submit(b.Context(), nthInput(1))
		wantError(b.T, err, ErrUnknownOutcome, "removed")
		b.disk.SetHook(nil)
	})
}

func TestWriterIsNotMisledByAChangeOfTheWorkingDirectory(t *testing.T) {
	parent := t.TempDir()
	t.Chdir(parent)
	j := openChain(t, "journal", smallOptions())
	t.Chdir(t.TempDir())
	submitThrough(j, 200)
	check(j.Close())
	wantWhole(t, readerOf(filepath.Join(parent, "journal")), 200)
}

const serviceUser = 4321

// serviceJournal is a journal whose files belong to another user.
func serviceJournal(t *testing.T) string {
	if os.Geteuid() != 0 {
		t.Skip("it takes root to make another user's files")
	}
	dir := history(t, smallOptions(), 200)
	check(filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error { return os.Chown(path, serviceUser, serviceUser) }))
	return dir
}

func wantOwnedByTheService(t *testing.T, dir string) {
	t.Helper()
	for _, path := range append(glob(dir, "*"), glob(dir, "*/*")...) {
		wantEqual(t, "the owner of "+path, must(os.Stat(path)).Sys().(*syscall.Stat_t).Uid, serviceUser)
	}
}

func TestWhatRootWritesBelongsToTheJournalsOwner(t *testing.T) {
	dir := serviceJournal(t)
	check(os.Remove(filepath.Join(dir, "LOCK")))
	check(readerOf(dir).SetCursor(t.Context(), "audit", 250))
	must(archiveOffline(t, dir))
	flipBit(glob(dir, "snapshots/*")[0], -1)
	must(Repair(t.Context(), dir, chainDef, RepairOptions{Apply: true}))
	j := openChain(t, dir, smallOptions())
	submitThrough(j, 400)
	check(j.Close())
	wantOwnedByTheService(t, dir)
}

// A container's volume often belongs to root, and is writable by the service's group.
func TestRootIsRefusedWhereItsFilesWouldLockTheServiceOut(t *testing.T) {
	dir := serviceJournal(t)
	check(os.Chown(dir, 0, serviceUser))
	wantError(t, readerOf(dir).SetCursor(t.Context(), "audit", 1), fs.ErrPermission, "run this as user 4321")
	_, err := archiveOffline(t, dir)
	wantError(t, err, fs.ErrPermission, "run this as user 4321")
	_, err = Open(t.Context(), dir, chainDef, smallOptions())
	wantError(t, err, fs.ErrPermission, "run this as user 4321")
	wantOwnedByTheService(t, dir)
}
