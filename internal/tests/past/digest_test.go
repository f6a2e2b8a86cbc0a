package past

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs"
)

func (r *rig) digestsAt(inputs ...uint64) (digests []daybook.Digest) {
	for _, input := range inputs {
		digests = append(digests, must.Get(r.reader().DigestAt(r.Context(), input)))
	}
	return digests
}

// verdictOf gives the number of digests that match, and then the input and the cause of each other.
func verdictOf(a *daybook.Audit) string {
	verdict := fmt.Sprint(a.Matched)
	for _, m := range a.Mismatches {
		verdict += fmt.Sprintf(", %d %s", m.Inputs, m.Cause)
	}
	return verdict
}

func (r *rig) wantVerified(reader *daybook.Reader, digests []daybook.Digest, want string) *daybook.Audit {
	r.Helper()
	report := must.Get(reader.Verify(r.Context(), daybook.VerifyOptions{Against: digests}))
	must.Equal(r.T, "the verdict of verify", verdictOf(report.Against), want)
	must.Equal(r.T, "whether it passes", report.OK, len(report.Against.Mismatches) == 0)
	must.Equal(r.T, "the damaged files", len(report.Problems), 0)
	return report.Against
}

func (r *rig) wantChecked(reader *daybook.Reader, digests []daybook.Digest, want string) {
	r.Helper()
	report, err := reader.Check(r.Context(), r.def, daybook.CheckOptions{Against: digests, Jobs: 3})
	must.Equal(r.T, "the verdict of the replay check", verdictOf(report.Against), want)
	if len(report.Against.Mismatches) > 0 {
		must.Fail(r.T, err, daybook.ErrDigestMismatch, report.Against.Mismatches[0].Error)
	} else {
		must.Succeed(r.T, err)
	}
}

func (r *rig) wantVerdict(reader *daybook.Reader, digests []daybook.Digest, want string) *daybook.Audit {
	r.Helper()
	r.wantChecked(reader, digests, want)
	return r.wantVerified(reader, digests, want)
}

// records are those of one log, without their lengths.
type records [][]byte

// rewritten makes a journal of the same id from changed records, with every checksum right, and with no snapshot.
func (r *rig) rewritten(change func(inputs, events *records)) *daybook.Reader {
	fsys := r.disk.Start()
	logs := must.Get(journal.Find(journal.Site{FS: fsys, Dir: dir})).Logs()
	var all [2]records
	for i, log := range logs {
		it := log.Read(r.Context(), 0)
		for it.Next() {
			all[i] = append(all[i], slices.Clone(it.Record()))
		}
		it.Close()
	}
	change(&all[0], &all[1])
	to := must.Get(vfs.UnusedName(fsys, "/data/copy", "edited"))
	must.Do(vfs.MakeDir(fsys, to))
	for i, log := range logs {
		header := log.Header(log.Origin, 0)
		file, at := header.Append(nil), header.Start()
		for _, b := range all[i] {
			file = header.Framer().Append(file, &at, segment.Records, at.Next, 1, append(segment.AppendLength(nil, len(b)-log.Prefix), b...))
		}
		must.Do(vfs.Publish(fsys, vfs.Draft{Path: to + "/" + log.FileName(log.Origin), Write: vfs.Bytes(file)}))
	}
	return r.readerOf(to)
}

func TestDigestsHoldForAnyRangeAndAnyNumberOfJobs(t *testing.T) {
	r := newRig(t).written()
	digests := r.digestsAt(last, 0, 1, 99, 100, 101, 256, 256, 500)
	must.Equal(t, "the newest digest", must.Get(r.reader().Digest(t.Context())), digests[0])
	must.Equal(t, "the inputs proven", r.wantVerified(r.reader(), digests, "9").Proven, last)
	wrong := daybook.Digest{Journal: digests[0].Journal, Inputs: 300, Hash: digests[0].Hash}
	for _, opts := range []daybook.CheckOptions{{}, {From: 155, To: 477}, {To: 100}, {From: 501}, {FromSnapshot: true}} {
		plain := must.Get(r.reader().Check(t.Context(), r.def, opts))
		opts.Against = append(slices.Clone(digests), wrong)
		report, err := r.checkEveryWay(opts)
		must.Fail(t, err, daybook.ErrDigestMismatch, "inputs 257 to 300")
		must.Equal(t, "the verdict", verdictOf(report.Against), "9, 300 edited")
		must.Equal(t, "the replay's own hash", report.SHA256, plain.SHA256)
	}

	_, err := r.reader().DigestAt(t.Context(), last+1)
	must.Fail(t, err, daybook.ErrPastEnd)
	_, err = r.reader().Verify(t.Context(), daybook.VerifyOptions{Against: []daybook.Digest{{Journal: wrong.Journal}}})
	must.Fail(t, err, daybook.ErrInvalid, "64 hex digits")
}

