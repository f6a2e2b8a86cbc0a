// Package simnet is a network in memory that delays, drops, repeats and partitions on demand. It is for
// tests on the clock of [testing/synctest].
//
// It knows the frames of package peer, and loses or reorders only whole ones. It repeats only messages, since
// a call rests on its connection to arrive at most once.
package simnet

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/daybook/daybook/internal/peer"
)

var (
	errRefused = errors.New("connection refused")
	errInUse   = errors.New("address already in use")
)

// Weather is what happens to frames on every link.
type Weather struct {
	// Each frame takes from 50 µs to that plus Delay.
	Delay time.Duration
	// These are the odds for each frame. One that is late is overtaken for up to MaxLate, and a reset ends its connection.
	Drop, Repeat, Late, Reset float64
	// Calls lets calls and their answers be dropped or late too. TCP would end the connection instead, so a
	// node takes long to give up on one.
	Calls bool
}

// MaxLate is longer than an election takes.
const MaxLate = 2 * time.Second

// A Block is what a link does to the frames that are sent over it.
type Block int

const (
	// Open delivers them.
	Open Block = iota
	// Hold delivers them once it is open again, as TCP does.
	Hold
	// Drop loses them.
	Drop
)

// A Network joins hosts. Its methods may be called from many goroutines.
type Network struct {
	// mu guards all endpoints and connections too.
	mu        sync.Mutex
	random    *rand.Rand
	weather   Weather
	blocks    map[link]Block
	frozen    map[string]bool
	listeners map[string]*listener
	// changed is closed when a link may have opened.
	changed chan struct{}
	// filter is set by [Network.Filter].
	filter func(Frame) bool
}

// A link is one direction between two hosts.
type link struct{ from, to string }

// A Frame is one that a host has sent.
type Frame struct {
	From, To string
	// Call is false for a message.
	Call    bool
	Kind    peer.Kind
	Payload []byte
}

// New returns a network that works. Its random choices come from the seed.
func New(seed uint64) *Network {
	return &Network{
		random: rand.New(rand.NewPCG(seed, 0)), blocks: map[link]Block{}, frozen: map[string]bool{},
		listeners: map[string]*listener{}, changed: make(chan struct{}),
	}
}

func (n *Network) change(do func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	do()
	close(n.changed)
	n.changed = make(chan struct{})
}

// SetWeather applies to the frames that are sent from now on.
func (n *Network) SetWeather(w Weather) { n.change(func() { n.weather = w }) }

// SetLink changes one direction between two hosts.
func (n *Network) SetLink(from, to string, b Block) {
	n.change(func() { n.blocks[link{from, to}] = b })
}

// OpenLinks undoes every [Network.SetLink].
func (n *Network) OpenLinks() { n.change(func() { clear(n.blocks) }) }

// Freeze holds all that a host sends and is sent, until it is called with false.
func (n *Network) Freeze(host string, frozen bool) { n.change(func() { n.frozen[host] = frozen }) }

// Filter drops each frame for which keep is false. keep must not wait, or use the network. nil keeps all.
func (n *Network) Filter(keep func(Frame) bool) { n.change(func() { n.filter = keep }) }

func (n *Network) blocked(l link) bool {
	return n.blocks[l] != Open || n.frozen[l.from] || n.frozen[l.to]
}

// An Endpoint is one process's [peer.Network].
type Endpoint struct {
	network *Network
	host    string
	dead    bool
	conns   []*conn
}

// Attach returns the network of a new process on a host. An address is the name of a host, a colon and any port.
func (n *Network) Attach(host string) *Endpoint { return &Endpoint{network: n, host: host} }

// Kill takes the process off the network. Its peers see their connections close, unless it goes silently,
// as it does in a power cut.
func (e *Endpoint) Kill(silently bool) {
	n := e.network
	n.change(func() {
		e.dead = true
		for _, c := range e.conns {
			c.close(silently)
		}
		for _, l := range n.listeners {
			if l.owner == e {
				l.close()
			}
		}
	})
}

// Listen implements [peer.Network].
func (e *Endpoint) Listen(_ context.Context, address string) (net.Listener, error) {
	n := e.network
	n.mu.Lock()
	defer n.mu.Unlock()
	switch {
	case e.dead:
		return nil, net.ErrClosed
	case n.listeners[address] != nil:
		return nil, errInUse
	}
	l := &listener{owner: e, address: address, backlog: make(chan *conn, 128)}
	n.listeners[address] = l
	return l, nil
}

// Dial implements [peer.Network].
func (e *Endpoint) Dial(ctx context.Context, address string) (net.Conn, error) {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	for n := e.network; ; {
		n.mu.Lock()
		if e.dead || !n.blocked(link{e.host, host}) && !n.blocked(link{host, e.host}) {
			defer n.mu.Unlock()
			return e.connect(n.listeners[address])
		}
		changed := n.changed
		n.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (e *Endpoint) connect(l *listener) (net.Conn, error) {
	if e.dead || l == nil || len(l.backlog) == cap(l.backlog) {
		return nil, errRefused
	}
	near, far := e.newConn(), l.owner.newConn()
	near.other, far.other = far, near
	l.backlog <- far
	return near, nil
}

func (e *Endpoint) newConn() *conn {
	c := &conn{owner: e, wake: make(chan struct{}, 1)}
	e.conns = append(slices.DeleteFunc(e.conns, func(old *conn) bool { return old.closed }), c)
	return c
}

type listener struct {
	owner   *Endpoint
	address string
	backlog chan *conn
}

func (l *listener) Accept() (net.Conn, error) {
	if c, ok := <-l.backlog; ok {
		return c, nil
	}
	return nil, net.ErrClosed
}

func (l *listener) Close() error {
	l.owner.network.mu.Lock()
	defer l.owner.network.mu.Unlock()
	l.close()
	return nil
}

func (l *listener) close() {
	if n := l.owner.network; n.listeners[l.address] == l {
		delete(n.listeners, l.address)
		close(l.backlog)
		for c := range l.backlog {
			c.close(false)
		}
	}
}

func (l *listener) Addr() net.Addr { return address(l.address) }

type address string

func (address) Network() string  { return "simnet" }
func (a address) String() string { return string(a) }
