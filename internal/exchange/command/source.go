package command

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/daybook/daybook/internal/command"
)

// A source is where load reads from: a file, which can be read twice, or a stream.
type source struct {
	// name is what messages call it, and path is empty for standard input.
	name, path string
	io.ReadCloser

	// file is set for a regular file. Both passes read its first size bytes, so
	// lines that are appended after the check are not loaded unchecked.
	file *os.File
	size int64
}

func openSource(ctx context.Context, path string, stdin io.Reader) (*source, error) {
	if path == "-" || path == "/dev/stdin" {
		return &source{name: "standard input", ReadCloser: io.NopCloser(stdin)}, nil
	}
	// Opening a FIFO waits for its writer.
	file, err := command.Await(ctx, func() (*os.File, error) { return os.Open(path) })
	if errors.Is(err, fs.ErrNotExist) {
		return nil, command.Usagef("there is no file %s: name a file of commands, or - for standard input", path)
	} else if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err == nil && info.IsDir() {
		err = command.Usagef("%s is a folder: name a file of commands, and the journal with --dir", path)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	s := &source{name: path, path: path, ReadCloser: file}
	if info.Mode().IsRegular() {
		s.file, s.size = file, info.Size()
	}
	return s, nil
}

// A pass is one reading of a source, which ends with its context even while a stream
// is silent.
type pass struct {
	ctx      context.Context
	src      io.Reader
	progress command.Progress
	// beforeRead, if set, is called before anything that could wait.
	beforeRead func()
	buf        []byte
}

// begin starts a pass, at the start of a file or wherever a stream has come to.
func (s *source) begin(ctx context.Context, progress command.Progress) *pass {
	p := &pass{ctx: ctx, src: s.ReadCloser, progress: progress}
	if s.file != nil {
		p.src = io.NewSectionReader(s.file, 0, s.size)
	}
	return p
}

func (p *pass) Read(dst []byte) (int, error) {
	if p.beforeRead != nil {
		p.beforeRead()
	}
	if len(p.buf) < len(dst) {
		p.buf = make([]byte, len(dst))
	}
	buf := p.buf[:len(dst)]
	n, err := command.Await(p.ctx, func() (int, error) { return p.src.Read(buf) })
	p.progress.Add(n)
	return copy(dst, buf[:n]), err
}
