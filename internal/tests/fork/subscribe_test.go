package fork

import (
	"context"
	"encoding/json"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

func subscribe(t *testing.T, r *daybook.Reader, from daybook.Checkpoint) *daybook.Subscription {
	t.Helper()
	s, err := r.Subscribe(t.Context(), from)
	must.Succeed(t, err)
	t.Cleanup(s.Close)
	return s
}

// drain reads until the subscription has caught up.
func drain(t *testing.T, s *daybook.Subscription) (lines []string) {
	t.Helper()
	for !s.CaughtUp() {
		if !s.Next() {
			t.Fatal(s.Err())
		}
		s.CaughtUp() // looking ahead must leave the event as it is
		lines = append(lines, fixture.LineOf(s.Event()))
	}
	return lines
}

func TestEveryCheckpointResumesWhereItWasTaken(t *testing.T) {
	_, child, _ := family(t)
	must.Get(daybook.Archive(t.Context(), child, daybook.ArchiveOptions{KeepSnapshots: 1}))
	r, info := fixture.ReaderOf(child), infoOf(t, child)
	all, s := must.Get(fixture.Collect(r.Events(t.Context(), 1))), subscribe(t, r, daybook.Checkpoint{})
	for !s.CaughtUp() && s.Next() {
		if seq := s.Event().Seq; seq%25 < 2 {
			at := s.Checkpoint()
			must.Equal(t, "the checkpoint", at, must.Get(r.CheckpointAt(t.Context(), seq)))
			must.Equal(t, "its journal", at.Journal, info.WriterOf(seq))
			must.Equal(t, "its text, read back", must.Get(daybook.ParseCheckpoint(at.String())), at)
			must.Equal(t, "whether the rest follows it", slices.Equal(drain(t, subscribe(t, r, at)), all[seq:]), true)
		}
	}
	s.Close()
	must.Equal(t, "the last seq", s.Checkpoint().Seq, uint64(len(all)))
	must.Equal(t, "whether it goes on after Close", s.Next(), false)
	must.Fail(t, s.Err(), fs.ErrClosed)
	for _, seq := range []uint64{uint64(len(all)) + 1, math.MaxUint64} {
		_, err := r.CheckpointAt(t.Context(), seq)
		must.Fail(t, err, daybook.ErrPastEnd)
	}
}

func TestACheckpointResumesOnlyInItsOwnHistory(t *testing.T) {
	parent, child, backup := family(t)
	cousin, restored, shared := childOf(t, backup, 300), t.TempDir(), fixture.EventsThrough(100)
	must.Get(fixture.ReaderOf(child).Restore(t.Context(), restored, fixture.ChainDef, daybook.RestoreOptions{UntilSeq: new(uint64(200))}))
	rolledBack := fixture.CloneDir(t, child)
	copied := fixture.CloneDir(t, child)
	fixture.Extend(t, child, 400)
	fixture.Extend(t, copied, 400)
	const resumes = math.MaxUint64
	for name, c := range map[string]struct {
		takenOn     string
		seq         uint64
		resumedOn   string
		wantsShared uint64
	}{
		"the parent's, at the fork":       {parent, shared, child, resumes},
		"the parent's, after it":          {parent, shared + 1, child, shared},
		"a descendant's, at the fork":     {child, shared, parent, resumes},
		"a descendant's, after it":        {child, shared + 1, parent, 0},
		"a cousin's, before the fork":     {cousin, 7, child, resumes},
		"a cousin's, after it":            {cousin, shared + 1, child, 0},
		"before a restore's end":          {child, 300, restored, resumes},
		"after a restore's end":           {child, 301, restored, 300},
		"a grandparent's, after its fork": {parent, 200, restored, shared},
		"beyond a backup's end":           {parent, 200, backup, 0},
		"beyond a rolled-back folder":     {child, 500, rolledBack, shared},
		"in a copy that went its own way": {child, 500, copied, shared},
		"another journal's":               {fixture.History(t, fixture.SmallOptions(), 10), 5, child, 0},
	} {
		t.Run(name, func(t *testing.T) {
			at := checkpointOf(t, c.takenOn, c.seq)
			s, err := fixture.ReaderOf(c.resumedOn).Subscribe(t.Context(), at)
			if c.wantsShared != resumes {
				wantFork(t, err, at, c.wantsShared)
				return
			}
			must.Succeed(t, err)
			s.Close()
		})
	}
}

func TestACheckpointNeedsNoEventBeforeIt(t *testing.T) {
	dir := fixture.History(t, fixture.SmallOptions(), 300)
	first := fixture.StatusOf(fixture.ReaderOf(dir)).Events.Segments[0]
	want := checkpointOf(t, dir, first.LastSeq)
	must.Do(os.Truncate(filepath.Join(dir, first.File), 100))
	must.Equal(t, "the checkpoint after the damage", checkpointOf(t, dir, first.LastSeq), want)
	rest := drain(t, subscribe(t, fixture.ReaderOf(dir), want))
	must.Equal(t, "the last event after it", first.LastSeq+uint64(len(rest)), fixture.EventsThrough(300))
}

func TestASubscriptionGoesOnThroughAFork(t *testing.T) {
	backup := backupOf(t, fixture.History(t, fixture.SmallOptions(), 100))
	r := fixture.ReaderOf(backup)
	s := subscribe(t, r, daybook.Checkpoint{})
	drain(t, s)
	old := fixture.StatusOf(r).Journal
	fixture.Extend(t, backup, 200)
	must.Equal(t, "the journal before the fork", s.Checkpoint().Journal, old)
	must.Equal(t, "the events after it", len(drain(t, s)), 150)
	must.Equal(t, "the checkpoint", s.Checkpoint(), checkpointOf(t, backup, 300))
	must.Equal(t, "the parent that the old reader sees", fixture.StatusOf(r).Parent+must.Get(r.Info(t.Context())).Parent, old+old)
}

func TestASubscriptionEndsWhenItsEventsAreTakenBack(t *testing.T) {
	parent, child, backup := family(t)
	for with, shared := range map[string]uint64{child: fixture.EventsThrough(100), backup: 0} {
		fixture.InBubble(t, func(t *testing.T) {
			dir := fixture.CloneDir(t, parent)
			s := subscribe(t, fixture.ReaderOf(dir), daybook.Checkpoint{})
			drain(t, s)
			swap(dir, with)
			must.Equal(t, "whether there is another event", s.Next(), false)
			wantFork(t, s.Err(), s.Checkpoint(), shared)
		})
	}
}

// cutEvents leaves the event log as a power cut may: without the events after seq.
func cutEvents(t *testing.T, dir string, seq uint64) {
	path := fixture.Newest(fixture.Glob(dir, "events-*.log"))
	for fixture.StatusOf(fixture.ReaderOf(dir)).Events.LastSeq > seq {
		segments := fixture.StatusOf(fixture.ReaderOf(dir)).Events.Segments
		size := segments[len(segments)-1].Bytes
		if size <= 64 {
			t.Fatalf("event %d is not in the last segment", seq)
		}
		must.Do(os.Truncate(path, size-1))
	}
}

func TestASubscriptionWaitsForTheEventsThatAPowerCutTook(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		dir := fixture.Killed(t, 27, 10)
		at := checkpointOf(t, dir, fixture.EventsThrough(27))
		wrong := at
		wrong.Checksum++
		cutEvents(t, dir, at.Seq-1)
		good, bad := subscribe(t, fixture.ReaderOf(dir), at), subscribe(t, fixture.ReaderOf(dir), wrong)
		must.Equal(t, "whether it has all that there is", good.CaughtUp(), true)
		moved := make(chan bool, 1)
		go func() { moved <- good.Next() }()
		synctest.Wait()
		must.Equal(t, "the answers before the writer is back", len(moved), 0)

		fixture.Extend(t, dir, 30)
		must.Equal(t, "whether it goes on", <-moved, true)
		must.Equal(t, "its first event", good.Event().Seq, at.Seq+1)
		must.Equal(t, "whether a wrong checkpoint goes on", bad.Next(), false)
		wantFork(t, bad.Err(), wrong, 0)
	})
}

