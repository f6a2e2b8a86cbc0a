package heal_test

import (
	"context"
	"io"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/heal"
	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/peerfs"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

const dir = fixture.SimDir

// A node is a journal's folder on a simulated disk, which others can read as a peer.
type node struct {
	*fixture.Sim
	// calls counts the round trips to it, and beforeCall may act or fail before each.
	calls      atomic.Int64
	beforeCall func(nth int64) error
}

func newNode(t *testing.T) *node { return &node{Sim: &fixture.Sim{T: t, Disk: simfs.New(1)}} }

// runningNode has 600 inputs. Its snapshot is after 500, and it has archived what it had at 200.
func runningNode(t *testing.T, changes ...func(*daybook.Options)) (*node, *daybook.Journal) {
	n := newNode(t)
	j := n.Open(changes...)
	fixture.SubmitThrough(j, 200)
	must.Get(j.Snapshot(t.Context()))
	must.Get(j.Archive(t.Context()))
	fixture.SubmitThrough(j, 500)
	must.Get(j.Snapshot(t.Context()))
	fixture.SubmitThrough(j, 600)
	return n, j
}

func (n *node) clone() *node { return &node{Sim: &fixture.Sim{T: n.T, Disk: n.Disk.Clone(1)}} }

func (n *node) site() journal.Site { return journal.Site{FS: n.Disk.Start(), Dir: dir} }

func (n *node) asPeer(ctx context.Context) (*journal.Folder, error) {
	server := peerfs.NewServer(n.Disk.Start(), dir)
	call := func(_ context.Context, request []byte) ([]byte, error) {
		if nth := n.calls.Add(1); n.beforeCall != nil {
			if err := n.beforeCall(nth); err != nil {
				return nil, err
			}
		}
		return server.Handle(request), nil
	}
	return journal.Find(journal.Site{FS: peerfs.New(ctx, call, "peer"), Dir: "peer"})
}

func (n *node) seedFrom(peer *node) error {
	from, err := peer.asPeer(n.Context())
	if err != nil {
		return err
	}
	site, lock, err := n.site().MakeAndLock()
	if err != nil {
		return err
	}
	defer lock.Close()
	return heal.Seed(n.Context(), site, from, n.Log.Logger())
}

// glob returns the names that match, from the journal's folder and in order.
func (n *node) glob(pattern string) (names []string) {
	for _, path := range n.Disk.Paths() {
		if name := strings.TrimPrefix(path, dir+"/"); must.Get(filepath.Match(pattern, name)) {
			names = append(names, name)
		}
	}
	return names
}

func (n *node) asides() []string { return append(n.glob("*.aside-*"), n.glob("*/*.aside-*")...) }

func (n *node) read(name string) string { return n.Disk.Files()[dir+"/"+name] }

func (n *node) write(name, data string) {
	must.Do(vfs.MakeDir(n.Disk.Start(), filepath.Dir(dir+"/"+name)))
	must.Do(vfs.Publish(n.Disk.Start(), vfs.Draft{Path: dir + "/" + name, Write: vfs.Bytes([]byte(data))}))
}

func (n *node) remove(name string) { must.Do(n.Disk.Start().Remove(dir + "/" + name)) }

func (n *node) flip(name string, offset int64) {
	f := must.Get(n.Disk.Start().OpenWrite(dir + "/" + name))
	defer f.Close()
	b := must.Get(io.ReadAll(io.NewSectionReader(f, offset, 1)))
	must.Get(f.WriteAt([]byte{b[0] ^ 0x10}, offset))
	must.Do(f.Sync())
}

// requireOpensAt opens the node's journal, which must stand where the peer's does.
func (n *node) requireOpensAt(peer *daybook.Journal, changes ...func(*daybook.Options)) *daybook.Journal {
	n.Helper()
	j := n.Open(changes...)
	must.Equal(n.T, "the position", j.Durable(), peer.Durable())
	must.Equal(n.T, "the id", fixture.StatusOf(j.Reader()).Journal, fixture.StatusOf(peer.Reader()).Journal)
	return j
}

// withBucket uploads archives, and keeps so many bytes of them on the disk.
func withBucket(b *fixture.Bucket, keep int64) func(*daybook.Options) {
	return func(o *daybook.Options) {
		o.Remote = b.Remote()
		o.Remote.KeepLocal = &keep
	}
}

// healer returns a healer of the node's folder, which is not yet running.
func (n *node) healer(peers ...*node) *heal.Healer {
	reachable := func(ctx context.Context) (folders []*journal.Folder) {
		for _, peer := range peers {
			if f, err := peer.asPeer(ctx); err == nil {
				folders = append(folders, f)
			}
		}
		return folders
	}
	return heal.New(must.Get(journal.FindForReader(n.site())), reachable, n.Log.Logger())
}

func (n *node) run(h *heal.Healer) (stop func()) {
	ctx, cancel := context.WithCancel(n.Context())
	var running sync.WaitGroup
	running.Go(func() { h.Run(ctx) })
	stop = func() {
		cancel()
		running.Wait()
	}
	n.Cleanup(stop)
	return stop
}

// pass lets simulated time go by.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func isWhole(h *heal.Healer) bool {
	select {
	case <-h.Whole():
		return true
	default:
		return false
	}
}

// records returns all that an iterator gives from a seq on, end to end.
func records(ctx context.Context, l history.Local, from uint64) (string, error) {
	it := l.Read(ctx, from)
	defer it.Close()
	var all []byte
	for it.Next() {
		all = append(all, it.Record()...)
	}
	return string(all), it.Err()
}
