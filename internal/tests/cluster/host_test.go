package cluster

import (
	"context"
	"hash/fnv"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/cluster"
	"github.com/daybook/daybook/internal/peer"
	"github.com/daybook/daybook/internal/peer/simnet"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

const (
	dir     = fixture.SimDir
	raftDir = dir + "/raft/"
)

// A host is one node's machine: a disk, and at most one process.
type host struct {
	world *world
	name  string
	// trouble, if set, is asked about each operation of the node on its disk.
	trouble atomic.Pointer[simfs.Hook]

	mu      sync.Mutex
	disk    *simfs.Disk
	process *process
	// peers is the node's settings, and holds counts the reasons why it must not be started.
	peers map[string]string
	holds int
}

// A process is one run of a node. Once it is killed its goroutines go on for a while, and can reach nothing.
type process struct {
	fs      *simfs.Process
	network *simnet.Endpoint
	// node is nil until Open has returned.
	node atomic.Pointer[cluster.Node]
	// terminate is SIGTERM. killed is closed by a kill, and ended once err is set.
	terminate     context.CancelFunc
	killed, ended chan struct{}
	kill          func(silently bool)
	err           error
	// exit delays the end of the process after that of its node.
	exit sync.WaitGroup
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (p *process) gone() bool { return p == nil || isClosed(p.killed) || isClosed(p.ended) }

// awaitEnd returns why the node has ended by itself, or nil if it does not.
func (p *process) awaitEnd() error {
	select {
	case <-p.ended:
		return p.err
	case <-time.After(patience):
		return nil
	}
}

func (h *host) now() (*simfs.Disk, *process) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.disk, h.process
}

// node returns nil unless the node is open.
func (h *host) node() *cluster.Node {
	if _, p := h.now(); !p.gone() {
		return p.node.Load()
	}
	return nil
}

// hold keeps the node from being started, until release is called.
func (h *host) hold() (release func()) {
	change := func(by int) {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.holds += by
	}
	change(1)
	return func() { change(-1) }
}

// start does nothing if the node runs or is held, and does not wait for it to open.
func (h *host) start() *process {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.process.gone() || h.holds > 0 {
		return h.process
	}
	w := h.world
	ctx, terminate := context.WithCancel(context.Background())
	p := &process{fs: h.disk.Start(), network: w.network.Attach(h.name), terminate: terminate, killed: make(chan struct{}), ended: make(chan struct{})}
	var once sync.Once
	p.kill = func(silently bool) {
		once.Do(func() {
			close(p.killed)
			p.fs.Kill()
			p.network.Kill(silently)
			terminate()
		})
	}
	h.process = p
	h.disk.SetHook(func(op simfs.Op) simfs.Fault {
		if op.Process != p.fs {
			return simfs.None
		}
		return h.hook(op)
	})
	opts, config := h.options(p), peer.With(cluster.Config{Name: h.name, Peers: h.peers}, p.network, w.trimAt)
	w.logf("%s starts", h.name)
	w.processes.Go(func() {
		defer close(p.ended)
		if p.err = p.run(ctx, opts, config); !isClosed(p.killed) {
			w.logf("%s has ended: %v", h.name, p.err)
			w.ended(h, p.err)
		}
		p.exit.Wait()
		p.fs.Kill()
		p.network.Kill(false)
	})
	return p
}

func (p *process) run(ctx context.Context, opts daybook.Options, config cluster.Config) error {
	n, err := cluster.Open(ctx, dir, tallyDef, opts, config)
	if err != nil {
		return err
	}
	p.node.Store(n)
	select {
	case <-ctx.Done():
	case <-n.Done():
	}
	return n.Close()
}

func (h *host) options(p *process) daybook.Options {
	w := h.world
	opts := vfs.With(w.opts, p.fs)
	opts.Logger = w.logger(h.name, p)
	if w.bucket != nil {
		opts.Remote.Connect = func(daybook.Location) (daybook.Bucket, error) { return reach{w.bucket, h, p}, nil }
	}
	return opts
}

// hook makes each change take a while, so that a crash can fall between any two.
func (h *host) hook(op simfs.Op) simfs.Fault {
	if op.Kind == simfs.Free {
		return simfs.None // the sequencer asks under its mutex, and a wait for that stops the clock
	}
	if op.Kind.Changes() {
		limit := 50 * time.Microsecond
		if op.Kind == simfs.Sync || op.Kind == simfs.SyncDir {
			limit = h.world.syncTakes
		}
		time.Sleep(1 + time.Duration(h.dice(op)%uint64(limit)))
	}
	if trouble := h.trouble.Load(); trouble != nil {
		return (*trouble)(op)
	}
	return simfs.None
}

// dice gives a random number for an operation. One generator for all would depend on who got to it first.
func (h *host) dice(op simfs.Op) uint64 {
	name := fnv.New64a()
	name.Write([]byte(h.name + op.String()))
	return rand.NewPCG(h.world.seed^name.Sum64(), uint64(time.Since(h.world.began))).Uint64()
}

func (h *host) setTrouble(hook simfs.Hook) (end func()) {
	h.trouble.Store(&hook)
	return func() { h.trouble.CompareAndSwap(&hook, nil) }
}

// hang makes some operations of the present process wait, until release is called or it is killed.
func (h *host) hang(picks func(simfs.Op) bool) (release func()) {
	_, p := h.now()
	gate := make(chan struct{})
	end := h.setTrouble(func(op simfs.Op) simfs.Fault {
		if p != nil && op.Process == p.fs && picks(op) {
			select {
			case <-gate:
			case <-p.killed:
			}
		}
		return simfs.None
	})
	return sync.OnceFunc(func() { end(); close(gate) })
}

func inRaftLog(op simfs.Op) bool    { return strings.HasPrefix(op.Path, raftDir+"raft-") }
func syncsRaftLog(op simfs.Op) bool { return op.Kind == simfs.Sync && inRaftLog(op) }
func changesDisk(op simfs.Op) bool  { return op.Kind.Changes() }
func changesJournal(op simfs.Op) bool {
	return op.Kind.Changes() && !strings.HasPrefix(op.Path+"/", raftDir)
}

// freeze is as near to SIGSTOP as a test can come: the node's timers still run, but nothing goes in or out.
func (h *host) freeze() (thaw func()) {
	release := h.hang(changesDisk)
	h.world.network.Freeze(h.name, true)
	return func() {
		h.world.network.Freeze(h.name, false)
		release()
	}
}

// stop returns what Close gives, or [simfs.ErrKilled] if it did not get that far.
func (h *host) stop() error {
	_, p := h.now()
	if p.gone() {
		return simfs.ErrKilled
	}
	p.terminate()
	select {
	case <-p.ended:
	case <-p.killed:
	}
	if isClosed(p.killed) {
		return simfs.ErrKilled
	}
	return p.err
}

func (h *host) kill() {
	if _, p := h.now(); p != nil {
		p.kill(false)
	}
}

func (h *host) powerCut(loss simfs.Loss) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.process != nil {
		h.process.kill(true)
	}
	h.disk.PowerCut(loss)
}

