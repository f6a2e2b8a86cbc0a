package command

import (
	"io"
	"sync"
	"time"
)

const (
	// flushSize is what a pipe holds.
	flushSize = 64 << 10
	// flushDelay bounds how long a line waits for others to join it.
	flushDelay = 10 * time.Millisecond
)

// A lineBuffer writes whole lines in large pieces, and soon after the last one even
// if no more come. That takes a timer: an iterator does not say that it is about to
// wait.
type lineBuffer struct {
	dst     io.Writer
	onError func()

	mu    sync.Mutex
	timer *time.Timer
	buf   []byte
	err   error
}

// newLineBuffer returns a buffer that calls onError when a write to dst fails.
func newLineBuffer(dst io.Writer, onError func()) *lineBuffer {
	b := &lineBuffer{dst: dst, onError: onError}
	b.timer = time.AfterFunc(flushDelay, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.flush()
	})
	return b
}

func (b *lineBuffer) write(line []byte) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.buf) == 0 {
		b.timer.Reset(flushDelay)
	}
	if b.buf = append(b.buf, line...); len(b.buf) >= flushSize {
		b.flush()
	}
	return b.err
}

// close writes what is left, and returns the first error of any write.
func (b *lineBuffer) close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.timer.Stop()
	b.flush()
	return b.err
}

func (b *lineBuffer) flush() {
	if len(b.buf) > 0 && b.err == nil {
		if _, b.err = b.dst.Write(b.buf); b.err != nil {
			b.onError()
		}
	}
	b.buf = b.buf[:0]
}
