package peerfs

import (
	"bytes"
	"io"
	"io/fs"
	"sync"

	"github.com/daybook/daybook/internal/segment"
)

// readOnly has the methods of a file that need no peer.
type readOnly struct{ name string }

func (r readOnly) WriteAt([]byte, int64) (int, error) { return 0, refuse(r.name) }
func (r readOnly) Truncate(int64) error               { return refuse(r.name) }
func (r readOnly) Allocate(int64) error               { return refuse(r.name) }
func (readOnly) Sync() error                          { return nil }
func (readOnly) WriteBack(int64, int64)               {}
func (readOnly) Uncache()                             {}

// A wholeFile is a small file that never changes. The peer has sent all of it, and closed it.
type wholeFile struct {
	readOnly
	data *bytes.Reader
}

func (w wholeFile) ReadAt(p []byte, offset int64) (int, error) { return w.data.ReadAt(p, offset) }
func (w wholeFile) Size() (int64, error)                       { return w.data.Size(), nil }
func (wholeFile) CheckPath() error                             { return nil }
func (wholeFile) Close() error                                 { return nil }

// Revision differs between two files that have had the same name and other bytes.
func (w wholeFile) Revision() (int64, error) {
	data, err := io.ReadAll(io.NewSectionReader(w.data, 0, w.data.Size()))
	return int64(segment.Checksum(0, data)), err
}

// A file is open on the peer. Once it is read in order, it fetches more than it is asked for.
type file struct {
	readOnly
	client *client
	handle uint64
	// changes says that a writer may be appending to the file.
	changes bool

	// mu is never held during a request.
	mu sync.Mutex
	// ahead holds the bytes from aheadAt on. It ends before the zeros that a writer may yet fill.
	ahead   []byte
	aheadAt int64
	// The reads from runStart to runEnd have been in order, and the last began at lastRead.
	runStart, lastRead, runEnd int64
}

func (f *file) ReadAt(p []byte, offset int64) (n int, _ error) {
	if offset < 0 {
		return 0, pathError("read", f.name, fs.ErrInvalid)
	}
	n, extra := f.readAhead(p, offset)
	for n < len(p) {
		at, length := offset+int64(n), min(len(p)-n+extra, maxData)
		a, err := f.client.ask(request{op: opRead, handle: f.handle, offset: at, length: length})
		if err == nil && (a.number > int64(length) || a.number < int64(len(a.data))) {
			err = errBadAnswer
		}
		if err != nil {
			return 0, pathError("read", f.name, err)
		}
		part := p[n:min(len(p), n+int(a.number))]
		clear(part[copy(part, a.data):])
		n += len(part)
		if len(a.data) > len(part) {
			f.mu.Lock()
			f.ahead, f.aheadAt = a.data, at
			f.mu.Unlock()
		}
		if n < len(p) && a.number < int64(length) {
			return n, io.EOF
		}
	}
	return n, nil
}

// readAhead fills the start of p from what has been fetched, and says how much more than p to fetch.
func (f *file) readAhead(p []byte, offset int64) (n, extra int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	again := offset <= f.lastRead
	if again && f.changes {
		// A reader that has met a batch in the middle of being written looks at it a second time.
		f.ahead = nil
	}
	if skip := offset - f.aheadAt; skip >= 0 && skip < int64(len(f.ahead)) {
		n = copy(p, f.ahead[skip:])
	}
	if n == 0 && (again || offset > f.runEnd) {
		f.runStart = offset
	}
	f.lastRead, f.runEnd = offset, offset+int64(len(p))
	return n, int(max(0, min(4*(offset-f.runStart), maxData)))
}

func (f *file) ask(what op, verb string) (int64, error) {
	a, err := f.client.ask(request{op: what, handle: f.handle})
	return a.number, pathError(verb, f.name, err)
}

func (f *file) Size() (int64, error)     { return f.ask(opSize, "stat") }
func (f *file) Revision() (int64, error) { return f.ask(opRevision, "stat") }

func (f *file) CheckPath() error {
	_, err := f.ask(opCheckPath, "check")
	return err
}

// DataEnd spares a reader from fetching the room that is reserved at the end of a live segment.
func (f *file) DataEnd() (offset int64, ok bool) {
	offset, err := f.ask(opDataEnd, "stat")
	return offset, err == nil
}

// DropZeros is left to the peer's own readers.
func (*file) DropZeros(int64) {}

// Close cannot fail, since the peer closes whatever is left when the connection ends.
func (f *file) Close() error {
	_, _ = f.ask(opClose, "close")
	return nil
}
