package writer

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

func TestDeletingTheLockFileLetsNoSecondWriterIn(t *testing.T) {
	dir := fixture.History(t, fixture.SmallOptions(), 100)
	j := fixture.OpenChain(t, dir, fixture.SmallOptions())
	must.Do(os.Remove(filepath.Join(dir, "LOCK")))

	_, err := daybook.Open(t.Context(), dir, fixture.ChainDef, fixture.SmallOptions())
	must.Fail(t, err, daybook.ErrLocked)
	_, err = daybook.Archive(t.Context(), dir, daybook.ArchiveOptions{})
	must.Fail(t, err, daybook.ErrLocked)
	_, err = daybook.Repair(t.Context(), dir, fixture.ChainDef, daybook.RepairOptions{Apply: true})
	must.Fail(t, err, daybook.ErrLocked)
	fixture.SubmitThrough(j, 200)
	must.Do(j.Close())
	fixture.WantWhole(t, fixture.OpenChain(t, dir, fixture.SmallOptions()).Reader(), 200)
}

// mistakes are what an operator can do to the folder of a running writer. earlier is a copy
// of that folder from a few inputs ago.
var mistakes = map[string]func(dir, earlier string){
	"the last input segment is removed": func(dir, _ string) { must.Do(os.Remove(fixture.Newest(fixture.Glob(dir, "input-*")))) },
	"the last event segment is removed": func(dir, _ string) { must.Do(os.Remove(fixture.Newest(fixture.Glob(dir, "events-*")))) },
	"the last input segment is emptied": func(dir, _ string) { must.Do(os.Truncate(fixture.Newest(fixture.Glob(dir, "input-*")), 0)) },
	"the folder is removed":             func(dir, _ string) { must.Do(os.RemoveAll(dir)) },
	"the folder is moved":               func(dir, _ string) { must.Do(os.Rename(dir, dir+".old")) },
	"the folder is replaced": func(dir, earlier string) {
		must.Do(os.Rename(dir, dir+".old"))
		must.Do(os.Rename(earlier, dir))
	},
	"another writer appends to it": func(dir, _ string) {
		path := fixture.Newest(fixture.Glob(dir, "input-*"))
		content := strings.TrimRight(string(must.Get(os.ReadFile(path))), "\x00")
		// The writer may be about to append its mark, which is 32 bytes.
		fixture.WriteFile(dir, filepath.Base(path), content+strings.Repeat("x", 100))
	},
	"other files are moved over it": func(dir, earlier string) {
		for _, path := range fixture.Glob(earlier, "*.log") {
			must.Do(os.Rename(path, filepath.Join(dir, filepath.Base(path))))
		}
	},
	"other files are copied over it": func(dir, earlier string) {
		for name, content := range fixture.Contents(earlier) {
			fixture.WriteFile(dir, name, content)
		}
	},
}

// sizes maps each file in dir, which need not exist, to its size.
func sizes(dir string) map[string]int64 {
	sizes := map[string]int64{}
	for _, path := range fixture.Glob(dir, "*") {
		sizes[path] = must.Get(os.Stat(path)).Size()
	}
	return sizes
}

func TestWriterAcknowledgesNothingOnceItsFilesAreNotTheJournal(t *testing.T) {
	for name, slip := range mistakes {
		for _, idle := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				dir := filepath.Join(t.TempDir(), "journal")
				j := fixture.OpenChain(t, dir, fixture.SmallOptions())
				fixture.SubmitThrough(j, 3)
				earlier := fixture.CloneDir(t, dir)
				fixture.SubmitThrough(j, 6)
				slip(dir, earlier)
				before := sizes(dir)

				if idle {
					<-j.Done()
				}
				// Enough to pass a segment's end.
				_, err := j.Submit(t.Context(), []byte("echo"+strings.Repeat("x", 5<<10)))
				must.Fail(t, err, daybook.ErrStopped, dir, "while it was in use")
				must.Fail(t, j.Close(), daybook.ErrStopped)
				if !strings.Contains(name, "event segment") { // where the input itself has a place
					must.Equal(t, "whether the folder is as the slip left it", maps.Equal(sizes(dir), before), true)
				}
			})
		}
	}
}

func TestSwappedFoldersAreBothLeftSound(t *testing.T) {
	dir, restored := filepath.Join(t.TempDir(), "journal"), fixture.History(t, fixture.SmallOptions(), 30)
	j := fixture.OpenChain(t, dir, fixture.SmallOptions())
	fixture.SubmitThrough(j, 50)
	before := fixture.Contents(restored)
	mistakes["the folder is replaced"](dir, restored)

	_, err := j.Snapshot(t.Context())
	must.Fail(t, err, daybook.ErrStopped)
	must.Fail(t, j.Close(), daybook.ErrStopped)
	must.Equal(t, "whether the restored folder is untouched", maps.Equal(fixture.Contents(dir), before), true)
	fixture.WantWhole(t, fixture.OpenChain(t, dir+".old", fixture.SmallOptions()).Reader(), 50)
}

