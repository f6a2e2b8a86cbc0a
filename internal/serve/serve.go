// Package serve is the commands serve and key, for any machine.
package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/spf13/cobra"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/cluster"
	"github.com/daybook/daybook/internal/command"
	"github.com/daybook/daybook/internal/keys"
	"github.com/daybook/daybook/internal/link"
	"github.com/daybook/daybook/kafka"
	"github.com/daybook/daybook/metrics"
	"github.com/daybook/daybook/server"
)

// linger is how long the service stays up after its journal has stopped, so that
// clients and probes are told so, and do not merely lose their connections.
const linger = time.Second

// A Machine is what a program adds to the two commands. The zero value serves operators only.
type Machine struct {
	Service server.Service
	// KafkaKey is [kafka.Options.Key].
	KafkaKey func(dst []byte, event daybook.Event) ([]byte, error)
	// Setup is a new journal's, unless --setup gives another.
	Setup []byte
	// Extend, if set, adds the program's own flags to serve, and takes over the setup.
	Extend func(*command.App, *cobra.Command, *command.WriteFlags) Extension
}

// An Extension takes part in a run of serve. Its methods are called in this order.
type Extension interface {
	// Check refuses bad flags, before anything else is done.
	Check() error
	// BeforeOpen completes the options, or refuses the journal before anything is written to it.
	BeforeOpen(ctx context.Context, opts *daybook.Options) error
	// AfterOpen may still refuse the journal, which is then closed.
	AfterOpen(ctx context.Context, journal *daybook.Journal) error
	// Run works beside the server, at most until ctx is done. In a cluster it is called each time that this node begins to lead.
	Run(ctx context.Context, journal *daybook.Journal)
	// AfterClose follows a run that has ended well.
	AfterClose(ctx context.Context, journal *daybook.Journal) error
}

// Commands returns serve and key.
func (m Machine) Commands() []command.Constructor {
	return []command.Constructor{m.newServe, command.WithoutJournal(m.newKey)}
}

func (m Machine) keyRules(app *command.App) keys.Rules {
	return keys.Rules{Program: app.Name(), Account: m.Service.CheckAccount}
}

func (m Machine) newServe(app *command.App) *cobra.Command {
	short := "Run the machine " + app.Definition.Name + " over HTTP"
	cmd := &cobra.Command{
		Use:   "serve",
		Short: short,
		Long: short + `. A missing journal is created.

/ is the console, and /openapi.json describes the API. SIGTERM or Ctrl-C answers
the inputs in flight, takes a snapshot and exits. SIGHUP reads the keys and the
certificates again.

With --node and --peers it is one node of a cluster. Empty folders form one once
all the listed peers are up, and SIGTERM hands over the lead first.`,
		Example: "  " + app.Name() + " serve --listen :8443 --keys keys.toml --tls-cert cert.pem --tls-key key.pem\n  " +
			app.Name() + " serve --dir a --node a --peers a=127.0.0.1:7001,b=127.0.0.1:7002,c=127.0.0.1:7003",
		Args: noArgs,
	}
	flags := cmd.Flags()
	s := &service{
		app: app, cmd: cmd, machine: m, door: addDoorFlags(flags, m.keyRules(app)),
		write: command.AddWriteFlags(flags), kafka: addKafkaFlags(flags), peers: addNodeFlags(flags),
	}
	if m.Extend != nil {
		s.extension = m.Extend(app, cmd, s.write)
	} else {
		s.extension = addSetupFlag(app, flags, s.write, m.Setup)
	}
	logs := command.AddLogFlags(flags)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		app.Logger = logs.Logger(cmd.ErrOrStderr())
		s.log = app.Logger
		return s.run(cmd.Context())
	}
	return cmd
}

// noArgs knows what the shell makes of a list of peers with spaces in it.
func noArgs(cmd *cobra.Command, args []string) error {
	if len(args) > 0 && cmd.Flags().Changed("peers") && strings.Contains(args[0], "=") {
		return command.Usagef("unexpected argument %q: write %s, with commas and no spaces", args[0], peersExample)
	}
	return command.Args()(cmd, args)
}

// A service is one run of serve.
type service struct {
	app   *command.App
	cmd   *cobra.Command
	log   *slog.Logger
	door  *door
	write *command.WriteFlags
	kafka *kafkaFlags
	peers *nodeFlags

	machine   Machine
	extension Extension

	metrics *metrics.Metrics
	// publishing is nil without --kafka.
	publishing     *kafka.Options
	publication    publication
	maxConnections int

	// membership is nil without --node, and so is node.
	membership *cluster.Config
	node       *cluster.Node
	waitingFor atomic.Pointer[string]
}

