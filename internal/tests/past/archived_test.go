package past

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

const usualSeqs = "[100 200 300 400 500]"

// A padded machine is a chain whose snapshots end in noise.
type padded struct {
	fixture.Chain
	padding int
}

func (p *padded) Snapshot() (io.WriterTo, error) {
	var b bytes.Buffer
	must.Get(must.Get(p.Chain.Snapshot()).WriteTo(&b))
	must.Get(io.CopyN(&b, rand.NewChaCha8([32]byte{}), int64(p.padding)))
	return &b, nil
}

func TestTheyAddAtMostTheirShareWhateverTheState(t *testing.T) {
	sweep.OnlyInFull(t)
	for padding, least := range map[int]int{0: 10, 1000: 2, 1 << 20: 0} {
		t.Run(fmt.Sprint(padding), func(t *testing.T) {
			r := newRig(t)
			r.opts.SnapshotShare = 0
			r.def.New = func([]byte) (daybook.Machine, error) { return &padded{padding: padding}, nil }
			j := r.open()
			var a daybook.SnapshotTotals
			for upTo := uint64(every); upTo <= 25*every; upTo += every {
				grow(j, upTo)
				s := fixture.StatusOf(j.Reader())
				if a = s.ArchivedSnapshots.Archived; 20*a.StoredBytes > s.Input.Archived.StoredBytes+s.Events.Archived.StoredBytes {
					t.Fatalf("the status is %+v", s)
				}
				must.Equal(t, "the safe point", s.Input.SafePoint, upTo)
			}
			if a.Snapshots < least {
				t.Fatalf("there are only %+v", a)
			}
		})
	}
}

func TestTheyAreArchivedWhileTheArchiverIsBehind(t *testing.T) {
	fixture.OnSim(t, func(b *fixture.Sim) {
		j := b.Open(func(o *daybook.Options) { o.NoArchive, o.SnapshotShare = false, 100 })
		grow(j, 2*every)
		_, release := b.Hold(fixture.Ops(simfs.Write, "archive/*.tmp"))
		defer release()
		for upTo := uint64(3 * every); upTo <= 8*every; upTo += every {
			fixture.SubmitThrough(j, upTo)
			must.Get(j.Snapshot(b.Context()))
			synctest.Wait()
			must.Equal(b.T, "the newest", fixture.StatusOf(j.Reader()).ArchivedSnapshots.LastInput, upTo)
		}
	})
}

func TestAWriterArchivesThemByItselfAndWithoutItsKeys(t *testing.T) {
	r := newRig(t)
	r.opts.NoArchive, r.opts.SnapshotEvery = false, every
	j := r.open()
	must.Eventually(t, "one is archived", func() bool {
		seq := j.Durable().Input + 1
		must.Get(j.SubmitRequest(t.Context(), daybook.Request{Key: fmt.Sprint(seq), Inputs: []daybook.Input{{Data: fixture.NthInput(seq)}}}))
		fixture.SubmitThrough(j, seq+every/2)
		return len(r.list(j.Reader())) > 0
	})
	first := r.list(j.Reader())[0]
	if first.StoredBytes > 160 {
		t.Errorf("it is %+v", first)
	}
	r.wantState(j.Reader(), daybook.AfterInput(first.InputSeq), first.InputSeq, 0)
}

