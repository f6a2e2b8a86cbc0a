package cluster

import (
	"context"

	"github.com/daybook/daybook/internal/commit"
	"github.com/daybook/daybook/internal/tiering"
)

// Each node archives by itself, and only the leader can slow the inputs. So a node says in its hello what pace
// its archiver needs.

func (n *node) demand() commit.Demand {
	return n.journal.Background.Pacer().Demand(tiering.ArchiveWorker)
}

// meetDemands has a leader go no faster than the archiver of any peer that answers.
func (n *node) meetDemands(context.Context) {
	for _, name := range n.peers.others() {
		var demand commit.Demand
		if c := n.peers.contact(name); n.Leads() && c.up() && c.Cluster == n.membership.Cluster {
			demand = c.Pace
		}
		n.journal.Background.Pacer().Meet(tiering.ArchiveWorker+":"+name, demand)
	}
}
