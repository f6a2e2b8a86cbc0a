package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/cluster"
	"github.com/daybook/daybook/internal/connlimit"
	"github.com/daybook/daybook/internal/link"
	"github.com/daybook/daybook/internal/loopback"
	"github.com/daybook/daybook/internal/quota"
	"github.com/daybook/daybook/internal/recordjson"
	"github.com/daybook/daybook/internal/tail"
)

// Options are the settings of a [Server]. The zero value serves operators on loopback.
type Options struct {
	// Service is what the machine adds.
	Service Service
	// Keys says whose each token is. Without it everyone is an operator, and only requests from
	// this machine are answered.
	Keys Keys

	// Node is the journal's, if that belongs to a cluster. The server needs it to report on the cluster, to notice
	// the loss of a majority, and to stop without failing a request.
	Node *cluster.Node
	// Drain is how long a node that is stopping fails /readyz and still takes connections, for a load balancer to notice.
	Drain time.Duration

	// TLS, if set, makes [Server.Serve] speak HTTPS.
	TLS *tls.Config
	// MaxConnections is how many [Server.Serve] keeps open at once: [MaxConnections] unless set.
	MaxConnections int

	// Metrics, if set, answers /metrics. Package metrics has one.
	Metrics http.Handler
	// Failure, if set, adds a failure to the status whenever it returns one, as a Kafka publisher's does.
	Failure func() *daybook.Failure
	// Program is the name of the program's command line, for messages: the machine's name unless set.
	// Version is for the API's description.
	Program, Version string
	// Dir is the journal's folder, for the commands that the console suggests to an operator.
	Dir string
	// Logger gets the server's own failures: [slog.Default] unless set.
	Logger *slog.Logger
}

// A Server answers for one journal. Call [Server.Serve], or use it as an [http.Handler] and
// then call [Server.Close].
type Server struct {
	journal journal
	reader  *daybook.Reader
	// info cannot change, since a journal forks only while it is being opened.
	info daybook.Info
	// def has decoders that can be trusted.
	def      daybook.Definition
	opts     Options
	log      *slog.Logger
	timeouts timeouts
	deadline sharedDeadline
	keyring  atomic.Pointer[keyring]
	// onLoopback says that only this machine can reach the listener.
	onLoopback atomic.Bool
	// maxListed is the constant, but in tests.
	maxListed int

	mux *router
	api huma.API
	// inputRoutes are by path.
	inputRoutes map[string]*inputRoute

	tail *tail.Tail
	// background is what runs while the server does. Each returns when its context ends.
	background []func(context.Context)
	workers    sync.WaitGroup

	waiting, receiving, sending, sweeps, sharing, streams               *quota.Quota
	decoders, replayers, repeaters, viewers, surveyors, copiers, pagers *quota.Turns
	catchingUp                                                          chan struct{}
	connections                                                         *connlimit.Limiter
	submitting                                                          atomic.Int64
	// stalledAt is the last durable input from before an input that timed out was submitted.
	stalledAt atomic.Pointer[uint64]
	// showPanics counts the panics of [Service.Show].
	showPanics atomic.Uint64

	// running ends when shutdown begins, and with it all reading.
	running context.Context
	stop    context.CancelFunc
	// standing is nil without a node. A node that stops is first draining, and then leaving ends with its listener.
	standing *standing
	draining atomic.Bool
	leaving  context.Context
	leave    context.CancelFunc
}

// New starts a server for a journal that was opened with def. ctx bounds only the start. Open the
// journal with [daybook.Options.SurvivePanics], or one input that panics ends the service.
func New(ctx context.Context, j *daybook.Journal, def daybook.Definition, opts Options) (*Server, error) {
	s, err := prepare(ctx, j, def, opts)
	if err != nil {
		return nil, err
	}
	s.start()
	return s, nil
}

func prepare(ctx context.Context, j journal, def daybook.Definition, opts Options) (*Server, error) {
	if opts.Node != nil && opts.Node.Reader() != j.Reader() {
		return nil, errors.New("the server's Node is not that of its journal")
	}
	if opts.MaxConnections < 0 {
		return nil, errors.New("the server's MaxConnections cannot be negative")
	}
	ctx = link.AllowStale(ctx) // an operator needs the server most when there is no majority
	info, err := j.Reader().Info(ctx)
	if err != nil {
		return nil, err
	}
	if info.Machine != def.Name {
		return nil, fmt.Errorf("%w: it is of %q, and the server was given %q", daybook.ErrWrongMachine, info.Machine, def.Name)
	}
	if opts.Service.EventJSON != nil {
		def.EventJSON = opts.Service.EventJSON
	}
	opts.Program = cmp.Or(opts.Program, def.Name)
	connections := cmp.Or(opts.MaxConnections, MaxConnections)
	s := &Server{
		journal: j, reader: j.Reader(), info: info, def: recordjson.GuardAll(def),
		opts: opts, log: cmp.Or(opts.Logger, slog.Default()), timeouts: usualTimeouts, maxListed: maxListed,

		waiting:     quota.New(maxWaiting, "too many inputs are waiting"),
		receiving:   quota.New(maxBuffered, "too many large requests are arriving"),
		sending:     quota.New(maxBuffered, "too many large answers are on their way"),
		streams:     quota.New(min(maxStreams, connections/2), "too many streams are open"),
		decoders:    quota.NewTurns(maxDecoders, "too many requests are waiting to read history"),
		repeaters:   quota.NewTurns(maxRepeaters, "too many repeats are waiting for their first answers"),
		viewers:     quota.NewTurns(maxViewers, "too many requests are waiting to read the machine"),
		surveyors:   quota.NewTurns(1, "too many requests are waiting for the status"),
		replayers:   quota.NewTurns(maxReplayers, "too many requests are waiting for a past state"),
		copiers:     quota.NewTurns(maxViewers, "too many requests are waiting to read the machine"),
		pagers:      quota.NewTurns(maxPagers, "too many requests are waiting to read events"),
		sweeps:      quota.New(maxBuffered, "too many answers with many events are on their way"),
		connections: connlimit.New(connections),
		sharing:     quota.New(maxSharing, "too many requests share their connections"),
		catchingUp:  make(chan struct{}, maxCatchingUp),
	}
	s.keyring.Store(&keyring{keys: opts.Keys, replaced: make(chan struct{})})
	if opts.Node != nil {
		s.leaving, s.leave = context.WithCancel(context.Background())
		s.standing, s.background = newStanding(), append(s.background, s.watchMajority)
	}
	if err := s.addRoutes(); err != nil {
		return nil, err
	}
	return s, s.makeTail(ctx)
}

