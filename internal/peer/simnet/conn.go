package simnet

import (
	"encoding/binary"
	"io"
	"net"
	"os"
	"slices"
	"sort"
	"time"

	"github.com/daybook/daybook/internal/peer"
)

const (
	// headerSize is that of a frame: the payload's length, a checksum, the kind and the number of a call.
	headerSize = 17
	minDelay   = 50 * time.Microsecond
)

// A conn is one end of a connection. It has one reader at a time. Its first write is the greeting.
type conn struct {
	owner *Endpoint
	other *conn

	closed, greeted bool
	// sentUntil is when the last packet that was sent in order arrives.
	sentUntil time.Time
	// inbox is what is on its way here, soonest first, and unread is the rest of what has arrived.
	inbox    []packet
	unread   []byte
	deadline time.Time
	wake     chan struct{}
	timer    *time.Timer
}

// A packet without data is the end of the stream.
type packet struct {
	at   time.Time
	data []byte
}

func (c *conn) signal() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (c *conn) Read(p []byte) (int, error) {
	n := c.owner.network
	for {
		n.mu.Lock()
		got, until, err := c.take(p)
		changed := n.changed
		n.mu.Unlock()
		if got > 0 || err != nil {
			return got, err
		}
		if c.timer == nil {
			c.timer = time.NewTimer(0)
		}
		if c.timer.Stop(); !until.IsZero() {
			c.timer.Reset(time.Until(until))
		}
		select {
		case <-c.timer.C:
		case <-c.wake:
		case <-changed:
		}
	}
}

// take reads what has arrived, or else says when to look again.
func (c *conn) take(p []byte) (n int, until time.Time, _ error) {
	now, network := time.Now(), c.owner.network
	next := len(c.inbox) > 0 && !network.blocked(link{c.other.owner.host, c.owner.host})
	switch {
	case c.closed:
		return 0, until, net.ErrClosed
	case len(c.unread) > 0:
	case next && !c.inbox[0].at.After(now):
		if c.inbox[0].data == nil {
			return 0, until, io.EOF
		}
		c.unread, c.inbox = c.inbox[0].data, c.inbox[1:]
	case network.frozen[c.owner.host]: // so it does not notice the silence
		return 0, until, nil
	case !c.deadline.IsZero() && !c.deadline.After(now):
		return 0, until, os.ErrDeadlineExceeded
	case next && (c.deadline.IsZero() || c.inbox[0].at.Before(c.deadline)):
		return 0, c.inbox[0].at, nil
	default:
		return 0, c.deadline, nil
	}
	n = copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, until, nil
}

func (c *conn) Write(p []byte) (int, error) {
	n := c.owner.network
	n.mu.Lock()
	defer n.mu.Unlock()
	if c.closed {
		return 0, net.ErrClosed
	}
	arrival := c.nextArrival()
	for rest := slices.Clone(p); len(rest) > 0; {
		size := len(rest)
		if size >= headerSize {
			size = headerSize + int(binary.LittleEndian.Uint32(rest))
		}
		if !c.greeted || size > len(rest) || size < headerSize {
			c.greeted = true
			c.other.receive(packet{arrival, rest})
			break
		}
		c.sendFrame(packet{arrival, rest[:size]})
		rest = rest[size:]
	}
	return len(p), nil
}

func (c *conn) nextArrival() time.Time {
	n := c.owner.network
	if at := time.Now().Add(minDelay + time.Duration(n.random.Int64N(int64(n.weather.Delay)+1))); at.After(c.sentUntil) {
		c.sentUntil = at
	}
	return c.sentUntil
}

func (c *conn) sendFrame(p packet) {
	n := c.owner.network
	f := Frame{
		From: c.owner.host, To: c.other.owner.host,
		Kind: peer.Kind(p.data[8]), Call: binary.LittleEndian.Uint64(p.data[9:]) != 0, Payload: p.data[headerSize:],
	}
	happens := func(odds float64) bool { return odds > 0 && n.random.Float64() < odds }
	late := func() packet { return packet{p.at.Add(time.Duration(n.random.Int64N(int64(MaxLate)))), p.data} }
	switch {
	case c.closed, n.blocks[link{f.From, f.To}] == Drop, n.filter != nil && !n.filter(f):
	case happens(n.weather.Reset):
		c.close(false)
	case f.Call && !n.weather.Calls:
		c.other.receive(p)
	case happens(n.weather.Drop):
	case happens(n.weather.Late):
		c.other.receive(late())
	case !f.Call && happens(n.weather.Repeat):
		c.other.receive(p)
		c.other.receive(late())
	default:
		c.other.receive(p)
	}
}

func (c *conn) receive(p packet) {
	if !c.closed {
		c.inbox = slices.Insert(c.inbox, sort.Search(len(c.inbox), func(i int) bool { return c.inbox[i].at.After(p.at) }), p)
		c.signal()
	}
}

func (c *conn) Close() error {
	c.owner.network.mu.Lock()
	defer c.owner.network.mu.Unlock()
	c.close(false)
	return nil
}

func (c *conn) close(silently bool) {
	if !c.closed && !silently {
		c.other.receive(packet{at: c.nextArrival()})
	}
	c.closed, c.inbox = true, nil
	c.signal()
}

func (c *conn) SetReadDeadline(t time.Time) error {
	c.owner.network.mu.Lock()
	defer c.owner.network.mu.Unlock()
	c.deadline = t
	return nil
}

func (c *conn) SetDeadline(t time.Time) error { return c.SetReadDeadline(t) }

// SetWriteDeadline has nothing to do, since a write never waits.
func (c *conn) SetWriteDeadline(time.Time) error { return nil }

func (c *conn) LocalAddr() net.Addr  { return address(c.owner.host) }
func (c *conn) RemoteAddr() net.Addr { return address(c.other.owner.host) }
