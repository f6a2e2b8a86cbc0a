package simfs

import (
	"maps"
	"path"
	"slices"
	"sync/atomic"
	"syscall"
)

// A node is a *file or a *folder.
type node interface {
	size() int64
	// owes reports whether a skipped sync has left something here unsynced.
	owes() bool
	// clone copies each node once, however many changes refer to it.
	clone(clones map[node]node) node
	// powerCut keeps the changes that survivors picks, and forgets the others.
	powerCut(survivors func(changes int) []bool)
}

// A folder is the names that a listing gives, those that the disk holds, and the
// changes on their way from the one to the other, oldest first.
type folder struct {
	cache, disk entries
	moves       []move
	owed        bool
	// birth is for [vfs.BirthOf]. A clone of the disk keeps it, as a snapshot of a block device would.
	birth int64
}

var births atomic.Int64

// An openFolder is a folder that has been opened as a file. It can only tell its birth.
type openFolder struct {
	*handle
	birth int64
}

func (f openFolder) Birth() int64 { return f.birth }

func (openFolder) ReadAt([]byte, int64) (int, error) { return 0, syscall.EISDIR }

type entries map[string]node

// A move gives a node its one name, or removes it if the name is empty.
type move struct {
	node node
	to   string
}

func (e entries) apply(m move) {
	maps.DeleteFunc(e, func(_ string, n node) bool { return n == m.node })
	if m.to != "" {
		e[m.to] = m.node
	}
}

// names is sorted, so that a seed always gives the same choices.
func (e entries) names() []string { return slices.Sorted(maps.Keys(e)) }

func newFolder() *folder { return &folder{cache: entries{}, disk: entries{}, birth: births.Add(1)} }

func (f *folder) change(m move) {
	f.cache.apply(m)
	f.moves = append(f.moves, m)
}

func (f *folder) sync() { f.disk, f.moves, f.owed = maps.Clone(f.cache), nil, false }

func (f *folder) owes() bool {
	for _, n := range f.cache {
		if n.owes() {
			return true
		}
	}
	return f.owed
}

func (f *folder) size() (total int64) {
	for _, n := range f.cache {
		total += n.size()
	}
	return total
}

func (f *folder) clone(clones map[node]node) node {
	if clones[f] != nil {
		return clones[f]
	}
	clone := newFolder()
	clones[f], clone.owed, clone.birth = clone, f.owed, f.birth
	for name, n := range f.cache {
		clone.cache[name] = n.clone(clones)
	}
	for name, n := range f.disk {
		clone.disk[name] = n.clone(clones)
	}
	for _, m := range f.moves {
		clone.moves = append(clone.moves, move{m.node.clone(clones), m.to})
	}
	return clone
}

func (f *folder) powerCut(survivors func(int) []bool) {
	for i, kept := range survivors(len(f.moves)) {
		if kept {
			f.disk.apply(f.moves[i])
		}
	}
	f.cache, f.moves, f.owed = maps.Clone(f.disk), nil, false
	for _, name := range f.disk.names() {
		f.disk[name].powerCut(survivors)
	}
}

func (f *folder) walk(dir string, visit func(path string, f *file)) {
	for name, n := range f.cache {
		switch n := n.(type) {
		case *file:
			visit(path.Join(dir, name), n)
		case *folder:
			n.walk(path.Join(dir, name), visit)
		}
	}
}
