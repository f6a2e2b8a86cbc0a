package command

import (
	"context"
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/snapshot/archived"
)

func newSnapshots(app *App) *cobra.Command {
	var fill bool
	opts := daybook.FillOptions{SnapshotShare: archived.DefaultShare}
	cmd := &cobra.Command{
		Use:   "snapshots",
		Short: "List the archived snapshots, or with --fill add those that are lacking",
		Long: `List the archived snapshots, from which state and check begin their replays. A writer makes
them by itself. For history that has none, --fill replays the archives once and adds them.
It may run beside a writer, whose next upload takes them to the bucket.`,
		Args: Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case fill && app.InBucket():
				return Usagef("--fill adds files to the journal's folder, and --dir names a bucket")
			case fill && opts.SnapshotShare == 0:
				return Usagef("--snapshot-share 0 leaves no room for any snapshot")
			}
			reader, err := app.OpenReader(cmd.Context())
			if err != nil {
				return err
			}
			if fill {
				report, err := fillSnapshots(cmd.Context(), app, reader, opts)
				if err != nil {
					return err
				}
				return app.Print(fillResult(report))
			}
			list, err := reader.ArchivedSnapshots(cmd.Context())
			if err != nil {
				return err
			}
			return app.Print(snapshotList{list})
		},
	}
	cmd.Flags().BoolVar(&fill, "fill", false, "replay the archives, and add a snapshot wherever there is room for one")
	cmd.Flags().Var(Number(&opts.SnapshotShare, 0, 100), "snapshot-share", "with --fill, the percentage that archived snapshots may add to the archives")
	MarkSettings(cmd.Flags(), "snapshot-share")
	return AllowBucket(cmd)
}

func fillSnapshots(ctx context.Context, app *App, reader *daybook.Reader, opts daybook.FillOptions) (daybook.FillReport, error) {
	defer app.Progress("replaying", 0).End()
	return reader.FillSnapshots(ctx, app.Definition, opts)
}

type fillResult daybook.FillReport

func (r fillResult) WriteText(w io.Writer) {
	switch {
	case r.Inputs == 0:
		fmt.Fprintln(w, "Added nothing, since no segment is archived yet.")
	case r.Snapshots == 0:
		fmt.Fprintf(w, "Replayed %s, and found no room for another snapshot within --snapshot-share.\n", Plural(r.Inputs, "input"))
	default:
		fmt.Fprintf(w, "Replayed %s, and archived %s in %s.\n", Plural(r.Inputs, "input"), Plural(r.Snapshots, "snapshot"), Size(r.StoredBytes))
	}
}

type snapshotList struct {
	Snapshots []daybook.ArchivedSnapshot `json:"archived_snapshots"`
}

func (l snapshotList) WriteText(w io.Writer) {
	if len(l.Snapshots) == 0 {
		fmt.Fprintln(w, "There is no archived snapshot. `snapshots --fill` adds them to archived history.")
		return
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "INPUT\tEVENT\tINPUT TIME\tWHERE\tSTORED")
	for _, s := range l.Snapshots {
		fmt.Fprintf(table, "%d\t%d\t%s\t%s\t%s\n", s.InputSeq, s.EventSeq, s.InputTime.Format(time.RFC3339), s.Where, Size(s.StoredBytes))
	}
	table.Flush()
}
