package metrics

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/daybook/daybook/cluster"
)

var (
	leads       = describe("cluster_leader", "1 if this node leads its cluster.")
	leaderKnown = describe("cluster_leader_known", "1 if this node knows of a leader.")
	term        = describe("cluster_term", "The Raft term, which rises with every election.")
	elections   = describe("cluster_elections_total", "Times that this node has learned of a leader, the first included.")
	members     = describe("cluster_members", "Members of the cluster, learners included.")

	memberRole = describe("cluster_member_role", "Always 1, with a member's role.", "member", "role")
	memberUp   = describe("cluster_member_up", "1 if a member runs, and answers this node.", "member")
	memberLag  = describe("cluster_member_lag_inputs", "Inputs by which a member is behind the furthest.", "member")

	historyMissing  = describe("cluster_history_missing_records", "Inputs and events that this node has yet to fetch from its peers.")
	historyDamaged  = describe("cluster_history_damaged_segments", "Damaged segments that this node has yet to replace.")
	historyRepaired = describe("cluster_history_repaired_total", "Damaged files that this node has replaced with a peer's.")

	clusterGauges = []*prometheus.Desc{
		leads, leaderKnown, term, elections, members, memberRole, memberUp, memberLag, historyMissing, historyDamaged, historyRepaired,
	}
)

// leadersTasks are the work that a node gives up with the lead.
var leadersTasks = []string{"upload", "manifest", "tail", "kafka"}

// WatchNode is [Metrics.Watch] for a node of a cluster. It also exports what the node knows of the members.
func (m *Metrics) WatchNode(n *cluster.Node) {
	m.Watch(n.Journal)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.cluster = n.Status
}

func (m *Metrics) collectCluster(g gauges, read func(context.Context) cluster.Status) {
	s := read(context.Background()) // which waits a quarter of a second at most
	g.flag(leads, s.Leader == s.Node)
	g.flag(leaderKnown, s.Leader != "")
	g.set(term, float64(s.Term))
	g.count(elections, s.Elections)
	g.set(members, float64(len(s.Members)))
	for _, member := range s.Members {
		name := label(member.Name)
		g.set(memberRole, 1, name, string(member.Role))
		g.flag(memberUp, member.Up, name)
		g.set(memberLag, float64(member.Lag), name)
	}
	g.set(historyMissing, float64(s.History.Missing))
	g.set(historyDamaged, float64(s.History.Damaged))
	g.count(historyRepaired, s.History.Repaired)
	if s.Leader != s.Node {
		// No success would ever end the failures from this node's time as the leader.
		for _, task := range leadersTasks {
			if m.work.failing.DeleteLabelValues(task) {
				m.work.declare(task)
			}
		}
	}
}
