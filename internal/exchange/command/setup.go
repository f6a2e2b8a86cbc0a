package command

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/spf13/pflag"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/command"
	"github.com/daybook/daybook/internal/exchange"
)

// addSetupFlags adds the flags for a new journal's setup. The result's fields stay
// zero unless they are given.
func addSetupFlags(flags *pflag.FlagSet) *exchange.Setup {
	asked, usual := new(exchange.Setup), exchange.DefaultSetup()
	flags.Var(command.Number(&asked.IDWindow, 1, math.MaxInt), "id-window",
		fmt.Sprintf("in a new journal, how many of the last orders keep their ids taken (default %d)", usual.IDWindow))
	flags.Var(command.Number(&asked.MaxOpenOrders, 1, math.MaxInt), "max-open-orders",
		fmt.Sprintf("in a new journal, how many orders may be open (default %d)", usual.MaxOpenOrders))
	command.MarkSettings(flags, "id-window", "max-open-orders")
	return asked
}

// complete takes what asked leaves open from base.
func complete(asked, base exchange.Setup) exchange.Setup {
	return exchange.Setup{
		Rules:         cmp.Or(asked.Rules, base.Rules),
		IDWindow:      cmp.Or(asked.IDWindow, base.IDWindow),
		MaxOpenOrders: cmp.Or(asked.MaxOpenOrders, base.MaxOpenOrders),
	}
}

// checkAgrees refuses what is asked for if it contradicts the setup that owner has.
func checkAgrees(asked, has exchange.Setup, owner string) error {
	switch want := complete(asked, has); {
	case want.IDWindow != has.IDWindow:
		return command.Usagef("%s has an id window of %d, and this run asks for %d", owner, has.IDWindow, want.IDWindow)
	case want.MaxOpenOrders != has.MaxOpenOrders:
		return command.Usagef("%s allows %d open orders, and this run asks for %d", owner, has.MaxOpenOrders, want.MaxOpenOrders)
	}
	return nil
}

// checkSetupBeforeOpen is checkSetup for a run that, with --resume, would take the journal over
// from its writer only to be refused.
func checkSetupBeforeOpen(ctx context.Context, app *command.App, write *command.WriteFlags, asked exchange.Setup) error {
	if asked == (exchange.Setup{}) {
		return nil
	}
	reader, err := write.ExistingJournal(ctx, app)
	if reader == nil {
		return err
	}
	// Open explains a journal that cannot be read, or is another machine's.
	if info, err := reader.Info(ctx); err == nil && info.Machine == app.Definition.Name {
		return checkSetup(ctx, reader, asked, app.Dir)
	}
	return nil
}

// checkSetup refuses what is asked for if the journal in dir was made otherwise.
func checkSetup(ctx context.Context, reader *daybook.Reader, asked exchange.Setup, dir string) error {
	info, err := reader.Info(ctx)
	if err != nil {
		return err
	}
	has, err := exchange.DecodeSetup(info.Setup)
	if err != nil {
		return err
	}
	return command.Advise(checkAgrees(asked, has, "the journal in "+dir),
		"A journal's setup never changes: leave the setting out, or use a new journal.")
}
