package replica

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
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

func deleteKeys(b *fixture.Bucket, keys ...string) {
	b.Change(func(objects map[string][]byte) {
		for _, key := range keys {
			delete(objects, key)
		}
	})
}

func TestResumingDoesWithoutTheIndexAndTheSnapshot(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		b := fixture.NewBucket()
		closed(t, b, 30)
		deleteKeys(b, b.Keys("journals/")...)
		deleteKeys(b, slices.DeleteFunc(b.Keys("/state/"), func(key string) bool { return b.Objects[key][0] == '{' })...)
		wantRefusal(t, t.TempDir(), b.Options(), daybook.ErrBucketHasJournal)
		j := fixture.OpenChain(t, t.TempDir(), resuming(b))
		if fixture.WantWhole(t, j.Reader(), 30); j.Recovery().Replayed != 30 {
			t.Errorf("recovered by %+v", j.Recovery())
		}
	})
}

func TestAResumeThatFailsLeavesTheWriterRunning(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		b := fixture.NewBucket()
		j := fixture.OpenChain(t, t.TempDir(), acking(b))
		trickle(j, 5)
		deleteKeys(b, b.Keys("/tail/")[3])
		_, err := daybook.Open(t.Context(), t.TempDir(), fixture.ChainDef, resuming(b))
		fixture.WantDamage(t, err, "gap")
		fixture.SubmitThrough(j, 6)
	})
}

func TestOfTwoJournalsThatAreCreatedAtOnceOneGoesOn(t *testing.T) {
	for delay := time.Duration(0); delay < 400*time.Millisecond; delay += 50 * time.Millisecond {
		fixture.InBubble(t, func(t *testing.T) {
			b := fixture.NewBucket()
			b.Inject(fixture.Latency(20 * time.Millisecond))
			opts := acking(b)
			opts.Remote.Resume = true
			var (
				hosts   sync.WaitGroup
				writers [2]*daybook.Journal
			)
			for i, dir := range []string{t.TempDir(), t.TempDir()} {
				hosts.Go(func() {
					time.Sleep(time.Duration(i) * delay)
					writers[i], _ = daybook.Open(t.Context(), dir, fixture.ChainDef, opts)
				})
			}
			hosts.Wait()
			acknowledged := 0
			for _, j := range writers {
				if j != nil {
					if _, err := j.Submit(t.Context(), fixture.NthInput(1)); err == nil {
						acknowledged++
					}
					j.Close()
				}
			}
			if acknowledged > 1 {
				t.Fatalf("with %v between them, both have answered", delay)
			}
			fixture.WantWhole(t, fixture.OpenChain(t, t.TempDir(), opts).Reader(), uint64(acknowledged))
		})
	}
}

func TestAMistypedLocationIsNotTakenForTheJournals(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		b, wrong := fixture.NewBucket(), fixture.NewBucket()
		dir, mistyped := closed(t, b, 400), acking(wrong)
		mistyped.Remote.URL += "x"
		wrong.Inject(fixture.Outage)
		must.Do(fixture.OpenChain(t, dir, mistyped).Close())
		if got := fixture.StatusOf(b.ReaderOf(dir)).Bucket.URL; got != b.Remote().URL {
			t.Errorf("a bucket that never answered has become the journal's: %s", got)
		}
		must.Get(fixture.ArchiveTo(dir, b.Remote()))
		wrong.Inject(fixture.BucketFaults{})
		if wantRefusal(t, dir, mistyped, daybook.ErrBucket); len(wrong.Keys("")) > 0 {
			t.Errorf("the wrong place has got %v", wrong.Keys(""))
		}
	})
}

func TestAFolderThatIsBehindTheArchivesOfRelease1IsRefused(t *testing.T) {
	dir, b := fixture.History(t, fixture.SmallOptions(), 10), fixture.NewBucket()
	old := fixture.CloneDir(t, dir)
	fixture.Extend(t, dir, 400)
	must.Get(fixture.ArchiveTo(dir, b.Remote()))
	deleteKeys(b, slices.Concat(b.Keys("/tail/"), b.Keys("/state/"), b.Keys("journals/"))...)
	wantRefusal(t, old, b.Options(), daybook.ErrBehindBucket)
	must.Do(fixture.OpenChain(t, dir, b.Options()).Close())
	wantInBucket(t, b, 400)
}

func TestAJournalThatIsGivenABucketForAMomentCanBeResumed(t *testing.T) {
	old := fixture.History(t, fixture.SmallOptions(), 400)
	must.Get(fixture.ArchiveOffline(t, old))
	for name, options := range map[string]func(*fixture.Bucket) daybook.Options{"after an answer": acking, "after a close": resuming} {
		fixture.RunInBubble(t, name, func(t *testing.T) {
			b := fixture.NewBucket()
			b.Inject(fixture.Latency(20 * time.Millisecond))
			j := fixture.OpenChain(t, fixture.CloneDir(t, old), options(b))
			if fixture.SubmitThrough(j, 401); name == "after a close" {
				must.Do(j.Close())
			}
			wantInBucket(t, b, 401)
		})
	}
}

func TestAParentThatWentOnBesideItsChildIsNotPassedOver(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		b, to := fixture.NewBucket(), t.TempDir()
		parent := fixture.OpenChain(t, t.TempDir(), acking(b))
		trickle(parent, 3)
		must.Get(daybook.RestoreFromBucket(t.Context(), b.Remote(), "", to, fixture.ChainDef, daybook.RestoreOptions{Options: b.Options()}))
		trickle(parent, 2)
		trickle(fixture.OpenChain(t, to, acking(b)), 1)
		wantRefusal(t, t.TempDir(), resuming(b), daybook.ErrInvalid)
	})
}
