package past

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/snapshot"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs"
)

func (r *rig) pruneIn(dir string, opts daybook.PruneOptions) (daybook.PruneReport, error) {
	opts.Remote.Connect, opts.Logger = r.bucket.Connect, r.opts.Logger
	return daybook.Prune(r.Context(), dir, r.def, vfs.With(opts, r.disk.Start()))
}

func (r *rig) prune(before uint64) daybook.PruneReport {
	return must.Get(r.pruneIn(dir, daybook.PruneOptions{BeforeSeq: before, Apply: true}))
}

func (r *rig) wantHistory(reader *daybook.Reader, first, last uint64, digests ...daybook.Digest) {
	r.Helper()
	must.Succeed(r.T, fixture.HoldsFrom(r.Context(), reader, first, last, digests...))
}

// leftovers lists the files in the journal's folder, and the objects, that a prune should have deleted.
func (r *rig) leftovers() []string {
	names := slices.DeleteFunc(slices.Collect(maps.Keys(r.disk.Files())), func(name string) bool { return !strings.HasPrefix(name, dir+"/") })
	return must.Get(fixture.Leftovers(r.Context(), r.reader(), append(names, r.bucket.Keys("")...)))
}

func (r *rig) wantSwept() {
	r.Helper()
	if old := r.leftovers(); len(old) > 0 {
		r.Errorf("these are left: %v", old)
	}
}

func (r *rig) remove(files ...string) {
	for _, file := range files {
		must.Do(r.disk.Start().Remove(dir + "/" + file))
	}
}

func onDiskAndInBucket(t *testing.T, test func(*rig)) {
	t.Parallel()
	t.Run("disk", func(t *testing.T) { test(newRig(t)) })
	t.Run("bucket", func(t *testing.T) { test(newRig(t).withBucket()) })
}

func TestAPruneDeletesWhatItsPlanSays(t *testing.T) {
	onDiskAndInBucket(t, func(r *rig) {
		r.opts.Setup = []byte("the setup")
		r.written()
		digests, files, objects := r.digestsAt(300, 301, last), r.disk.Files(), r.bucket.Keys("")
		whole := fixture.StatusOf(r.reader())

		plan := must.Get(r.pruneIn(dir, daybook.PruneOptions{BeforeSeq: 400}))
		must.Equal(r.T, "whether a plan leaves all alone", maps.Equal(files, r.disk.Files()) && slices.Equal(objects, r.bucket.Keys("")), true)
		must.Equal(r.T, "the plan", [4]uint64{plan.FirstInput, plan.FirstEvent, plan.Inputs, uint64(plan.Snapshots)}, [4]uint64{301, fixture.EventsThrough(300) + 1, 300, 2})
		must.Equal(r.T, "whether it frees the bucket", plan.BucketBytes > 0, r.opts.Remote.URL != "")

		plan.Applied = true
		must.Equal(r.T, "the report", r.prune(400), plan)
		status := fixture.StatusOf(r.reader())
		before := func(old, now daybook.LogStatus) int {
			return slices.IndexFunc(old.Segments, func(s daybook.Segment) bool { return s.FirstSeq == now.Segments[0].FirstSeq })
		}
		must.Equal(r.T, "the segments that have gone", before(whole.Input, status.Input)+before(whole.Events, status.Events), plan.Segments)
		must.Equal(r.T, "the time of the last pruned input", status.Pruned.PrunedUntil, timeOf(300))
		must.Equal(r.T, "the setup", string(must.Get(r.reader().Info(r.Context())).Setup), "the setup")
		r.wantSwept()
		r.wantHistory(r.reader(), 301, last, digests...)
		r.wantState(r.reader(), daybook.AfterInput(300), 300, 0)
		r.wantState(r.reader(), daybook.AtTime(timeOf(310)), 310, 10)
		must.Equal(r.T, "a second run", r.prune(400), daybook.PruneReport{Applied: true, FirstInput: 301, FirstEvent: plan.FirstEvent, PrunedUntil: timeOf(300)})

		// A running journal prunes further, and a restart needs no kept snapshot.
		j := r.open()
		grow(j, 720)
		digests = append(digests[2:], must.Get(j.Digest(r.Context())))
		must.Equal(r.T, "the next start", must.Get(j.Prune(r.Context(), daybook.PruneOptions{BeforeTime: timeOf(600), Apply: true})).FirstInput, 501)
		r.wantSwept()
		must.Do(j.Close())
		r.remove(snapshot.Name(720))
		j = r.open()
		grow(j, 830)
		r.wantHistory(j.Reader(), 501, 830, append(digests, must.Get(j.Digest(r.Context())))...)
	})
}

