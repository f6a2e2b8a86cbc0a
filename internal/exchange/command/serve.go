package command

import (
	"context"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/command"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/exchange/server"
	"github.com/daybook/daybook/internal/serve"
)

// serveCommands returns serve and key.
func serveCommands() []command.Constructor {
	return serve.Machine{Service: server.Service(), KafkaKey: appendSymbol, Extend: extendServe}.Commands()
}

func appendSymbol(dst []byte, event daybook.Event) ([]byte, error) {
	ev, err := exchange.DecodeEvent(event.Data)
	return append(dst, ev.Symbol.String()...), err
}

// A serveExtension adds the exchange's setup and the simulated market to serve.
type serveExtension struct {
	app    *command.App
	flags  *pflag.FlagSet
	write  *command.WriteFlags
	setup  *exchange.Setup
	market *market
}

func extendServe(app *command.App, cmd *cobra.Command, write *command.WriteFlags) serve.Extension {
	cmd.Example = "  daybook serve --simulate\n" + cmd.Example
	flags := cmd.Flags()
	return &serveExtension{app: app, flags: flags, write: write, setup: addSetupFlags(flags), market: addMarketFlags(flags)}
}

func (s *serveExtension) Check() error {
	if err := complete(*s.setup, exchange.DefaultSetup()).Validate(); err != nil {
		return command.Usagef("%w", err)
	}
	return nil
}

func (s *serveExtension) BeforeOpen(ctx context.Context, opts *daybook.Options) error {
	if err := s.market.checkJournal(ctx, s.app, s.write); err != nil {
		return err
	}
	opts.Setup = complete(*s.setup, exchange.DefaultSetup()).Append(nil)
	s.market.quicken(s.flags, opts)
	return checkSetupBeforeOpen(ctx, s.app, s.write, *s.setup)
}

func (s *serveExtension) AfterOpen(ctx context.Context, journal *daybook.Journal) error {
	if err := checkSetup(ctx, journal.Reader(), *s.setup, s.app.Dir); err != nil {
		return err
	}
	return s.market.markJournal(ctx, journal, s.app.Dir, serve.IsNode(s.flags))
}

func (s *serveExtension) Run(ctx context.Context, journal *daybook.Journal) {
	if !s.market.on {
		return
	}
	var err error
	if serve.IsNode(s.flags) {
		err = s.market.runAsLeader(ctx, journal, s.app.Dir)
	} else {
		err = s.market.run(ctx, journal)
	}
	if ctx.Err() == nil && journal.Err() == nil {
		s.app.Logger.Error("the simulated market has stopped", "error", err)
	}
}

// AfterClose ends the simulation, since the next writer may be a program that knows nothing of the mark.
func (s *serveExtension) AfterClose(ctx context.Context, journal *daybook.Journal) error {
	if !s.market.on {
		return nil
	}
	return endSimulation(ctx, journal, s.app.Dir)
}
