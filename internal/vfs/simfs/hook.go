package simfs

import (
	"fmt"
	"path"
	"runtime"
	"strings"
)

// A Kind names a method of [vfs.FS] or [vfs.File].
type Kind string

// The operations that can change the disk or what a power cut leaves of it.
const (
	Create   Kind = "create"
	Write    Kind = "write"
	Truncate Kind = "truncate"
	Allocate Kind = "allocate"
	Sync     Kind = "sync"
	Rename   Kind = "rename"
	Remove   Kind = "remove"
	Mkdir    Kind = "mkdir"
	SyncDir  Kind = "syncdir"
	Lock     Kind = "lock"
)

// The operations that cannot.
const (
	Open      Kind = "open"
	OpenWrite Kind = "openwrite"
	Read      Kind = "read"
	Size      Kind = "size"
	List      Kind = "list"
	Free      Kind = "free"
	Uncache   Kind = "uncache"
)

// Changes reports whether a crash after an operation of this kind can differ from a
// crash before it.
func (k Kind) Changes() bool {
	switch k {
	case Open, OpenWrite, Read, Size, List, Free, Uncache:
		return false
	}
	return true
}

// An Op is an operation that is about to happen.
type Op struct {
	Process *Process
	Kind    Kind
	// Path is absolute. For an open file it is the name that it was opened by, and
	// for a rename the new name.
	Path string
	// Offset is set for a read or a write.
	Offset int64
	// Length is the size of a read or a write.
	Length int
}

func (op Op) String() string { return string(op.Kind) + " " + op.Path }

// A Fault is what goes wrong with an operation.
type Fault int

const (
	// None lets the operation happen.
	None Fault = iota
	// Fail gives EIO. A write is short: some of its first bytes are written. A
	// file's sync loses some or all of the unsynced writes, which still read well.
	// Any other operation does nothing.
	Fail
	// Full is Fail with ENOSPC.
	Full
	// Corrupt lets a write succeed, but one bit of it reaches the disk flipped. It
	// reads well while it is cached. Any other operation just happens.
	Corrupt
	// Skip reports success and does nothing, as if the call were not in the code.
	// An operation that has something to return just happens.
	Skip
)

// A Hook is called before each operation of a live process, on the caller's
// goroutine and with no lock held. It may block to hold the operation back.
type Hook func(Op) Fault

// SetHook replaces the disk's hook. nil is none.
func (d *Disk) SetHook(hook Hook) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.hook = hook
}

// A Site is a place in the code that asks for an operation. It includes the caller,
// because one line of a shared function can serve several protocols.
type Site struct {
	Kind         Kind
	Func, Caller string
	Line         int
}

// Name leaves out the line, so it survives edits.
func (s Site) Name() string { return fmt.Sprintf("%s in %s from %s", s.Kind, s.Func, s.Caller) }

// Site finds the place that asked for op. It may be called only by the [Hook] that
// was given op.
func (op Op) Site() Site {
	var stack [24]uintptr
	frames := runtime.CallersFrames(stack[:runtime.Callers(2, stack[:])])
	site, hooked := Site{Kind: op.Kind}, false
	for more := true; more && site.Caller == ""; {
		var frame runtime.Frame
		frame, more = frames.Next()
		switch name := funcName(frame.Function); {
		case strings.HasPrefix(name, "simfs.") && site.Func == "":
			hooked = hooked || name == "simfs.Process.do"
		case !hooked, strings.HasPrefix(name, "io."), strings.HasPrefix(name, "slices."), strings.HasPrefix(name, "bufio."):
		case site.Func == "":
			site.Func, site.Line = name, frame.Line
		case name != site.Func && !strings.HasPrefix(name, site.Func+"."):
			site.Caller = name
		}
	}
	return site
}

var receiverMarks = strings.NewReplacer("(*", "", ")", "")

// funcName shortens a name to package.Type.Method, and counts a closure or a loop's body
// as part of the function around it.
func funcName(full string) string {
	name, _, _ := strings.Cut(path.Base(full), ".func")
	name, _, _ = strings.Cut(name, "-range")
	return receiverMarks.Replace(name)
}
