package member

import (
	"cmp"
	"context"
	"errors"
	"io"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/commit"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/machine"
	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/snapshot"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tiering"
	"github.com/daybook/daybook/internal/vfs"
)

const (
	url         = "mem://bucket/prefix"
	segmentSize = 4 << 10
)

type chain struct{ *fixture.Chain }

func (c chain) Apply(in record.Input, emit func([]byte)) { c.Chain.Apply(daybook.Input(in), emit) }

var chainDef = machine.Definition{
	Name: fixture.ChainDef.Name, Version: fixture.ChainDef.Version,
	New: func([]byte) (machine.Machine, error) { return chain{new(fixture.Chain)}, nil },
}

// A member is a running journal that has been told that it belongs to a cluster.
type member struct {
	*tiering.Background
	t         *testing.T
	dir       string
	link      *link
	log       fixture.Log
	sequencer *commit.Sequencer
	// deposed makes Confirm fail, and lags holds Written back at a point.
	deposed atomic.Bool
	lags    atomic.Pointer[snapshot.Point]
	close   func()
}

// A link is one member's way to the bucket. It counts that member's writes, and can hold them up.
type link struct {
	*fixture.Bucket
	writes atomic.Int64
	hold   atomic.Pointer[func(kind string)]
}

func (l *link) note(kind string) {
	l.writes.Add(1)
	l.pass(kind)
}

func (l *link) pass(kind string) {
	if hold := l.hold.Load(); hold != nil {
		(*hold)(kind)
	}
}

func (l *link) Put(ctx context.Context, key string, body io.ReadSeeker, size int64) error {
	l.note("put")
	return l.Bucket.Put(ctx, key, body, size)
}

func (l *link) PutNew(ctx context.Context, key string, body io.ReadSeeker, size int64) error {
	l.note("put")
	return l.Bucket.PutNew(ctx, key, body, size)
}

func (l *link) Delete(ctx context.Context, key string) error {
	l.note("delete")
	return l.Bucket.Delete(ctx, key)
}

func (l *link) List(ctx context.Context, prefix string, found func(string, int64)) error {
	l.pass("list " + path.Base(prefix))
	return l.Bucket.List(ctx, prefix, found)
}

// holdUp makes the requests of a kind wait until release is called. They then arrive, however late.
func (l *link) holdUp(kind string) (release func()) {
	gate := make(chan struct{})
	l.hold.Store(new(func(k string) {
		if k == kind {
			<-gate
		}
	}))
	return sync.OnceFunc(func() { close(gate) })
}

type settings struct {
	tiering.Bucket
	codec *codec.Codec
	keys  daybook.Keyring
}

var (
	keepAll  = settings{Bucket: tiering.Bucket{Location: remote.Location{URL: url}}}
	keepNone = settings{Bucket: tiering.Bucket{Location: remote.Location{URL: url}, KeepLocal: new(int64(0))}}
)

func (m *member) start(s settings) (tiering.Started, error) {
	s.MaxLag = time.Second
	start := tiering.Start{
		Site:    journal.Site{FS: vfs.OS, Dir: m.dir, Keys: s.keys, Connect: func(remote.Location) (remote.Bucket, error) { return m.link, nil }},
		Machine: chainDef, SegmentSize: segmentSize, KeyWindow: 16, Member: true,
		Policy: tiering.Policy{Codec: cmp.Or(s.codec, codec.Packed), Bucket: s.Bucket, Logger: m.log.Logger()},
	}
	return start.Run(m.t.Context())
}

// join runs a member on a copy of a folder.
func join(t *testing.T, origin string, b *fixture.Bucket, s settings) *member {
	m := &member{t: t, dir: fixture.CloneDir(t, origin), link: &link{Bucket: b}}
	started := must.Get(m.start(s))
	m.Background = tiering.New(started.Mover, started.Recovered, tiering.Settings{
		Version: chainDef.Version, KeepSnapshots: 1, MinFree: -1, SegmentSize: segmentSize,
		OnCommit: func(commit.Stats) {}, OnRun: func(tiering.Run) {},
	})
	m.sequencer = must.Get(commit.NewSequencer(started.Disk, started.State, m.Background, commit.Options{MaxRecord: 1 << 20}))
	started.Folder.FollowWriter(&started.Disk.InputHorizon, &started.Disk.EventHorizon, func() bool { return true })
	m.Start(m.sequencer)
	m.close = sync.OnceFunc(func() {
		m.sequencer.Drain()
		m.Stop() //nolint:errcheck // some tests have stopped the journal
		m.sequencer.Close()
		<-m.Done()
		started.Lock.Close()
	})
	t.Cleanup(m.close)
	return m
}

