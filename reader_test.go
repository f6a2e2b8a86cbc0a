package daybook_test

import (
	"context"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

func TestFollowAcrossSegmentsArchivingAndRestarts(t *testing.T) {
	const rounds, each = 6, 150
	opts := fixture.SmallOptions()
	opts.NoArchive, opts.SnapshotEvery, opts.KeepSnapshots = false, 40, 1
	dir := fixture.History(t, opts)
	r := fixture.ReaderOf(dir)

	var inputs, events []string
	var wg sync.WaitGroup
	wg.Go(func() { inputs = take(r.FollowInputs(t.Context(), 1), rounds*each) })
	wg.Go(func() { events = take(r.FollowEvents(t.Context(), 1), fixture.EventsThrough(rounds*each)) })
	for round := uint64(1); round <= rounds; round++ {
		j := fixture.OpenChain(t, dir, opts)
		fixture.SubmitThrough(j, round*each)
		must.Do(j.Close())
	}
	wg.Wait()
	if !slices.Equal(inputs, must.Get(fixture.Collect(r.Inputs(t.Context(), 1)))) || !slices.Equal(events, must.Get(fixture.Collect(r.Events(t.Context(), 1)))) {
		t.Fatal("the followers did not see each record once and in order")
	}
}

func take[T daybook.Input | daybook.Event](records iter.Seq2[T, error], n uint64) (lines []string) {
	for record, err := range records {
		if lines = append(lines, fixture.LineOf(must.Get(record, err))); uint64(len(lines)) == n {
			break
		}
	}
	return lines
}

func TestOwnFollowerWaitsForALaterSeqAndEndsWithTheJournal(t *testing.T) {
	j := fixture.OpenChain(t, t.TempDir(), fixture.SmallOptions())
	var events []string
	var err error
	var wg sync.WaitGroup
	wg.Go(func() { events, err = fixture.Collect(j.Reader().FollowEvents(t.Context(), 200)) })
	fixture.SubmitThrough(j, 300)
	must.Do(j.Close())
	wg.Wait()
	must.Fail(t, err, daybook.ErrClosed)
	if !slices.Equal(events, must.Get(fixture.Collect(j.Reader().Events(t.Context(), 200)))) || len(events) == 0 {
		t.Fatalf("the follower saw %d events", len(events))
	}
}

func TestFollowerEndsWithItsContext(t *testing.T) {
	dir := t.TempDir()
	j := fixture.OpenChain(t, dir, fixture.SmallOptions())
	fixture.SubmitThrough(j, 1)
	for _, r := range []*daybook.Reader{j.Reader(), fixture.ReaderOf(dir)} {
		ctx, cancel := context.WithCancel(t.Context())
		var last error
		for _, last = range r.FollowEvents(ctx, 1) {
			cancel()
		}
		cancel()
		must.Fail(t, last, context.Canceled)
	}
}

func TestReaderCarriesOnWhenItsNextSegmentsAreArchived(t *testing.T) {
	dir := fixture.History(t, fixture.SmallOptions(), 400)
	var n uint64
	for in, err := range fixture.ReaderOf(dir).Inputs(t.Context(), 1) {
		if n++; n == 1 {
			must.Get(fixture.ArchiveOffline(t, dir))
		}
		must.Equal(t, "an input", string(must.Get(in, err).Data), string(fixture.NthInput(n)))
	}
	must.Equal(t, "the inputs read", n, 400)
}

func TestReaderFallsBackToASoundCopy(t *testing.T) {
	dir := fixture.History(t, fixture.SmallOptions(), 200)
	name := filepath.Base(fixture.Glob(dir, "input-*")[1])
	live := fixture.Contents(dir)[name]
	want := must.Get(fixture.Collect(fixture.ReaderOf(dir).Inputs(t.Context(), 1)))
	must.Get(fixture.ArchiveOffline(t, dir))
	fixture.WriteFile(dir, name, live)
	fixture.FlipBit(filepath.Join(dir, name), 2000)
	if !slices.Equal(must.Get(fixture.Collect(fixture.ReaderOf(dir).Inputs(t.Context(), 1))), want) {
		t.Fatal("the inputs differ")
	}
	must.Equal(t, "the problem's file", must.Get(fixture.ReaderOf(dir).Verify(t.Context(), daybook.VerifyOptions{})).Problems[0].File, name)
}

func TestCursors(t *testing.T) {
	dir := fixture.History(t, fixture.SmallOptions(), 100)
	r := fixture.ReaderOf(dir)
	must.Fail(t, r.SetCursor(t.Context(), "kafka", 151), daybook.ErrPastEnd, "the last event is 150")
	must.Do(r.SetCursor(t.Context(), "kafka", 150))
	must.Equal(t, "the cursor", must.Get(r.Cursor(t.Context(), "kafka")), 150)
	must.Equal(t, "the holder on a tie", fixture.StatusOf(r).Events.HeldBy, "snapshot")
	for _, name := range []string{"", ".", "..", "../LOCK", "a/b", "a b", "-x", "x.tmp", "x\n", strings.Repeat("x", 65)} {
		must.Fail(t, r.SetCursor(t.Context(), name, 1), daybook.ErrCursorName)
		must.Fail(t, r.DropCursor(t.Context(), name), daybook.ErrCursorName)
	}

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	must.Fail(t, r.DropCursor(cancelled, "kafka"), context.Canceled)
	_, err := r.Cursor(cancelled, "kafka")
	must.Fail(t, err, context.Canceled)

	fixture.FlipBit(filepath.Join(dir, "cursors", "kafka"), 33)
	_, err = r.Cursor(t.Context(), "kafka")
	fixture.WantDamage(t, err, "cursors/kafka")
	must.Get(fixture.ArchiveOffline(t, dir))
	fixture.WantArchivedTo(t, fixture.StatusOf(r).Events, 0, "cursor:kafka")

	must.Do(r.DropCursor(t.Context(), "kafka"))
	must.Fail(t, r.DropCursor(t.Context(), "kafka"), daybook.ErrNoCursor, "kafka")
	_, err = r.Cursor(t.Context(), "kafka")
	must.Fail(t, err, daybook.ErrNoCursor)
}

func TestAReadModelOutlastsAPowerCut(t *testing.T) {
	dir := fixture.Killed(t, 400, 100)
	r, seen := fixture.ReaderOf(dir), fixture.EventsThrough(400)
	before := must.Get(fixture.Collect(r.Events(t.Context(), 1)))
	must.Do(r.SetCursor(t.Context(), "model", seen))

	// The cut takes the last segment's events, which were never synced.
	must.Do(os.Truncate(fixture.Newest(fixture.Glob(dir, "events-*")), segment.HeaderSize))
	must.Equal(t, "the events after those seen", len(must.Get(fixture.Collect(r.Events(t.Context(), seen+1)))), 0)
	must.Fail(t, r.SetCursor(t.Context(), "model", seen), daybook.ErrPastEnd)
	must.Equal(t, "the cursor", must.Get(r.Cursor(t.Context(), "model")), seen)

	var followed []string
	var wg sync.WaitGroup
	wg.Go(func() { followed = take(r.FollowEvents(t.Context(), seen+1), 1) })
	j := fixture.OpenChain(t, dir, fixture.SmallOptions())
	must.Do(r.SetCursor(t.Context(), "model", seen))
	fixture.SubmitThrough(j, 401)
	wg.Wait()
	if !slices.Equal(append(before, followed...), must.Get(fixture.Collect(r.Events(t.Context(), 1)))) {
		t.Fatal("the read model has not seen each event once")
	}
}

// Small segments part many inputs' events, which another process could see.
func TestOwnReaderEndsWithAWholeInput(t *testing.T) {
	j := fixture.OpenChain(t, t.TempDir(), fixture.SmallOptions())
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { fixture.SubmitThrough(j, 600) })
	for last := (daybook.Event{Last: true}); last.Seq < fixture.EventsThrough(600); {
		for event, err := range j.Reader().Events(t.Context(), last.Seq+1) {
			last = must.Get(event, err)
		}
		if !last.Last {
			t.Fatalf("the events end at %d, in the middle of input %d", last.Seq, last.Input)
		}
		take(j.Reader().FollowEvents(t.Context(), min(last.Seq+1, fixture.EventsThrough(600))), 1)
	}
}
