package vfs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/daybook/daybook/internal/tests/must"
)

// This holds on every system, where TestEverySyncReachesTheKernel needs Linux.
func TestSyncOfAClosedFileFails(t *testing.T) {
	f, err := OS.Create(filepath.Join(t.TempDir(), "file"))
	must.Succeed(t, err)
	must.Succeed(t, f.Close())
	if f.Sync() == nil {
		t.Error("it reported success, so it cannot have asked the system")
	}
}

func TestLockKeepsToItsFolderWhenAnotherTakesTheName(t *testing.T) {
	t.Chdir(t.TempDir())
	must.Succeed(t, MakeDir(OS, "journal"))
	lock, err := OS.Lock("journal/")
	must.Succeed(t, err)
	defer lock.Close()
	f, err := lock.Create("journal/open")
	must.Succeed(t, err)
	defer f.Close()
	moved, err := filepath.Abs("moved")
	must.Succeed(t, err)
	named, err := filepath.Abs("journal")
	must.Succeed(t, err)
	t.Chdir(t.TempDir())
	must.Succeed(t, f.CheckPath())

	must.Succeed(t, os.Rename(named, moved))
	must.Succeed(t, os.Mkdir(named, dirMode))
	must.Succeed(t, os.WriteFile(filepath.Join(named, "open"), nil, fileMode))
	if err := f.CheckPath(); !errors.Is(err, ErrDisplaced) {
		t.Errorf("the check of a moved file gave %v", err)
	}
	must.Succeed(t, MakeDir(lock, "journal/sub"))
	must.Succeed(t, Publish(lock, Draft{Path: "journal/sub/new", Write: Bytes([]byte("x"))}))
	must.Succeed(t, RemoveSlowly(t.Context(), lock, "journal/open"))
	for pattern, want := range map[string][]string{named + "/*": {"open"}, moved + "/*": {LockFile, "sub"}, moved + "/sub/*": {"new"}} {
		got, err := filepath.Glob(pattern)
		must.Succeed(t, err)
		if !slices.EqualFunc(got, want, func(path, name string) bool { return filepath.Base(path) == name }) {
			t.Errorf("%s matches %q, want %q", pattern, got, want)
		}
	}
}

func TestCreateDoesNotFollowALink(t *testing.T) {
	dir := t.TempDir()
	target, name := filepath.Join(dir, "target"), filepath.Join(dir, "draft")
	must.Succeed(t, os.WriteFile(target, []byte("kept"), fileMode))
	must.Succeed(t, os.Symlink(target, name))
	f, err := OS.Create(name)
	must.Succeed(t, err)
	must.Succeed(t, f.Close())
	if got, err := os.ReadFile(target); string(got) != "kept" {
		t.Errorf("the link's target holds %q: %v", got, err)
	}
	if info, err := os.Lstat(name); err != nil || info.Mode()&fs.ModeSymlink != 0 {
		t.Errorf("the link is still there: %v", err)
	}
}
