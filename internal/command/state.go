package command

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/recordjson"
)

func newState(app *App) *cobra.Command {
	var at daybook.Moment
	cmd := &cobra.Command{
		Use:   "state",
		Short: "Show the machine's state, now or at any moment of its history",
		Long: `Show the machine's state after the last input, or with --at after an earlier one. At a time,
that is the state before the first input that is later. It replays from the nearest snapshot,
and may run beside a writer.`,
		Args: Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			state, err := stateAt(cmd.Context(), app, at)
			if err != nil {
				return err
			}
			app.warn(state.Warnings)
			shown, err := recordjson.State(app.Definition, state.Machine)
			if err != nil {
				return err
			}
			return app.Print(stateResult{state.Input, state.Time, shown})
		},
	}
	cmd.Flags().Var(value[daybook.Moment]{&at, "SEQ|TIME", daybook.ParseMoment}, "at", "the seq of an input, or a time such as 2026-03-03T17:00:00Z (default: the last input)")
	return AllowBucket(cmd)
}

func stateAt(ctx context.Context, app *App, at daybook.Moment) (daybook.State, error) {
	reader, err := app.OpenReader(ctx)
	if err != nil {
		return daybook.State{}, err
	}
	defer app.Progress("replaying", 0).End()
	return reader.StateAt(ctx, app.Definition, at)
}

type stateResult struct {
	Input uint64          `json:"input"`
	Time  time.Time       `json:"time"`
	State json.RawMessage `json:"state"`
}

func (r stateResult) WriteText(w io.Writer) {
	var indented bytes.Buffer
	_ = json.Indent(&indented, r.State, "", "  ") // it has been checked
	fmt.Fprintf(w, "after input %s, of %s\n%s\n", Count(r.Input), r.Time.Format(time.RFC3339Nano), indented.Bytes())
}