func TestCaughtUpIsNeverTrueInsideAnInput(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		// Each event fills a batch, so the log can end between two of one input.
		def := fixture.Stateless(func(_ daybook.Input, emit func([]byte)) {
			emit(make([]byte, 40<<10))
			emit(make([]byte, 40<<10))
		}).Define("pairs")
		dir, opts := t.TempDir(), fixture.SmallOptions()
		opts.SegmentSize = 1 << 20
		j := must.Get(daybook.Open(t.Context(), dir, def, opts))
		defer j.Close()
		must.Get(j.Submit(t.Context(), []byte("one")))
		cut := fixture.CloneDir(t, dir)
		cutEvents(t, cut, 1)

		s := subscribe(t, fixture.ReaderOf(cut), daybook.Checkpoint{})
		must.Equal(t, "whether it has caught up after half an input", s.Next() && s.CaughtUp(), false)
		resumed := subscribe(t, fixture.ReaderOf(cut), s.Checkpoint())
		must.Equal(t, "whether one that resumes there has", resumed.CaughtUp(), false)
		must.Do(must.Get(daybook.Open(t.Context(), cut, def, opts)).Close())
		must.Equal(t, "whether both have after the other half", s.Next() && s.CaughtUp() && resumed.Next() && resumed.CaughtUp(), true)
	})
}

