package command

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/cluster"
)

func newClusterLeave(app *App) *cobra.Command {
	var apply bool
	cmd := &cobra.Command{
		Use:   "leave",
		Short: "Make a stopped node's folder an ordinary journal again",
		Long: `Make a stopped node's folder an ordinary journal again, with every input that the node had.

It is the way back after most members are lost for good. Inputs that only they had are
gone, so the journal takes a new id. Without --apply, it only says what it would do.`,
		Args: Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			report, err := cluster.Leave(cmd.Context(), app.Dir, cluster.LeaveOptions{Apply: apply, Logger: app.Logger})
			if errors.Is(err, daybook.ErrLocked) {
				return Advise(err, "Stop the node first. While the cluster has a majority, use `"+app.name+" cluster remove` instead.")
			} else if err != nil {
				return err
			}
			return app.Print(leaveResult{report})
		},
	}
	cmd.Flags().BoolVar(&apply, "apply", false, "make the change")
	return cmd
}

type leaveResult struct{ cluster.LeaveReport }

func (r leaveResult) WriteText(w io.Writer) {
	section(w, "node", r.Node)
	section(w, "term", Count(r.Term))
	section(w, "inputs", fmt.Sprintf("%s, of which %s only in the Raft log", Count(r.InputSeq), Count(r.FromRaftLog)))
	if r.Warning != "" {
		section(w, "warning", r.Warning)
	}
	if r.Applied {
		fmt.Fprint(w, "\nThe folder has left its cluster. Start it alone, or with empty peers to form a new one.\nNo other node of the old cluster may run again.\n")
		return
	}
	fmt.Fprint(w, "\nNothing was changed. If several folders survive, take the one with the highest term, and then the most inputs.\n"+
		"But if another has more inputs than that one even without its Raft log, take the other.\n"+
		"With --apply it becomes an ordinary journal, and no other node of the old cluster may run again.\n")
}
