// Package server is the exchange's HTTP service. docs/http.md describes it for clients.
//
// Commands go straight to the journal. Everything else is arranged so that readers
// cannot slow them: one goroutine follows the event log into memory for all of them,
// few at a time read files or look at the engine, and none holds a turn while it waits
// for a client.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/danielgtaylor/huma/v2"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/exchange/connlimit"
	"github.com/daybook/daybook/internal/exchange/keys"
	"github.com/daybook/daybook/internal/exchange/loopback"
)

// Options are the settings of a [Server].
type Options struct {
	// Keys, if nil, makes everyone an operator. The listener must then be on loopback.
	Keys *keys.Set
	// TLS, if set, serves HTTPS.
	TLS *tls.Config
	// MaxConnections is how many may be open at once: [MaxConnections] unless set.
	MaxConnections int
	// Metrics answers /metrics.
	Metrics http.Handler
	// Failure adds the publisher's trouble, if it has any, to the status.
	Failure func() *daybook.Failure
	// Version is the program's, for the API's description.
	Version string
	Logger  *slog.Logger
}

// A Server answers for one journal of the exchange.
type Server struct {
	journal *daybook.Journal
	reader  *daybook.Reader
	// info cannot change, since a journal forks only while it is being opened.
	info     daybook.Info
	opts     Options
	log      *slog.Logger
	timeouts timeouts
	deadline sharedDeadline
	keyring  atomic.Pointer[keyring]
	// onLoopback says that only this machine can reach the listener.
	onLoopback bool
	// maxListed is the constant, but in tests.
	maxListed int

	mux *router
	api huma.API

	tail *tail
	// background is what runs while the server does. Each returns when its context ends.
	background []func(context.Context)

	waiting, receiving, sending, sweeps, sharing, streams *quota
	decoders, viewers, surveyors, copiers, pagers         *turns
	catchingUp                                            chan struct{}
	connections                                           *connlimit.Limiter
	submitting                                            atomic.Int64
	// stalledAt is the last durable input from before a command that timed out was submitted.
	stalledAt atomic.Pointer[uint64]

	// running ends when shutdown begins, and with it all reading.
	running context.Context
	stop    context.CancelFunc
}

// New prepares a server. It looks at every open order, so it should come before the
// journal gets busy.
func New(ctx context.Context, journal *daybook.Journal, opts Options) (*Server, error) {
	info, err := journal.Reader().Info(ctx)
	if err != nil {
		return nil, err
	}
	connections := cmp.Or(opts.MaxConnections, MaxConnections)
	s := &Server{
		journal: journal, reader: journal.Reader(), info: info,
		opts: opts, log: cmp.Or(opts.Logger, slog.Default()), timeouts: usualTimeouts, maxListed: maxListed,

		waiting:     newQuota(maxWaiting, "too many commands are waiting"),
		receiving:   newQuota(maxBuffered, "too many large requests are arriving"),
		sending:     newQuota(maxBuffered, "too many large answers are on their way"),
		streams:     newQuota(min(maxStreams, connections/2), "too many streams are open"),
		decoders:    newTurns(maxDecoders, "too many requests are waiting to read history"),
		viewers:     newTurns(maxViewers, "too many requests are waiting to read the books"),
		surveyors:   newTurns(1, "too many requests are waiting for the status"),
		copiers:     newTurns(maxViewers, "too many requests are waiting to read the books"),
		pagers:      newTurns(maxPagers, "too many requests are waiting to read events"),
		sweeps:      newQuota(maxBuffered, "too many answers with many trades are on their way"),
		connections: connlimit.New(connections),
		sharing:     newQuota(maxSharing, "too many requests share their connections"),
		catchingUp:  make(chan struct{}, maxCatchingUp),
	}
	if s.tail, err = newTail(ctx, journal); err != nil {
		return nil, err
	}
	s.SetKeys(opts.Keys)
	s.running, s.stop = context.WithCancel(context.Background())
	s.addRoutes()
	return s, nil
}

