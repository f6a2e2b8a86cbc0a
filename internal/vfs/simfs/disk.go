// Package simfs is a disk in memory that crashes and fails on demand. It keeps
// the promises of [vfs.FS] and not one more, so code that survives it relies on
// nothing else.
//
// It assumes this much of a real disk and its file system:
//
//   - A sector of 512 bytes is written whole or not at all, and writing it harms
//     no other.
//   - What a sync has covered stays. Of the rest, a power cut keeps any sector in
//     any state that it has had since, and any size that the file has had since.
//   - A part of a file that was never written reads as zeros.
//   - A create, mkdir, rename or remove happens whole or not at all. Until its
//     folder is synced it may be undone, whatever becomes of the others. Syncing a
//     file does not make its name durable.
//   - One read, write or listing is not interleaved with another.
//
// Every random choice comes from the disk's seed.
package simfs

import (
	"math/rand/v2"
	"slices"
	"sync"
)

// unlimited is the capacity of a new disk.
const unlimited = 1 << 50

// A Disk is one machine's storage and page cache. Its methods, and those of its
// processes and files, may be called from many goroutines and from a [Hook].
type Disk struct {
	mu        sync.Mutex
	random    *rand.Rand
	root      *folder
	capacity  int64
	hook      Hook
	processes []*Process
	locks     map[*file]*Process
}

// New returns a disk that holds an empty root folder.
func New(seed uint64) *Disk {
	return &Disk{random: rand.New(rand.NewPCG(seed, 0)), root: newFolder(), capacity: unlimited, locks: map[*file]*Process{}}
}

// Clone returns the disk as it would stand if every process were killed now: what
// is not synced still reads well, and is still at the mercy of a power cut. The
// clone has no hook. It shares the files' bytes, so it is cheap.
func (d *Disk) Clone(seed uint64) *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	clone := New(seed)
	clone.root, clone.capacity = d.root.clone(map[node]node{}).(*folder), d.capacity
	return clone
}

// A Loss says what a power cut does to all that is not synced.
type Loss int

const (
	// LoseSome chooses for each file and folder: it keeps all of the changes, none,
	// the first few, or a random scattering.
	LoseSome Loss = iota
	// LoseAll keeps only what is synced.
	LoseAll
)

// PowerCut kills every process and empties the page cache.
func (d *Disk) PowerCut(loss Loss) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, p := range d.processes {
		p.dead = true
	}
	d.processes = nil
	clear(d.locks)
	d.root.powerCut(func(changes int) []bool { return d.survivors(loss, changes) })
}

// survivors chooses which of n changes, oldest first, reach the disk.
func (d *Disk) survivors(loss Loss, n int) []bool {
	kept := make([]bool, n)
	if loss == LoseAll || n == 0 {
		return kept
	}
	style, prefix, odds := d.random.IntN(6), d.random.IntN(n+1), d.random.Float64()
	for i := range kept {
		switch style {
		case 0:
		case 1:
			kept[i] = true
		case 2:
			kept[i] = i < prefix
		case 3:
			kept[i] = i != prefix
		default:
			kept[i] = d.random.Float64() < odds
		}
	}
	return kept
}

// Evict drops the clean pages of every file from the cache, as a shortage of memory
// does. That shows what a failed sync or a corrupt write has left on the disk.
func (d *Disk) Evict() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.root.walk("/", func(_ string, f *file) { f.evict() })
}

// SetFree changes the disk's capacity so that just so many more bytes fit. A file
// takes up its size for as long as it has a name.
func (d *Disk) SetFree(bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.capacity += bytes - d.free()
}

func (d *Disk) free() int64 { return d.capacity - d.root.size() }

// Paths returns the absolute path of every file, sorted.
func (d *Disk) Paths() (paths []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.root.walk("/", func(path string, _ *file) { paths = append(paths, path) })
	slices.Sort(paths)
	return paths
}

// Files returns the bytes of every file as a reader would get them now, by absolute
// path.
func (d *Disk) Files() map[string]string {
	d.mu.Lock()
	defer d.mu.Unlock()
	files := map[string]string{}
	d.root.walk("/", func(path string, f *file) {
		b := make([]byte, f.cache.size)
		f.cache.read(b, 0)
		files[path] = string(b)
	})
	return files
}