func TestCaughtUpFollowsTheWriter(t *testing.T) {
	fixture.OnSim(t, func(b *fixture.Sim) {
		j := b.Open()
		ctx, cancel := context.WithCancel(b.Context())
		here, there := must.Get(j.Reader().Subscribe(ctx, daybook.Checkpoint{})), must.Get(b.OtherProcess().Subscribe(ctx, daybook.Checkpoint{}))
		defer here.Close()
		defer there.Close()
		for last := uint64(0); last < 300; last += 1 + last/3 {
			fixture.SubmitThrough(j, last)
			for _, s := range []*daybook.Subscription{here, there} {
				drain(b.T, s)
				must.Equal(b.T, "the seq at which it has caught up", s.Checkpoint().Seq, fixture.EventsThrough(last))
			}
		}
		ahead := here.Checkpoint()
		ahead.Seq++
		_, err := j.Reader().Subscribe(ctx, ahead)
		wantFork(b.T, err, ahead, 0)

		must.Do(j.Close())
		must.Equal(b.T, "whether it outlasts its writer", here.Next(), false)
		must.Fail(b.T, here.Err(), daybook.ErrClosed)
		cancel()
		must.Equal(b.T, "whether it outlasts its context", there.Next(), false)
		must.Fail(b.T, there.Err(), context.Canceled)
	})
}

func TestASubscriptionBesideABusyWriterStopsOnlyBetweenInputs(t *testing.T) {
	const inputs = 703
	dir := t.TempDir()
	j := fixture.OpenChain(t, dir, fixture.SmallOptions())
	var running sync.WaitGroup
	defer running.Wait()
	for _, r := range []*daybook.Reader{j.Reader(), fixture.ReaderOf(dir)} {
		s := subscribe(t, r, daybook.Checkpoint{})
		running.Go(func() {
			for seq := uint64(1); seq <= fixture.EventsThrough(inputs); seq++ {
				if !s.Next() || s.Event().Seq != seq || s.CaughtUp() && !s.Event().Last {
					t.Errorf("event %d is %+v, %v", seq, s.Event(), s.Err())
					return
				}
			}
			if want := checkpointOf(t, dir, s.Event().Seq); s.Checkpoint() != want || !s.CaughtUp() {
				t.Errorf("it ends at %v, want it to have caught up at %v", s.Checkpoint(), want)
			}
		})
	}
	fixture.SubmitThrough(j, inputs)
}

func TestASubscriptionDoesNotLookAtTheLineageForEachBatch(t *testing.T) {
	fixture.OnSim(t, func(b *fixture.Sim) {
		j := b.Open()
		for last := range uint64(400) {
			fixture.SubmitThrough(j, last)
		}
		s := subscribe(b.T, b.OtherProcess(), daybook.Checkpoint{})
		looks := b.On(fixture.Ops(simfs.Open, lineageFile), func(int64) simfs.Fault { return simfs.None })
		drain(b.T, s)
		must.Equal(b.T, "the looks at the lineage", looks.Load(), 1)
	})
}

func FuzzParseCheckpoint(f *testing.F) {
	for _, text := range []string{"", "0", "1:2:3", "000102030405060708090a0b0c0d0e0f:18446744073709551615:0000beef"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		c, err := daybook.ParseCheckpoint(text)
		if err != nil {
			must.Fail(t, err, daybook.ErrInvalid, "not a checkpoint")
			return
		}
		var back daybook.Checkpoint
		must.Do(json.Unmarshal(must.Get(json.Marshal(c)), &back))
		if text != "" {
			must.Equal(t, "the text", back.String(), text)
		}
	})
}

func BenchmarkReadingEvents(b *testing.B) {
	const events = 200_000
	dir := b.TempDir()
	j := must.Get(daybook.Open(b.Context(), dir, fixture.Echo.Define("echo"), daybook.Options{}))
	for range events / 100 {
		must.Get(j.SubmitBatch(b.Context(), slices.Repeat([]daybook.Input{{Data: make([]byte, 50)}}, 100)))
	}
	must.Do(j.Close())
	r := fixture.ReaderOf(dir)
	b.Run("FollowEvents", func(b *testing.B) {
		for b.Loop() {
			for event, err := range r.FollowEvents(b.Context(), 1) {
				if must.Do(err); event.Seq == events {
					break
				}
			}
		}
	})
	b.Run("Subscribe", func(b *testing.B) {
		for b.Loop() {
			s := must.Get(r.Subscribe(b.Context(), daybook.Checkpoint{}))
			var last uint64
			for !s.CaughtUp() && s.Next() {
				last = s.Event().Seq
			}
			must.Equal(b, "the last event", last, events)
			s.Close()
		}
	})
}
