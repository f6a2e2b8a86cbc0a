package command

import (
	"fmt"
	"io"
	"math"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/internal/cursor"
	"github.com/daybook/daybook/internal/vfs"
)

func newCursor(app *App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cursor",
		Short: "Set or drop a reader's position in the event log",
		Long: `A cursor says that a reader is done with the events up to a seq. Later ones are not
archived until it moves or is dropped. Both commands work beside a running writer.`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return Usagef("say `cursor set NAME SEQ` or `cursor drop NAME`")
		},
	}
	cmd.AddCommand(newCursorSet(app), newCursorDrop(app))
	return cmd
}

// completeCursor offers the journal's cursors as a first argument. A shell has no place
// for an error, so after one it offers nothing.
func (a *App) completeCursor(cmd *cobra.Command, args []string, _ string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
	if len(args) == 0 && applySettings(cmd) == nil {
		cursors, _ := cursor.Folder{FS: vfs.OS, Dir: a.Dir}.List()
		for _, c := range cursors {
			names = append(names, c.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func newCursorSet(app *App) *cobra.Command {
	return &cobra.Command{
		Use:   "set NAME SEQ",
		Short: "Keep the events after SEQ live",
		Args:  Args("NAME", "SEQ"),

		ValidArgsFunction: app.completeCursor,
		RunE: func(cmd *cobra.Command, args []string) error {
			name := args[0]
			seq, err := parseNumber[uint64](args[1], 0, math.MaxUint64)
			if err != nil {
				return Usagef("invalid seq %q: %w", args[1], err)
			}
			reader, err := app.OpenReader(cmd.Context())
			if err != nil {
				return err
			}
			if err := reader.SetCursor(cmd.Context(), name, seq); err != nil {
				return err
			}
			return app.Print(cursorSet{Cursor: name, Seq: seq})
		},
	}
}

type cursorSet struct {
	Cursor string `json:"cursor"`
	Seq    uint64 `json:"seq"`
}

func (r cursorSet) WriteText(w io.Writer) {
	fmt.Fprintf(w, "The cursor %s stands at event %s.\n", r.Cursor, Count(r.Seq))
}

func newCursorDrop(app *App) *cobra.Command {
	return &cobra.Command{
		Use:   "drop NAME",
		Short: "Delete a cursor, which releases what it held",
		Args:  Args("NAME"),

		ValidArgsFunction: app.completeCursor,
		RunE: func(cmd *cobra.Command, args []string) error {
			reader, err := app.OpenReader(cmd.Context())
			if err != nil {
				return err
			}
			result := cursorDropped{Dropped: args[0]}
			// A damaged cursor can be dropped too.
			if seq, err := reader.Cursor(cmd.Context(), args[0]); err == nil {
				result.Seq = &seq
			}
			if err := reader.DropCursor(cmd.Context(), args[0]); err != nil {
				return err
			}
			return app.Print(result)
		},
	}
}

type cursorDropped struct {
	Dropped string `json:"dropped"`
	// Seq lets the drop be undone.
	Seq *uint64 `json:"seq,omitempty"`
}

func (r cursorDropped) WriteText(w io.Writer) {
	stood := ""
	if r.Seq != nil {
		stood = fmt.Sprintf(", which stood at event %d", *r.Seq)
	}
	fmt.Fprintf(w, "Dropped the cursor %s%s.\n", r.Dropped, stood)
}
