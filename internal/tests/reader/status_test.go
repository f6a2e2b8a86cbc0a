package reader

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

// meter counts the segments that one process opens, and its reads of them.
func meter(disk *simfs.Disk, process *simfs.Process) (opens, reads *atomic.Int64) {
	opens, reads = new(atomic.Int64), new(atomic.Int64)
	disk.SetHook(func(op simfs.Op) simfs.Fault {
		switch {
		case op.Process != process || !strings.Contains(op.Path, ".log"):
		case op.Kind == simfs.Open:
			opens.Add(1)
		case op.Kind == simfs.Read:
			reads.Add(1)
		}
		return simfs.None
	})
	return opens, reads
}

func wantFreshStatus(t *testing.T, disk *simfs.Disk, r *daybook.Reader) {
	t.Helper()
	for _, opts := range []daybook.StatusOptions{{}, {Segments: true}} {
		got, want := must.Get(r.Status(t.Context(), opts)), must.Get(must.Get(daybook.OpenReader(fixture.SimDir, vfs.With(daybook.ReadOptions{}, disk.Start()))).Status(t.Context(), opts))
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("an old reader has the status\n%+v\nand a new one\n%+v", got, want)
		}
	}
}

func TestStatusDoesNotOpenEveryArchiveAgain(t *testing.T) {
	t.Parallel()
	fixture.InBubble(t, func(t *testing.T) {
		disk, b := simfs.New(0), fixture.NewBucket()
		opts := fixture.SimOptions(disk.Start())
		opts.Remote = b.Remote()
		opts.Remote.KeepLocal = new(int64(300 << 10))
		j, process := fixture.OpenChain(t, fixture.SimDir, opts), disk.Start()
		r := must.Get(daybook.OpenReader(fixture.SimDir, vfs.With(daybook.ReadOptions{}, process)))
		for _, last := range []uint64{14000, 15000, 15001, 17000} {
			fixture.SubmitThrough(j, last)
			wantFreshStatus(t, disk, r)
			must.Get(j.Snapshot(t.Context()))
			must.Get(j.Archive(t.Context()))
			wantFreshStatus(t, disk, r)
		}
		opens, _ := meter(disk, process)
		s := fixture.StatusOf(r)
		if n := s.Input.Archived.Segments + s.Events.Archived.Segments; n < 200 || s.Input.Remote.Segments == 0 || opens.Load() > 150 {
			t.Fatalf("status opened %d files, with %d archives and %d remote inputs", opens.Load(), n, s.Input.Remote.Segments)
		}

		// Each has its turn, so damage shows before long.
		damaged := s.Input.Segments[len(s.Input.Segments)-5].File
		must.Do(must.Get(disk.Start().OpenWrite(fixture.SimDir + "/" + damaged)).Truncate(10))
		for range 10 {
			if problems := fixture.StatusOf(r).Problems; len(problems) > 0 {
				must.Equal(t, "the damaged file", problems[0].File, damaged)
				return
			}
		}
		t.Fatal("the damage never showed")
	})
}

func TestStatusDoesNotReadTheLastSegmentsAgain(t *testing.T) {
	t.Parallel()
	fixture.InBubble(t, func(t *testing.T) {
		disk := simfs.New(0)
		opts := fixture.SimOptions(disk.Start())
		opts.SegmentSize = 8 << 20
		j, process := fixture.OpenChain(t, fixture.SimDir, opts), disk.Start()
		submit := func(count int) {
			for range count {
				must.Get(j.Submit(t.Context(), append([]byte("echo"), bytes.Repeat([]byte("x"), 60<<10)...)))
			}
		}
		submit(60)
		r := must.Get(daybook.OpenReader(fixture.SimDir, vfs.With(daybook.ReadOptions{}, process)))
		_, reads := meter(disk, process)
		fixture.StatusOf(r)
		first := reads.Swap(0)
		submit(1)
		must.Equal(t, "the last input", fixture.StatusOf(r).Input.LastSeq, 61)
		if again := reads.Load(); again > first/5 {
			t.Fatalf("the first status took %d reads, and the next %d", first, again)
		}
		wantFreshStatus(t, disk, r)

		// The place that it goes on from may have been lost since.
		events := must.Get(disk.Start().OpenWrite(fixture.SimDir + "/" + fixture.StatusOf(r).Events.Segments[0].File))
		must.Do(events.Truncate(2 << 20))
		wantFreshStatus(t, disk, r)
	})
}

