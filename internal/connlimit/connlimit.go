// Package connlimit bounds an HTTP server's open connections, and closes quiet ones to make room for newcomers.
package connlimit

import (
	"container/list"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
	"time"
)

// A Limiter holds the number of open connections to a limit, so that they cannot take
// the file descriptors that the journal needs. At the limit a newcomer takes the place of a
// connection that has no request under way. If there is none, it waits in the kernel's queue.
type Limiter struct {
	limit int
	// grace is how long a connection has to begin a request before it may be closed. It
	// shrinks with the limit, so that a queue of silent clients is soon worked off.
	grace time.Duration
	// freed tells the listener that there may be room now.
	freed chan struct{}

	mu   sync.Mutex
	open map[net.Conn]*connection
	// unused have sent no request yet, and idle are between two. Both are oldest first.
	unused, idle list.List
}

type connection struct {
	conn net.Conn
	// queue is the list that it waits in, at place, or nil while it has a request under way.
	queue *list.List
	place *list.Element
	since time.Time
}

// New returns a limiter that keeps at most limit connections open.
func New(limit int) *Limiter {
	return &Limiter{
		limit: limit, grace: min(max(time.Duration(limit)*time.Millisecond, 100*time.Millisecond), time.Second),
		freed: make(chan struct{}, 1), open: map[net.Conn]*connection{},
	}
}

// admit adds conn if there is room, or can be made. Otherwise it returns how long to wait.
func (l *Limiter) admit(conn net.Conn) (wait time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.open) >= l.limit {
		// The more numerous kind gives way, so a flood of one kind displaces only its own.
		queue := &l.unused
		if l.idle.Len() > queue.Len() {
			queue = &l.idle
		}
		if queue.Len() == 0 {
			return l.grace
		}
		oldest := queue.Front().Value.(*connection)
		if wait := l.grace - time.Since(oldest.since); wait > 0 {
			return wait
		}
		l.remove(oldest)
		_ = oldest.conn.Close() // the descriptor is free either way
	}
	c := &connection{conn: conn}
	l.open[conn] = c
	c.moveTo(&l.unused)
	return 0
}

func (l *Limiter) remove(c *connection) {
	c.moveTo(nil)
	delete(l.open, c.conn)
}

func (c *connection) moveTo(queue *list.List) {
	if c.queue != nil {
		c.queue.Remove(c.place)
	}
	if c.queue = queue; queue != nil {
		c.place, c.since = queue.PushBack(c), time.Now()
	}
}

// Track is an [http.Server.ConnState]. A connection is active only once a whole header has arrived.
func (l *Limiter) Track(conn net.Conn, state http.ConnState) {
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.open[conn]
	switch {
	case c == nil: // it has given way
	case state == http.StateActive:
		c.moveTo(nil)
	case state == http.StateIdle:
		c.moveTo(&l.idle)
	case state == http.StateClosed:
		l.remove(c)
		select {
		case l.freed <- struct{}{}:
		default:
		}
	}
}

// Crowded reports whether so many connections have a request under way that the rest must
// be kept for probes, and for telling clients to come back later.
func (l *Limiter) Crowded() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.open)-l.unused.Len()-l.idle.Len() > l.limit-l.limit/8
}

// Quiet reports whether every open connection has been without a request for so long.
func (l *Limiter) Quiet(span time.Duration) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range l.open {
		if c.queue == nil || time.Since(c.since) < span {
			return false
		}
	}
	return true
}

// Len returns how many connections are open.
func (l *Limiter) Len() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.open)
}

// Listener wraps inner, whose server must report to [Limiter.Track]. Once stopping is
// closed, a newcomer no longer waits for room.
func (l *Limiter) Listener(inner net.Listener, stopping <-chan struct{}) net.Listener {
	return limitedListener{Listener: inner, limiter: l, stopping: stopping}
}

// A limitedListener accepts only what its limiter admits.
type limitedListener struct {
	net.Listener
	limiter *Limiter
	// stopping is closed when shutdown begins.
	stopping <-chan struct{}
}

func (l limitedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil || l.awaitRoom(conn) {
			return conn, err
		}
		_ = conn.Close() // nothing was read or written
	}
}

// awaitRoom returns false if shutdown comes first.
func (l limitedListener) awaitRoom(conn net.Conn) bool {
	for {
		wait := l.limiter.admit(conn)
		if wait == 0 {
			return true
		}
		select {
		case <-l.limiter.freed:
		case <-time.After(wait):
		case <-l.stopping:
			return false
		}
	}
}
