package writer

import (
	"strings"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

// A flood is a caller that logs 5 MiB a second unless it is slowed, half of that as events.
type flood struct {
	*fixture.Sim
	journal *daybook.Journal
}

const floodSegment, floodLimit = 128 << 10, 2 << 20

// onFlood calls archiveSync for the fsync of each new archive.
func onFlood(t *testing.T, change func(*daybook.Options), archiveSync func() simfs.Fault, test func(flood)) {
	fixture.OnSim(t, func(b *fixture.Sim) {
		opts := vfs.With(daybook.Options{
			SegmentSize: floodSegment, MaxBacklog: floodLimit, SnapshotEvery: 16, KeepSnapshots: 1, SnapshotShare: -1, Logger: b.Log.Logger(),
		}, b.Disk.Start())
		change(&opts)
		echo := fixture.Stateless(func(in daybook.Input, emit func([]byte)) { emit(in.Data) })
		j := must.Get(daybook.Open(b.Context(), fixture.SimDir, echo.Define("echo"), opts))
		defer j.Close()
		b.Disk.SetHook(func(op simfs.Op) simfs.Fault {
			if fixture.Ops(simfs.Sync, "archive/*.tmp").Matches(op) {
				return archiveSync()
			}
			return simfs.None
		})
		test(flood{b, j})
	})
}

func (f flood) run(length time.Duration) (longestWait time.Duration) {
	for began := time.Now(); time.Since(began) < length; time.Sleep(6 * time.Millisecond) {
		asked := time.Now()
		must.Get(f.journal.Submit(f.Context(), make([]byte, 15<<10)))
		longestWait = max(longestWait, time.Since(asked))
	}
	return longestWait
}

func (f flood) archivable() int {
	status := fixture.StatusOf(f.journal.Reader())
	return (status.Input.Archivable + status.Events.Archivable) * floodSegment
}

// slowSync lets the archiver do about 2 MiB a second.
func slowSync() simfs.Fault {
	time.Sleep(60 * time.Millisecond)
	return simfs.None
}

func asItIs(*daybook.Options) {}

func TestLoadDoesNotOutrunTheArchiver(t *testing.T) {
	onFlood(t, asItIs, slowSync, func(f flood) {
		const freedAtOnce = 4 * floodSegment
		f.run(2 * time.Second)
		for second := range 4 {
			if wait, behind := f.run(time.Second), f.archivable(); wait > 30*time.Millisecond || behind > floodLimit+freedAtOnce {
				t.Errorf("in second %d an input waited %v, and the backlog grew to %d", second, wait, behind)
			}
		}
		if s := f.journal.WriterStatus(); len(s.Behind) != 1 || s.Behind[0].Of != "archive" || s.SlowedSeconds < 1 || s.MaxBacklog != floodLimit {
			t.Errorf("the status is %+v", s)
		}
		must.Equal(t, "the lines in the log", strings.Count(f.Log.String(), "inputs are slowed"), 1)
		time.Sleep(3 * time.Second)
		must.Equal(t, "the backlogs after the load", len(f.journal.WriterStatus().Behind), 0)
	})
}

func TestBacklogThatIsNotTheLoadsFaultSlowsNothing(t *testing.T) {
	unslowed := func(name string, f flood) {
		if wait, status := f.run(2*time.Second), fixture.StatusOf(f.journal.Reader()); wait > 0 || status.Events.Live.Bytes < 2*floodLimit {
			t.Errorf("%s, an input waited %v, and %d bytes of events are live", name, wait, status.Events.Live.Bytes)
		}
	}
	onFlood(t, func(o *daybook.Options) { o.MaxBacklog = -1 }, slowSync, func(f flood) {
		f.run(time.Second)
		unslowed("without a limit", f)
	})
	onFlood(t, func(o *daybook.Options) { o.NoArchive = true }, slowSync, func(f flood) {
		f.run(time.Second)
		go f.journal.Archive(f.Context()) //nolint:errcheck // Close cuts it short
		unslowed("with archiving only on request", f)
	})
	onFlood(t, asItIs, func() simfs.Fault { slowSync(); return simfs.Fail }, func(f flood) { unslowed("while archiving fails", f) })
	onFlood(t, asItIs, func() simfs.Fault { time.Sleep(4 * time.Second); return simfs.None }, func(f flood) {
		defer time.Sleep(4 * time.Second)
		defer f.journal.Close()
		unslowed("while the archives' disk hangs", f)
	})
	onFlood(t, asItIs, func() simfs.Fault { time.Sleep(20 * time.Millisecond); return simfs.None }, func(f flood) {
		must.Succeed(t, f.journal.Reader().SetCursor(f.Context(), "stale", 0))
		unslowed("behind a stale cursor", f)
	})
}

func TestLoadDoesNotOutrunAReaderWithAPacer(t *testing.T) {
	onFlood(t, func(o *daybook.Options) { o.NoArchive = true }, slowSync, func(f flood) {
		pacer, elsewhere, read := f.journal.Reader().Pacer("model"), f.OtherProcess().Pacer("other"), uint64(0)
		for began := time.Now(); time.Since(began) < 4*time.Second; {
			f.run(50 * time.Millisecond)
			read = uint64(time.Since(began).Seconds() * 80)
			pacer.Reached(read)
			elsewhere.Reached(read / 2)
		}
		behind, lag := f.journal.WriterStatus().Behind, (f.journal.Durable().Event-read)*(15<<10)
		if len(behind) != 1 || behind[0].Of != "reader:model" || lag > floodLimit {
			t.Errorf("the reader lags by %d bytes, and the status has %+v", lag, behind)
		}
		pacer.Release()
		must.Equal(t, "the longest wait after Release", f.run(time.Second/4), 0)
	})
}

func TestDamagedSegmentsAreNoBacklog(t *testing.T) {
	onFlood(t, asItIs, func() simfs.Fault { time.Sleep(10 * time.Millisecond); return simfs.None }, func(f flood) {
		must.Succeed(t, f.journal.Reader().SetCursor(f.Context(), "hold", 0))
		f.run(2 * time.Second)
		fsys := f.Disk.Start()
		segments := must.Get(f.journal.Reader().Status(f.Context(), daybook.StatusOptions{Segments: true})).Events.Segments
		for _, s := range segments[:len(segments)-8] {
			file := must.Get(fsys.OpenWrite(fixture.SimDir + "/" + s.File))
			must.Get(file.WriteAt([]byte("damage"), floodSegment/2))
			must.Succeed(t, file.Close())
		}
		must.Succeed(t, f.journal.Reader().DropCursor(f.Context(), "hold"))
		f.run(2 * time.Second) // in which the archiver finds that out
		if wait, left := f.run(time.Second), f.archivable(); wait > 0 || left < floodLimit {
			t.Errorf("an input waited %v, and %d bytes are left to archive", wait, left)
		}
		must.Equal(t, "the backlogs that limit inputs", len(f.journal.WriterStatus().Behind), 0)
	})
}
