package daybook_test

import (
	"path/filepath"
	"slices"
	"testing"
	"time"

	. "github.com/daybook/daybook"
)

func (b *memBucket) restore(t *testing.T, journal string, opts RestoreOptions) (string, RestoreReport, error) {
	to := filepath.Join(t.TempDir(), "new")
	opts.Options.SegmentSize = 4 << 10
	report, err := RestoreFromBucket(t.Context(), b.remote(), journal, to, chainDef, opts)
	return to, report, err
}

func TestRestoreFromTheBucketAlone(t *testing.T) {
	t.Parallel()
	dir, b := remoteHistory(t, 500)
	b.objects["notes.txt"], b.objects["other/prefix/"+b.keys("/input/")[0]] = []byte("not"), []byte("ours")
	old := statusOf(b.readerOf(dir))
	last := old.Bucket.InputSeq
	var lastTime time.Time
	for in, err := range b.readerOf(dir).Inputs(t.Context(), last) {
		check(err)
		lastTime = in.Time
		break
	}

	to, report, err := b.restore(t, "", RestoreOptions{})
	check(err)
	if report.Inputs != last || report.BucketInputs != last || report.Parent != old.Journal || !report.LastTime.Equal(lastTime) || len(report.Warnings) > 0 {
		t.Fatalf("the bucket reaches input %d of %v, and the report is %+v", last, lastTime, report)
	}
	wantWhole(t, readerOf(to), last)
	wantEqual(t, "the new journal's bucket", statusOf(readerOf(to)).Bucket, nil)
	_, _, err = b.restore(t, "", RestoreOptions{UntilSeq: new(last + 1)})
	wantError(t, err, ErrPastEnd)
	_, _, err = b.restore(t, "", RestoreOptions{UntilTime: time.Now()})
	wantError(t, err, ErrPastEnd)

	// One that uploads as it goes needs little disk, and shares the prefix under its own id.
	to, second, err := b.restore(t, old.Journal, RestoreOptions{UntilSeq: new(uint64(300)), Options: Options{Remote: b.remote()}})
	check(err)
	wantEqual(t, "its archives", len(glob(to, "archive/*")), 1)
	wantWhole(t, b.readerOf(to), 300)
	journals := must(ListJournals(t.Context(), b.remote()))
	i := slices.IndexFunc(journals, func(j BucketJournal) bool { return j.Journal == old.Journal })
	wantEqual(t, "the journals", len(journals), 2)
	wantEqual(t, "the first", journals[i], BucketJournal{
		Journal: old.Journal, Created: must(readerOf(dir).Info(t.Context())).Created, LastInput: last,
		StoredBytes: old.Input.Archived.StoredBytes + old.Input.Remote.StoredBytes + old.Events.Remote.StoredBytes,
	})
	_, _, err = b.restore(t, "", RestoreOptions{})
	wantError(t, err, nil, old.Journal, second.Journal)
	_, _, err = b.restore(t, "beef", RestoreOptions{})
	wantError(t, err, ErrNoJournal, old.Journal)
	_, _, err = newMemBucket().restore(t, "", RestoreOptions{})
	wantError(t, err, ErrNoJournal)
}

func TestRestorePassesOverNoGapInTheBucket(t *testing.T) {
	t.Parallel()
	dir, intact := remoteHistory(t, 500)
	segments, inputs := statusOf(intact.readerOf(dir)).Input.Segments, intact.keys("/input/")
	for name, c := range map[string]struct {
		segment int
		harm    func(*memBucket, string)
	}{
		"no object holds":   {3, func(b *memBucket, key string) { delete(b.objects, key) }},
		"cannot be decoded": {len(inputs) - 1, func(b *memBucket, key string) { b.objects[key] = b.objects[key][:100] }},
		"second copy": {len(inputs), func(b *memBucket, _ string) {
			for _, twin := range []string{cloneDir(t, dir), cloneDir(t, dir)} {
				extend(t, twin, 700) // at other times
				must(archiveTo(twin, b.remote()))
				wantWhole(t, b.readerOf(twin), 700)
			}
		}},
	} {
		b := intact.clone()
		c.harm(b, segments[c.segment].File)
		gap := segments[c.segment].FirstSeq
		for _, opts := range []RestoreOptions{{}, {UntilSeq: &gap}, {UntilTime: time.Now()}} {
			to, _, err := b.restore(t, "", opts)
			wantDamage(t, err, name, "a restore until input")
			wantEqual(t, "what it leaves", len(glob(to, "*")), 0)
		}
		to, _, err := b.restore(t, "", RestoreOptions{UntilSeq: new(gap - 1)})
		check(err)
		wantWhole(t, readerOf(to), gap-1)
	}

	b := intact.clone()
	delete(b.objects, inputs[0])
	_, _, err := b.restore(t, "", RestoreOptions{UntilSeq: new(uint64(5))})
	wantDamage(t, err, "no object holds seqs 0")
	wantEqual(t, "the journals", len(must(ListJournals(t.Context(), b.remote()))), 1)

	// Events are made again, and compared as far as they go.
	for _, lost := range [][]string{intact.keys("/events/")[2:3], intact.keys("/events/")[:1], intact.keys("/events/")} {
		b := intact.clone()
		for _, key := range lost {
			delete(b.objects, key)
		}
		to, report, err := b.restore(t, "", RestoreOptions{})
		check(err)
		wantWhole(t, readerOf(to), report.BucketInputs)
		wantEqual(t, "whether it warns", len(report.Warnings) > 0, len(lost) == 1)
	}
	changed := chainDef
	changed.New = func([]byte) (Machine, error) { return &chain{hash: 1}, nil }
	_, err = RestoreFromBucket(t.Context(), intact.remote(), "", t.TempDir(), changed, RestoreOptions{})
	wantError(t, err, nil, "event 1")
}
