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
	"sync"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/spf13/cobra"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/command"
	"github.com/daybook/daybook/internal/keys"
	"github.com/daybook/daybook/internal/recordjson"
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
	// Run works beside the server, at most until ctx is done.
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
certificate again.`,
		Example: "  " + app.Name() + " serve --listen :8443 --keys keys.toml --tls-cert cert.pem --tls-key key.pem",
		Args:    command.Args(),
	}
	flags := cmd.Flags()
	s := &service{
		app: app, cmd: cmd, machine: m, door: addDoorFlags(flags, m.keyRules(app)),
		write: command.AddWriteFlags(flags), kafka: addKafkaFlags(flags),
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

// A service is one run of serve.
type service struct {
	app   *command.App
	cmd   *cobra.Command
	log   *slog.Logger
	door  *door
	write *command.WriteFlags
	kafka *kafkaFlags

	machine   Machine
	extension Extension

	metrics *metrics.Metrics
	// publishing is nil without --kafka.
	publishing     *kafka.Options
	maxConnections int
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
	if err := s.door.read(); err != nil {
		return err
	}
	listener, url, err := s.door.listen()
	if err != nil {
		return err
	}
	defer listener.Close()
	if s.maxConnections, err = connectionLimit(s.write.Options(s.app).KeepSnapshots, s.publishing != nil, s.log); err != nil {
		return err
	}

	limitMemory()
	s.metrics = metrics.New()
	defer s.metrics.Close()
	journal, err := s.open(ctx)
	if err == nil {
		err = s.serve(ctx, journal, listener, url)
		err = cmp.Or(journal.Close(), err)
		if err == nil {
			err = s.extension.AfterClose(context.WithoutCancel(ctx), journal)
		}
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
	journal, err := daybook.Open(ctx, s.app.Dir, s.app.Definition, opts)
	if err != nil {
		return nil, err
	}
	if err := s.extension.AfterOpen(ctx, journal); err != nil {
		return nil, errors.Join(err, journal.Close())
	}
	s.metrics.Watch(journal)
	at := journal.Durable()
	s.log.Info("opened the journal", "dir", s.app.Dir, "inputs", at.Input, "events", at.Event,
		"replayed", journal.Recovery().Replayed, "took", time.Since(began).Round(time.Millisecond))
	return journal, nil
}

// serve returns when everything that it started has ended.
func (s *service) serve(signalled context.Context, journal *daybook.Journal, listener net.Listener, url string) error {
	opts := server.Options{
		Service: s.machine.Service, Keys: s.door.serverKeys(), TLS: s.door.tls(), MaxConnections: s.maxConnections,
		Metrics: s.metrics.Handler(), Program: s.app.Name(), Dir: s.app.Dir, Version: s.cmd.Root().Version, Logger: s.log,
	}
	publisher, err := s.newPublisher(signalled, journal)
	if err != nil {
		return err
	}
	if publisher != nil {
		opts.Failure = publisher.Failure
	}
	srv, err := server.New(signalled, journal, s.app.Definition, opts)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(signalled)
	defer stop()
	var workers, publishing sync.WaitGroup
	if publisher != nil {
		// One that gives up says so in the log, the status and the metrics, and the service goes on.
		publishing.Go(func() { _ = publisher.Run(ctx) })
	}
	s.door.watch(ctx, &workers, srv, s.log)
	var errServe error
	workers.Go(func() {
		defer stop()
		errServe = srv.Serve(ctx, listener)
	})
	workers.Go(func() { s.extension.Run(ctx, journal) })

	s.log.Info("listening", "url", url, "version", s.cmd.Root().Version)
	if err := s.app.Print(listening{url}); err != nil {
		s.log.Warn("cannot write to standard output", "error", err)
	}
	select {
	case <-ctx.Done():
		s.log.Info("shutting down")
	case <-journal.Done():
		select {
		case <-time.After(linger):
		case <-ctx.Done():
		}
	}
	// The snapshot is written while the last clients take their answers.
	stop()
	publishing.Wait()
	err = journal.Close()
	workers.Wait()
	return cmp.Or(err, errServe)
}

// newPublisher returns nil without --kafka.
func (s *service) newPublisher(ctx context.Context, journal *daybook.Journal) (*kafka.Publisher, error) {
	if s.publishing == nil {
		if seq, err := journal.Reader().Cursor(ctx, "kafka"); err == nil {
			s.log.Warn("without --kafka nothing moves the cursor kafka, which keeps later events live: drop it if Kafka is gone for good", "seq", seq)
		}
		return nil, nil
	}
	s.publishing.Key = s.machine.KafkaKey
	s.publishing.Value = func(dst []byte, event daybook.Event) ([]byte, error) {
		return recordjson.AppendEvent(dst, &event, s.app.Definition.EventJSON), nil
	}
	s.publishing.Logger, s.publishing.Observer = s.log, s.metrics.Observer()
	publisher, err := kafka.New(ctx, journal.Reader(), *s.publishing)
	if err == nil {
		s.metrics.WatchTask(kafka.Task, publisher.Err)
	}
	return publisher, err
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
