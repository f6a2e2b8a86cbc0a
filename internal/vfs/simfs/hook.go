package simfs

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
	// Rewrite is set for a write of the very bytes that the file has there. Such a write
	// makes the next sync cover pages that a failed sync has dropped.
	Rewrite bool

	handle      *handle
	data        []byte
	after, line string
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
