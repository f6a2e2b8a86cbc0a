package vfs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// This holds on every system, where TestEverySyncReachesTheKernel needs Linux.
func TestSyncOfAClosedFileFails(t *testing.T) {
	f, err := OS.Create(filepath.Join(t.TempDir(), "file"))
	check(t, err)
	check(t, f.Close())
	if f.Sync() == nil {
		t.Error("it reported success, so it cannot have asked the system")
	}
}

func TestLockKeepsToItsFolderWhenAnotherTakesTheName(t *testing.T) {
	t.Chdir(t.TempDir())
	check(t, MakeDir(OS, "journal"))
	lock, err := OS.Lock("journal/")
	check(t, err)
	defer lock.Close()
	f, err := lock.Create("journal/open")
	check(t, err)
	defer f.Close()
	moved, err := filepath.Abs("moved")
	check(t, err)
	named, err := filepath.Abs("journal")
	check(t, err)
	t.Chdir(t.TempDir())
	check(t, f.CheckPath())

	check(t, os.Rename(named, moved))
	check(t, os.Mkdir(named, dirMode))
	check(t, os.WriteFile(filepath.Join(named, "open"), nil, fileMode))
	if err := f.CheckPath(); !errors.Is(err, ErrDisplaced) {
		t.Errorf("the check of a moved file gave %v", err)
	}
	check(t, MakeDir(lock, "journal/sub"))
	check(t, Publish(lock, Draft{Path: "journal/sub/new", Write: Bytes([]byte("x"))}))
	check(t, RemoveSlowly(t.Context(), lock, "journal/open"))
	for pattern, want := range map[string][]string{named + "/*": {"open"}, moved + "/*": {LockFile, "sub"}, moved + "/sub/*": {"new"}} {
		got, err := filepath.Glob(pattern)
		check(t, err)
		if !slices.EqualFunc(got, want, func(path, name string) bool { return filepath.Base(path) == name }) {
			t.Errorf("%s matches %q, want %q", pattern, got, want)
		}
	}
}

func TestCreateDoesNotFollowALink(t *testing.T) {
	dir := t.TempDir()
	target, name := filepath.Join(dir, "target"), filepath.Join(dir, "draft")
	check(t, os.WriteFile(target, []byte("kept"), fileMode))
	check(t, os.Symlink(target, name))
	f, err := OS.Create(name)
	check(t, err)
	check(t, f.Close())
	if got, err := os.ReadFile(target); string(got) != "kept" {
		t.Errorf("the link's target holds %q: %v", got, err)
	}
	if info, err := os.Lstat(name); err != nil || info.Mode()&fs.ModeSymlink != 0 {
		t.Errorf("the link is still there: %v", err)
	}
}
