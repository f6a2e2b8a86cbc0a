package peer

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/daybook/daybook/internal/retry"
)

const (
	maxConnections = 256
	// A connection's calls in progress may hold maxHeld bytes. Each counts as at least minCall, which
	// bounds their number too. Beyond that, nothing more is read from it.
	maxHeld = 2 * MaxPayload
	minCall = 16 << 10
	// logEvery is the least time between two warnings about connections that were refused.
	logEvery = 10 * time.Second
)

// A Session serves one incoming connection.
type Session interface {
	// Message is called for one at a time, in order. An error ends the connection.
	Message(ctx context.Context, kind Kind, payload []byte) error
	// Call is called from many goroutines. ctx ends with the connection.
	Call(ctx context.Context, kind Kind, request []byte) ([]byte, error)
	// Ended is called as soon as the connection is over, and Close after the last call.
	Ended()
	Close()
}

// Serve returns once ctx is done, and the listener and every session are closed.
func Serve(ctx context.Context, listener net.Listener, logger *slog.Logger, newSession func() Session) {
	var sessions sync.WaitGroup
	defer sessions.Wait()
	defer listener.Close()
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	room, warnings := semaphore.NewWeighted(maxConnections), make(chan time.Time, 1)
	warnings <- time.Time{}
	warn := func(from net.Addr, err error) {
		last := <-warnings
		if time.Since(last) >= logEvery && ctx.Err() == nil {
			logger.Warn("refused a connection on the address for peers", "from", from.String(), "error", err)
			last = time.Now()
		}
		warnings <- last
	}
	for room.Acquire(ctx, 1) == nil {
		raw, err := listener.Accept()
		if err != nil {
			room.Release(1)
			_ = retry.Sleep(ctx, redialAfter) // as when descriptors have run out
			continue
		}
		sessions.Go(func() {
			defer room.Release(1)
			c, err := greet(ctx, raw)
			if err == nil {
				err = serve(c, newSession())
			}
			if err != nil {
				warn(raw.RemoteAddr(), err)
			}
		})
	}
}

// serve returns an error only if the session has refused a message.
func serve(c *conn, session Session) (refused error) {
	defer session.Close()
	var calls sync.WaitGroup
	defer calls.Wait()
	defer session.Ended()
	held := semaphore.NewWeighted(maxHeld)
	_ = c.run(func(f frame) {
		if f.call == 0 {
			if err := session.Message(c.ctx, f.kind, f.payload); err != nil && c.ctx.Err() == nil {
				refused = err
				c.end(err)
			}
			return
		}
		weight := int64(max(len(f.payload), minCall))
		if held.Acquire(c.ctx, weight) != nil {
			return
		}
		calls.Go(func() {
			defer held.Release(weight)
			reply := frame{kind: answer, call: f.call}
			var err error
			if reply.payload, err = session.Call(c.ctx, f.kind, f.payload); err == nil && len(reply.payload) > MaxPayload {
				err = fmt.Errorf("the answer has %d bytes, and the limit between nodes is %d", len(reply.payload), MaxPayload)
			}
			if err != nil {
				reply.kind, reply.payload = failure, []byte(err.Error())
			}
			_ = c.send(c.ctx, reply) // the caller sees the connection end
		})
	})
	return refused
}