func TestWriterStopsIfItsFileGoesDuringASlowFsync(t *testing.T) {
	fixture.OnSim(t, func(b *fixture.Sim) {
		j := b.Open()
		b.On(fixture.InputSync, func(int64) simfs.Fault {
			_ = b.Disk.Start().Remove(pathsWith(b, "input-")[0])
			time.Sleep(10 * time.Millisecond)
			return simfs.None
		})
		_, err := j.Submit(b.Context(), fixture.NthInput(1))
		must.Fail(b.T, err, daybook.ErrUnknownOutcome, "removed")
		b.Disk.SetHook(nil)
	})
}

func TestWriterIsNotMisledByAChangeOfTheWorkingDirectory(t *testing.T) {
	parent := t.TempDir()
	t.Chdir(parent)
	j := fixture.OpenChain(t, "journal", fixture.SmallOptions())
	t.Chdir(t.TempDir())
	fixture.SubmitThrough(j, 200)
	must.Do(j.Close())
	fixture.WantWhole(t, fixture.ReaderOf(filepath.Join(parent, "journal")), 200)
}

const serviceUser = 4321

// serviceJournal is a journal whose files belong to another user.
func serviceJournal(t *testing.T) string {
	if os.Geteuid() != 0 {
		t.Skip("it takes root to make another user's files")
	}
	dir := fixture.History(t, fixture.SmallOptions(), 200)
	must.Do(filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error { return os.Chown(path, serviceUser, serviceUser) }))
	return dir
}

func wantOwnedByTheService(t *testing.T, dir string) {
	t.Helper()
	for _, path := range append(fixture.Glob(dir, "*"), fixture.Glob(dir, "*/*")...) {
		must.Equal(t, "the owner of "+path, must.Get(os.Stat(path)).Sys().(*syscall.Stat_t).Uid, serviceUser)
	}
}

func TestWhatRootWritesBelongsToTheJournalsOwner(t *testing.T) {
	dir := serviceJournal(t)
	must.Do(os.Remove(filepath.Join(dir, "LOCK")))
	must.Do(fixture.ReaderOf(dir).SetCursor(t.Context(), "audit", 250))
	must.Get(fixture.ArchiveOffline(t, dir))
	fixture.FlipBit(fixture.Glob(dir, "snapshots/*")[0], -1)
	must.Get(daybook.Repair(t.Context(), dir, fixture.ChainDef, daybook.RepairOptions{Apply: true}))
	j := fixture.OpenChain(t, dir, fixture.SmallOptions())
	fixture.SubmitThrough(j, 400)
	must.Do(j.Close())
	wantOwnedByTheService(t, dir)
}

// A container's volume often belongs to root, and is writable by the service's group.
func TestRootIsRefusedWhereItsFilesWouldLockTheServiceOut(t *testing.T) {
	dir := serviceJournal(t)
	must.Do(os.Chown(dir, 0, serviceUser))
	must.Fail(t, fixture.ReaderOf(dir).SetCursor(t.Context(), "audit", 1), fs.ErrPermission, "run this as user 4321")
	_, err := fixture.ArchiveOffline(t, dir)
	must.Fail(t, err, fs.ErrPermission, "run this as user 4321")
	_, err = daybook.Open(t.Context(), dir, fixture.ChainDef, fixture.SmallOptions())
	must.Fail(t, err, fs.ErrPermission, "run this as user 4321")
	wantOwnedByTheService(t, dir)
}

func TestRootIsRefusedThereWithoutTheLockFileToo(t *testing.T) {
	dir := serviceJournal(t)
	must.Do(os.Chown(dir, 0, serviceUser))
	must.Do(os.Remove(filepath.Join(dir, "LOCK")))
	_, err := daybook.Open(t.Context(), dir, fixture.ChainDef, fixture.SmallOptions())
	must.Fail(t, err, fs.ErrPermission, "run this as user 4321")
	wantOwnedByTheService(t, dir)
}

func TestRootCanBackUpAndRestoreAServicesJournalIntoItsOwnFolder(t *testing.T) {
	r, parent := fixture.ReaderOf(serviceJournal(t)), t.TempDir()
	must.Equal(t, "the inputs backed up", must.Get(r.Backup(t.Context(), filepath.Join(parent, "backup"), daybook.BackupOptions{})).Inputs, 200)
	must.Equal(t, "the inputs restored", must.Get(r.Restore(t.Context(), filepath.Join(parent, "restored"), fixture.ChainDef, daybook.RestoreOptions{})).Inputs, 200)
}

func TestRemovalOfASegmentThatARestartNeedsBringsASnapshot(t *testing.T) {
	for _, log := range []string{"input", "events"} {
		fixture.OnSim(t, func(b *fixture.Sim) {
			j := b.Open()
			fixture.SubmitThrough(j, 300)
			time.Sleep(time.Second)
			must.Do(b.Disk.Start().Remove(pathsWith(b, log+"-")[1]))
			time.Sleep(time.Second)
			fixture.SubmitThrough(j, 310)
			must.Equal(b.T, "whether the log tells of it", b.Log.Has("has been removed"), true)

			killed := fixture.OpenChain(b.T, fixture.SimDir, fixture.SimOptions(b.Disk.Clone(0).Start()))
			must.Equal(b.T, "the recovery", killed.Recovery(), daybook.Recovery{Snapshot: 300, Replayed: 10})
		})
	}
}