func TestADigestHoldsWhereverHistoryIsKept(t *testing.T) {
	r := newRig(t).withBucket().written()
	digests := r.digestsAt(250, last)
	must.Get(r.reader().Backup(t.Context(), "/data/backup", daybook.BackupOptions{}))
	for _, reader := range []*daybook.Reader{r.bucketReader(), r.readerOf("/data/backup")} {
		r.wantVerdict(reader, digests, "2")
		must.Equal(t, "the digest", must.Get(reader.Digest(t.Context())), digests[1])
	}
	_, err := r.reader().Verify(t.Context(), daybook.VerifyOptions{Local: true, Against: digests})
	must.Fail(t, err, daybook.ErrBucket)
}

func TestAnAncestorsDigestHoldsUpToTheFork(t *testing.T) {
	r := newRig(t).written()
	digests := r.digestsAt(0, 200, 201, last)
	opts := r.opts
	opts.SegmentSize, opts.Codec = 16<<10, "packed"
	must.Get(r.reader().Restore(t.Context(), "/data/restored", r.def, daybook.RestoreOptions{UntilSeq: new(uint64(200)), Options: opts}))
	j := must.Get(daybook.Open(t.Context(), "/data/restored", r.def, opts))
	fixture.SubmitThrough(j, 300)
	must.Do(j.Close())
	restored := r.readerOf("/data/restored")
	r.wantVerdict(restored, digests, "2, 201 forked, 530 forked")
	r.wantVerdict(r.reader(), []daybook.Digest{must.Get(restored.Digest(t.Context()))}, "0, 300 unrelated")
}

func TestAnEditWithEveryChecksumRightIsFound(t *testing.T) {
	r := newRig(t).written()
	digests := r.digestsAt(200, 300, last)
	r.wantVerdict(r.rewritten(func(_, _ *records) {}), digests, "3")

	const edited = "1, 300 edited, 530 edited"
	eventOf := func(input uint64) uint64 { return fixture.EventsThrough(input - 1) } // the index of its first
	for name, c := range map[string]struct {
		change func(inputs, events *records)
		want   string
	}{
		"an input's data": {func(inputs, _ *records) { (*inputs)[240][record.InputPrefix+1] ^= 1 }, edited},
		"an input's time": {func(inputs, _ *records) { (*inputs)[240][0] ^= 1 }, edited},
		"an event's data": {func(_, events *records) { (*events)[eventOf(242)][record.EventPrefix] ^= 1 }, edited},
		"an event less":   {func(_, events *records) { *events = slices.Delete(*events, int(eventOf(242)), int(eventOf(242))+1) }, edited},
		"the setup": {func(inputs, _ *records) {
			(*inputs)[0] = []byte(strings.Replace(string((*inputs)[0]), `"setup":null`, `"setup":"eA=="`, 1))
		}, "0, 200 edited, 300 edited, 530 edited"},
		"the end cut off": {func(inputs, events *records) { *inputs, *events = (*inputs)[:400], (*events)[:eventOf(400)] }, "2, 530 truncated"},
		"an event's time": {func(_, events *records) { (*events)[eventOf(242)][0] ^= 1 }, "1, 300 damaged, 530 damaged"},
		"an event's flag": {func(_, events *records) { (*events)[eventOf(242)][8] ^= 1 }, "1, 300 damaged, 530 damaged"},
	} {
		t.Log(name)
		a := r.wantVerdict(r.rewritten(c.change), digests, c.want)
		if c.want == edited && !strings.Contains(a.Mismatches[0].Error, "inputs 201 to 300") {
			t.Errorf("%q does not say where the edit is", a.Mismatches[0].Error)
		}
	}

	late := r.rewritten(func(_, events *records) { *events = slices.Insert(*events, int(eventOf(401)), (*events)[0]) })
	r.wantVerified(late, digests[:1], "0, 200 damaged")
}

func TestEventsThatACrashHasLostAreNotTakenForNone(t *testing.T) {
	r := newRig(t).written()
	digests := r.digestsAt(402, last)
	// Of input 403's three events, one is left.
	crashed := r.rewritten(func(_, events *records) { *events = (*events)[:fixture.EventsThrough(402)+1] })
	must.Equal(t, "the digest", must.Get(crashed.Digest(t.Context())), digests[0])
	_, err := crashed.DigestAt(t.Context(), 403)
	must.Fail(t, err, daybook.ErrEventsPending, "402")
	r.wantVerified(crashed, digests, "1, 530 incomplete")
	r.wantChecked(crashed, digests, "2")
}
