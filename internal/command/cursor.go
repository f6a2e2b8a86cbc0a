package command

import (
	"context"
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
archived until it moves or is dropped. Both commands work beside a running writer.
In a cluster, they call any running node with --url.`,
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

// A cursorStore is where the commands change cursors: a [*daybook.Reader], or a running server.
type cursorStore interface {
	Cursor(ctx context.Context, name string) (uint64, error)
	SetCursor(ctx context.Context, name string, seq uint64) error
	DropCursor(ctx context.Context, name string) error
}

// onCursors completes a command that works on the folder, or with --url through a server. That is no
// setting, since a forgotten variable would then change another journal than --dir names.
func (a *App) onCursors(cmd *cobra.Command, run func(ctx context.Context, cursors cursorStore, args []string) error) *cobra.Command {
	server := addServerFlags(cmd.Flags(), "", "make the change through the server at this `URL`, as a cluster requires")
	cmd.ValidArgsFunction = a.completeCursor
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch flags := cmd.Flags(); {
		case flags.Changed("url") && flags.Changed("dir"):
			return Usagef("give either --url or --dir")
		case flags.Changed("url"):
			return run(cmd.Context(), servedCursors{server}, args)
		}
		reader, err := a.OpenReader(cmd.Context())
		if err != nil {
			return err
		}
		return run(cmd.Context(), reader, args)
	}
	return cmd
}

func newCursorSet(app *App) *cobra.Command {
	var seq uint64
	return app.onCursors(&cobra.Command{
		Use:   "set NAME SEQ",
		Short: "Keep the events after SEQ live",
		Args: cobra.MatchAll(Args("NAME", "SEQ"), func(_ *cobra.Command, args []string) (err error) {
			if seq, err = parseNumber[uint64](args[1], 0, math.MaxUint64); err != nil {
				return Usagef("invalid seq %q: %w", args[1], err)
			}
			return nil
		}),
	}, func(ctx context.Context, cursors cursorStore, args []string) error {
		if err := cursors.SetCursor(ctx, args[0], seq); err != nil {
			return err
		}
		return app.Print(cursorSet{Cursor: args[0], Seq: seq})
	})
}

type cursorSet struct {
	Cursor string `json:"cursor"`
	Seq    uint64 `json:"seq"`
}

func (r cursorSet) WriteText(w io.Writer) {
	fmt.Fprintf(w, "The cursor %s stands at event %s.\n", r.Cursor, Count(r.Seq))
}

func newCursorDrop(app *App) *cobra.Command {
	return app.onCursors(&cobra.Command{
		Use:   "drop NAME",
		Short: "Delete a cursor, which releases what it held",
		Args:  Args("NAME"),
	}, func(ctx context.Context, cursors cursorStore, args []string) error {
		result := cursorDropped{Dropped: args[0]}
		// A damaged cursor can be dropped too.
		if seq, err := cursors.Cursor(ctx, args[0]); err == nil {
			result.Seq = &seq
		}
		if err := cursors.DropCursor(ctx, args[0]); err != nil {
			return err
		}
		return app.Print(result)
	})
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