func TestReadersAreToldWhereHistoryBegins(t *testing.T) {
	r := newRig(t).written()
	ctx, reader, event := t.Context(), r.reader(), fixture.EventsThrough(300)
	early, checkpoint := must.Get(reader.CheckpointAt(ctx, event-1)), must.Get(reader.CheckpointAt(ctx, event))
	fixture.WantWhole(t, reader, last) // so that it remembers the old segments
	r.prune(301)

	errOf := func(_ any, err error) error { return err }
	for name, err := range map[string]error{
		"the first input":        errOf(fixture.Collect(reader.Inputs(ctx, 1))),
		"the last pruned input":  errOf(fixture.Collect(reader.FollowInputs(ctx, 300))),
		"event 0":                errOf(fixture.Collect(reader.Events(ctx, 0))),
		"the last pruned event":  errOf(fixture.Collect(reader.FollowEvents(ctx, event))),
		"the place of an input":  errOf(reader.LocateInput(ctx, 300)),
		"the place of an event":  errOf(reader.LocateEvent(ctx, event)),
		"an input by its time":   errOf(reader.SearchInputs(ctx, timeOf(300))),
		"the events of an input": errOf(reader.SearchEvents(ctx, 300)),
		"a new subscription":     errOf(reader.Subscribe(ctx, daybook.Checkpoint{})),
		"an old subscription":    errOf(reader.Subscribe(ctx, early)),
		"a cursor":               reader.SetCursor(ctx, "late", event-1),
		"a state":                errOf(reader.StateAt(ctx, r.def, daybook.AfterInput(299))),
		"a state at a time":      errOf(reader.StateAt(ctx, r.def, daybook.AtTime(timeOf(299)))),
		"a digest":               errOf(reader.DigestAt(ctx, 299)),
		"a check":                errOf(reader.Check(ctx, r.def, daybook.CheckOptions{From: 300})),
		"a restore":              errOf(reader.Restore(ctx, "/restored", r.def, daybook.RestoreOptions{UntilSeq: new(uint64(299))})),
		"a restore to a time":    errOf(reader.Restore(ctx, "/restored", r.def, daybook.RestoreOptions{UntilTime: timeOf(299)})),
	} {
		gone, ok := errors.AsType[*daybook.PrunedError](err)
		if !ok || !errors.Is(err, daybook.ErrPruned) || gone.FirstInput != 301 || gone.FirstEvent != event+1 {
			t.Errorf("%s gives %v", name, err)
		}
	}
	must.Equal(t, "the input at the first time", must.Get(reader.SearchInputs(ctx, timeOf(300).Add(1))).Seq, 301)
	must.Equal(t, "its first event", must.Get(reader.SearchEvents(ctx, 301)).Seq, event+1)
	events := must.Get(reader.Subscribe(ctx, checkpoint))
	defer events.Close()
	must.Equal(t, "whether a subscription goes on from the start", events.Next() && events.Event().Seq == event+1, true)
	must.Equal(t, "the ranges of a check", must.Get(reader.PlanCheck(ctx, 2))[0].From, 301)
}

func TestAReaderThatAPruneOvertakesIsToldSo(t *testing.T) {
	r := newRig(t).written()
	for in, err := range r.reader().Inputs(t.Context(), 1) {
		if in.Seq == 1 {
			r.prune(400)
		}
		if err != nil {
			must.Equal(t, "whether the error says so", errors.Is(err, daybook.ErrPruned), true)
			return
		}
	}
	t.Error("it has read all")
}

