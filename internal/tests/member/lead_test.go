package member

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
	"github.com/daybook/daybook/internal/tiering"
)

func TestOnlyTheLeaderUsesTheBucket(t *testing.T) {
	cluster(t, func(t *testing.T, origin string, b *fixture.Bucket) {
		m := join(t, origin, b, keepNone)
		apply(200, m)
		m.snapshot()
		must.Equal(t, "the uploads of a follower's Archive", must.Get(m.Archive(t.Context())).Uploaded, 0)
		m.CompleteBucket(t.Context())
		settle()
		must.Equal(t, "a follower's requests", b.Count("get")+b.Count("list")+b.Count("put"), 0)

		stepDown := m.lead()
		must.Get(m.Archive(t.Context()))
		wantResumable(t, b, 200)
		apply(220, m)
		m.CompleteBucket(t.Context())
		stepDown()
		writes := m.link.writes.Load()
		apply(300, m)
		m.snapshot()
		settle()
		m.wantQuiet()
		m.close()
		must.Equal(t, "the writes after its term", m.link.writes.Load(), writes)
		wantResumable(t, b, 220)
	})
}

func TestSuccessorGoesOnWithoutUploadingAgain(t *testing.T) {
	sweep.OnlyInFull(t)
	for name, prepare := range map[string]func(old, next *member){
		"with no catalog":        func(_, next *member) { apply(300, next) },
		"with its own archives":  func(_, next *member) { apply(300, next); next.snapshot() },
		"with an older snapshot": func(_, next *member) { apply(100, next); next.snapshot(); apply(300, next) },
		"with an older catalog": func(old, next *member) {
			apply(100, next)
			must.Do(next.follow(old))
			apply(300, next)
		},
		"without its older history": func(_, next *member) {
			apply(300, next)
			next.snapshot()
			settle()
			for _, path := range fixture.Glob(next.dir, "archive/*.log.*")[1:] {
				if !strings.Contains(path, "input-00000000000000000000") {
					must.Do(os.Remove(path))
				}
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			cluster(t, func(t *testing.T, origin string, b *fixture.Bucket) {
				other := keepNone
				other.codec = codec.Gzip
				old, next := join(t, origin, b, keepNone), join(t, origin, b, other)
				stepDown := old.lead()
				apply(300, old)
				old.snapshot()
				settle()
				stepDown()
				prepare(old, next)
				settle()

				var moments []*fixture.Bucket
				b.Inject(fixture.BucketFaults{After: func(_ context.Context, _, key string, err error) error {
					if clone := b.Clone(); strings.Contains(key, "/tail/") {
						b.Change(func(map[string][]byte) { moments = append(moments, clone) })
					}
					return err
				}})
				next.lead()
				settle()
				wantResumable(t, b, 300)
				apply(400, next)
				next.snapshot()
				settle()
				next.wantQuiet()
				wantEachSegmentOnce(t, b)
				wantResumable(t, b, 400)
				fixture.WantWhole(t, b.ReaderOf(next.dir), 400)
				must.Equal(t, "the archives on its disk", len(fixture.Glob(next.dir, "archive/*.log.*")), 1)
				for _, moment := range moments {
					j := resume(t, moment)
					fixture.WantWhole(t, j.Reader(), max(j.Durable().Input, 300))
					must.Do(j.Close())
				}
			})
		})
	}
}

func TestSuccessorFindsArchivesThatNoManifestLists(t *testing.T) {
	cluster(t, func(t *testing.T, origin string, b *fixture.Bucket) {
		other := keepNone
		other.codec = codec.Gzip
		old, next := join(t, origin, b, keepAll), join(t, origin, b, other)
		stepDown := old.lead()
		settle()
		must.Do(next.follow(old))
		apply(200, old, next)
		settle()
		b.Inject(fixture.BucketFaults{Before: func(_ context.Context, kind, key string) error {
			if kind == "put" && strings.Contains(key, "/state/") {
				return os.ErrPermission
			}
			return nil
		}})
		old.snapshot()
		settle()
		stepDown()
		b.Inject(fixture.BucketFaults{})
		must.Equal(t, "whether archives were uploaded", b.CountForArchives("put") > 0, true)

		next.lead()
		next.snapshot()
		settle()
		next.wantQuiet()
		must.Equal(t, "the successor's uploads", b.CountForArchives("put"), 0)
		wantResumable(t, b, 200)
	})
}

