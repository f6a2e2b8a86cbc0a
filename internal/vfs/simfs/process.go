package simfs

import (
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/daybook/daybook/internal/vfs"
)

// ErrKilled is what every operation gives once its process has been killed or the
// power cut. Its goroutines live on, but can no longer touch the disk.
var ErrKilled = errors.New("the process is dead")

// A Process is one program's view of a [Disk]. Its working folder is the root.
type Process struct {
	disk *Disk
	dead bool
	open int
	// lastChange holds the latest change in each folder since its last sync, for [Site].
	lastChange map[string]string
}

var _ vfs.FS = (*Process)(nil)

// Start returns a new process.
func (d *Disk) Start() *Process {
	d.mu.Lock()
	defer d.mu.Unlock()
	p := &Process{disk: d, lastChange: map[string]string{}}
	d.processes = append(d.processes, p)
	return p
}

// Kill ends the process's locks and its access to the disk. What it has written
// stays in the page cache.
func (p *Process) Kill() {
	p.disk.mu.Lock()
	defer p.disk.mu.Unlock()
	p.dead = true
	p.disk.processes = slices.DeleteFunc(p.disk.processes, func(q *Process) bool { return q == p })
}

// Dead reports whether the process has been killed, or the power cut.
func (p *Process) Dead() bool {
	p.disk.mu.Lock()
	defer p.disk.mu.Unlock()
	return p.dead
}

// OpenFiles counts the files and locks that the process has not closed.
func (p *Process) OpenFiles() int {
	p.disk.mu.Lock()
	defer p.disk.mu.Unlock()
	return p.open
}

// do asks the hook about op, and then runs it under the disk's lock.
func (p *Process) do(op Op, run func(Fault) error) error {
	d := p.disk
	op.Process, op.Path = p, absolute(op.Path)
	d.mu.Lock()
	defer d.mu.Unlock()
	p.track(&op)
	fault := None
	if hook := d.hook; hook != nil && !p.dead {
		func() {
			d.mu.Unlock()
			defer d.mu.Lock()
			fault = hook(op)
		}()
	}
	err := fault.err()
	switch {
	case p.dead:
		err = ErrKilled
	case fault == Skip && slices.Contains([]Kind{Write, Truncate, Allocate, Rename, Remove, Mkdir, Uncache}, op.Kind):
	case err == nil, op.Kind == Write, op.Kind == Sync: // these two fail half way
		err = run(fault)
	}
	if err != nil {
		return &fs.PathError{Op: string(op.Kind), Path: op.Path, Err: err}
	}
	return nil
}

func (f Fault) err() error {
	switch f {
	case Fail:
		return syscall.EIO
	case Full:
		return syscall.ENOSPC
	}
	return nil
}

func absolute(name string) string {
	if !path.IsAbs(name) {
		name = "/" + name
	}
	return path.Clean(name)
}

// find returns the node of that name.
func find[T node](d *Disk, name string) (found T, _ error) {
	var n node = d.root
	for part := range strings.FieldsFuncSeq(absolute(name), func(r rune) bool { return r == '/' }) {
		dir, ok := n.(*folder)
		if !ok {
			return found, syscall.ENOTDIR
		}
		if n = dir.cache[part]; n == nil {
			return found, syscall.ENOENT
		}
	}
	found, ok := n.(T)
	if _, isFolder := n.(*folder); !ok && isFolder {
		return found, syscall.EISDIR
	} else if !ok {
		return found, syscall.ENOTDIR
	}
	return found, nil
}

// move gives n a name, or with remove set takes that name away.
func (d *Disk) move(n node, name string, remove bool) error {
	dir, base := path.Split(absolute(name))
	parent, err := find[*folder](d, dir)
	if err != nil {
		return err
	}
	if remove {
		base = ""
	}
	parent.change(move{node: n, to: base})
	return nil
}

func (d *Disk) findOrCreate(name string) (*file, error) {
	f, err := find[*file](d, name)
	if errors.Is(err, fs.ErrNotExist) {
		f = new(file)
		err = d.move(f, name, false)
	}
	return f, err
}

// Open implements [vfs.FS].
func (p *Process) Open(name string) (vfs.File, error) { return p.openFile(Open, name) }

// OpenWrite implements [vfs.FS].
func (p *Process) OpenWrite(name string) (vfs.File, error) { return p.openFile(OpenWrite, name) }

