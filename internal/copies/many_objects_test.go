package copies_test

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/copies"
	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/logtest"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs"
)

// A countingFS counts the bytes that are read.
type countingFS struct {
	vfs.FS
	read atomic.Int64
}

type countedFile struct {
	vfs.File
	read *atomic.Int64
}

func (c *countingFS) Open(name string) (vfs.File, error) {
	f, err := c.FS.Open(name)
	if err != nil {
		return nil, err
	}
	return countedFile{f, &c.read}, nil
}

func (f countedFile) ReadAt(p []byte, offset int64) (int, error) {
	f.read.Add(int64(len(p)))
	return f.File.ReadAt(p, offset)
}

// catalogued returns a log with that many remote segments of ten records each, and an empty live one.
func catalogued(t *testing.T, count uint64) (history.Local, *countingFS) {
	fsys := &countingFS{FS: vfs.OS}
	files := logtest.LogIn(fsys, t.TempDir()).Folder.Files
	entries := make([]remote.Entry, count)
	for i := range count {
		entries[i] = remote.Entry{
			Object: remote.Object{Journal: files.Journal, Log: files.Name, First: 10*i + 1, Codec: codec.Packed, Stored: 7},
			End:    segment.Position{Offset: 100, Next: 10*i + 11},
		}
	}
	must.Do(remote.Catalog{FS: fsys, Dir: files.Dir, Identity: files.Identity}.Replace(entries))
	live := files.Header(10*count+1, 0)
	must.Do(os.WriteFile(filepath.Join(files.Dir, files.FileName(live.First)), live.Append(nil), 0o600))
	tier := remote.NewLink(fsys, files.Dir, files.Journal, nil).Tier(files.Identity)
	return history.Open(history.Folder{Files: files, Tier: tier}, history.Config{}), fsys
}

func TestAMillionRemoteSegmentsCostLittle(t *testing.T) {
	count := uint64(1_000_000)
	if testing.Short() {
		count /= 10
	}
	l, fsys := catalogued(t, count)
	cheap := func(what string, read int64, do func() bool) {
		t.Helper()
		var before, after runtime.MemStats
		fsys.read.Store(0)
		runtime.ReadMemStats(&before)
		ok := do()
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; !ok || fsys.read.Load() > read || allocated > 8<<20 {
			t.Fatalf("%s: right is %v, after reading %d bytes and allocating %d", what, ok, fsys.read.Load(), allocated)
		}
	}
	cheap("a look-up", 1<<20, func() bool {
		s, err := l.Segments.LookUp(777_771)
		return err == nil && s.Copies[0].Entry().End.Next == 777_781
	})
	cheap("the tail", 1<<20, func() bool {
		tail, err := l.Tail(context.Background())
		return err == nil && tail.Next == 10*count+1
	})
	cheap("an upload's plan", 1<<20, func() bool {
		// The log has no location, so a run that found anything to do would fail.
		_, err := new(copies.Uploader).Run(context.Background(), []history.Local{l})
		return err == nil
	})
	var v history.Surveyor
	survey := func() bool {
		var infos []history.Info
		err := v.Survey(context.Background(), l.Log, true, func(info history.Info) { infos = append(infos, info) })
		return err == nil && len(infos) == 2 && infos[0].Count == int(count) && infos[0].Stored == 7*int64(count) && infos[1].Damage == nil
	}
	const entrySize = 64
	cheap("a first survey", int64(count)*entrySize+1<<20, survey)
	cheap("the next", 1<<20, survey)
}