// lead begins a term, and returns what ends it.
func (m *member) lead() (stepDown func()) {
	ctx, cancel := context.WithCancel(m.t.Context())
	var term sync.WaitGroup
	term.Go(func() {
		m.Lead(ctx, tiering.Leadership{
			Written: func() snapshot.Point { return *cmp.Or(m.lags.Load(), new(m.sequencer.Durable())) },
			Confirm: func(context.Context) error {
				if m.deposed.Load() {
					return errors.New("no majority answers")
				}
				return nil
			},
		})
	})
	synctest.Wait()
	return func() { cancel(); term.Wait() }
}

func (m *member) follow(leader *member) error {
	return m.FollowCatalogs(m.t.Context(), must.Get(journal.Find(journal.Site{FS: vfs.OS, Dir: leader.dir})))
}

func (m *member) snapshot() { must.Get(m.Snapshot(m.t.Context())) }

func (m *member) status() daybook.Status { return fixture.StatusOf(m.link.ReaderOf(m.dir)) }

// wantQuiet checks that the member runs, and has nothing to complain of.
func (m *member) wantQuiet() {
	m.t.Helper()
	must.Succeed(m.t, m.sequencer.Err())
	if failures := m.Failures(); len(failures) > 0 || m.log.Has("level=WARN") || m.log.Has("level=ERROR") {
		m.t.Fatalf("the member has the failures %v, and has logged:\n%s", failures, &m.log)
	}
}

// apply gives members the same inputs in the same batches, as consensus would.
func apply(last uint64, members ...*member) {
	for _, m := range members {
		for next := m.sequencer.Durable().Input + 1; next <= last; next += 10 {
			batch := commit.Batch{Len: int(min(10, last-next+1)), At: func(i int) (time.Time, []byte) {
				seq := next + uint64(i)
				return time.Unix(int64(seq), 0), fixture.NthInput(seq)
			}}
			must.Get(m.sequencer.Submit(m.t.Context(), batch, nil))
			synctest.Wait()
		}
	}
}

// settle lets all background work run.
func settle() { time.Sleep(10 * time.Second); synctest.Wait() }

// resume returns a journal that was resumed from a bucket.
func resume(t *testing.T, b *fixture.Bucket) *daybook.Journal {
	opts := b.Options()
	opts.Remote.Resume = true
	return fixture.OpenChain(t, t.TempDir(), opts)
}

// wantResumable checks that the bucket alone gives exactly the inputs up to last.
func wantResumable(t *testing.T, b *fixture.Bucket, last uint64) {
	t.Helper()
	j := resume(t, b.Clone())
	defer j.Close()
	fixture.WantWhole(t, j.Reader(), last)
}

// wantEachSegmentOnce checks that no segment has two objects.
func wantEachSegmentOnce(t *testing.T, b *fixture.Bucket) {
	t.Helper()
	keys := b.Archives()
	for i := 1; i < len(keys); i++ {
		if segmentOf(keys[i]) == segmentOf(keys[i-1]) {
			t.Fatalf("the bucket has both %s and %s", keys[i-1], keys[i])
		}
	}
}

func segmentOf(key string) string { return key[:strings.LastIndexByte(key, '-')] }

// cluster runs a test on a new journal and an empty bucket.
func cluster(t *testing.T, test func(t *testing.T, origin string, b *fixture.Bucket)) {
	origin := fixture.History(t, fixture.SmallOptions())
	synctest.Test(t, func(t *testing.T) { test(t, origin, fixture.NewBucket()) })
}