func TestAPruneIsHeld(t *testing.T) {
	r := newRig(t).withBucket().written()
	ctx := t.Context()
	plan := func(before uint64) string {
		report := must.Get(r.pruneIn(dir, daybook.PruneOptions{BeforeSeq: before}))
		kind, _, _ := strings.Cut(report.HeldBy, ":")
		return fmt.Sprint(report.FirstInput, " ", kind)
	}
	must.Equal(t, "a plan that would take its own seq", plan(500), "401 ")
	must.Equal(t, "one that is just after a snapshot", plan(501), "501 ")
	must.Equal(t, "one before any snapshot", plan(100), "1 ")

	must.Do(r.reader().SetCursor(ctx, "audit", fixture.EventsThrough(300)-1))
	must.Equal(t, "a plan with a cursor", plan(501), "201 cursor")
	must.Do(r.reader().DropCursor(ctx, "audit"))

	kept := r.disk.Files()[dir+"/"+snapshot.Name(last)]
	r.remove(snapshot.Name(last))
	must.Equal(t, "a plan without a kept snapshot", plan(501), "1 snapshot")
	must.Do(vfs.Publish(r.disk.Start(), vfs.Draft{Path: dir + "/" + snapshot.Name(last), Write: vfs.Bytes([]byte(kept))}))

	for _, opts := range []daybook.PruneOptions{{}, {BeforeSeq: last + 1}, {BeforeTime: time.Now().Add(time.Hour)}, {BeforeSeq: 1, BeforeTime: epoch}} {
		if _, err := r.pruneIn(dir, opts); !errors.Is(err, daybook.ErrInvalid) && !errors.Is(err, daybook.ErrPastEnd) {
			t.Errorf("%+v gives %v", opts, err)
		}
	}

	r.copyFolder("/staging")
	staging := r.opts
	staging.Remote = daybook.Remote{Connect: r.bucket.Connect, Detach: true}
	must.Do(must.Get(daybook.Open(ctx, "/staging", r.def, staging)).Close())
	must.Equal(t, "a plan beside a detached copy", plan(501), "1 descendant")

	// The copy prunes only its own folder, and the original may then follow it.
	objects := r.bucket.Archives()
	must.Get(r.pruneIn("/staging", daybook.PruneOptions{BeforeSeq: 201, Apply: true}))
	must.Equal(t, "the objects", fmt.Sprint(r.bucket.Archives()), fmt.Sprint(objects))
	must.Equal(t, "where the original gets to", r.prune(501).FirstInput, 201)
	r.wantHistory(r.readerOf("/staging"), 201, last)
}

func (r *rig) copyFolder(to string) {
	fsys := r.disk.Start()
	for name, content := range r.disk.Files() {
		if rest, ok := strings.CutPrefix(name, dir); ok && !strings.HasSuffix(name, "LOCK") {
			must.Do(vfs.MakeDir(fsys, filepath.Dir(to+rest)))
			must.Do(vfs.Publish(fsys, vfs.Draft{Path: to + rest, Write: vfs.Bytes([]byte(content))}))
		}
	}
}

func TestAPruneThatIsRefusedDeletesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		harm func(*rig)
		want string
	}{
		"a machine that has changed": {func(r *rig) { r.def = fixture.DriftingAt(150) }, "diverges"},
		"a forged snapshot": {func(r *rig) {
			r.forge(300, func(_ *snapshot.Header, _ *int64, state []byte) []byte {
				return []byte(*fixture.Flipped(string(state), 0))
			})
		}, "diverges"},
		"a lost object": {func(r *rig) {
			lost := r.bucket.Keys("/events/")[1]
			r.bucket.Change(func(objects map[string][]byte) { delete(objects, lost) })
		}, "damage"},
		"a bucket that denies deletes": {func(r *rig) {
			r.bucket.Inject(fixture.BucketFaults{Before: func(_ context.Context, kind, _ string) error {
				if kind == "delete" {
					return fs.ErrPermission
				}
				return nil
			}})
		}, "has to delete"},
		"a descendant that has taken over": {func(r *rig) {
			opts := r.opts
			opts.Remote.Resume = true
			must.Do(must.Get(daybook.Open(r.Context(), "/resumed", r.def, opts)).Close())
		}, "behind its bucket"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t).withBucket().written()
			c.harm(r)
			objects := r.bucket.Archives()
			if _, err := r.pruneIn(dir, daybook.PruneOptions{BeforeSeq: 301, Apply: true}); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v", err)
			}
			must.Equal(t, "the objects", fmt.Sprint(r.bucket.Archives()), fmt.Sprint(objects))
			must.Equal(t, "the first input", must.Get(r.reader().Start(t.Context())).FirstInput, 1)
		})
	}
}