func (s *Server) makeTail(ctx context.Context) error {
	follower := s.opts.Service.Follower
	if follower == nil {
		s.tail = tail.New(s.journal, s.journal.Durable().Event, nil)
		return nil
	}
	return s.journal.View(ctx, func(m daybook.Machine, at daybook.Position) {
		follower.Start(m, at)
		s.tail = tail.New(s.journal, at.Event, func(event daybook.Event) (err error) {
			defer catchPanic(&err)
			return follower.Apply(event)
		})
	})
}

// start runs the background work, which ends with the server or with the journal.
func (s *Server) start() {
	s.running, s.stop = context.WithCancel(context.Background())
	ctx, cancel := context.WithCancel(s.running)
	s.workers.Go(func() {
		defer cancel()
		s.tail.Follow(link.AllowStale(ctx), s.log)
	})
	for _, work := range s.background {
		s.workers.Go(func() { work(ctx) })
	}
}

// Close ends the streams and the server's goroutines, and refuses further inputs. Inputs that are in
// flight still get their answers. Call it before [http.Server.Shutdown], which would wait for the
// streams. It leaves the journal open, and may be called more than once.
func (s *Server) Close() {
	s.stop()
	s.workers.Wait()
}

// Serve answers on listener, with limits on the connections and their time, until ctx is done. It
// then closes the server, answers the inputs in flight and cuts off the clients that dawdle. It is
// called once, and the journal may be closed as soon as ctx is done.
//
// With [Options.Node], it first hands over the lead and drains, and the journal must stay open until it returns.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	defer s.Close()
	s.onLoopback.Store(loopback.Only(listener))
	listener = s.connections.Listener(listener, s.running.Done())
	web := &http.Server{
		Handler:           s,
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
	var serving sync.WaitGroup
	var err error
	serving.Go(func() {
		if s.opts.TLS != nil {
			err = web.ServeTLS(listener, "", "")
		} else {
			err = web.Serve(listener)
		}
		if s.isLeaving() {
			err = nil // drain has closed the listener
		} else {
			s.stop()
		}
	})
	select {
	case <-ctx.Done():
		if s.opts.Node != nil && s.journal.Err() == nil {
			s.drain(listener)
		}
	case <-s.running.Done():
	}
	s.stop()
	s.shutDown(web)
	serving.Wait()
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}

// shutDown gives clients their grace from the moment that no input waits for the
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

// ServeHTTP answers one request. In a server of your own, the limits on connections and on the
// time to receive a request are yours to set. Under a prefix, use [http.StripPrefix].
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header()["X-Content-Type-Options"] = noSniff
	if s.isLeaving() {
		w.Header().Set("Connection", "close") // which under HTTP/2 is a GOAWAY
	}
	c, err := s.identify(r)
	if r.ProtoMajor == 2 && (err != nil || s.inputRouteOf(r) == nil) {
		s.multiplexed(w, r, c, func() { s.dispatch(w, r, c, err) })
	} else {
		s.dispatch(w, r, c, err)
	}
}

// inputRouteOf returns nil unless the request submits inputs.
func (s *Server) inputRouteOf(r *http.Request) *inputRoute {
	if r.Method != http.MethodPost {
		return nil
	}
	return s.inputRoutes[r.URL.Path]
}

// dispatch takes what [Server.identify] returned.
func (s *Server) dispatch(w http.ResponseWriter, r *http.Request, c caller, err error) {
	switch inputs := s.inputRouteOf(r); {
	case err != nil:
		s.fail(w, r, caller{}, err)
	case isAPI(r) && s.connections.Crowded():
		w.Header().Set("Connection", "close")
		s.fail(w, r, caller{}, errConnections)
	case !isAPI(r) && r.Method == http.MethodGet && r.ProtoMajor == 1 && r.ContentLength != 0:
		s.fail(w, r, caller{}, errNeedlessBody)
	case inputs != nil:
		s.postInputs(w, r, c, inputs)
	default:
		r = r.WithContext(context.WithValue(r.Context(), callerKey{}, c))
		if isAPI(r) {
			w.Header().Set("Cache-Control", "no-store")
			// Every body is JSON, whatever `curl -d` calls it.
			r.Header.Set("Content-Type", jsonType)
		}
		s.mux.ServeHTTP(w, r)
	}
}

const jsonType = "application/json"

// These header values are shared, to spare each input an allocation.
var (
	noSniff     = []string{"nosniff"}
	jsonContent = []string{jsonType}
)
