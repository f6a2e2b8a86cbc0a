package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/command"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/exchange/server"
	"github.com/daybook/daybook/kafka"
	"github.com/daybook/daybook/metrics"
)

// linger is how long the service stays up after its journal has stopped, so that
// clients and probes are told so, and do not merely lose their connections.
const linger = time.Second

func newServe(app *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the exchange over HTTP",
		Long: `Run the exchange over HTTP. A missing journal is created.

/ is the console, and /openapi.json describes the API. SIGTERM or Ctrl-C answers
the commands in flight, takes a snapshot and exits. SIGHUP reads the keys and the
certificate again.`,
		Example: "  daybook serve --simulate\n  daybook serve --listen :8443 --keys keys.toml --tls-cert cert.pem --tls-key key.pem",
		Args:    command.Args(),
	}
	flags := cmd.Flags()
	s := &service{
		app: app, cmd: cmd, door: addDoorFlags(flags), market: addMarketFlags(flags),
		write: command.AddWriteFlags(flags), setup: addSetupFlags(flags), kafka: addKafkaFlags(flags),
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
	app    *command.App
	cmd    *cobra.Command
	log    *slog.Logger
	door   *door
	market *market
	write  *command.WriteFlags
	setup  *exchange.Setup
	kafka  *kafkaFlags

	metrics *metrics.Metrics
	// publishing is nil without --kafka.
	publishing     *kafka.Options
	maxConnections int
}

// run checks all that it can before it opens the journal, which may create one.
func (s *service) run(ctx context.Context) (err error) {
	if err := complete(*s.setup, exchange.DefaultSetup()).Validate(); err != nil {
		return command.Usagef("%w", err)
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

	s.metrics = metrics.New()
	defer s.metrics.Close()
	journal, err := s.open(ctx)
	if err == nil {
		err = s.serve(ctx, journal, listener, url)
		err = cmp.Or(journal.Close(), err)
		if err == nil && s.market.on {
			// The next writer may be a program that knows nothing of the mark.
			err = endSimulation(context.WithoutCancel(ctx), journal, s.app.Dir)
		}
	}
	if errors.Is(err, daybook.ErrStopped) {
		s.log.Error("exiting, because the journal has stopped", "error", err)
		if errors.Is(err, daybook.ErrReplaced) {
			return err // package command has the advice for that
		}
		return command.Advise(err, "Every command that was acknowledged is durable. Fix the cause and start again.")
	}
	if err != nil && (ctx.Err() == nil || !errors.Is(err, context.Canceled)) {
		return err
	}
	s.log.Info("stopped")
	return nil
}

func (s *service) open(ctx context.Context) (*daybook.Journal, error) {
	began := time.Now()
	if err := s.market.checkJournal(ctx, s.app, s.write); err != nil {
		return nil, err
	}
	if err := checkSetupBeforeOpen(ctx, s.app, s.write, *s.setup); err != nil {
		return nil, err
	}
	opts := s.write.Options(s.app)
	opts.Setup = complete(*s.setup, exchange.DefaultSetup()).Append(nil)
	opts.Observer = s.metrics.Observer()
	s.market.quicken(s.cmd.Flags(), &opts)
	journal, err := daybook.Open(ctx, s.app.Dir, s.app.Definition, opts)
	if err != nil {
		return nil, err
	}
	if err := checkSetup(ctx, journal.Reader(), *s.setup, s.app.Dir); err != nil {
		return nil, errors.Join(err, journal.Close())
	}
	if err := s.market.markJournal(ctx, journal, s.app.Dir); err != nil {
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
		Keys: s.door.keys, TLS: s.door.tls(), MaxConnections: s.maxConnections,
		Metrics: s.metrics.Handler(), Version: s.cmd.Root().Version, Logger: s.log,
	}
	publisher, err := s.newPublisher(signalled, journal)
	if err != nil {
		return err
	}
	if publisher != nil {
		opts.Failure = publisher.Failure
	}
	srv, err := server.New(signalled, journal, opts)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(signalled)
	defer stop()
	var workers, publishing sync.WaitGroup
	if publisher != nil {
		// One that gives up says so in the log, the status and the metrics, and trading goes on.
		publishing.Go(func() { _ = publisher.Run(ctx) })
	}
	s.door.watch(ctx, &workers, srv, s.log)
	var errServe error
	workers.Go(func() {
		defer stop()
		errServe = srv.Serve(ctx, listener)
	})
	if s.market.on {
		workers.Go(func() {
			if err := s.market.run(ctx, journal); ctx.Err() == nil && journal.Err() == nil {
				s.log.Error("the simulated market has stopped", "error", err)
			}
		})
	}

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
	s.publishing.Logger, s.publishing.Observer = s.log, s.metrics.Observer()
	publisher, err := kafka.New(ctx, journal.Reader(), *s.publishing)
	if err == nil {
		s.metrics.WatchTask(kafka.Task, publisher.Err)
	}
	return publisher, err
}

type listening struct {
	URL string `json:"url"`
}

func (l listening) WriteText(w io.Writer) { fmt.Fprintln(w, "listening on", l.URL) }