func TestBackupsAndRestoresOfAPrunedJournal(t *testing.T) {
	onDiskAndInBucket(t, func(r *rig) {
		ctx := r.Context()
		backUp := func(to string) (daybook.BackupReport, error) {
			return r.reader().Backup(ctx, to, daybook.BackupOptions{})
		}
		j := r.open()
		grow(j, 130)
		must.Get(backUp("/stale"))
		grow(j, last)
		must.Do(j.Close())
		must.Get(backUp("/old"))
		digests := r.digestsAt(300, 450)
		r.prune(301)
		j = r.open()
		grow(j, 640)
		must.Do(j.Close())

		must.Equal(r.T, "where a new backup begins", must.Get(backUp("/new")).FirstInput, 301)
		r.wantHistory(r.readerOf("/new"), 301, 640, digests...)
		must.Equal(r.T, "where an old one begins", must.Get(backUp("/old")).FirstInput, 1)
		r.wantHistory(r.readerOf("/old"), 1, 640, digests...)
		_, err := backUp("/stale")
		must.Equal(r.T, "whether one that ends too soon is refused", errors.Is(err, daybook.ErrOccupied), true)
		r.wantHistory(r.readerOf("/stale"), 1, 130)

		// A backup may be pruned further than its journal.
		must.Get(r.pruneIn("/old", daybook.PruneOptions{BeforeSeq: 401, Apply: true}))
		must.Equal(r.T, "the files copied again", must.Get(backUp("/old")).Files, 0)
		r.wantHistory(r.readerOf("/old"), 401, 640, digests[1])

		for to, until := range map[string]uint64{"/restored": 470, "/empty": 300} {
			must.Get(r.readerOf("/new").Restore(ctx, to, r.def, daybook.RestoreOptions{UntilSeq: &until, Options: daybook.Options{SegmentSize: r.opts.SegmentSize}}))
			r.wantHistory(r.readerOf(to), 301, until, digests[0])
			j := must.Get(daybook.Open(ctx, to, r.def, fixture.SimOptions(r.disk.Start())))
			grow(j, 610)
			r.wantHistory(j.Reader(), 301, 610, digests[0], must.Get(j.Digest(ctx)))
			must.Do(j.Close())
		}
	})
}

func TestAPrunedBucketGivesTheJournalBack(t *testing.T) {
	r := newRig(t).withBucket().written()
	ctx, digests, follower := t.Context(), r.digestsAt(300, last), r.bucketReader()
	r.prune(301)
	r.wantHistory(r.bucketReader(), 301, last, digests...)
	must.Eventually(t, "a reader of the bucket learns of it", func() bool { return must.Get(follower.Start(ctx)).FirstInput == 301 })

	tailless := r.bucket.Clone()
	tailless.Change(func(objects map[string][]byte) {
		maps.DeleteFunc(objects, func(key string, _ []byte) bool { return strings.Contains(key, "/tail/") })
	})
	for to, bucket := range map[string]*fixture.Bucket{"/restored": r.bucket, "/from-archives": tailless} {
		must.Get(daybook.RestoreFromBucket(ctx, bucket.Remote(), "", to, r.def, daybook.RestoreOptions{UntilSeq: new(uint64(400)), Options: fixture.SimOptions(r.disk.Start())}))
		r.wantHistory(r.readerOf(to), 301, 400, digests[0])
	}

	opts := r.opts
	opts.Remote.Resume = true
	j := must.Get(daybook.Open(ctx, "/resumed", r.def, opts))
	defer j.Close()
	grow(j, 720)
	r.wantHistory(j.Reader(), 301, 720, digests...)
	must.Get(j.Prune(ctx, daybook.PruneOptions{BeforeSeq: 701, Apply: true}))
	must.Do(j.Close())
	r.wantHistory(r.bucketReader(), 701, 720)
	must.Equal(t, "the objects that are left", fmt.Sprint(must.Get(fixture.Leftovers(ctx, j.Reader(), r.bucket.Keys("")))), "[]")
	must.Equal(t, "the starts and their marks", len(r.bucket.Keys("/start/")), 2)
}

func TestAJournalThatWasPrunedAloneCanBeGivenABucket(t *testing.T) {
	r := newRig(t).written()
	r.prune(301)
	j := r.withBucket().open()
	grow(j, 600)
	must.Do(j.Close())
	r.wantHistory(r.bucketReader(), 301, 600)
}

