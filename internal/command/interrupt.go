package command

import (
	"context"
	"io"
	"time"
)

// writeGrace is how long an interrupted command waits for its output to be taken.
const writeGrace = time.Second

// Await returns what call returns, or ctx's error if that comes first. It is for the
// system calls on pipes and terminals that nothing can cancel. One that is given up
// on ends with the process, so it must share no memory with its caller.
func Await[T any](ctx context.Context, call func() (T, error)) (T, error) {
	var zero T
	if err := ctx.Err(); err != nil {
		return zero, err
	}
	select {
	case r := <-start(call):
		return r.value, r.err
	case <-ctx.Done():
		return zero, ctx.Err()
	}
}

type outcome[T any] struct {
	value T
	err   error
}

func start[T any](call func() (T, error)) <-chan outcome[T] {
	done := make(chan outcome[T], 1)
	go func() {
		value, err := call()
		done <- outcome[T]{value, err}
	}()
	return done
}

// An interruptibleWriter keeps a reader that has stalled, such as a pager, from
// making a command deaf to signals. One that still reads gets every byte.
type interruptibleWriter struct {
	ctx context.Context
	dst io.Writer
	buf []byte
	err error // set once a write has been given up on, which then owns buf
}

func (w *interruptibleWriter) Write(p []byte) (int, error) {
	if w.err != nil {
		return 0, w.err
	}
	w.buf = append(w.buf[:0], p...)
	done := start(func() (int, error) { return w.dst.Write(w.buf) })
	select {
	case r := <-done:
		return r.value, r.err
	case <-w.ctx.Done():
	}
	select {
	case r := <-done:
		return r.value, r.err
	case <-time.After(writeGrace):
		w.err = w.ctx.Err()
		return 0, w.err
	}
}
