package replica

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

func resuming(b *fixture.Bucket) daybook.Options {
	opts := b.Options()
	opts.Remote.Resume = true
	return opts
}

func TestALostDiskCostsNoMoreThanTheLag(t *testing.T) {
	for name, archived := range map[string]bool{"all in the tail": false, "with archives": true} {
		fixture.RunInBubble(t, name, func(t *testing.T) {
			b := fixture.NewBucket()
			j := fixture.OpenChain(t, t.TempDir(), resuming(b))
			fixture.SubmitThrough(j, 400)
			if archived {
				must.Get(j.Snapshot(t.Context()))
				must.Get(j.Archive(t.Context()))
			}
			fixture.SubmitThrough(j, 500)
			must.Do(j.Reader().SetCursor(t.Context(), "report", 77))
			time.Sleep(time.Second + time.Millisecond)
			if status := fixture.StatusOf(j.Reader()).Bucket; status.InputSeq != 500 || status.InputsBehind != 0 {
				t.Errorf("the status of the bucket is %+v", status)
			}

			again := fixture.OpenChain(t, t.TempDir(), resuming(b))
			fixture.WantWhole(t, again.Reader(), 500)
			status := fixture.StatusOf(again.Reader())
			if status.Cursors["report"] != 77 || status.Parent != fixture.StatusOf(j.Reader()).Journal || *status.Fork != 500 {
				t.Errorf("resumed as %+v", status)
			}
			if got := again.Recovery(); archived && (got.Snapshot != 400 || got.Replayed != 100 || status.Events.Remote.Segments == 0) {
				t.Errorf("recovered by %+v, with %+v in the bucket", got, status.Events.Remote)
			}
			fixture.SubmitThrough(again, 900)
			must.Get(again.Snapshot(t.Context()))
			must.Get(again.Archive(t.Context()))
			must.Do(again.Close())

			fixture.SubmitThrough(j, 501)
			<-j.Done()
			if !errors.Is(j.Err(), daybook.ErrReplaced) {
				t.Errorf("the old writer has ended with %v", j.Err())
			}
			r := must.Get(daybook.OpenBucketReader(t.Context(), b.Remote()))
			defer r.Close()
			fixture.WantWhole(t, r.Reader, 900)
		})
	}
}

func TestAnEmptyFolderIsRefusedBesideAJournal(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		b := fixture.NewBucket()
		closed(t, b, 10)
		dir := filepath.Join(t.TempDir(), "volume")
		wantRefusal(t, dir, b.Options(), daybook.ErrBucketHasJournal)
		if _, err := os.Stat(dir); err == nil {
			t.Error("the refusal has left a folder")
		}

		other := fixture.ChainDef
		other.Name = "another"
		claims := len(b.Keys("/tail/"))
		if _, err := daybook.Open(t.Context(), dir, other, resuming(b)); !errors.Is(err, daybook.ErrWrongMachine) || len(b.Keys("/tail/")) != claims {
			t.Errorf("another machine has got %v, and the tail has %d objects where it had %d", err, len(b.Keys("/tail/")), claims)
		}

		opts := b.Options()
		opts.Remote.New = true
		second := fixture.OpenChain(t, dir, opts)
		fixture.SubmitThrough(second, 3)
		must.Do(second.Close())
		wantRefusal(t, t.TempDir(), resuming(b), daybook.ErrInvalid)
		opts = resuming(b)
		opts.Remote.Journal = fixture.StatusOf(b.ReaderOf(dir)).Journal
		fixture.WantWhole(t, fixture.OpenChain(t, t.TempDir(), opts).Reader(), 3)
	})
}

