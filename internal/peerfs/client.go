package peerfs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/daybook/daybook/internal/vfs"
)

// maxNames bounds a listing. With the default segment size it allows for a petabyte.
const maxNames = 1 << 24

var (
	// ErrUnavailable means that the peer gave no usable answer. It says nothing about the file.
	ErrUnavailable = errors.New("the peer cannot be read")
	// ErrReadOnly is the error of every change.
	ErrReadOnly = errors.New("a peer's folder is read-only")

	errBadAnswer = fmt.Errorf("%w: its answer is malformed", ErrUnavailable)
)

// A Call makes one round trip to a [Server]. Neither message is larger than 4 MiB, and the answer
// is the caller's to keep. It must be safe for concurrent use.
type Call func(ctx context.Context, request []byte) (answer []byte, err error)

// New returns a file system on which a peer's folder appears at dir. It has only the journal's
// own files, and any other does not exist. ctx ends every request.
func New(ctx context.Context, call Call, dir string) vfs.FS {
	return &client{ctx: ctx, call: call, dir: dir}
}

type client struct {
	ctx  context.Context
	call Call
	dir  string
}

func (c *client) ask(r request) (answer, error) {
	if err := c.ctx.Err(); err != nil {
		return answer{}, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	b, err := c.call(c.ctx, r.encode())
	if err != nil && c.ctx.Err() != nil {
		return answer{}, fmt.Errorf("%w: %w", ErrUnavailable, c.ctx.Err())
	}
	if err != nil {
		// The cause is kept only as text. A connection's io.EOF is not the end of a file.
		return answer{}, fmt.Errorf("%w: %s", ErrUnavailable, err.Error())
	}
	a, ok := parseAnswer(b)
	switch {
	case !ok:
	case a.status == statusOK && a.number >= 0:
		return a, nil
	case a.status == statusNotExist && (r.op == opOpen || r.op == opList):
		return answer{}, fs.ErrNotExist
	case a.status == statusDisplaced && r.op == opCheckPath:
		return answer{}, vfs.ErrDisplaced
	case a.status == statusFailed:
		return answer{}, fmt.Errorf("%w: it says %.1024q", ErrUnavailable, a.data)
	}
	return answer{}, errBadAnswer
}

// relative returns a path as the server knows it, or "" if there is no such path.
func (c *client) relative(name string) string {
	rel, err := filepath.Rel(c.dir, name)
	if err != nil {
		return ""
	}
	return filepath.ToSlash(rel)
}

func (c *client) Open(name string) (vfs.File, error) {
	rel := c.relative(name)
	if !servesPath(rel) {
		return nil, pathError("open", name, fs.ErrNotExist)
	}
	a, err := c.ask(request{op: opOpen, name: rel})
	switch {
	case err != nil:
		return nil, pathError("open", name, err)
	case a.number == 0:
		return wholeFile{readOnly{name}, bytes.NewReader(a.data)}, nil
	}
	return &file{readOnly: readOnly{name}, client: c, handle: uint64(a.number), changes: changesInPlace(rel)}, nil
}

func (c *client) List(dir string) ([]string, error) {
	rel := c.relative(dir)
	if !servesFolder(rel) {
		return nil, pathError("list", dir, fs.ErrNotExist)
	}
	var names []string
	for last := ""; ; {
		a, err := c.ask(request{op: opList, name: rel, after: last})
		if err != nil {
			return nil, pathError("list", dir, err)
		}
		for page := a.data; len(page) > 0; {
			name, rest, ok := cutName(page, last)
			if !ok || name <= last || !servesFile(rel, name) || len(names) == maxNames {
				return nil, pathError("list", dir, errBadAnswer)
			}
			names, last, page = append(names, name), name, rest
		}
		switch {
		case a.number == 0:
			return names, nil
		case len(a.data) == 0:
			return nil, pathError("list", dir, errBadAnswer)
		}
	}
}

func (*client) SyncDir(string) error { return nil }

// Free is 0, since nothing can be written.
func (*client) Free(string) (int64, error) { return 0, nil }

func (*client) OpenWrite(name string) (vfs.File, error) { return nil, refuse(name) }
func (*client) Create(name string) (vfs.File, error)    { return nil, refuse(name) }
func (*client) Rename(from, _ string) error             { return refuse(from) }
func (*client) Remove(name string) error                { return refuse(name) }
func (*client) Mkdir(dir string) error                  { return refuse(dir) }
func (*client) Lock(dir string) (vfs.Lock, error)       { return nil, refuse(dir) }

func refuse(name string) error { return pathError("change", name, ErrReadOnly) }

func pathError(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: name, Err: err}
}
