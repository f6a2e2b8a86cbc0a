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

	. "github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/segment"
)

func TestFollowAcrossSegmentsArchivingAndRestarts(t *testing.T) {
	const rounds, each = 6, 150
	opts := smallOptions()
	opts.NoArchive, opts.SnapshotEvery, opts.KeepSnapshots = false, 40, 1
	dir := history(t, opts)
	r := readerOf(dir)

	var inputs, events []string
	var wg sync.WaitGroup
	wg.Go(func() { inputs = take(r.FollowInputs(t.Context(), 1), rounds*each) })
	wg.Go(func() { events = take(r.FollowEvents(t.Context(), 1), eventsThrough(rounds*each)) })
	for round := uint64(1); round <= rounds; round++ {
		j := openChain(t, dir, opts)
		submitThrough(j, round*each)
		check(j.Close())
	}
	wg.Wait()
	if !slices.Equal(inputs, must(collect(r.Inputs(t.Context(), 1)))) || !slices.Equal(events, must(collect(r.Events(t.Context(), 1)))) {
		t.Fatal("the followers did not see each record once and in order")
	}
}

func take[T Input | Event](records iter.Seq2[T, error], n uint64) (lines []string) {
	for record, err := range records {
		if lines = append(lines, lineOf(must(record, err))); uint64(len(lines)) == n {
			break
		}
	}
	return lines
}

func TestOwnFollowerWaitsForALaterSeqAndEndsWithTheJournal(t *testing.T) {
	j := openChain(t, t.TempDir(), smallOptions())
	var events []string
	var err error
	var wg sync.WaitGroup
	wg.Go(func() { events, err = collect(j.Reader().FollowEvents(t.Context(), 200)) })
	submitThrough(j, 300)
	check(j.Close())
	wg.Wait()
	wantError(t, err, ErrClosed)
	if !slices.Equal(events, must(collect(j.Reader().Events(t.Context(), 200)))) || len(events) == 0 {
		t.Fatalf("the follower saw %d events", len(events))
	}
}

func TestFollowerEndsWithItsContext(t *testing.T) {
	dir := t.TempDir()
	j := openChain(t, dir, smallOptions())
	submitThrough(j, 1)
	for _, r := range []*Reader{j.Reader(), readerOf(dir)} {
		ctx, cancel := context.WithCancel(t.Context())
		var last error
		for _, last = range r.FollowEvents(ctx, 1) {
			cancel()
		}
		cancel()
		wantError(t, last, context.Canceled)
	}
}

func TestReaderCarriesOnWhenItsNextSegmentsAreArchived(t *testing.T) {
	dir := history(t, smallOptions(), 400)
	var n uint64
	for in, err := range readerOf(dir).Inputs(t.Context(), 1) {
		if n++; n == 1 {
			must(archiveOffline(t, dir))
		}
		wantEqual(t, "an input", string(must(in, err).Data), string(nthInput(n)))
	}
	wantEqual(t, "the inputs read", n, 400)
}

func TestReaderFallsBackToASoundCopy(t *testing.T) {
	dir := history(t, smallOptions(), 200)
	name := filepath.Base(glob(dir, "input-*")[1])
	live := contents(dir)[name]
	want := must(collect(readerOf(dir).Inputs(t.Context(), 1)))
	must(archiveOffline(t, dir))
	writeFile(dir, name, live)
	flipBit(filepath.Join(dir, name), 2000)
	if !slices.Equal(must(collect(readerOf(dir).Inputs(t.Context(), 1))), want) {
		t.Fatal("the inputs differ")
	}
	wantEqual(t, "the problem's file", must(readerOf(dir).Verify(t.Context(), VerifyOptions{})).Problems[0].File, name)
}

func TestCursors(t *testing.T) {
	dir := history(t, smallOptions(), 100)
	r := readerOf(dir)
	wantError(t, r.SetCursor(t.Context(), "kafka", 151), ErrPastEnd, "the last event is 150")
	check(r.SetCursor(t.Context(), "kafka", 150))
	wantEqual(t, "the cursor", must(r.Cursor(t.Context(), "kafka")), 150)
	wantEqual(t, "the holder on a tie", statusOf(r).Events.HeldBy, "snapshot")
	for _, name := range []string{"", ".", "..", "../LOCK", "a/b", "a b", "-x", "x.tmp", "x\n", strings.Repeat("x", 65)} {
		wantError(t, r.SetCursor(t.Context(), name, 1), ErrCursorName)
		wantError(t, r.DropCursor(t.Context(), name), ErrCursorName)
	}

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	wantError(t, r.DropCursor(cancelled, "kafka"), context.Canceled)
	_, err := r.Cursor(cancelled, "kafka")
	wantError(t, err, context.Canceled)

	flipBit(filepath.Join(dir, "cursors", "kafka"), 33)
	_, err = r.Cursor(t.Context(), "kafka")
	wantDamage(t, err, "cursors/kafka")
	must(archiveOffline(t, dir))
	wantArchivedTo(t, statusOf(r).Events, 0, "cursor:kafka")

	check(r.DropCursor(t.Context(), "kafka"))
	wantError(t, r.DropCursor(t.Context(), "kafka"), ErrNoCursor, "kafka")
	_, err = r.Cursor(t.Context(), "kafka")
	wantError(t, err, ErrNoCursor)
}

func TestAReadModelOutlastsAPowerCut(t *testing.T) {
	dir := killed(t, 400, 100)
	r, seen := readerOf(dir), eventsThrough(400)
	before := must(collect(r.Events(t.Context(), 1)))
	check(r.SetCursor(t.Context(), "model", seen))

	// The cut takes the last segment's events, which were never synced.
	check(os.Truncate(newest(glob(dir, "events-*")), segment.HeaderSize))
	wantEqual(t, "the events after those seen", len(must(collect(r.Events(t.Context(), seen+1)))), 0)
	wantError(t, r.SetCursor(t.Context(), "model", seen), ErrPastEnd)
	wantEqual(t, "the cursor", must(r.Cursor(t.Context(), "model")), seen)

	var followed []string
	var wg sync.WaitGroup
	wg.Go(func() { followed = take(r.FollowEvents(t.Context(), seen+1), 1) })
	j := openChain(t, dir, smallOptions())
	check(r.SetCursor(t.Context(), "model", seen))
	submitThrough(j, 401)
	wg.Wait()
	if !slices.Equal(append(before, followed...), must(collect(r.Events(t.Context(), 1)))) {
		t.Fatal("the read model has not seen each event once")
	}
}

// Small segments part many inputs' events, which another process could see.
func TestOwnReaderEndsWithAWholeInput(t *testing.T) {
	j := openChain(t, t.TempDir(), smallOptions())
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { submitThrough(j, 600) })
	for last := (Event{Last: true}); last.Seq < eventsThrough(600); {
		for event, err := range j.Reader().Events(t.Context(), last.Seq+1) {
			last = must(event, err)
		}
		if !last.Last {
			t.Fatalf("the events end at %d, in the middle of input %d", last.Seq, last.Input)
		}
		take(j.Reader().FollowEvents(t.Context(), min(last.Seq+1, eventsThrough(600))), 1)
	}
}
