package command

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/cluster"
)

func newCluster(app *App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cluster",
		Short: "Show or change the members of a cluster",
		Long: `status, add, remove and transfer call any running node, at --url. leave works on the
folder of a node that has stopped. A node is started with serve --node and --peers.`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return Usagef("say `cluster status`, `add NAME HOST:PORT`, `remove NAME`, `transfer [NAME]`, `leave` or `certs NAME...`")
		},
		Annotations: map[string]string{dirAnnotation: ignoresDir},
	}
	cmd.AddCommand(newClusterStatus(app), newClusterAdd(app), newClusterRemove(app), newClusterTransfer(app),
		newClusterLeave(app), WithoutJournal(newClusterCerts)(app))
	return cmd
}

// callsNode completes a command that sends one request, whose answer is the cluster's status.
func callsNode(cmd *cobra.Command, ask func(args []string) (request, error), show func(args []string, s cluster.Status) error) *cobra.Command {
	node := addServerFlags(cmd.Flags(), "http://127.0.0.1:8080", "call the node at this `URL`")
	MarkSettings(cmd.Flags(), "url")
	cmd.Annotations = map[string]string{dirAnnotation: ignoresDir}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("dir") {
			return Usagef("`%s` calls a running node: name it with --url, and leave out --dir", cmd.CommandPath())
		}
		r, err := ask(args)
		if err != nil {
			return err
		}
		body, err := node.call(cmd.Context(), r)
		if err != nil {
			return err
		}
		var status cluster.Status
		if json.Unmarshal(body, &status) != nil || status.Node == "" {
			return fmt.Errorf("%s does not answer as a node does: %.200q", node.url, body)
		}
		return show(args, status)
	}
	return cmd
}

func newClusterStatus(app *App) *cobra.Command {
	return callsNode(&cobra.Command{
		Use: "status", Short: "Show the members, which of them leads, and how far each has come", Args: Args(),
	}, func([]string) (request, error) {
		return request{method: http.MethodGet, path: "/v1/cluster"}, nil
	}, func(_ []string, s cluster.Status) (err error) {
		if s.Leader == "" {
			err = Advise(errors.New("the node knows of no leader, so it takes no inputs"), "An election takes about a second. If this lasts, start the members that are down.\n"+
				"Learners do not vote: if most voters have lost their folders, the way back is `"+app.name+" cluster leave`.")
		}
		return app.Conclude(clusterResult{Status: s}, err)
	})
}

func newClusterAdd(app *App) *cobra.Command {
	return callsNode(&cobra.Command{
		Use: "add NAME HOST:PORT", Short: "Add a member, or give one that is down another address", Args: Args("NAME", "HOST:PORT"),
	}, func(args []string) (request, error) {
		name, err := pathSegment(args[0])
		body, _ := json.Marshal(map[string]string{"address": args[1]}) // strings always encode
		return request{method: http.MethodPut, path: "/v1/cluster/members/" + name, body: body}, err
	}, func(args []string, s cluster.Status) error {
		return app.Print(clusterResult{s, fmt.Sprintf("%s is a member. Start it with `%s serve --node %[1]s --peers ...`, with itself among the peers.", args[0], app.name)})
	})
}

func newClusterRemove(app *App) *cobra.Command {
	return callsNode(&cobra.Command{
		Use: "remove NAME", Short: "Remove a member, which then stops", Args: Args("NAME"),
	}, func(args []string) (request, error) {
		name, err := pathSegment(args[0])
		return request{method: http.MethodDelete, path: "/v1/cluster/members/" + name}, err
	}, func(args []string, s cluster.Status) error {
		return app.Print(clusterResult{s, "Removed " + args[0] + "."})
	})
}

func newClusterTransfer(app *App) *cobra.Command {
	return callsNode(&cobra.Command{
		Use: "transfer [NAME]", Short: "Give the lead to a member, or to any other voter", Args: cobra.MaximumNArgs(1),
	}, func(args []string) (request, error) {
		if len(args) > 0 && args[0] == "" {
			return request{}, Usagef("the name is empty: leave it out to let any other voter lead")
		}
		return request{method: http.MethodPost, path: "/v1/cluster/transfer", query: url.Values{"to": args}.Encode()}, nil
	}, func(_ []string, s cluster.Status) error {
		return app.Print(clusterResult{s, "The lead has been transferred."})
	})
}

type clusterResult struct {
	cluster.Status
	// done says what the command has changed, if anything.
	done string
}

func (r clusterResult) WriteText(w io.Writer) {
	if r.done != "" {
		fmt.Fprintf(w, "%s\n\n", r.done)
	}
	section(w, "node", printable(r.Node))
	section(w, "leader", fmt.Sprintf("%s, in term %d", printable(cmp.Or(r.Leader, "none")), r.Term))
	section(w, "elections", Count(r.Elections)+" since this node started")
	if r.Refusing != "" {
		section(w, "refusing", printable(r.Refusing))
	}
	if h := r.History; h.Missing > 0 || h.Damaged > 0 {
		lines := []string{fmt.Sprintf("%s to fetch from peers, and %s to replace", Plural(h.Missing, "record"), Plural(h.Damaged, "damaged segment"))}
		if h.Error != "" {
			lines = append(lines, printable(h.Error))
		}
		section(w, "history", lines...)
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprint(table, "\nmember\taddress\trole\tinput\tlag\tversion\tstate\n")
	for _, m := range r.Members {
		state := "up"
		if !m.Up {
			state = "down: " + m.Error
		} else if m.LowDisk {
			state = "up, and short of disk space"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", printable(m.Name), printable(m.Address), printable(string(m.Role)),
			Count(m.InputSeq), Count(m.Lag), printable(cmp.Or(m.Version, "-")), printable(state))
	}
	table.Flush()
}
