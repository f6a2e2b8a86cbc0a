package serve

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/internal/command"
	"github.com/daybook/daybook/internal/keys"
)

func (m Machine) newKey(app *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "key",
		Short: "Make a token for an account, an operator or Prometheus",
		Long: `Make a token for an account, an operator or Prometheus.

The token goes to standard error, and is stored nowhere. Its entry for the file
that serve --keys reads goes to standard output, and holds only a hash.`,
		Example: fmt.Sprintf("  %[1]s key --account A >> keys.toml\n  %[1]s key --operator >> keys.toml\n  %[1]s key --metrics >> keys.toml 2> metrics.token", app.Name()),
		Args:    command.Args(),
	}
	name := cmd.Flags().String("account", "", "make a key for this `ACCOUNT`")
	operator := cmd.Flags().Bool("operator", false, "make an operator's key, which may do everything")
	metrics := cmd.Flags().Bool("metrics", false, "make a key that may only read /metrics")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		forAccount := cmd.Flags().Changed("account")
		if forAccount == (*operator || *metrics) || *operator && *metrics {
			return command.Usagef("give one of --account ACCOUNT, --operator and --metrics")
		}
		if err := m.keyRules(app).CheckAccount(*name); forAccount && err != nil {
			return command.Usagef("%w", err)
		}
		token, key := keys.New(*name)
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
