package bucket

import (
	"maps"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

func restoreFrom(t *testing.T, b *fixture.Bucket, journal string, opts daybook.RestoreOptions) (string, daybook.RestoreReport, error) {
	to := filepath.Join(t.TempDir(), "new")
	opts.Options.SegmentSize = 4 << 10
	report, err := daybook.RestoreFromBucket(t.Context(), b.Remote(), journal, to, fixture.ChainDef, opts)
	return to, report, err
}

func TestRestoreFromTheBucketAlone(t *testing.T) {
	t.Parallel()
	dir, b := release1History(t, 500)
	b.Objects["notes.txt"], b.Objects["other/prefix/"+b.Keys("/input/")[0]] = []byte("not"), []byte("ours")
	old := fixture.StatusOf(b.ReaderOf(dir))
	last := old.Bucket.InputSeq
	var lastTime time.Time
	for in, err := range b.ReaderOf(dir).Inputs(t.Context(), last) {
		must.Do(err)
		lastTime = in.Time
		break
	}

	to, report, err := restoreFrom(t, b, "", daybook.RestoreOptions{})
	must.Do(err)
	if report.Inputs != last || report.BucketInputs != last || report.Parent != old.Journal || !report.LastTime.Equal(lastTime) || len(report.Warnings) > 0 {
		t.Fatalf("the bucket reaches input %d of %v, and the report is %+v", last, lastTime, report)
	}
	fixture.WantWhole(t, fixture.ReaderOf(to), last)
	must.Equal(t, "the new journal's bucket", fixture.StatusOf(fixture.ReaderOf(to)).Bucket, nil)
	_, _, err = restoreFrom(t, b, "", daybook.RestoreOptions{UntilSeq: new(last + 1)})
	must.Fail(t, err, daybook.ErrPastEnd)
	_, _, err = restoreFrom(t, b, "", daybook.RestoreOptions{UntilTime: time.Now()})
	must.Fail(t, err, daybook.ErrPastEnd)

	// One that uploads as it goes needs little disk, and shares the prefix under its own id.
	to, second, err := restoreFrom(t, b, old.Journal, daybook.RestoreOptions{UntilSeq: new(uint64(300)), Options: daybook.Options{Remote: b.Remote()}})
	must.Do(err)
	must.Equal(t, "its archives", len(fixture.Glob(to, "archive/*.log.*")), 1)
	fixture.WantWhole(t, b.ReaderOf(to), 300)
	journals := must.Get(daybook.ListJournals(t.Context(), b.Remote()))
	i := slices.IndexFunc(journals, func(j daybook.BucketJournal) bool { return j.Journal == old.Journal })
	must.Equal(t, "the journals", len(journals), 2)
	must.Equal(t, "the first", journals[i], daybook.BucketJournal{
		Journal: old.Journal, Created: must.Get(fixture.ReaderOf(dir).Info(t.Context())).Created, LastInput: last,
		StoredBytes: old.Input.Archived.StoredBytes + old.Input.Remote.StoredBytes + old.Events.Remote.StoredBytes,
	})
	to, report, err = restoreFrom(t, b, "", daybook.RestoreOptions{})
	must.Do(err)
	must.Equal(t, "the journal that is chosen of a parent and its child", report.Parent, second.Journal)
	fixture.WantWhole(t, fixture.ReaderOf(to), 300)
	_, unrelated := fixture.RemoteHistory(t, 100)
	maps.Copy(b.Objects, unrelated.Objects)
	_, _, err = restoreFrom(t, b, "", daybook.RestoreOptions{})
	must.Fail(t, err, nil, old.Journal, second.Journal)
	_, _, err = restoreFrom(t, b, "beef", daybook.RestoreOptions{})
	must.Fail(t, err, daybook.ErrNoJournal, old.Journal)
	_, _, err = restoreFrom(t, fixture.NewBucket(), "", daybook.RestoreOptions{})
	must.Fail(t, err, daybook.ErrNoJournal)
}

func TestRestorePassesOverNoGapInABucketOfRelease1(t *testing.T) {
	t.Parallel()
	dir, intact := release1History(t, 500)
	segments, inputs := fixture.StatusOf(intact.ReaderOf(dir)).Input.Segments, intact.Keys("/input/")
	for name, c := range map[string]struct {
		segment int
		harm    func(*fixture.Bucket, string)
	}{
		"no object holds":   {3, func(b *fixture.Bucket, key string) { delete(b.Objects, key) }},
		"cannot be decoded": {len(inputs) - 1, func(b *fixture.Bucket, key string) { b.Objects[key] = b.Objects[key][:100] }},
		"second copy": {len(inputs), func(b *fixture.Bucket, _ string) {
			for _, twin := range []string{fixture.CloneDir(t, dir), fixture.CloneDir(t, dir)} {
				fixture.Extend(t, twin, 700) // at other times
				archiveAsRelease1(twin, b)
				fixture.WantWhole(t, b.ReaderOf(twin), 700)
			}
		}},
	} {
		b := intact.Clone()
		c.harm(b, segments[c.segment].File)
		gap := segments[c.segment].FirstSeq
		for _, opts := range []daybook.RestoreOptions{{}, {UntilSeq: &gap}, {UntilTime: time.Now()}} {
			to, _, err := restoreFrom(t, b, "", opts)
			fixture.WantDamage(t, err, name, "a restore until input")
			must.Equal(t, "what it leaves", len(fixture.Glob(to, "*")), 0)
		}
		to, _, err := restoreFrom(t, b, "", daybook.RestoreOptions{UntilSeq: new(gap - 1)})
		must.Do(err)
		fixture.WantWhole(t, fixture.ReaderOf(to), gap-1)
	}

	b := intact.Clone()
	delete(b.Objects, inputs[0])
	_, _, err := restoreFrom(t, b, "", daybook.RestoreOptions{UntilSeq: new(uint64(5))})
	fixture.WantDamage(t, err, "no object holds seqs 0")
	must.Equal(t, "the journals", len(must.Get(daybook.ListJournals(t.Context(), b.Remote()))), 1)

	// Events are made again, and compared as far as they go.
	for _, lost := range [][]string{intact.Keys("/events/")[2:3], intact.Keys("/events/")[:1], intact.Keys("/events/")} {
		b := intact.Clone()
		for _, key := range lost {
			delete(b.Objects, key)
		}
		to, report, err := restoreFrom(t, b, "", daybook.RestoreOptions{})
		must.Do(err)
		fixture.WantWhole(t, fixture.ReaderOf(to), report.BucketInputs)
		must.Equal(t, "whether it warns", len(report.Warnings) > 0, len(lost) == 1)
	}
	changed := fixture.ChainDef
	changed.New = func([]byte) (daybook.Machine, error) { return &fixture.Chain{Hash: 1}, nil }
	_, err = daybook.RestoreFromBucket(t.Context(), intact.Remote(), "", t.TempDir(), changed, daybook.RestoreOptions{})
	must.Fail(t, err, nil, "event 1")
}