// updatePeers lists the present members in the node's settings. Only those lead a node that has forgotten its cluster back to it.
func (h *host) updatePeers() {
	peers := h.world.peers()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.peers = peers
}

// replaceDisk cuts the power first.
func (h *host) replaceDisk(disk *simfs.Disk) {
	h.updatePeers()
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.process != nil {
		h.process.kill(true)
	}
	h.disk = disk
}

func (h *host) wipe() { h.replaceDisk(simfs.New(h.world.seed)) }

// files returns the node's files by their absolute paths.
func (h *host) files() map[string]string {
	disk, _ := h.now()
	return disk.Files()
}

// image is a snapshot of the block device, which a node cannot tell from the original.
func (h *host) image() *simfs.Disk {
	disk, _ := h.now()
	return disk.Clone(h.world.seed)
}

// diskWith returns a new disk to which some files have been copied.
func diskWith(files map[string]string) *simfs.Disk {
	disk := simfs.New(1)
	fsys := disk.Start()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		must.Do(vfs.MakeDir(fsys, path.Dir(name)))
		must.Do(vfs.Publish(fsys, vfs.Draft{Path: name, Write: vfs.Bytes([]byte(files[name]))}))
	}
	return disk
}

// flipBit damages a file, unless that has just gone.
func (h *host) flipBit(name string, offset int64) {
	disk, _ := h.now()
	fsys := disk.Start()
	defer fsys.Kill()
	f, err := fsys.OpenWrite(name)
	if err != nil {
		return
	}
	defer f.Close()
	b := make([]byte, 1)
	if _, err := f.ReadAt(b, offset); err == nil {
		_, _ = f.WriteAt([]byte{b[0] ^ 0x10}, offset) // the power may have been cut
		_ = f.Sync()
	}
}

// reader opens the folder as another process would, which has no peer to fall back on.
func (h *host) reader() (*daybook.Reader, error) {
	disk, _ := h.now()
	var opts daybook.ReadOptions
	if h.world.bucket != nil {
		opts.Connect = h.world.bucket.Connect
	}
	return daybook.OpenReader(dir, vfs.With(opts, disk.Start()))
}