func TestWhatGoesMissingAfterAPruneIsDamage(t *testing.T) {
	for name, lose := range map[string]func(*rig) string{
		"the first input segment": func(r *rig) string { return fixture.StatusOf(r.reader()).Input.Segments[0].File },
		"the first event segment": func(r *rig) string { return fixture.StatusOf(r.reader()).Events.Segments[0].File },
		"a later event segment":   func(r *rig) string { return fixture.StatusOf(r.reader()).Events.Segments[1].File },
		"the first snapshot":      func(r *rig) string { return r.list(r.reader())[0].File },
		"the start":               func(*rig) string { return "START" },
	} {
		for how, harm := range map[string]func(*rig, string){"lost": func(r *rig, file string) { r.remove(file) }, "damaged": (*rig).flip} {
			t.Run(name+" "+how, func(t *testing.T) {
				r := newRig(t).written()
				r.prune(301)
				must.Get(r.reader().Backup(t.Context(), "/backup", daybook.BackupOptions{}))
				harm(r, lose(r))
				must.Equal(t, "whether it verifies", must.Get(r.reader().Verify(t.Context(), daybook.VerifyOptions{})).OK, false)
				if name == "a later event segment" {
					must.Equal(t, "whether the inputs repair it", r.repair(daybook.RepairOptions{Apply: true}).OK, true)
				} else if !r.repair(daybook.RepairOptions{}).OK {
					must.Equal(t, "whether the backup repairs it", r.repair(daybook.RepairOptions{Apply: true, Backup: "/backup"}).OK, true)
				}
				r.wantHistory(r.reader(), 301, last)
			})
		}
	}
}

func TestTheBucketRepairsAStartAndTheInputsRestoreTheFirstEvents(t *testing.T) {
	r := newRig(t).withBucket().written()
	digests := r.digestsAt(last)
	r.prune(301)
	r.remove("START")
	must.Equal(t, "whether it is repaired", r.repair(daybook.RepairOptions{Apply: true}).OK, true)
	r.wantHistory(r.reader(), 301, last, digests...)

	r.bucket.Change(func(objects map[string][]byte) {
		maps.DeleteFunc(objects, func(key string, _ []byte) bool { return strings.Contains(key, "/events/") })
	})
	must.Get(r.reader().Restore(t.Context(), "/restored", r.def, daybook.RestoreOptions{}))
	r.wantHistory(r.readerOf("/restored"), 301, last, digests...)
}

func TestADigestStillProvesTheSetup(t *testing.T) {
	r := newRig(t)
	r.opts.Setup = []byte("limit 100")
	digests := r.written().digestsAt(200, last)
	r.prune(301)
	cause := func(d daybook.Digest) string {
		return must.Get(r.reader().Verify(t.Context(), daybook.VerifyOptions{Against: []daybook.Digest{d}})).Against.Mismatches[0].Cause
	}
	must.Equal(t, "the verdict on an older digest", cause(digests[0]), "pruned")

	folder := must.Get(journal.Find(journal.Site{FS: r.disk.Start(), Dir: dir}))
	start := must.Get(folder.History().ReadStart())
	encode := base64.StdEncoding.EncodeToString
	start.Setup = bytes.Replace(start.Setup, []byte(encode(r.opts.Setup)), []byte(encode([]byte("limit 999"))), 1)
	must.Do(folder.WriteStart(start))
	must.Equal(t, "the verdict after an edit", cause(digests[1]), "edited")
}

func TestAPlainCopyPrunesOnlyOnceItIsTheWriter(t *testing.T) {
	r := newRig(t).withBucket().written()
	r.copyFolder("/staging")
	objects, opts := r.bucket.Keys(""), daybook.PruneOptions{BeforeSeq: 301, Apply: true}
	if _, err := r.pruneIn("/staging", opts); !errors.Is(err, daybook.ErrInvalid) || !strings.Contains(err.Error(), "is a copy") {
		t.Errorf("got %v", err)
	}
	must.Equal(t, "whether the bucket is as it was", slices.Equal(objects, r.bucket.Keys("")), true)
	must.Get(daybook.Archive(t.Context(), "/staging", vfs.With(daybook.ArchiveOptions{Remote: r.opts.Remote}, r.disk.Start())))
	must.Equal(t, "the start", must.Get(r.pruneIn("/staging", opts)).FirstInput, 301)
}

