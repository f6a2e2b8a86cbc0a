package peer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

const (
	// redialAfter is the least time between two attempts to connect.
	redialAfter = 20 * time.Millisecond
	dialTimeout = 2 * time.Second
	// maxEarly is how many messages may wait for a connection to be made.
	maxEarly = 8
)

// ErrNotSent is in the error of a call that has certainly not reached the peer. After any other, it may have.
var ErrNotSent = errors.New("cannot reach the peer")

// A Refusal is the error that a peer's handler has returned.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// A Client keeps one connection to an address, and makes a new one when that is next needed.
type Client struct {
	network Network
	address string
	ctx     context.Context
	workers sync.WaitGroup

	mu sync.Mutex
	// attempt is the latest to connect.
	attempt *attempt
	calls   uint64
}

type attempt struct {
	// ready is closed once conn or err is set, and ended is when it failed.
	ready chan struct{}
	conn  *conn
	err   error
	ended time.Time
	// waiting has the calls that are under way. The client's mutex guards it.
	waiting map[uint64]chan frame
	// early has the messages that were sent before ready was closed. That mutex guards it too.
	early []frame
}

// NewClient does no I/O. The client works until ctx ends.
func NewClient(ctx context.Context, network Network, address string) *Client {
	return &Client{network: network, address: address, ctx: ctx}
}

// Wait follows the end of the client's context, and returns when its connection is closed.
func (c *Client) Wait() {
	c.mu.Lock() // an attempt that is beginning just now is the last
	c.attempt = nil
	c.mu.Unlock()
	c.workers.Wait()
}

func (c *Client) connect() *attempt {
	c.mu.Lock()
	defer c.mu.Unlock()
	if a := c.attempt; a != nil && !a.isOver() {
		return a
	}
	a := &attempt{ready: make(chan struct{}), waiting: map[uint64]chan frame{}}
	if a.err = c.ctx.Err(); a.err != nil {
		close(a.ready)
		return a
	}
	c.attempt = a
	c.workers.Go(func() { c.run(a) })
	return a
}

func (a *attempt) isOver() bool {
	select {
	case <-a.ready:
		return a.err != nil && time.Since(a.ended) >= redialAfter || a.err == nil && a.conn.ctx.Err() != nil
	default:
		return false
	}
}

func (c *Client) run(a *attempt) {
	dialing, cancel := context.WithTimeout(c.ctx, dialTimeout)
	raw, err := c.network.Dial(dialing, c.address)
	cancel()
	if err == nil {
		a.conn, err = greet(c.ctx, raw)
	}
	c.mu.Lock()
	for i := 0; i < len(a.early) && err == nil; i++ {
		a.conn.offer(a.early[i])
	}
	a.err, a.ended, a.early = err, time.Now(), nil
	close(a.ready)
	c.mu.Unlock()
	if err != nil {
		return
	}
	_ = a.conn.run(func(f frame) { // each call learns the cause
		c.mu.Lock()
		defer c.mu.Unlock()
		if waiter, ok := a.waiting[f.call]; ok {
			delete(a.waiting, f.call)
			waiter <- f
		}
	})
}

// Send queues a message without waiting. It is dropped if there is no room, or no connection can be made.
func (c *Client) Send(kind Kind, payload []byte) {
	a, f := c.connect(), frame{kind: kind, payload: payload}
	c.mu.Lock()
	defer c.mu.Unlock()
	select {
	case <-a.ready:
		if a.err == nil {
			a.conn.offer(f)
		}
	default:
		if len(a.early) < maxEarly { // a lost vote would cost a whole election
			a.early = append(a.early, f)
		}
	}
}

// Warm makes sure that there is a connection soon, if there can be.
func (c *Client) Warm() { c.connect() }

// Call sends a request, and returns its answer.
func (c *Client) Call(ctx context.Context, kind Kind, request []byte) ([]byte, error) {
	a := c.connect()
	notSent := func(cause error) error { return fmt.Errorf("%w at %s: %w", ErrNotSent, c.address, cause) }
	select {
	case <-a.ready:
	case <-ctx.Done():
		return nil, notSent(context.Cause(ctx))
	}
	if a.err != nil {
		return nil, notSent(a.err)
	}
	answered := make(chan frame, 1)
	c.mu.Lock()
	c.calls++
	number := c.calls
	a.waiting[number] = answered
	c.mu.Unlock()
	forget := func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(a.waiting, number)
	}
	if err := a.conn.send(ctx, frame{kind: kind, call: number, payload: request}); err != nil {
		forget()
		return nil, notSent(err)
	}
	var cause error
	select {
	case f := <-answered:
		return f.result()
	case <-ctx.Done():
		cause = context.Cause(ctx)
	case <-a.conn.ctx.Done():
		cause = context.Cause(a.conn.ctx)
	}
	if forget(); len(answered) > 0 {
		return (<-answered).result()
	}
	if cause == ctx.Err() { //nolint:errorlint // only the caller's own error may pass for that
		return nil, cause
	}
	return nil, fmt.Errorf("the peer at %s has not answered: %v", c.address, cause) //nolint:errorlint // io.EOF must not pass for the end of a file
}

func (f frame) result() ([]byte, error) {
	if f.kind == failure {
		return nil, Refusal(f.payload)
	}
	return f.payload, nil
}