func TestAJournalMadeDuringAnOutageStopsIfTheBucketHasOne(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		b, dir := fixture.NewBucket(), t.TempDir()
		closed(t, b, 10)
		b.Inject(fixture.Silence)
		began := time.Now()
		j := fixture.OpenChain(t, dir, b.Options())
		fixture.SubmitThrough(j, 5)
		if took := time.Since(began); took > 2*time.Second {
			t.Errorf("the start and its inputs took %v", took)
		}
		b.Inject(fixture.BucketFaults{})
		<-j.Done()
		if err := j.Close(); !errors.Is(err, daybook.ErrBucketHasJournal) {
			t.Errorf("the journal has ended with %v", err)
		}
		wantRefusal(t, dir, b.Options(), daybook.ErrBucketHasJournal)
		opts := b.Options()
		opts.Remote.New = true
		must.Do(fixture.OpenChain(t, dir, opts).Close())
		fixture.WantWhole(t, fixture.OpenChain(t, dir, b.Options()).Reader(), 5)
	})
}

func TestResumingDoesNothingToAJournalAndNeverGuesses(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		b := fixture.NewBucket()
		dir := closed(t, b, 10)
		id := fixture.StatusOf(b.ReaderOf(dir)).Journal
		if got := fixture.StatusOf(fixture.OpenChain(t, dir, resuming(b)).Reader()).Journal; got != id {
			t.Errorf("journal %s has become %s", id, got)
		}
		b.Inject(fixture.Outage)
		wantRefusal(t, t.TempDir(), resuming(b), daybook.ErrBucket)
	})
}

func TestTheNewestDescendantIsResumed(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		b, to := fixture.NewBucket(), t.TempDir()
		closed(t, b, 300)
		restored := must.Get(daybook.RestoreFromBucket(t.Context(), b.Remote(), "", to, fixture.ChainDef,
			daybook.RestoreOptions{UntilSeq: new(uint64(100)), Options: fixture.SmallOptions()}))
		time.Sleep(time.Minute)
		j := fixture.OpenChain(t, to, b.Options())
		fixture.SubmitThrough(j, 120)
		must.Do(j.Close())

		journals := must.Get(daybook.ListJournals(t.Context(), b.Remote()))
		i := slices.IndexFunc(journals, func(j daybook.BucketJournal) bool { return j.Journal == restored.Journal })
		if len(journals) != 2 || i < 0 || journals[i].Parent != journals[1-i].Journal || journals[i].Fork != 100 || journals[i].LastInput != 120 {
			t.Fatalf("the bucket lists %+v", journals)
		}
		fixture.WantWhole(t, fixture.OpenChain(t, t.TempDir(), resuming(b)).Reader(), 120)
	})
}

func TestAHoleInTheTailIsNeverPassedOver(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		b := fixture.NewBucket()
		j := fixture.OpenChain(t, t.TempDir(), b.Options())
		var hole string
		for _, last := range []uint64{10, 20, 30} {
			fixture.SubmitThrough(j, last)
			time.Sleep(2 * time.Second)
			if last == 20 {
				hole = fixture.Newest(b.Keys("/tail/"))
			}
		}
		must.Do(j.Close())
		b.Change(func(objects map[string][]byte) { delete(objects, hole) })

		_, err := daybook.Open(t.Context(), t.TempDir(), fixture.ChainDef, resuming(b))
		fixture.WantDamage(t, err, hole)
		_, err = daybook.RestoreFromBucket(t.Context(), b.Remote(), "", t.TempDir(), fixture.ChainDef, daybook.RestoreOptions{})
		fixture.WantDamage(t, err, hole)
		to := t.TempDir()
		must.Get(daybook.RestoreFromBucket(t.Context(), b.Remote(), "", to, fixture.ChainDef, daybook.RestoreOptions{UntilSeq: new(uint64(10))}))
		fixture.WantWhole(t, fixture.ReaderOf(to), 10)
	})
}

func TestAJournalWithOldArchivesBecomesResumable(t *testing.T) {
	dir, b := fixture.History(t, fixture.SmallOptions(), 400), fixture.NewBucket()
	must.Get(fixture.ArchiveOffline(t, dir))
	fixture.InBubble(t, func(t *testing.T) {
		fixture.SubmitThrough(fixture.OpenChain(t, dir, b.Options()), 450)
		time.Sleep(2 * time.Second)
		fixture.WantWhole(t, fixture.OpenChain(t, t.TempDir(), resuming(b)).Reader(), 450)
	})
}
