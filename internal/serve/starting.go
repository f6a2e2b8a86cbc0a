package serve

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/daybook/daybook/internal/connlimit"
	"github.com/daybook/daybook/server"
)

// answerWhileStarting answers on listener until stop is called, and leaves it open. A node may wait for its
// peers for as long as they take, and probes and clients must not hang meanwhile.
func (s *service) answerWhileStarting(listener *net.TCPListener) (stop func()) {
	const patience, grace = 10 * time.Second, 100 * time.Millisecond
	connections, done := connlimit.New(s.maxConnections), make(chan struct{})
	web := &http.Server{
		Handler: server.Starting(s.door.serverKeys(), func() string { return *s.waitingFor.Load() }), TLSConfig: s.door.tls(),
		ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelWarn), ReadTimeout: patience, WriteTimeout: patience,
		MaxHeaderBytes: 16 << 10, ConnState: connections.Track,
	}
	lent := &lentListener{TCPListener: listener}
	var serving sync.WaitGroup
	serving.Go(func() {
		// A listener that has failed fails the real server too, which reports it.
		if limited := connections.Listener(lent, done); web.TLSConfig != nil {
			_ = web.ServeTLS(limited, "", "")
		} else {
			_ = web.Serve(limited)
		}
	})
	return sync.OnceFunc(func() {
		close(done)
		lent.Close()
		serving.Wait()
		ctx, cancel := context.WithTimeout(context.Background(), grace)
		defer cancel()
		_ = web.Shutdown(ctx) // Close follows
		web.Close()
		_ = listener.SetDeadline(time.Time{})
	})
}

// A lentListener ends its Accept when it is closed, but keeps the socket and the connections that wait there.
type lentListener struct {
	*net.TCPListener
	closed atomic.Bool
}

func (l *lentListener) Accept() (net.Conn, error) {
	conn, err := l.TCPListener.Accept()
	if err != nil && l.closed.Load() {
		err = errors.New("the listener has been given back") // net/http would retry a timeout
	}
	return conn, err
}

func (l *lentListener) Close() error {
	if l.closed.Swap(true) {
		return nil
	}
	return l.SetDeadline(time.Unix(1, 0))
}