// Serve answers on listener until ctx is done. It then takes no more commands, ends the
// streams, answers the commands in flight and cuts off the clients that dawdle. It is
// called once, and the journal may be closed as soon as ctx is done.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	s.onLoopback = loopback.Only(listener)
	listener = s.connections.Listener(listener, s.running.Done())
	web := &http.Server{
		Handler:           http.HandlerFunc(s.handle),
		TLSConfig:         s.opts.TLS,
		ErrorLog:          slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: s.timeouts.header,
		ReadTimeout:       s.timeouts.request,
		WriteTimeout:      s.timeouts.request + s.timeouts.work + s.timeouts.send,
		IdleTimeout:       s.timeouts.idle,
		HTTP2:             &http.HTTP2Config{WriteByteTimeout: s.timeouts.send},
		ConnContext:       countRequests,
		ConnState:         s.connections.Track,
	}
	var workers sync.WaitGroup
	var err error
	workers.Go(func() { s.tail.follow(s.running, s.log) })
	for _, work := range s.background {
		workers.Go(func() { work(s.running) })
	}
	workers.Go(func() {
		defer s.stop()
		if s.opts.TLS != nil {
			err = web.ServeTLS(listener, "", "")
		} else {
			err = web.Serve(listener)
		}
	})
	select {
	case <-ctx.Done():
	case <-s.running.Done():
	}
	s.stop()
	s.shutDown(web)
	workers.Wait()
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}

// shutDown gives clients their grace from the moment that no command waits for the
// disk, so that a slow fsync costs nobody an answer.
func (s *Server) shutDown(web *http.Server) {
	defer web.Close()
	for {
		last := s.submitting.Load() == 0
		ctx, cancel := context.WithTimeout(context.Background(), s.timeouts.grace)
		err := web.Shutdown(ctx)
		cancel()
		if last || !errors.Is(err, context.DeadlineExceeded) {
			return
		}
	}
}

var (
	errConnections = problemf(http.StatusServiceUnavailable, "too many connections have a request under way: try again shortly")
	// Waiting for such a body would let anyone, without a token, keep a connection busy.
	errNeedlessBody = problemf(http.StatusBadRequest, "this route takes no body")
)

// handle is where every request begins.
func (s *Server) handle(w http.ResponseWriter, r *http.Request) {
	w.Header()["X-Content-Type-Options"] = noSniff
	c, err := s.identify(r)
	if r.ProtoMajor == 2 && (err != nil || !isCommand(r)) {
		s.multiplexed(w, r, c, func() { s.dispatch(w, r, c, err) })
	} else {
		s.dispatch(w, r, c, err)
	}
}

func isCommand(r *http.Request) bool {
	return r.Method == http.MethodPost && r.URL.Path == commandsPath
}

// dispatch takes what [Server.identify] returned.
func (s *Server) dispatch(w http.ResponseWriter, r *http.Request, c caller, err error) {
	switch {
	case err != nil:
		s.fail(w, r, caller{}, err)
	case isAPI(r) && s.connections.Crowded():
		w.Header().Set("Connection", "close")
		s.fail(w, r, caller{}, errConnections)
	case !isAPI(r) && r.Method == http.MethodGet && r.ProtoMajor == 1 && r.ContentLength != 0:
		s.fail(w, r, caller{}, errNeedlessBody)
	case isCommand(r):
		if err := s.postCommands(w, r, c); err != nil {
			s.fail(w, r, c, err)
		}
	default:
		if isAPI(r) {
			w.Header().Set("Cache-Control", "no-store")
			// Every body is JSON, whatever `curl -d` calls it.
			r.Header.Set("Content-Type", jsonType)
		}
		s.mux.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, c)))
	}
}

const jsonType = "application/json"

// These header values are shared, to spare each command an allocation.
var (
	noSniff     = []string{"nosniff"}
	jsonContent = []string{jsonType}
)
