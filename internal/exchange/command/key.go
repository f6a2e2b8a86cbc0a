package command

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/internal/command"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/exchange/keys"
)

func newKey(app *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "key",
		Short: "Make a token for a trader, an operator or Prometheus",
		Long: `Make a token for a trader, an operator or Prometheus.

The token goes to standard error, and is stored nowhere. Its entry for the file
that serve --keys reads goes to standard output, and holds only a hash.`,
		Example: "  daybook key --account A >> keys.toml\n  daybook key --operator >> keys.toml\n  daybook key --metrics >> keys.toml 2> metrics.token",
		Args:    command.Args(),
	}
	name := cmd.Flags().String("account", "", "make a trader's key for this `ACCOUNT`")
	operator := cmd.Flags().Bool("operator", false, "make an operator's key, which may do everything")
	metrics := cmd.Flags().Bool("metrics", false, "make a key that may only read /metrics")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		trader := cmd.Flags().Changed("account")
		if trader == (*operator || *metrics) || *operator && *metrics {
			return command.Usagef("give one of --account ACCOUNT, --operator and --metrics")
		}
		var account exchange.Name
		if trader {
			if account, err = exchange.ParseName(*name); err != nil {
				return command.Usagef("the account %q %w", *name, err)
			}
		}
		token, key := keys.New(account)
		if *metrics {
			token, key = keys.NewForMetrics()
		}
		if err := app.Print(keyResult{key}); err != nil {
			return err
		}
		// It stands alone, so that a script can take all of standard error.
		_, err = fmt.Fprintln(cmd.ErrOrStderr(), token)
		return err
	}
	return cmd
}

type keyResult struct{ keys.Key }

func (r keyResult) WriteText(w io.Writer) { fmt.Fprint(w, r.TOML()) }
