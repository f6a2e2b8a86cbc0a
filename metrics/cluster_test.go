package metrics

import (
	"context"
	"errors"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/cluster"
	"github.com/daybook/daybook/internal/tests/must"
)

func ledBy(leader string) func(context.Context) cluster.Status {
	return func(context.Context) cluster.Status {
		return cluster.Status{
			Node: "a", Leader: leader, Term: 7, Elections: 3, History: cluster.History{Missing: 40, Damaged: 2},
			Members: []cluster.Member{{Name: "a", Role: cluster.Follower, Up: true}, {Name: "b", Role: cluster.Learner, Lag: 9}},
		}
	}
}

func TestAFormerLeadersFailuresEndWithItsLead(t *testing.T) {
	m := everything(t)
	for _, task := range []string{"kafka", "tail", "snapshot"} {
		m.Observer().Task(daybook.TaskRun{Task: task, Err: errors.New("away")})
	}
	for _, step := range []struct {
		leader string
		want   map[string]float64
	}{
		{"a", map[string]float64{
			"daybook_cluster_leader": 1, "daybook_cluster_leader_known": 1, `daybook_task_consecutive_failures{task="kafka"}`: 1,
			`daybook_cluster_member_up{member="a"}`: 1, `daybook_cluster_member_up{member="b"}`: 0, `daybook_cluster_member_lag_inputs{member="b"}`: 9,
			"daybook_cluster_elections_total": 3, "daybook_cluster_history_missing_records": 40, "daybook_cluster_history_damaged_segments": 2,
		}},
		{"", map[string]float64{
			"daybook_cluster_leader": 0, "daybook_cluster_leader_known": 0, `daybook_task_consecutive_failures{task="snapshot"}`: 1,
			`daybook_task_consecutive_failures{task="kafka"}`: 0, `daybook_task_consecutive_failures{task="tail"}`: 0,
		}},
	} {
		m.cluster = ledBy(step.leader)
		got := scrape(t, m)
		for series, want := range step.want {
			value, exists := got[series]
			must.Equal(t, "whether there is "+series, exists, true)
			must.Equal(t, series, value, want)
		}
	}
}
