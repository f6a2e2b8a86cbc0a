package past

import (
	"bytes"
	"context"
	"math"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/snapshot"
	"github.com/daybook/daybook/internal/snapshot/archived"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

const (
	dir = fixture.SimDir
	// The usual history has last inputs, and an archived snapshot after each multiple of every up to lastArchived.
	every, lastArchived, last = 100, 500, 530
)

var epoch = time.Date(2026, 3, 3, 0, 0, 0, 0, time.UTC)

// timeOf gives each input its own second, but input 250 an early one.
func timeOf(seq uint64) time.Time {
	if seq == 250 {
		return epoch
	}
	return epoch.Add(time.Duration(seq) * time.Second)
}

// A rig is a journal on a simulated disk.
type rig struct {
	*testing.T
	disk   *simfs.Disk
	def    daybook.Definition
	opts   daybook.Options
	bucket *fixture.Bucket
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	return rigFor(t)
}

// rigFor is newRig for a test that cannot be parallel, as in a bubble.
func rigFor(t *testing.T) *rig {
	r := &rig{T: t, disk: simfs.New(1), def: fixture.ChainDef, bucket: fixture.NewBucket()}
	r.opts = fixture.SimOptions(r.disk.Start())
	r.opts.SnapshotShare = 100
	return r
}

func (r *rig) withBucket() *rig {
	r.opts.Remote = r.bucket.Remote()
	return r
}

func (r *rig) open() *daybook.Journal {
	j := must.Get(daybook.Open(r.Context(), dir, r.def, r.opts))
	r.Cleanup(func() { j.Close() })
	return j
}

// grow submits inputs up to a seq, and archives after each multiple of every.
func grow(j *daybook.Journal, upTo uint64) {
	ctx := context.Background()
	for seq := j.Durable().Input + 1; seq <= upTo; seq++ {
		must.Get(j.SubmitBatch(ctx, []daybook.Input{{Time: timeOf(seq), Data: fixture.NthInput(seq)}}))
		if seq%every == 0 {
			must.Get(j.Snapshot(ctx))
			must.Get(j.Archive(ctx))
		}
	}
}

// written gives the rig the usual history, and leaves it closed.
func (r *rig) written() *rig {
	j := r.open()
	grow(j, last)
	must.Do(j.Close())
	return r
}

func (r *rig) readerOf(dir string) *daybook.Reader {
	return must.Get(daybook.OpenReader(dir, vfs.With(daybook.ReadOptions{Connect: r.bucket.Connect}, r.disk.Start())))
}

func (r *rig) reader() *daybook.Reader { return r.readerOf(dir) }

func (r *rig) bucketReader() *daybook.Reader {
	reader := must.Get(daybook.OpenBucketReader(r.Context(), r.bucket.Remote()))
	r.Cleanup(func() { reader.Close() })
	return reader.Reader
}

func (r *rig) repair(opts daybook.RepairOptions) daybook.RepairReport {
	opts.Remote.Connect = r.bucket.Connect
	return must.Get(daybook.Repair(r.Context(), dir, r.def, vfs.With(opts, r.disk.Start())))
}

func (r *rig) list(reader *daybook.Reader) []daybook.ArchivedSnapshot {
	return must.Get(reader.ArchivedSnapshots(r.Context()))
}

func (r *rig) seqs(reader *daybook.Reader) (seqs []uint64) {
	for _, s := range r.list(reader) {
		seqs = append(seqs, s.InputSeq)
	}
	return seqs
}

// wantState checks the state after an input, and how many inputs had to be replayed for it.
func (r *rig) wantState(reader *daybook.Reader, at daybook.Moment, seq, replayed uint64) daybook.State {
	r.Helper()
	s := must.Get(reader.StateAt(r.Context(), fixture.ChainDef, at))
	must.Equal(r.T, "the position", s.Position, daybook.Position{Input: seq, Event: fixture.EventsThrough(seq)})
	must.Equal(r.T, "the state", *s.Machine.(*fixture.Chain), fixture.ChainAfter(seq))
	must.Equal(r.T, "the inputs replayed", s.Replayed, replayed)
	return s
}

func (r *rig) flip(file string) {
	fsys := r.disk.Start()
	content := r.disk.Files()[dir+"/"+file]
	must.Do(vfs.Publish(fsys, vfs.Draft{Path: dir + "/" + file, Write: vfs.Bytes([]byte(*fixture.Flipped(content, len(content)-12)))}))
}

// forge replaces the archived snapshot at an input with one whose checksums are all right.
func (r *rig) forge(input uint64, change func(h *snapshot.Header, latest *int64, state []byte) []byte) {
	store := must.Get(journal.Find(journal.Site{FS: r.disk.Start(), Dir: dir, Connect: func(remote.Location) (remote.Bucket, error) { return r.bucket, nil }})).Archived
	upTo, _ := must.Get(store.List(r.Context())).Split(input)
	old := must.Get(store.Open(r.Context(), upTo.Last()))
	defer old.Close()
	var state bytes.Buffer
	must.Get(state.ReadFrom(old.State()))
	h, latest := old.Header, old.Latest
	h.Time = h.Time.Add(1)
	forged := change(&h, &latest, state.Bytes())
	must.Get(store.Write(r.Context(), archived.WriterDraft, h, latest, bytes.NewReader(forged), math.MaxInt64))
}
