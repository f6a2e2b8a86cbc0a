package e2e

import (
	"bytes"
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// A peerNetwork has a relay for each direction between two nodes. A partition closes no connection, since that would
// tell the nodes at once. It holds the bytes, and delivers them late when it heals, as TCP would.
type peerNetwork struct {
	t       *testing.T
	serving sync.WaitGroup
	// sawAccount says that an account's name has crossed in the clear.
	sawAccount atomic.Bool

	mu       sync.Mutex
	isolated string
	healed   chan struct{}
}

func newPeerNetwork(t *testing.T) *peerNetwork {
	n := &peerNetwork{t: t}
	t.Cleanup(n.serving.Wait)
	return n
}

// isolate cuts one node off from the others, until heal is called.
func (n *peerNetwork) isolate(name string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.isolated, n.healed = name, make(chan struct{})
}

func (n *peerNetwork) heal() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.isolated = ""
	close(n.healed)
}

// awaitPath returns false if ctx ends before bytes may pass between two nodes.
func (n *peerNetwork) awaitPath(ctx context.Context, from, to string) bool {
	n.mu.Lock()
	cut, healed := n.isolated == from || n.isolated == to, n.healed
	n.mu.Unlock()
	if cut {
		select {
		case <-healed:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// route returns the address at which one node reaches another, which listens on target.
func (n *peerNetwork) route(from, to, target string) string {
	n.t.Helper()
	listener, err := net.Listen("tcp", loopback(freePort(n.t)))
	must(n.t, err)
	context.AfterFunc(n.t.Context(), func() { listener.Close() })
	n.serving.Go(func() {
		for {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			n.serving.Go(func() { n.connect(caller, from, to, target) })
		}
	})
	return listener.Addr().String()
}

func (n *peerNetwork) connect(caller net.Conn, from, to, target string) {
	defer caller.Close()
	ctx, hangUp := context.WithCancel(n.t.Context())
	defer hangUp()
	if !n.awaitPath(ctx, from, to) {
		return
	}
	callee, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return
	}
	context.AfterFunc(ctx, func() {
		caller.Close()
		callee.Close()
	})
	carry := func(dst, src net.Conn) {
		defer hangUp()
		for buf := make([]byte, 64<<10); ; {
			size, err := src.Read(buf)
			if !n.awaitPath(ctx, from, to) || err != nil { // the end of a connection is held too
				return
			}
			if bytes.Contains(buf[:size], []byte("maker1")) {
				n.sawAccount.Store(true)
			}
			if _, err := dst.Write(buf[:size]); err != nil {
				return
			}
		}
	}
	n.serving.Go(func() { carry(callee, caller) })
	carry(caller, callee)
}
