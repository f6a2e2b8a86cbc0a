package server

import (
	"container/list"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
	"time"
)

// connections holds the number of open connections to a limit, so that they cannot take
// the file descriptors that the journal needs. At the limit a newcomer takes the place of a
// connection that has no request under way. If there is none, it waits in the kernel's queue.
type connections struct {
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

func newConnections(limit int) *connections {
	return &connections{
		limit: limit, grace: min(max(time.Duration(limit)*time.Millisecond, 100*time.Millisecond), time.Second),
		freed: make(chan struct{}, 1), open: map[net.Conn]*connection{},
	}
}

// admit adds conn if there is room, or can be made. Otherwise it returns how long to wait.
func (cs *connections) admit(conn net.Conn) (wait time.Duration) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if len(cs.open) >= cs.limit {
		// The more numerous kind gives way, so a flood of one kind displaces only its own.
		queue := &cs.unused
		if cs.idle.Len() > queue.Len() {
			queue = &cs.idle
		}
		if queue.Len() == 0 {
			return cs.grace
		}
		oldest := queue.Front().Value.(*connection)
		if wait := cs.grace - time.Since(oldest.since); wait > 0 {
			return wait
		}
		cs.remove(oldest)
		_ = oldest.conn.Close() // the descriptor is free either way
	}
	c := &connection{conn: conn}
	cs.open[conn] = c
	c.moveTo(&cs.unused)
	return 0
}

func (cs *connections) remove(c *connection) {
	c.moveTo(nil)
	delete(cs.open, c.conn)
}

func (c *connection) moveTo(queue *list.List) {
	if c.queue != nil {
		c.queue.Remove(c.place)
	}
	if c.queue = queue; queue != nil {
		c.place, c.since = queue.PushBack(c), time.Now()
	}
}

// track is an [http.Server.ConnState]. A connection is active only once a whole header has arrived.
func (cs *connections) track(conn net.Conn, state http.ConnState) {
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn()
	}
	cs.mu.Lock()
	defer cs.mu.Unlock()
	c := cs.open[conn]
	switch {
	case c == nil: // it has given way
	case state == http.StateActive:
		c.moveTo(nil)
	case state == http.StateIdle:
		c.moveTo(&cs.idle)
	case state == http.StateClosed:
		cs.remove(c)
		select {
		case cs.freed <- struct{}{}:
		default:
		}
	}
}

// crowded reports whether so many connections have a request under way that the rest must
// be kept for probes, and for telling clients to come back later.
func (cs *connections) crowded() bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return len(cs.open)-cs.unused.Len()-cs.idle.Len() > cs.limit-cs.limit/8
}

// A limitedListener accepts only what its connections admit.
type limitedListener struct {
	net.Listener
	connections *connections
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
		wait := l.connections.admit(conn)
		if wait == 0 {
			return true
		}
		select {
		case <-l.connections.freed:
		case <-time.After(wait):
		case <-l.stopping:
			return false
		}
	}
}
