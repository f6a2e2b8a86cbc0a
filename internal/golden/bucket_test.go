package golden

import (
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

// tailed is the journal in the bucket of version 2. No figure of it may ever change.
var tailed = journal{
	id: "c9bf7a01581c570f04a815caab0201b0", parent: "fb63795559c56f97fb68fb77dbd02601",
	sha256: "b8cf059c15805b6537aefd44224c5125a9e412dcd80f9cd75c1ceea7781ccbd5",
	inputs: 620, events: 649, cursor: 640, snapshot: 600,
}

func TestABucketOfVersion2IsReadAndResumed(t *testing.T) {
	t.Parallel()
	wantReadAndResumed(t, connectToBucket("version2/bucket"), nil, tailed)
}

func TestABucketOfRelease1GetsATailAndCanThenBeResumed(t *testing.T) {
	t.Parallel()
	g, connect, def := journals[2], connectToBucket("bucket"), exchange.Definition()
	_, err := daybook.Open(t.Context(), t.TempDir(), def, writerOptions(daybook.Remote{Location: location, Connect: connect, Resume: true}))
	must.Fail(t, err, daybook.ErrInvalid, "only archives")
	_, err = daybook.Open(t.Context(), t.TempDir(), fixture.ChainDef, writerOptions(daybook.Remote{Location: location, Connect: connect}))
	must.Fail(t, err, daybook.ErrBucketHasJournal)

	must.Do(must.Get(daybook.Open(t.Context(), copyOf(t, g.name), def, writerOptions(daybook.Remote{Connect: connect}))).Close())
	wantReadAndResumed(t, connect, nil, g)
}

func writerOptions(remote daybook.Remote) daybook.Options {
	return daybook.Options{SegmentSize: 4 << 10, KeepSnapshots: 1, MinFree: -1, Logger: quiet, Remote: remote}
}

// wantReadAndResumed checks that a bucket alone gives the whole of g, to a reader and to a new writer.
func wantReadAndResumed(t *testing.T, connect daybook.Connector, keys daybook.Keyring, g journal) {
	t.Helper()
	ctx, remote := t.Context(), daybook.Remote{Location: location, Connect: connect, Keyring: keys}
	wantHistory := func(r *daybook.Reader) daybook.Info {
		report := sound(t, r)
		must.Equal(t, "the hash", report.SHA256, g.sha256)
		must.Equal(t, "the inputs and events", [2]uint64{report.Inputs, report.Events}, [2]uint64{g.inputs, g.events})
		must.Equal(t, "the cursor", must.Get(r.Cursor(ctx, "reader")), g.cursor)
		return must.Get(r.Info(ctx))
	}
	before := must.Get(daybook.OpenBucketReader(ctx, remote))
	defer before.Close()
	info := wantHistory(before.Reader)
	must.Equal(t, "the ids", info.Journal+" "+info.Parent, g.id+" "+g.parent)
	must.Do(before.Close())

	remote.Resume = true
	j := must.Get(daybook.Open(ctx, t.TempDir(), exchange.Definition(), writerOptions(remote)))
	defer j.Close()
	must.Equal(t, "the recovery", j.Recovery(), daybook.Recovery{Snapshot: g.snapshot, Replayed: g.inputs - g.snapshot})
	must.Equal(t, "the parent of the resumed journal", wantHistory(j.Reader()).Parent, g.id)
	must.Get(j.SubmitBatch(ctx, orders("later", 400)))
	must.Do(j.Close())

	after := must.Get(daybook.OpenBucketReader(ctx, remote))
	defer after.Close()
	must.Equal(t, "the inputs after that", sound(t, after.Reader).Inputs, g.inputs+400)
}
