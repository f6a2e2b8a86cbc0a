package reader

import (
	"bytes"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

// A costs counts the names that are listed, and the bytes that are read of segments.
type costs struct{ names, bytes atomic.Int64 }

type countingFS struct {
	vfs.FS
	*costs
}

func (f countingFS) List(dir string) ([]string, error) {
	names, err := f.FS.List(dir)
	f.names.Add(int64(len(names)))
	return names, err
}

func (f countingFS) Open(name string) (vfs.File, error) {
	file, err := f.FS.Open(name)
	if err != nil || !strings.Contains(name, ".log") {
		return file, err
	}
	if sparse, ok := file.(vfs.Sparse); ok {
		return struct {
			countingFile
			vfs.Sparse
		}{countingFile{file, f.costs}, sparse}, nil
	}
	return countingFile{file, f.costs}, nil
}

func (f countingFS) Lock(dir string) (vfs.Lock, error) {
	lock, err := f.FS.Lock(dir)
	if err != nil {
		return nil, err
	}
	return countingLock{countingFS{lock, f.costs}, lock}, nil
}

type countingLock struct {
	countingFS
	lock vfs.Lock
}

func (l countingLock) Close() error { return l.lock.Close() }

type countingFile struct {
	vfs.File
	*costs
}

func (f countingFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.File.ReadAt(p, offset)
	f.bytes.Add(int64(n))
	return n, err
}

func wantAtMost(t *testing.T, what string, counter *atomic.Int64, limit int64) {
	t.Helper()
	if n := counter.Swap(0); n > limit {
		t.Errorf("%s: %d, want at most %d", what, n, limit)
	}
}

// readPage reads so many events, and returns the seq after them.
func readPage(t *testing.T, r *daybook.Reader, from, count uint64) uint64 {
	t.Helper()
	next := from
	for e, err := range r.Events(t.Context(), from) {
		must.Equal(t, "the next event", must.Get(e, err).Seq, next)
		next++
		if next == from+count {
			break
		}
	}
	return next
}

func TestReadingDoesNotListTheArchives(t *testing.T) {
	t.Parallel()
	fixture.InBubble(t, func(t *testing.T) {
		const archives = 250 // at least
		ctx, disk, cost := t.Context(), simfs.New(0), new(costs)
		j := fixture.OpenChain(t, fixture.SimDir, fixture.SimOptions(countingFS{disk.Start(), cost}))
		grow := func(last uint64) {
			fixture.SubmitThrough(j, last)
			must.Get(j.Snapshot(ctx))
			must.Get(j.Archive(ctx))
		}
		grow(9000)
		outside := must.Get(daybook.OpenReader(fixture.SimDir, vfs.With(daybook.ReadOptions{}, countingFS{disk.Start(), cost})))
		if s := fixture.StatusOf(outside); s.Input.Archived.Segments+s.Events.Archived.Segments < archives {
			t.Fatalf("the history is too short to show anything: %+v", s.Events.Archived)
		}
		followed := new(costs)
		f := startFollower(t, must.Get(daybook.OpenReader(fixture.SimDir, vfs.With(daybook.ReadOptions{}, countingFS{disk.Start(), followed}))))
		followed.names.Store(0)
		cost.names.Store(0)

		// The files move on after the readers have listed them.
		grow(9100)
		wantAtMost(t, "names listed to archive", &cost.names, archives)
		for _, r := range []*daybook.Reader{j.Reader(), outside} {
			for from := uint64(1); from <= fixture.EventsThrough(9100); {
				from = readPage(t, r, from, 100)
			}
			must.Equal(t, "an input's first event", must.Get(r.SearchEvents(ctx, 4001)).Seq, fixture.EventsThrough(4000)+1)
			must.Equal(t, "where a moved segment is", must.Get(r.LocateInput(ctx, 9001)).Where, "archive")
			must.Do(r.SetCursor(ctx, "reader", fixture.EventsThrough(9100)))
			wantAtMost(t, "names listed for all pages", &cost.names, archives)
		}

		wantAtMost(t, "names listed by followers of the archiver", &followed.names, archives)
		fixture.SubmitThrough(j, 9200)
		time.Sleep(5 * time.Second)
		inputs, _, errs := f.settled()
		must.Equal(t, "the inputs followed", len(inputs)-len(errs), 9200)
		wantAtMost(t, "names listed by followers", &followed.names, archives)
	})
}

// submitBulk submits inputs of 1 KiB, each of which is its own event.
func submitBulk(t *testing.T, j *daybook.Journal, count int) {
	batch := make([]daybook.Input, 100)
	for i := range batch {
		batch[i].Data = append([]byte("echo"), bytes.Repeat([]byte("x"), 1020)...)
	}
	for range count / len(batch) {
		must.Get(j.SubmitBatch(t.Context(), batch))
	}
}

func TestSettingACursorBesideAWriterReadsNextToNothing(t *testing.T) {
	t.Parallel()
	disk, cost := simfs.New(0), new(costs)
	opts := fixture.SimOptions(disk.Start())
	opts.SegmentSize = 16 << 20
	j := fixture.OpenChain(t, fixture.SimDir, opts)
	submitBulk(t, j, 4000)
	submitBulk(t, j, 100) // by its answer, the events before it are written
	for _, seq := range []uint64{0, 1, 2000, 4000} {
		r := must.Get(daybook.OpenReader(fixture.SimDir, vfs.With(daybook.ReadOptions{}, countingFS{disk.Start(), cost})))
		must.Do(r.SetCursor(t.Context(), "reader", seq))
		wantAtMost(t, "bytes read", &cost.bytes, 256<<10)
	}
	must.Do(j.Close())
	r := must.Get(daybook.OpenReader(fixture.SimDir, vfs.With(daybook.ReadOptions{}, disk.Start())))
	must.Do(r.SetCursor(t.Context(), "reader", 4100))
	must.Fail(t, r.SetCursor(t.Context(), "reader", 4101), daybook.ErrPastEnd, "4100")
}

func TestPagesOfALiveSegmentDoNotReadItFromItsStart(t *testing.T) {
	t.Parallel()
	disk, cost := simfs.New(0), new(costs)
	opts := fixture.SimOptions(countingFS{disk.Start(), cost})
	opts.SegmentSize = 16 << 20
	j := fixture.OpenChain(t, fixture.SimDir, opts)
	submitBulk(t, j, 12_100)
	for _, r := range []*daybook.Reader{j.Reader(), must.Get(daybook.OpenReader(fixture.SimDir, vfs.With(daybook.ReadOptions{}, countingFS{disk.Start(), cost})))} {
		from := readPage(t, r, 1, 11_000)
		cost.bytes.Store(0)
		readPage(t, r, from, 100)
		wantAtMost(t, "bytes read for a page", &cost.bytes, 1<<20)
	}
}

func TestFindingTheEndDoesNotReadTheReservedRoom(t *testing.T) {
	t.Parallel()
	dir, opts, cost := t.TempDir(), fixture.SmallOptions(), new(costs)
	opts.SegmentSize = 64 << 20
	j := fixture.OpenChain(t, dir, opts)
	fixture.SubmitThrough(j, 10)
	file := must.Get(vfs.OS.Open(fixture.Glob(dir, "events-*.log")[0]))
	defer file.Close()
	if must.Get(vfs.DataEnd(file)) == opts.SegmentSize {
		t.Skip("this file system does not say which zeros are unwritten")
	}
	// The system reads ahead of each reader, and what it has read no longer counts as unwritten.
	for range 40 {
		r := must.Get(daybook.OpenReader(dir, vfs.With(daybook.ReadOptions{}, countingFS{vfs.OS, cost})))
		must.Equal(t, "the inputs", len(must.Get(fixture.Collect(r.Inputs(t.Context(), 1)))), 10)
		must.Equal(t, "the status", fixture.StatusOf(r).Input.LastSeq, 10)
	}
	wantAtMost(t, "bytes read by 40 readers", &cost.bytes, 40*opts.SegmentSize/8)

	// A batch far beyond a hole still shows the hole to be damage.
	submitBulk(t, j, 4000)
	submitBulk(t, j, 100)
	inputs := must.Get(vfs.OS.OpenWrite(fixture.Glob(dir, "input-*.log")[0]))
	defer inputs.Close()
	must.Get(inputs.WriteAt(make([]byte, 3<<20), 4096))
	_, err := fixture.Collect(fixture.ReaderOf(dir).Inputs(t.Context(), 1))
	fixture.WantDamage(t, err, "a later batch")
}
