package peer

import (
	"bufio"
	"context"
	"errors"
	"net"
	"sync"
	"time"
)

const (
	// Each side sends a ping when it has been quiet for pingEvery, and gives up on one that has been silent
	// for silence. TCP alone takes minutes to notice a host that is gone.
	pingEvery = 500 * time.Millisecond
	silence   = 3 * time.Second
	// maxQueued is how many bytes may wait to be written. One more frame may exceed it.
	maxQueued = 8 << 20
)

var errClosed = errors.New("the connection is closed")

// A conn writes frames for many goroutines, and gathers those that arrive while it is busy into one write.
type conn struct {
	net.Conn
	in *bufio.Reader
	// ctx ends with the connection, and its cause says why.
	ctx context.Context
	end context.CancelCauseFunc

	mu     sync.Mutex
	queued []byte
	// drained is closed when the queue is next taken. It is made by the first to wait for that.
	drained chan struct{}
	wake    chan struct{}
}

// greet takes over a new connection, and closes it on an error.
func greet(ctx context.Context, raw net.Conn) (*conn, error) {
	c := &conn{Conn: raw, wake: make(chan struct{}, 1)}
	c.in = bufio.NewReaderSize(patientReader{raw}, 64<<10)
	c.ctx, c.end = context.WithCancelCause(ctx)
	context.AfterFunc(c.ctx, func() { raw.Close() })
	err := raw.SetDeadline(time.Now().Add(silence))
	if err == nil {
		_, err = raw.Write(greeting())
	}
	if err == nil {
		err = readGreeting(raw)
	}
	if err == nil {
		err = raw.SetDeadline(time.Time{})
	}
	if err != nil {
		c.end(err)
		return nil, err
	}
	return c, nil
}

type patientReader struct{ net.Conn }

func (r patientReader) Read(p []byte) (int, error) {
	if err := r.SetReadDeadline(time.Now().Add(silence)); err != nil {
		return 0, err
	}
	return r.Conn.Read(p)
}

// run gives each frame to handle, until the connection ends. It returns why that was.
func (c *conn) run(handle func(frame)) error {
	var writer sync.WaitGroup
	defer writer.Wait()
	writer.Go(func() { c.end(c.writeAll()) })
	for {
		f, err := readFrame(c.in)
		if err != nil {
			c.end(err)
			return context.Cause(c.ctx)
		}
		if f.kind != ping {
			handle(f)
		}
	}
}

func (c *conn) writeAll() error {
	pings := time.NewTicker(pingEvery)
	defer pings.Stop()
	var out []byte
	for {
		select {
		case <-c.ctx.Done():
			return errClosed
		case <-pings.C:
			c.offer(frame{kind: ping})
			continue
		case <-c.wake:
		}
		if cap(out) > maxQueued/2 {
			out = nil
		}
		c.mu.Lock()
		out, c.queued = c.queued, out[:0]
		if c.drained != nil {
			close(c.drained)
			c.drained = nil
		}
		c.mu.Unlock()
		if len(out) == 0 {
			continue
		}
		if _, err := c.Write(out); err != nil {
			return err
		}
	}
}

// offer queues a frame, or else returns a channel that is closed when there may be room.
func (c *conn) offer(f frame) (full <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.queued) >= maxQueued {
		if c.drained == nil {
			c.drained = make(chan struct{})
		}
		return c.drained
	}
	c.queued = appendFrame(c.queued, f)
	select {
	case c.wake <- struct{}{}:
	default:
	}
	return nil
}

// send waits for room. After an error the frame has not been queued.
func (c *conn) send(ctx context.Context, f frame) error {
	for c.ctx.Err() == nil {
		full := c.offer(f)
		if full == nil {
			return nil
		}
		select {
		case <-full:
		case <-c.ctx.Done():
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return context.Cause(c.ctx)
}
