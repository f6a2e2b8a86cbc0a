package command

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/timestamp"
)

func newPrune(app *App) *cobra.Command {
	var before point
	cmd := &cobra.Command{
		Use:   "prune --before SEQ|TIME",
		Short: "Plan to delete the oldest history for good, and with --apply do so",
		Long: `Print a plan to delete the history before an input or a time, on the disk and in the bucket.
History would then begin after the newest archived snapshot that covers only such inputs.
A prune never passes a cursor or a kept snapshot, and leaves backups alone.
With --apply it first replays that history, and deletes nothing unless the replay agrees.
It cannot be undone. For a running service or a cluster, give --url.`,
		Args: Args(),
	}
	flags := cmd.Flags()
	flags.Var(value[point]{&before, "SEQ|TIME", parsePoint}, "before", "the first input to keep, or a time such as 2019-01-01T00:00Z")
	apply := flags.Bool("apply", false, "carry the plan out")
	server := addServerFlags(flags, "", "have the service at this `URL` prune, such as http://127.0.0.1:8080")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if !flags.Changed("before") {
			return Usagef("missing --before: give the first input to keep, or a time")
		}
		if flags.Changed("dir") && flags.Changed("url") {
			return Usagef("--dir and --url may name different journals, and a prune cannot be undone: give only one")
		} else if flags.Changed("url") && server.url == "" {
			return Usagef("--url is empty: give the address of the service, or leave it out to prune a folder")
		}
		report, err := prune(cmd.Context(), app, server, daybook.PruneOptions{BeforeSeq: before.seq, BeforeTime: before.time, Apply: *apply})
		if errors.Is(err, daybook.ErrLocked) || errors.Is(err, daybook.ErrMember) {
			return Advise(&statusError{err, exitFailed}, "To have the running service prune, give its address with --url.")
		} else if err != nil {
			return err
		}
		return app.Print(pruneResult(report))
	}
	return cmd
}

// A point is a seq or a time.
type point struct {
	seq  uint64
	time time.Time
}

func parsePoint(text string) (p point, err error) {
	if strings.Trim(text, "0123456789_") == "" {
		p.seq, err = parseNumber[uint64](text, 1, math.MaxInt64)
	} else if p.time, err = timestamp.Parse(text); err != nil {
		err = fmt.Errorf("it is no seq, and %w", err)
	}
	return p, err
}

func prune(ctx context.Context, app *App, server *runningServer, opts daybook.PruneOptions) (report daybook.PruneReport, _ error) {
	if opts.Apply {
		defer app.Progress("replaying and pruning", 0).End()
	}
	if server.url == "" {
		opts.Remote, opts.Logger = app.remote(daybook.Location{}), app.Logger
		return daybook.Prune(ctx, app.Dir, app.Definition, opts)
	}
	body, err := json.Marshal(struct {
		Seq   uint64    `json:"before_seq,omitzero"`
		Time  time.Time `json:"before_time,omitzero"`
		Apply bool      `json:"apply"`
	}{opts.BeforeSeq, opts.BeforeTime, opts.Apply})
	if err == nil {
		body, err = server.call(ctx, request{method: http.MethodPost, path: "/v1/prune", body: body, slow: true})
	}
	if err == nil {
		err = json.Unmarshal(body, &report)
	}
	return report, err
}

type pruneResult daybook.PruneReport

func (r pruneResult) WriteText(w io.Writer) {
	begins := fmt.Sprintf("at input %s and event %s", Count(r.FirstInput), Count(r.FirstEvent))
	if r.Segments == 0 {
		fmt.Fprintf(w, "There is nothing to prune, and history begins %s.\n", begins)
		if r.Applied && r.FirstInput > 1 {
			fmt.Fprintln(w, "Whatever an earlier prune had left to delete is gone.")
		}
		if r.HeldBy == "" {
			fmt.Fprintln(w, "Between there and that point, no archived snapshot frees a whole segment. `snapshots` lists them, and `snapshots --fill` adds more.")
		}
		r.writeHold(w)
		return
	}
	verb, tense := "This would delete", "would then begin"
	if r.Applied {
		verb, tense = "Replayed and deleted", "now begins"
	}
	fmt.Fprintf(w, "%s %s, up to %s, with their events.\n", verb, Plural(r.Inputs, "input"), r.PrunedUntil.Format(time.RFC3339))
	room := Size(r.DiskBytes) + " on the disk"
	if r.BucketBytes > 0 {
		room += ", and " + Size(r.BucketBytes) + " in the bucket"
	}
	fmt.Fprintf(w, "That is %s and %s: %s.\n", Plural(r.Segments, "segment"), Plural(r.Snapshots, "archived snapshot"), room)
	fmt.Fprintf(w, "History %s %s.\n", tense, begins)
	r.writeHold(w)
	if r.Applied {
		fmt.Fprintln(w, "Backups and exports still have the old history.")
	} else {
		fmt.Fprintln(w, "Nothing has been changed. --apply does it, and cannot be undone.")
	}
}

func (r pruneResult) writeHold(w io.Writer) {
	switch kind, name, _ := strings.Cut(printable(r.HeldBy), ":"); kind {
	case "snapshot":
		fmt.Fprintln(w, "It stops at the oldest kept snapshot, which a restart may need.")
	case "cursor":
		fmt.Fprintf(w, "It stops at the cursor %s, whose reader is not done with those events. `cursor drop` forgets one that is gone.\n", name)
	case "node":
		fmt.Fprintf(w, "It stops at the oldest kept snapshot of the node %s.\n", name)
	case "descendant":
		fmt.Fprintf(w, "It stops because another copy of this journal uses the bucket's history, as the object %s shows.\n", name)
		if strings.Contains(name, "/detached/") {
			fmt.Fprintln(w, "Once that copy is gone, or no longer reads this bucket, delete the object.")
		} else {
			fmt.Fprintln(w, "That object holds inputs that this folder has not, and may be their only copy. Find out which history is the right one first.")
		}
	}
}