func TestFirstLeaderWaitsForItsOlderHistory(t *testing.T) {
	cluster(t, func(t *testing.T, origin string, b *fixture.Bucket) {
		m := join(t, origin, b, keepAll)
		apply(400, m)
		m.snapshot()
		settle()
		missing, away := fixture.Glob(m.dir, "archive/input-*")[2], t.TempDir()+"/segment"
		must.Do(os.Rename(missing, away))
		m.lead()
		settle()
		opts := b.Clone().Options()
		opts.Remote.Resume = true
		_, err := daybook.Open(t.Context(), t.TempDir(), fixture.ChainDef, opts)
		must.Fail(t, err, daybook.ErrBucket, "not yet uploaded all the history")

		must.Do(os.Rename(away, missing))
		time.Sleep(time.Minute)
		m.wantQuiet()
		wantResumable(t, b, 400)
	})
}

func TestLeaderWhoseFolderLagsIsNotTakenForBehind(t *testing.T) {
	cluster(t, func(t *testing.T, origin string, b *fixture.Bucket) {
		old, next := join(t, origin, b, keepAll), join(t, origin, b, keepAll)
		stepDown := old.lead()
		apply(20, old, next)
		next.lags.Store(new(next.sequencer.Durable()))
		apply(40, old, next)
		settle()
		stepDown()
		next.lead()
		time.Sleep(time.Second)
		must.Equal(t, "the writes while it lags", next.link.writes.Load(), 0)
		next.lags.Store(nil)
		apply(60, next)
		settle()
		next.wantQuiet()
		wantResumable(t, b, 60)
	})
}

func TestLeaderClaimsAgainAfterALateClaim(t *testing.T) {
	cluster(t, func(t *testing.T, origin string, b *fixture.Bucket) {
		old, next := join(t, origin, b, keepAll), join(t, origin, b, keepAll)
		apply(20, old, next)
		old.snapshot() // which it would send, if it used its claim
		release := old.link.holdUp("put")
		old.lead()
		old.deposed.Store(true)
		next.lead()
		settle()
		entries := len(b.Keys("/tail/"))
		release()
		settle()
		must.Equal(t, "the slots that the deposed leader has taken", len(b.Keys("/tail/")), entries+1)

		apply(200, next)
		next.snapshot()
		must.Get(next.Archive(t.Context()))
		next.wantQuiet()
		wantResumable(t, b, 200)
		must.Succeed(t, old.sequencer.Err())
	})
}

func TestDeposedLeaderThatIsRefusedJustStops(t *testing.T) {
	cluster(t, func(t *testing.T, origin string, b *fixture.Bucket) {
		old, next := join(t, origin, b, keepAll), join(t, origin, b, keepAll)
		old.lead()
		settle()
		release := old.link.holdUp("put")
		apply(20, old, next)
		old.deposed.Store(true)
		next.lead()
		apply(60, next)
		settle()
		release()
		settle()
		writes := old.link.writes.Load()
		apply(80, old, next)
		settle()
		must.Equal(t, "the deposed leader's writes", old.link.writes.Load(), writes)
		old.wantQuiet()
		next.wantQuiet()
		wantResumable(t, b, 80)
	})
}

func TestLateDeletionsTakeNothingThatTheSuccessorNeeds(t *testing.T) {
	for _, pausedAt := range []string{"list state", "delete"} {
		cluster(t, func(t *testing.T, origin string, b *fixture.Bucket) {
			old, next := join(t, origin, b, keepNone), join(t, origin, b, keepNone)
			old.lead()
			apply(100, old, next)
			old.snapshot()
			settle()
			release := old.link.holdUp(pausedAt)
			apply(200, old, next)
			old.snapshot()
			settle()
			old.deposed.Store(true)
			resumeDeletes := next.link.holdUp("delete") // so that the old leader finds nothing amiss
			next.lead()
			apply(220, next)
			next.snapshot()
			settle()
			release()
			settle()
			wantResumable(t, b, 220)
			resumeDeletes()
			settle()
			next.wantQuiet()
		})
	}
}

func TestLeaderStopsOnceSomebodyHasResumedFromTheBucket(t *testing.T) {
	cluster(t, func(t *testing.T, origin string, b *fixture.Bucket) {
		m := join(t, origin, b, keepAll)
		m.lead()
		apply(20, m)
		settle()
		resumed := resume(t, b)
		settle()
		apply(30, m)
		settle()
		must.Fail(t, m.sequencer.Err(), daybook.ErrBehindBucket, "has gone on as journal")
		fixture.SubmitThrough(resumed, 50)
		must.Do(resumed.Close())
		wantResumable(t, b, 50)
	})
}

func TestMemberRefusesWhatOnlyASingleJournalCanDo(t *testing.T) {
	for words, bucket := range map[string]tiering.Bucket{"a majority": {Ack: true}, "cannot be detached": {Detach: true}} {
		_, err := (&member{t: t, dir: t.TempDir()}).start(settings{Bucket: bucket})
		must.Fail(t, err, daybook.ErrInvalid, words)
	}
}
