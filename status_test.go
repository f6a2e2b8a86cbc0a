package daybook_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"

	. "github.com/daybook/daybook"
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

func wantFreshStatus(t *testing.T, disk *simfs.Disk, r *Reader) {
	t.Helper()
	for _, opts := range []StatusOptions{{}, {Segments: true}} {
		got, want := must(r.Status(t.Context(), opts)), must(must(OpenReader(simDir, vfs.With(ReadOptions{}, disk.Start()))).Status(t.Context(), opts))
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("an old reader has the status\n%+v\nand a new one\n%+v", got, want)
		}
	}
}

func TestStatusDoesNotOpenEveryArchiveAgain(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T) {
		disk, b := simfs.New(0), newMemBucket()
		opts := simOptions(disk.Start())
		opts.Remote = b.remote()
		opts.Remote.KeepLocal = new(int64(300 << 10))
		j, process := openChain(t, simDir, opts), disk.Start()
		r := must(OpenReader(simDir, vfs.With(ReadOptions{}, process)))
		for _, last := range []uint64{14000, 15000, 15001, 17000} {
			submitThrough(j, last)
			wantFreshStatus(t, disk, r)
			must(j.Snapshot(t.Context()))
			must(j.Archive(t.Context()))
			wantFreshStatus(t, disk, r)
		}
		opens, _ := meter(disk, process)
		s := statusOf(r)
		if n := s.Input.Archived.Segments + s.Events.Archived.Segments; n < 200 || s.Input.Remote.Segments == 0 || opens.Load() > 150 {
			t.Fatalf("status opened %d files, with %d archives and %d remote inputs", opens.Load(), n, s.Input.Remote.Segments)
		}

		// Each has its turn, so damage shows before long.
		damaged := s.Input.Segments[len(s.Input.Segments)-5].File
		check(must(disk.Start().OpenWrite(simDir + "/" + damaged)).Truncate(10))
		for range 10 {
			if problems := statusOf(r).Problems; len(problems) > 0 {
				wantEqual(t, "the damaged file", problems[0].File, damaged)
				return
			}
		}
		t.Fatal("the damage never showed")
	})
}

func TestStatusDoesNotReadTheLastSegmentsAgain(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T) {
		disk := simfs.New(0)
		opts := simOptions(disk.Start())
		opts.SegmentSize = 8 << 20
		j, process := openChain(t, simDir, opts), disk.Start()
		submit := func(count int) {
			for range count {
				must(j.Submit(t.Context(), append([]byte("echo"), bytes.Repeat([]byte("x"), 60<<10)...)))
			}
		}
		submit(60)
		r := must(OpenReader(simDir, vfs.With(ReadOptions{}, process)))
		_, reads := meter(disk, process)
		statusOf(r)
		first := reads.Swap(0)
		submit(1)
		wantEqual(t, "the last input", statusOf(r).Input.LastSeq, 61)
		if again := reads.Load(); again > first/5 {
			t.Fatalf("the first status took %d reads, and the next %d", first, again)
		}
		wantFreshStatus(t, disk, r)

		// The place that it goes on from may have been lost since.
		events := must(disk.Start().OpenWrite(simDir + "/" + statusOf(r).Events.Segments[0].File))
		check(events.Truncate(2 << 20))
		wantFreshStatus(t, disk, r)
	})
}

func TestStatusDoesNotReadTheReservedRoomAgain(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T) {
		disk := simfs.New(0)
		opts := simOptions(disk.Start())
		opts.SegmentSize = 8 << 20
		j, process := openChain(t, simDir, opts), disk.Start()
		r := must(OpenReader(simDir, vfs.With(ReadOptions{}, process)))
		_, reads := meter(disk, process)
		statusOf(r)
		first := reads.Swap(0)
		for _, last := range []uint64{0, 1, 1, 20} { // at 0 the event log has no batch
			submitThrough(j, last)
			wantEqual(t, "the last input", statusOf(r).Input.LastSeq, last)
			if again := reads.Swap(0); again > first/4 {
				t.Fatalf("the first status took %d reads, and one at input %d took %d", first, last, again)
			}
		}
		wantFreshStatus(t, disk, r)
	})
}

func TestStatusKeepsToDamageThatLooksLikeTheEnd(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T) {
		disk := simfs.New(0)
		opts := simOptions(disk.Start())
		opts.SegmentSize = 4 << 20
		j := openChain(t, simDir, opts)
		var hole Segment
		for i := range 30 {
			if must(j.Submit(t.Context(), append([]byte("echo"), bytes.Repeat([]byte("x"), 60<<10)...))); i == 25 {
				hole = statusOf(j.Reader()).Input.Segments[0]
			}
		}
		must(must(disk.Start().OpenWrite(simDir+"/"+hole.File)).WriteAt(make([]byte, 512), hole.Bytes))
		r := must(OpenReader(simDir, vfs.With(ReadOptions{}, disk.Start())))
		for range 3 {
			wantEqual(t, "the problems", len(statusOf(r).Problems), 1)
		}
	})
}

func TestStatusOutlivesTheArchivesDisk(t *testing.T) {
	t.Parallel()
	dir, disk := t.TempDir(), filepath.Join(t.TempDir(), "disk")
	check(errors.Join(os.Mkdir(disk, 0o700), os.Symlink(disk, filepath.Join(dir, "archive"))))
	opts := smallOptions()
	opts.KeepSnapshots = 1
	j := openChain(t, dir, opts)
	submitThrough(j, 300)
	must(j.Snapshot(t.Context()))
	must(j.Archive(t.Context()))
	check(j.Reader().SetCursor(t.Context(), "reader", 400))
	outside := readerOf(dir)

	check(os.Rename(disk, disk+".away"))
	_, err := j.Archive(t.Context())
	wantError(t, err, nil, "mounted")
	for _, r := range []*Reader{j.Reader(), outside} {
		s := statusOf(r)
		if len(s.Problems) != 1 || s.Problems[0].File != "archive" || s.Input.LastSeq != 300 || s.Input.Live.Segments != 1 ||
			s.Events.LastSeq != eventsThrough(300) || s.Cursors["reader"] != 400 || s.FreeBytes == 0 {
			t.Fatalf("the status is %+v", s)
		}
	}
	wantEqual(t, "what has failed", statusOf(j.Reader()).Failures[0].Task, "archive")

	check(os.Rename(disk+".away", disk))
	wantEqual(t, "the problems once it is back", len(statusOf(j.Reader()).Problems), 0)
}
