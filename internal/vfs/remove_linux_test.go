package vfs

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/daybook/daybook/internal/tests/must"
)

var largeContent = bytes.Repeat([]byte("daybook\n"), 3*shrinkStep/8)

func largeFile(t *testing.T) string {
	name := filepath.Join(t.TempDir(), "large")
	must.Succeed(t, os.WriteFile(name, largeContent, fileMode))
	return name
}

func TestRemoveSlowlyLeavesWholeWhatCanStillBeRead(t *testing.T) {
	// Each returns the name to remove, and a way to read the file afterwards.
	for way, hold := range map[string]func(name string) (string, func() ([]byte, error)){
		"an open file": func(name string) (string, func() ([]byte, error)) {
			f, err := os.Open(name)
			must.Succeed(t, err)
			t.Cleanup(func() { f.Close() })
			return name, func() ([]byte, error) { return io.ReadAll(f) }
		},
		"a hard link": func(name string) (string, func() ([]byte, error)) {
			must.Succeed(t, os.Link(name, name+".link"))
			return name, func() ([]byte, error) { return os.ReadFile(name + ".link") }
		},
		"the target of a link": func(name string) (string, func() ([]byte, error)) {
			must.Succeed(t, os.Symlink(name, name+".link"))
			return name + ".link", func() ([]byte, error) { return os.ReadFile(name) }
		},
	} {
		name, read := hold(largeFile(t))
		must.Succeed(t, RemoveSlowly(t.Context(), OS, name))
		if _, err := os.Lstat(name); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s: the name is still there: %v", way, err)
		}
		if got, err := read(); err != nil || !bytes.Equal(got, largeContent) {
			t.Errorf("%s: read %d of %d bytes: %v", way, len(got), len(largeContent), err)
		}
	}
}

func TestShrinkFreesAFileThatNobodyHolds(t *testing.T) {
	f, err := os.OpenFile(largeFile(t), os.O_WRONLY, 0)
	must.Succeed(t, err)
	defer f.Close()
	must.Succeed(t, os.Remove(f.Name()))
	osFS{}.shrink(t.Context(), f)
	if size, err := (&osFile{File: f}).Size(); err != nil || size > shrinkStep {
		t.Errorf("%d bytes are left: %v", size, err)
	}
}

func TestRemoveSlowlyReportsAMissingFile(t *testing.T) {
	if err := RemoveSlowly(t.Context(), OS, filepath.Join(t.TempDir(), "none")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}
