package daybook_test

import (
	"bytes"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

// A costs counts the names that are listed, and the bytes that are read of segments.
type costs struct{ names, bytes atomic.Int64 }

type tallyFS struct {
	vfs.FS
	*costs
}

func (f tallyFS) List(dir string) ([]string, error) {
	names, err := f.FS.List(dir)
	f.names.Add(int64(len(names)))
	return names, err
}

func (f tallyFS) Open(name string) (vfs.File, error) {
	file, err := f.FS.Open(name)
	if err != nil || !strings.Contains(name, ".log") {
		return file, err
	}
	if sparse, ok := file.(vfs.Sparse); ok {
		return struct {
			tallyFile
			vfs.Sparse
		}{tallyFile{file, f.costs}, sparse}, nil
	}
	return tallyFile{file, f.costs}, nil
}

func (f tallyFS) Lock(dir string) (vfs.Lock, error) {
	lock, err := f.FS.Lock(dir)
	if err != nil {
		return nil, err
	}
	return tallyLock{tallyFS{lock, f.costs}, lock}, nil
}

type tallyLock struct {
	tallyFS
	lock vfs.Lock
}

func (l tallyLock) Close() error { return l.lock.Close() }

type tallyFile struct {
	vfs.File
	*costs
}

func (f tallyFile) ReadAt(p []byte, offset int64) (int, error) {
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
func readPage(t *testing.T, r *Reader, from, count uint64) uint64 {
	t.Helper()
	next := from
	for e, err := range r.Events(t.Context(), from) {
		wantEqual(t, "the next event", must(e, err).Seq, next)
		next++
		if next == from+count {
			break
		}
	}
	return next
}

func TestReadingDoesNotListTheArchives(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T) {
		const archives = 250 // at least
		ctx, disk, cost := t.Context(), simfs.New(0), new(costs)
		j := openChain(t, simDir, simOptions(tallyFS{disk.Start(), cost}))
		grow := func(last uint64) {
			submitThrough(j, last)
			must(j.Snapshot(ctx))
			must(j.Archive(ctx))
		}
		grow(9000)
		outside := must(OpenReader(simDir, vfs.With(ReadOptions{}, tallyFS{disk.Start(), cost})))
		if s := statusOf(outside); s.Input.Archived.Segments+s.Events.Archived.Segments < archives {
			t.Fatalf("the history is too short to show anything: %+v", s.Events.Archived)
		}
		f := startFollower(t, outside)
		cost.names.Store(0)

		// The files move on after the readers have listed them.
		grow(9100)
		wantAtMost(t, "names listed to archive", &cost.names, archives)
		for _, r := range []*Reader{j.Reader(), outside} {
			for from := uint64(1); from <= eventsThrough(9100); {
				from = readPage(t, r, from, 100)
			}
			wantEqual(t, "an input's first event", must(r.SearchEvents(ctx, 4001)).Seq, eventsThrough(4000)+1)
			wantEqual(t, "where a moved segment is", must(r.LocateInput(ctx, 9001)).Where, "archive")
			check(r.SetCursor(ctx, "reader", eventsThrough(9100)))
			wantAtMost(t, "names listed for all pages", &cost.names, archives)
		}

		submitThrough(j, 9200)
		time.Sleep(5 * time.Second)
		inputs, _, errs := f.settled()
		wantEqual(t, "the inputs followed", len(inputs)-len(errs), 9200)
		wantAtMost(t, "names listed by followers", &cost.names, archives)
	})
}

// submitBulk submits inputs of 1 KiB, each of which is its own event.
func submitBulk(t *testing.T, j *Journal, count int) {
	batch := make([]Input, 100)
	for i := range batch {
		batch[i].Data = append([]byte("echo"), bytes.Repeat([]byte("x"), 1020)...)
	}
	for range count / len(batch) {
		must(j.SubmitBatch(t.Context(), batch))
	}
}

func TestSettingACursorBesideAWriterReadsNextToNothing(t *testing.T) {
	t.Parallel()
	disk, cost := simfs.New(0), new(costs)
	opts := simOptions(disk.Start())
	opts.SegmentSize = 16 << 20
	j := openChain(t, simDir, opts)
	submitBulk(t, j, 4000)
	submitBulk(t, j, 100) // by its answer, the events before it are written
	for _, seq := range []uint64{0, 1, 2000, 4000} {
		r := must(OpenReader(simDir, vfs.With(ReadOptions{}, tallyFS{disk.Start(), cost})))
		check(r.SetCursor(t.Context(), "reader", seq))
		wantAtMost(t, "bytes read", &cost.bytes, 256<<10)
	}
	check(j.Close())
	r := must(OpenReader(simDir, vfs.With(ReadOptions{}, disk.Start())))
	check(r.SetCursor(t.Context(), "reader", 4100))
	wantError(t, r.SetCursor(t.Context(), "reader", 4101), ErrPastEnd, "4100")
}

func TestPagesOfALiveSegmentDoNotReadItFromItsStart(t *testing.T) {
	t.Parallel()
	disk, cost := simfs.New(0), new(costs)
	opts := simOptions(tallyFS{disk.Start(), cost})
	opts.SegmentSize = 16 << 20
	j := openChain(t, simDir, opts)
	submitBulk(t, j, 12_100)
	for _, r := range []*Reader{j.Reader(), must(OpenReader(simDir, vfs.With(ReadOptions{}, tallyFS{disk.Start(), cost})))} {
		from := readPage(t, r, 1, 11_000)
		cost.bytes.Store(0)
		readPage(t, r, from, 100)
		wantAtMost(t, "bytes read for a page", &cost.bytes, 1<<20)
	}
}

func TestFindingTheEndDoesNotReadTheReservedRoom(t *testing.T) {
	t.Parallel()
	dir, opts, cost := t.TempDir(), smallOptions(), new(costs)
	opts.SegmentSize = 64 << 20
	j := openChain(t, dir, opts)
	submitThrough(j, 10)
	file := must(vfs.OS.Open(glob(dir, "events-*.log")[0]))
	defer file.Close()
	if must(vfs.DataEnd(file)) == opts.SegmentSize {
		t.Skip("this file system does not say which zeros are unwritten")
	}
	// The system reads ahead of each reader, and what it has read no longer counts as unwritten.
	for range 40 {
		r := must(OpenReader(dir, vfs.With(ReadOptions{}, tallyFS{vfs.OS, cost})))
		wantEqual(t, "the inputs", len(must(collect(r.Inputs(t.Context(), 1)))), 10)
		wantEqual(t, "the status", statusOf(r).Input.LastSeq, 10)
	}
	wantAtMost(t, "bytes read by 40 readers", &cost.bytes, 40*opts.SegmentSize/8)

	// A batch far beyond a hole still shows the hole to be damage.
	submitBulk(t, j, 4000)
	submitBulk(t, j, 100)
	inputs := must(vfs.OS.OpenWrite(glob(dir, "input-*.log")[0]))
	defer inputs.Close()
	must(inputs.WriteAt(make([]byte, 3<<20), 4096))
	_, err := collect(readerOf(dir).Inputs(t.Context(), 1))
	wantDamage(t, err, "a later batch")
}