// run checks all that it can before it opens the journal, which may create one.
func (s *service) run(ctx context.Context) (err error) {
	if err := s.extension.Check(); err != nil {
		return err
	}
	if s.publishing, err = s.kafka.options(s.cmd.Flags()); err != nil {
		return err
	}
	s.door.catchHangups()
	if s.membership, err = s.peers.config(s.cmd.Flags()); err != nil {
		return err
	}
	if err := s.door.read(); err != nil {
		return err
	}
	listener, url, err := s.door.listen()
	if err != nil {
		return err
	}
	defer listener.Close()
	if s.maxConnections, err = connectionLimit(s.write.Options(s.app).KeepSnapshots, s.publishing != nil, s.membership != nil, s.log); err != nil {
		return err
	}

	limitMemory()
	s.metrics = metrics.New()
	defer s.metrics.Close()
	watching, stopWatching := context.WithCancel(ctx)
	var watchers sync.WaitGroup
	defer watchers.Wait()
	defer stopWatching()
	s.door.watchCertificates(watching, &watchers, s.peers, s.log)

	opened := func() { s.announce(url) }
	if s.membership != nil {
		s.waitingFor.Store(new("its journal to open"))
		s.membership.Waiting = func(reason string) { s.waitingFor.Store(&reason) }
		opened = s.answerWhileStarting(listener)
		defer opened()
		s.announce(url)
	}
	journal, err := s.open(ctx)
	if err == nil {
		err = s.serve(ctx, journal, listener, opened)
		err = cmp.Or(journal.Close(), err)
		if err == nil {
			err = s.extension.AfterClose(link.AllowStale(context.WithoutCancel(ctx)), journal)
		}
	}
	if errors.Is(err, cluster.ErrRemoved) || errors.Is(err, cluster.ErrOtherCluster) {
		return err // package command has the advice for those
	}
	if errors.Is(err, daybook.ErrStopped) {
		s.log.Error("exiting, because the journal has stopped", "error", err)
		if errors.Is(err, daybook.ErrReplaced) {
			return err // package command has the advice for that
		}
		return command.Advise(err, "Every input that was acknowledged is durable. Fix the cause and start again.")
	}
	if err != nil && (ctx.Err() == nil || !errors.Is(err, context.Canceled)) {
		return err
	}
	s.log.Info("stopped")
	return nil
}

func (s *service) open(ctx context.Context) (*daybook.Journal, error) {
	began := time.Now()
	opts := s.write.Options(s.app)
	opts.Observer, opts.SurvivePanics = s.metrics.Observer(), true
	if err := s.extension.BeforeOpen(ctx, &opts); err != nil {
		return nil, err
	}
	journal, err := s.openAloneOrAsNode(ctx, opts)
	if err != nil {
		return nil, err
	}
	// A node starts on what it has, with or without a majority.
	if err := s.extension.AfterOpen(link.AllowStale(ctx), journal); err != nil {
		return nil, errors.Join(err, journal.Close())
	}
	if s.node != nil {
		s.metrics.WatchNode(s.node)
	} else {
		s.metrics.Watch(journal)
	}
	at := journal.Durable()
	s.log.Info("opened the journal", "dir", s.app.Dir, "inputs", at.Input, "events", at.Event,
		"replayed", journal.Recovery().Replayed, "took", time.Since(began).Round(time.Millisecond))
	return journal, nil
}

func (s *service) openAloneOrAsNode(ctx context.Context, opts daybook.Options) (_ *daybook.Journal, err error) {
	if s.membership == nil {
		return daybook.Open(ctx, s.app.Dir, s.app.Definition, opts)
	}
	if s.node, err = cluster.Open(ctx, s.app.Dir, s.app.Definition, opts, *s.membership); errors.Is(err, syscall.EADDRINUSE) || errors.Is(err, syscall.EADDRNOTAVAIL) {
		return nil, command.Advise(err, "Check --node and this node's address in --peers, which is not that of --listen. Behind NAT or in a container, give --peer-listen.")
	} else if err != nil {
		return nil, err
	}
	return s.node.Journal, nil
}

func (s *service) announce(url string) {
	s.log.Info("listening", "url", url, "version", s.cmd.Root().Version)
	if err := s.app.Print(listening{url}); err != nil {
		s.log.Warn("cannot write to standard output", "error", err)
	}
}

// whileLeading runs work that only one node of a cluster should do.
func (s *service) whileLeading(ctx context.Context, work func(context.Context)) {
	if s.node == nil {
		work(ctx)
	} else {
		s.node.WhileLeading(ctx, work)
	}
}

// serve returns when everything that it started has ended. It calls opened just before it takes the listener.
func (s *service) serve(signalled context.Context, journal *daybook.Journal, listener net.Listener, opened func()) error {
	opts := server.Options{
		Service: s.machine.Service, Keys: s.door.serverKeys(), TLS: s.door.tls(), MaxConnections: s.maxConnections,
		Metrics: s.metrics.Handler(), Program: s.app.Name(), Dir: s.app.Dir, Version: s.cmd.Root().Version, Logger: s.log,
		Failure: s.publication.failure, Node: s.node, Drain: s.peers.drain,
	}
	publish, err := s.preparePublishing(signalled, journal.Reader())
	if err != nil {
		return err
	}
	srv, err := server.New(signalled, journal, s.app.Definition, opts)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(signalled)
	defer stop()
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	defer stopServing()
	var workers, publishing sync.WaitGroup
	publishing.Go(func() { publish(ctx) })
	s.door.watchKeys(ctx, &workers, srv, s.log)
	opened()
	var errServe error
	workers.Go(func() {
		defer stop()
		errServe = srv.Serve(serving, listener)
	})
	workers.Go(func() { s.whileLeading(ctx, func(ctx context.Context) { s.extension.Run(ctx, journal) }) })

	select {
	case <-ctx.Done():
		s.log.Info("shutting down")
	case <-journal.Done():
		select {
		case <-time.After(linger):
		case <-ctx.Done():
		}
	}
	stop()
	if s.node != nil {
		// The cursor is stored before the handover, so the successor repeats little. The node serves until it has drained.
		publishing.Wait()
		stopServing()
		workers.Wait()
	}
	// The snapshot is written while the last clients take their answers.
	stopServing()
	publishing.Wait()
	err = journal.Close()
	workers.Wait()
	return cmp.Or(err, errServe)
}

// limitMemory has the collector keep the heap under nine tenths of the container's memory limit,
// unless the program has a limit already. Outside a container there is none to find.
func limitMemory() {
	if debug.SetMemoryLimit(-1) == math.MaxInt64 {
		_, _ = memlimit.Set()
	}
}

type listening struct {
	URL string `json:"url"`
}

func (l listening) WriteText(w io.Writer) { fmt.Fprintln(w, "listening on", l.URL) }