// Create implements [vfs.FS].
func (p *Process) Create(name string) (vfs.File, error) { return p.openFile(Create, name) }

func (p *Process) openFile(kind Kind, name string) (opened vfs.File, err error) {
	err = p.do(Op{Kind: kind, Path: name}, func(Fault) error {
		f, err := find[*file](p.disk, name)
		if kind == Open && errors.Is(err, syscall.EISDIR) {
			dir, _ := find[*folder](p.disk, name)
			p.open++
			opened = openFolder{&handle{process: p, file: new(file), name: name}, dir.birth}
			return nil
		}
		if kind == Create {
			if f, err = p.disk.findOrCreate(name); err == nil && f.size() > 0 {
				f.resize(0)
			}
		}
		if err != nil {
			return err
		}
		p.open++
		opened = &handle{process: p, file: f, name: name, writable: kind != Open, failedSyncs: f.failedSyncs}
		return nil
	})
	return opened, err
}

// Rename implements [vfs.FS].
func (p *Process) Rename(from, to string) error {
	return p.do(Op{Kind: Rename, Path: to}, func(Fault) error {
		n, err := find[node](p.disk, from)
		switch {
		case err != nil:
			return err
		case path.Dir(absolute(from)) != path.Dir(absolute(to)):
			return syscall.EXDEV // any folder may be a disk of its own
		}
		if old, err := find[*folder](p.disk, to); err == nil && old != n {
			return syscall.EEXIST
		}
		return p.disk.move(n, to, false)
	})
}

// Remove implements [vfs.FS].
func (p *Process) Remove(name string) error {
	return p.do(Op{Kind: Remove, Path: name}, func(Fault) error {
		n, err := find[node](p.disk, name)
		if err != nil {
			return err
		}
		if dir, ok := n.(*folder); ok && len(dir.cache) > 0 {
			return syscall.ENOTEMPTY
		}
		return p.disk.move(n, name, true)
	})
}

// Mkdir implements [vfs.FS].
func (p *Process) Mkdir(dir string) error {
	return p.do(Op{Kind: Mkdir, Path: dir}, func(Fault) error {
		if _, err := find[node](p.disk, dir); err == nil {
			return syscall.EEXIST
		}
		return p.disk.move(newFolder(), dir, false)
	})
}

// List implements [vfs.FS]. The names come in reverse order, so that a caller which
// needs them in order has to sort them.
func (p *Process) List(dir string) (names []string, err error) {
	err = p.do(Op{Kind: List, Path: dir}, func(Fault) error {
		f, err := find[*folder](p.disk, dir)
		if err == nil {
			names = f.cache.names()
			slices.Reverse(names)
		}
		return err
	})
	return names, err
}

// SyncDir implements [vfs.FS].
func (p *Process) SyncDir(dir string) error {
	return p.do(Op{Kind: SyncDir, Path: dir, line: callingLine()}, func(fault Fault) error {
		f, err := find[*folder](p.disk, dir)
		switch {
		case err != nil:
		case fault == Skip:
			f.owed = len(f.moves) > 0
		default:
			f.sync()
		}
		return err
	})
}

// Free implements [vfs.FS].
func (p *Process) Free(dir string) (free int64, err error) {
	err = p.do(Op{Kind: Free, Path: dir}, func(Fault) error {
		_, err := find[node](p.disk, dir)
		free = max(0, p.disk.free())
		return err
	})
	return free, err
}

// Lock implements [vfs.FS].
func (p *Process) Lock(dir string) (held vfs.Lock, err error) {
	name := path.Join(dir, vfs.LockFile)
	err = p.do(Op{Kind: Lock, Path: name}, func(Fault) error {
		f, err := p.disk.findOrCreate(name)
		if err != nil {
			return err
		}
		if holder := p.disk.locks[f]; holder != nil && !holder.dead {
			return vfs.ErrLocked
		}
		p.open++
		p.disk.locks[f], held = p, lock{p, &handle{process: p, file: f, name: name, lock: true}}
		return nil
	})
	if errors.Is(err, vfs.ErrLocked) {
		return nil, vfs.ErrLocked
	}
	return held, err
}

// A lock resolves paths as its process does, since no simulation moves a folder.
type lock struct {
	vfs.FS
	io.Closer
}