func TestStatusDoesNotReadTheReservedRoomAgain(t *testing.T) {
	t.Parallel()
	fixture.InBubble(t, func(t *testing.T) {
		disk := simfs.New(0)
		opts := fixture.SimOptions(disk.Start())
		opts.SegmentSize = 8 << 20
		j, process := fixture.OpenChain(t, fixture.SimDir, opts), disk.Start()
		r := must.Get(daybook.OpenReader(fixture.SimDir, vfs.With(daybook.ReadOptions{}, process)))
		_, reads := meter(disk, process)
		fixture.StatusOf(r)
		first := reads.Swap(0)
		for _, last := range []uint64{0, 1, 1, 20} { // at 0 the event log has no batch
			fixture.SubmitThrough(j, last)
			must.Equal(t, "the last input", fixture.StatusOf(r).Input.LastSeq, last)
			if again := reads.Swap(0); again > first/4 {
				t.Fatalf("the first status took %d reads, and one at input %d took %d", first, last, again)
			}
		}
		wantFreshStatus(t, disk, r)
	})
}

func TestStatusKeepsToDamageThatLooksLikeTheEnd(t *testing.T) {
	t.Parallel()
	fixture.InBubble(t, func(t *testing.T) {
		disk := simfs.New(0)
		opts := fixture.SimOptions(disk.Start())
		opts.SegmentSize = 4 << 20
		j := fixture.OpenChain(t, fixture.SimDir, opts)
		var hole daybook.Segment
		for i := range 30 {
			if must.Get(j.Submit(t.Context(), append([]byte("echo"), bytes.Repeat([]byte("x"), 60<<10)...))); i == 25 {
				hole = fixture.StatusOf(j.Reader()).Input.Segments[0]
			}
		}
		must.Get(must.Get(disk.Start().OpenWrite(fixture.SimDir+"/"+hole.File)).WriteAt(make([]byte, 512), hole.Bytes))
		r := must.Get(daybook.OpenReader(fixture.SimDir, vfs.With(daybook.ReadOptions{}, disk.Start())))
		for range 3 {
			must.Equal(t, "the problems", len(fixture.StatusOf(r).Problems), 1)
		}
	})
}

func TestStatusOutlivesTheArchivesDisk(t *testing.T) {
	t.Parallel()
	dir, disk := t.TempDir(), filepath.Join(t.TempDir(), "disk")
	must.Do(errors.Join(os.Mkdir(disk, 0o700), os.Symlink(disk, filepath.Join(dir, "archive"))))
	opts := fixture.SmallOptions()
	opts.KeepSnapshots = 1
	j := fixture.OpenChain(t, dir, opts)
	fixture.SubmitThrough(j, 300)
	must.Get(j.Snapshot(t.Context()))
	must.Get(j.Archive(t.Context()))
	must.Do(j.Reader().SetCursor(t.Context(), "reader", 400))
	outside := fixture.ReaderOf(dir)

	must.Do(os.Rename(disk, disk+".away"))
	_, err := j.Archive(t.Context())
	must.Fail(t, err, nil, "mounted")
	for _, r := range []*daybook.Reader{j.Reader(), outside} {
		s := fixture.StatusOf(r)
		if len(s.Problems) != 1 || s.Problems[0].File != "archive" || s.Input.LastSeq != 300 || s.Input.Live.Segments != 1 ||
			s.Events.LastSeq != fixture.EventsThrough(300) || s.Cursors["reader"] != 400 || s.FreeBytes == 0 {
			t.Fatalf("the status is %+v", s)
		}
	}
	must.Equal(t, "what has failed", fixture.StatusOf(j.Reader()).Failures[0].Task, "archive")

	must.Do(os.Rename(disk+".away", disk))
	must.Equal(t, "the problems once it is back", len(fixture.StatusOf(j.Reader()).Problems), 0)
}
