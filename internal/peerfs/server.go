package peerfs

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/daybook/daybook/internal/vfs"
)

const (
	// maxHandles bounds the files that one connection holds open.
	maxHandles = 256
	// abandonedAfter is how long a file must have been unused before it is closed to make room.
	// A client whose context has ended cannot close its files.
	abandonedAfter = time.Minute
	// maxAtOnce bounds the requests that are worked on together, and so their memory.
	maxAtOnce = 8
)

var (
	errBadRequest = errors.New("the request is malformed, or from a newer release")
	errNoHandle   = errors.New("the file is no longer open: the connection was lost, or the file was left unused")
	errClosed     = errors.New("the connection is closed")
)

// A Server lets one connection read a journal's folder. It is safe for concurrent use.
type Server struct {
	fsys  vfs.FS
	dir   string
	turns chan struct{}

	mu sync.Mutex
	// files is nil once the server is closed.
	files      map[uint64]*servedFile
	lastHandle uint64
}

type servedFile struct {
	vfs.File
	used time.Time
}

// NewServer returns a server of the journal in dir. It must be closed.
func NewServer(fsys vfs.FS, dir string) *Server {
	return &Server{
		fsys: fsys, dir: dir, turns: make(chan struct{}, maxAtOnce), files: map[uint64]*servedFile{},
		// A handle from an earlier connection must not name another file on this one.
		lastHandle: rand.Uint64N(1 << 62),
	}
}

// Handle answers one request. A failure is an answer too.
func (s *Server) Handle(request []byte) (answer []byte) {
	s.turns <- struct{}{}
	defer func() { <-s.turns }()
	answer, err := s.handle(request)
	if err == nil {
		return answer
	}
	failure := statusFailed
	switch {
	case errors.Is(err, vfs.ErrDisplaced):
		failure = statusDisplaced
	case errors.Is(err, fs.ErrNotExist):
		failure = statusNotExist
	}
	message := err.Error()
	return finishAnswer(append(newAnswer(0), message[:min(len(message), maxName)]...), failure, 0)
}

func (s *Server) handle(b []byte) ([]byte, error) {
	r, ok := parseRequest(b)
	switch {
	case !ok:
		return nil, errBadRequest
	case r.op == opList:
		return s.list(r.name, r.after)
	case r.op == opOpen:
		return s.open(r.name)
	}
	f, err := s.take(r.handle, r.op == opClose)
	if err != nil {
		return nil, err
	}
	var number int64
	switch r.op {
	case opRead:
		return read(f, r.offset, r.length)
	case opSize:
		number, err = f.Size()
	case opRevision:
		number, err = f.Revision()
	case opDataEnd:
		number, err = vfs.DataEnd(f)
	case opCheckPath:
		err = f.CheckPath()
	case opClose:
		err = f.Close()
	default:
		err = errBadRequest
	}
	return finishAnswer(newAnswer(0), statusOK, number), err
}

// list reads the folder anew for each page, so that it holds nothing between two requests.
func (s *Server) list(dir, after string) ([]byte, error) {
	if !servesFolder(dir) {
		return nil, fs.ErrNotExist
	}
	names, err := s.fsys.List(filepath.Join(s.dir, dir))
	if err != nil {
		return nil, err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name <= after || !servesFile(dir, name) })
	slices.Sort(names)
	b := newAnswer(0)
	for _, name := range slices.Compact(names) {
		if len(b)+len(name) > maxData {
			return finishAnswer(b, statusOK, 1), nil
		}
		b, after = appendName(b, after, name), name
	}
	return finishAnswer(b, statusOK, 0), nil
}

func (s *Server) open(name string) ([]byte, error) {
	if !servesPath(name) {
		return nil, fs.ErrNotExist
	}
	f, err := s.fsys.Open(filepath.Join(s.dir, name))
	if err != nil {
		return nil, err
	}
	if !changesInPlace(name) {
		if size, err := f.Size(); err == nil && size <= smallFile {
			defer f.Close()
			b, err := readAnswer(f, 0, int(size))
			return finishAnswer(b, statusOK, 0), err
		}
	}
	handle, err := s.keep(f)
	if err != nil {
		f.Close()
		return nil, err
	}
	return finishAnswer(newAnswer(0), statusOK, int64(handle)), nil
}

// read leaves out the zeros at the end, which are most of a new segment.
func read(f vfs.File, offset int64, length int) ([]byte, error) {
	b, err := readAnswer(f, offset, length)
	data := b[answerHead:]
	return finishAnswer(b[:answerHead+len(bytes.TrimRight(data, "\x00"))], statusOK, int64(len(data))), err
}

// readAnswer returns an unfinished answer whose data is a part of a file.
func readAnswer(f vfs.File, offset int64, length int) ([]byte, error) {
	b := newAnswer(length)
	n, err := f.ReadAt(b[answerHead:answerHead+length], offset)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return b[:answerHead+n], err
}

// keep gives an open file a handle.
func (s *Server) keep(f vfs.File) (uint64, error) {
	var abandoned []vfs.File
	defer func() { closeAll(abandoned) }()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.files == nil {
		return 0, errClosed
	}
	if len(s.files) == maxHandles {
		for handle, old := range s.files {
			if time.Since(old.used) >= abandonedAfter {
				abandoned = append(abandoned, old.File)
				delete(s.files, handle)
			}
		}
	}
	if len(s.files) == maxHandles {
		return 0, fmt.Errorf("the connection has %d files open, which is the limit", maxHandles)
	}
	s.lastHandle++
	s.files[s.lastHandle] = &servedFile{File: f, used: time.Now()}
	return s.lastHandle, nil
}

// take returns the file that has a handle, and with forget ends the handle.
func (s *Server) take(handle uint64, forget bool) (vfs.File, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f, ok := s.files[handle]
	if !ok {
		return nil, errNoHandle
	}
	f.used = time.Now()
	if forget {
		delete(s.files, handle)
	}
	return f.File, nil
}

// Close closes every file that the connection has left open.
func (s *Server) Close() {
	s.mu.Lock()
	files := s.files
	s.files = nil
	s.mu.Unlock()
	for _, f := range files {
		f.Close()
	}
}

func closeAll(files []vfs.File) {
	for _, f := range files {
		f.Close()
	}
}
