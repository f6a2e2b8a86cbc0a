package command

import (
	"bufio"
	"cmp"
	"math"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/internal/command"
	"github.com/daybook/daybook/internal/exchange/simulate"
)

func newSimulate(app *command.App) *cobra.Command {
	commands, seed := 100_000, uint64(1)
	cmd := &cobra.Command{
		Use:     "simulate",
		Short:   "Print a simulated market as JSON Lines, for load",
		Example: "  daybook simulate --commands 1000000 --seed 7 | daybook load -",
		Args:    command.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, out := cmd.Context(), bufio.NewWriterSize(app.Stdout, 64<<10)
			var line []byte
			for c, at := range simulate.Market(seed, commands) {
				line = append(c.AppendJSONAt(line[:0], at), '\n')
				if _, err := out.Write(line); err != nil || ctx.Err() != nil {
					break // Flush repeats the error
				}
			}
			return cmp.Or(out.Flush(), ctx.Err())
		},
	}
	cmd.Flags().Var(command.Number(&commands, 0, math.MaxInt), "commands", "how many commands to print")
	cmd.Flags().Var(command.Number(&seed, 0, math.MaxUint64), "seed", "the same seed gives the same market")
	return cmd
}