func TestACopyThatArchiveDetachesHoldsAPrune(t *testing.T) {
	r := newRig(t).withBucket().written()
	r.copyFolder("/staging")
	detach := daybook.ArchiveOptions{Remote: daybook.Remote{Connect: r.bucket.Connect, Detach: true}}
	must.Get(daybook.Archive(t.Context(), "/staging", vfs.With(detach, r.disk.Start())))
	must.Equal(t, "where the original gets to", r.prune(501).FirstInput, 1)
	r.wantHistory(r.readerOf("/staging"), 1, last)
}

func TestACopyThatIsDetachedDuringTheReplayHoldsAPrune(t *testing.T) {
	r := newRig(t).withBucket().written()
	r.copyFolder("/staging")
	staging := r.opts
	staging.Remote = daybook.Remote{Connect: r.bucket.Connect, Detach: true}
	detach := sync.OnceFunc(func() { must.Do(must.Get(daybook.Open(t.Context(), "/staging", r.def, staging)).Close()) })
	r.bucket.Inject(fixture.BucketFaults{Before: func(_ context.Context, kind, _ string) error {
		if kind == "delete" { // the first is the probe before the replay
			detach()
		}
		return nil
	}})
	if _, err := r.pruneIn(dir, daybook.PruneOptions{BeforeSeq: 301, Apply: true}); err == nil || !strings.Contains(err.Error(), "descendant") {
		t.Errorf("got %v", err)
	}
	r.wantHistory(r.readerOf("/staging"), 1, last)
}

func TestAJournalThatWasResumedElsewhereGetsNoPlan(t *testing.T) {
	r := newRig(t).withBucket().written()
	idle, opts := r.open(), r.opts
	must.Get(idle.Archive(t.Context()))
	opts.Remote.Resume = true
	must.Do(must.Get(daybook.Open(t.Context(), "/resumed", r.def, opts)).Close())

	_, errPlan := r.pruneIn(dir, daybook.PruneOptions{BeforeSeq: 301})
	_, errApply := idle.Prune(t.Context(), daybook.PruneOptions{BeforeSeq: 301, Apply: true})
	if !errors.Is(errPlan, daybook.ErrBehindBucket) || !errors.Is(errApply, daybook.ErrBehindBucket) {
		t.Errorf("got %v and %v", errPlan, errApply)
	}
	must.Equal(t, "the starts in the bucket", len(r.bucket.Keys("/start/")), 0)
	r.wantHistory(r.reader(), 1, last)
}

func TestAPruneDeletesTheTailThatStayedWhileDeletesWereDenied(t *testing.T) {
	r := newRig(t).withBucket()
	r.bucket.Inject(fixture.BucketFaults{Before: func(_ context.Context, kind, _ string) error {
		if kind == "delete" {
			return fs.ErrPermission
		}
		return nil
	}})
	j := r.open()
	grow(j, last)
	first := r.bucket.Keys("/tail/")[1] // after the claim

	r.bucket.Inject(fixture.BucketFaults{})
	must.Get(j.Prune(t.Context(), daybook.PruneOptions{BeforeSeq: 301, Apply: true}))
	must.Equal(t, "whether the oldest entry is left", slices.Contains(r.bucket.Keys("/tail/"), first), false)
	r.wantHistory(r.bucketReader(), 301, last)
}

func TestRepairTellsAFolderOfAPruneThatItHasMissed(t *testing.T) {
	r := newRig(t).withBucket().written()
	digests := r.digestsAt(last)
	r.copyFolder("/newer")
	must.Get(daybook.Archive(t.Context(), "/newer", vfs.With(daybook.ArchiveOptions{Remote: r.opts.Remote}, r.disk.Start())))
	must.Get(r.pruneIn("/newer", daybook.PruneOptions{BeforeSeq: 301, Apply: true}))
	objects := r.bucket.Archives()
	must.Equal(t, "whether it is repaired", r.repair(daybook.RepairOptions{Apply: true}).OK, true)
	must.Equal(t, "the objects", fmt.Sprint(r.bucket.Archives()), fmt.Sprint(objects))
	j := r.open()
	grow(j, 620)
	r.wantHistory(j.Reader(), 301, 620, digests...)
}

func TestAFillCountsFromTheStart(t *testing.T) {
	r := newRig(t).written()
	r.prune(301)
	if n := must.Get(r.reader().FillSnapshots(t.Context(), r.def, daybook.FillOptions{})).Inputs; n == 0 || n > last-300 {
		t.Errorf("it has replayed %d inputs", n)
	}
}