func TestTheyFollowTheArchivesToTheBucketAndBack(t *testing.T) {
	r := newRig(t).withBucket().written()
	status := fixture.StatusOf(r.reader()).ArchivedSnapshots
	must.Equal(t, "those that are evicted", status.Remote.Snapshots, 4)
	must.Equal(t, "those whose inputs are still live", status.Archived.Snapshots, 1)
	must.Equal(t, "the longest gap", status.LongestGap, every)
	must.Equal(t, "the objects", len(r.bucket.Keys("/snapshots/")), 4)

	must.Get(r.reader().Backup(t.Context(), "/backup", daybook.BackupOptions{}))
	must.Equal(t, "the files of a second backup", must.Get(r.reader().Backup(t.Context(), "/backup", daybook.BackupOptions{})).Files, 0)
	must.Get(r.reader().Restore(t.Context(), "/restored", r.def, daybook.RestoreOptions{Options: daybook.Options{SegmentSize: 4 << 10, SnapshotShare: 100}}))
	must.Equal(t, "the restored journal's", fmt.Sprint(r.seqs(r.readerOf("/restored"))), "[530]")
	readers := map[string]*daybook.Reader{"folder": r.reader(), "backup": r.readerOf("/backup"), "bucket": r.bucketReader()}

	opts := vfs.With(r.opts, simfs.New(2).Start())
	opts.Remote.Resume = true
	resumed := must.Get(daybook.Open(t.Context(), dir, r.def, opts))
	defer resumed.Close()
	readers["resumed"] = resumed.Reader()
	for name, reader := range readers {
		t.Log(name)
		r.wantState(reader, daybook.AfterInput(342), 342, 42)
		r.bucket.CountForArchives("get")
		r.wantState(reader, daybook.AtTime(timeOf(401)), 401, 1)
		if requests := r.bucket.CountForArchives("get"); requests > 16 {
			t.Errorf("a look-up by time took %d requests", requests)
		}
		must.Equal(t, "whether the check has used them", fixture.WantWhole(t, reader, last).ArchivedSnapshots >= 4, true)
	}
}

func TestOneFromAfterAForkIsOfOneBranch(t *testing.T) {
	r := newRig(t).withBucket()
	j := r.open()
	grow(j, 250)
	must.Do(j.Close())
	disk, bucket := r.disk.Clone(1), r.bucket.Clone()
	r.written()

	// The other branch goes on from input 250 at other times, and its bucket gets the first one's snapshots too.
	other := &rig{T: t, disk: disk, def: r.def, bucket: bucket, opts: vfs.With(r.opts, disk.Start())}
	other.opts.Remote, other.opts.SnapshotShare = bucket.Remote(), -1
	j = other.open()
	fixture.SubmitThrough(j, last)
	must.Get(j.Snapshot(t.Context()))
	must.Get(j.Archive(t.Context()))
	must.Do(j.Close())
	for _, key := range r.bucket.Keys("/snapshots/") {
		bucket.Change(func(objects map[string][]byte) { objects[key] = r.bucket.Objects[key] })
	}
	reader := other.bucketReader()
	must.Equal(t, "the warnings", len(other.wantState(reader, daybook.AfterInput(410), 410, 210).Warnings), 0)
	must.Equal(t, "those that the check compared", fixture.WantWhole(t, reader, last).ArchivedSnapshots, 2)
	backup := t.TempDir()
	must.Get(reader.Backup(t.Context(), backup, daybook.BackupOptions{}))
	must.Equal(t, "those in a backup", fmt.Sprint(r.seqs(fixture.ReaderOf(backup))), "[100 200]")
}

func TestDamageToOneIsReportedPassedOverAndRepaired(t *testing.T) {
	for name, harm := range map[string]func(*rig, string){
		"file":    (*rig).flip,
		"object":  func(r *rig, key string) { r.bucket.Objects[key] = r.bucket.Objects[key][:130] },
		"missing": func(r *rig, key string) { delete(r.bucket.Objects, key) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			if name != "file" {
				r.withBucket()
			}
			file := r.list(r.written().reader())[2].File
			harm(r, file)
			must.Equal(t, "the warning", r.wantState(r.reader(), daybook.AfterInput(310), 310, 110).Warnings[0].File, file)
			must.Equal(t, "the problem", must.Get(r.reader().Verify(t.Context(), daybook.VerifyOptions{})).Problems[0].File, file)
			backedUp, err := r.reader().Backup(t.Context(), "/backup", daybook.BackupOptions{})
			fixture.WantDamage(t, err, file)
			must.Equal(t, "the inputs backed up", backedUp.Inputs, last)
			report, err := r.checkEveryWay(daybook.CheckOptions{})
			fixture.WantDamage(t, err, file)
			must.Equal(t, "the inputs checked", report.Inputs, last)

			must.Equal(t, "the plan", r.repair(daybook.RepairOptions{}).Steps[0].Action, "take the snapshot again")
			must.Equal(t, "whether it is repaired", r.repair(daybook.RepairOptions{Apply: true}).OK, true)
			must.Get(r.open().Archive(t.Context()))
			readers := []*daybook.Reader{r.reader()}
			if name != "file" {
				readers = append(readers, r.bucketReader())
			}
			for _, reader := range readers {
				r.wantState(reader, daybook.AfterInput(310), 310, 10)
				fixture.WantWhole(t, reader, last)
			}
		})
	}
}

