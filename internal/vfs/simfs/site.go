package simfs

import (
	"cmp"
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"

	"github.com/daybook/daybook/internal/vfs"
)

// A Site is one use of a sync. It is named by what it does and not by the code that asks for
// it, so its name survives any change to that code which leaves the I/O as it is.
type Site struct {
	// Kind is [Sync] or [SyncDir].
	Kind Kind
	// Path is the absolute path of the file or folder, with N for each number in it.
	Path string
	// After is what the sync follows. For a file that is each kind of change made through the
	// handle since its last sync, such as "truncate, write". For a folder it is the last change
	// that the process has made in it since syncing it, such as "rename input-N.log". With no
	// such change it is "nothing", or "open for reading" if the handle cannot write: the sync is
	// then for what another process may have left unsynced.
	After string
	// Line is the file and line of the call. It keeps apart two calls that have one name.
	Line string
}

// Name describes the site, for example as "sync /journal/input-N.log after write".
func (s Site) Name() string { return fmt.Sprintf("%s %s after %s", s.Kind, s.Path, s.After) }

func (s Site) String() string { return fmt.Sprintf("%s (%s)", s.Name(), s.Line) }

// Site describes op if it is a sync of a file or a folder, and is zero otherwise.
func (op Op) Site() Site {
	if op.Kind != Sync && op.Kind != SyncDir {
		return Site{}
	}
	return Site{Kind: op.Kind, Path: pattern(op.Path), After: pattern(cmp.Or(op.after, "nothing")), Line: op.line}
}

// pattern replaces each number in name with N.
func pattern(name string) string {
	isDigit := func(i int) bool { return i >= 0 && '0' <= name[i] && name[i] <= '9' }
	var b strings.Builder
	for i := range len(name) {
		if !isDigit(i) {
			b.WriteByte(name[i])
		} else if !isDigit(i - 1) {
			b.WriteByte('N')
		}
	}
	return b.String()
}

// callingLine is the place that called the method that calls it.
func callingLine() string {
	_, file, line, _ := runtime.Caller(2)
	return fmt.Sprintf("%s/%s:%d", path.Base(path.Dir(file)), path.Base(file), line)
}

// tinyWrite is the size of the largest write that a [Site] calls tiny. That sets a write of a
// bare header apart from a write of data.
const tinyWrite = 32

// track keeps account of the changes that each sync follows. It is called with the disk's
// lock held, before the hook.
func (p *Process) track(op *Op) {
	switch h := op.handle; op.Kind {
	case Sync:
		op.after, h.changes = strings.Join(h.changes, ", "), nil
		if !h.writable {
			op.after = "open for reading"
		}
	case SyncDir:
		op.after = p.lastChange[op.Path]
		delete(p.lastChange, op.Path)
	case Create, Rename, Remove, Mkdir:
		if !strings.HasSuffix(op.Path, vfs.TempSuffix) { // nothing rests on the name of a draft
			p.lastChange[path.Dir(op.Path)] = string(op.Kind) + " " + path.Base(op.Path)
		}
	case Write, Truncate, Allocate:
		change := string(op.Kind)
		op.Rewrite = op.Kind == Write && h.holds(op.data, op.Offset)
		if op.Rewrite {
			change = "rewrite"
		} else if op.Kind == Write && op.Length <= tinyWrite {
			change = "tiny write"
		}
		if !slices.Contains(h.changes, change) {
			h.changes = append(h.changes, change)
			slices.Sort(h.changes)
		}
	}
}

// holds reports whether the file already has data at offset. Zeros do not count, since they
// are also what a part that was never written reads as.
func (h *handle) holds(data []byte, offset int64) bool {
	if offset < 0 || offset+int64(len(data)) > h.file.size() || !slices.ContainsFunc(data, func(b byte) bool { return b != 0 }) {
		return false
	}
	old := make([]byte, len(data))
	h.file.cache.read(old, offset)
	return slices.Equal(old, data)
}