func TestTheirCatalogIsRebuilt(t *testing.T) {
	r := newRig(t).withBucket().written()
	const catalog = "remote/snapshots.catalog"
	r.flip(catalog)
	must.Equal(t, "the warning", fixture.StatusOf(r.reader()).Warnings[0].File, catalog)
	r.wantState(r.reader(), daybook.AfterInput(310), 310, 310)
	must.Equal(t, "whether it is repaired", r.repair(daybook.RepairOptions{Apply: true}).OK, true)
	must.Equal(t, "the snapshots", fmt.Sprint(r.seqs(r.reader())), usualSeqs)

	must.Do(r.disk.Start().Remove(dir + "/" + catalog))
	must.Get(r.open().Archive(t.Context()))
	must.Equal(t, "the snapshots", fmt.Sprint(r.seqs(r.reader())), usualSeqs)
}

func TestARebuildReplacesThemInTheBucketToo(t *testing.T) {
	r := newRig(t).withBucket()
	r.def = fixture.MiscounterDef("1", 150)
	r.written().def = fixture.FixedCounter
	_, err := r.checkEveryWay(daybook.CheckOptions{})
	must.Fail(t, err, nil, "diverges at", "after input 200")

	must.Equal(t, "whether it is rebuilt", r.repair(daybook.RepairOptions{Apply: true, RebuildSnapshots: true}).OK, true)
	j := r.open()
	grow(j, last+1)
	must.Do(j.Close())
	must.Get(r.open().Archive(t.Context()))
	for _, reader := range []*daybook.Reader{r.reader(), r.bucketReader()} {
		must.Equal(t, "the count", must.Get(reader.StateAt(t.Context(), r.def, daybook.AfterInput(310))).Machine.(*fixture.Miscounter).Count, 310)
		must.Get(reader.Check(t.Context(), r.def, daybook.CheckOptions{}))
	}
}

func TestFillingBesideAWriter(t *testing.T) {
	r := newRig(t).withBucket()
	r.opts.SnapshotShare = -1
	j := r.open()
	grow(j, last)
	must.Equal(t, "those that the writer took", len(r.list(j.Reader())), 0)

	_, err := r.reader().FillSnapshots(t.Context(), fixture.DriftingAt(3), daybook.FillOptions{})
	must.Fail(t, err, nil, "diverges at event 4")
	_, err = r.bucketReader().FillSnapshots(t.Context(), r.def, daybook.FillOptions{})
	must.Fail(t, err, daybook.ErrInvalid)

	filled := must.Get(r.reader().FillSnapshots(t.Context(), r.def, daybook.FillOptions{}))
	s := fixture.StatusOf(r.reader())
	archives := s.Input.Archived.StoredBytes + s.Input.Remote.StoredBytes + s.Events.Remote.StoredBytes
	if filled.Snapshots < 3 || 20*filled.StoredBytes > archives || s.ArchivedSnapshots.Archived.StoredBytes != filled.StoredBytes {
		t.Fatalf("it added %+v to %d bytes, and the status has %+v", filled, archives, s.ArchivedSnapshots)
	}
	must.Equal(t, "those that a second fill adds", must.Get(r.reader().FillSnapshots(t.Context(), r.def, daybook.FillOptions{})).Snapshots, 0)

	grow(j, last+2*every)
	if got, want := r.seqs(r.bucketReader()), r.seqs(r.reader()); !slices.Equal(got, want) {
		t.Errorf("the bucket has %v, and the folder %v", got, want)
	}
	must.Equal(t, "those that the check compared", fixture.WantWhole(t, r.reader(), last+2*every).ArchivedSnapshots, filled.Snapshots)
	for name := range r.disk.Files() {
		must.Equal(t, "whether "+name+" is left", strings.HasSuffix(name, ".tmp"), false)
	}
}
