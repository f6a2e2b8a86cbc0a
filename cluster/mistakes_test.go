package cluster_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/cluster"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
)

// It still answers the leader's questions, but its acknowledgements go astray, so the cluster has no spare.
func TestMemberThatCannotReachTheLeaderIsNotUp(t *testing.T) {
	sweep.OnlyInFull(t)
	fixture.InBubble(t, func(t *testing.T) {
		c := newTrio(t).start(abc...)
		leader, followers := c.roles()
		odd, right := followers[0], c.peers
		c.stop(odd)
		c.peers = map[string]string{odd: right[odd], leader: "elsewhere:1", followers[1]: right[followers[1]]}
		c.start(odd)
		time.Sleep(10 * time.Second)
		for _, m := range c.nodes[leader].Status(t.Context()).Members {
			must.Equal(t, "that "+m.Name+" is up", m.Up, m.Name != odd)
			must.Equal(t, "that the address is named in: "+m.Error, strings.Contains(m.Error, "elsewhere:1"), m.Name == odd)
		}
		must.Equal(t, "the warnings", strings.Count(c.log.String(), `msg="cannot reach a peer" node=`+odd+" peer="+leader), 1)
	})
}

func TestWipedNodesSayWhoseClusterTheyWaitFor(t *testing.T) {
	sweep.OnlyInFull(t)
	// A leader that has just lost its majority still claims the lead, so they may join it.
	for name, pause := range map[string]time.Duration{"at once": 0, "later": 5 * time.Second} {
		t.Run(name, func(t *testing.T) {
			fixture.InBubble(t, func(t *testing.T) {
				c := newTrio(t).start(abc...)
				leader, followers := c.roles()
				c.stop(followers...)
				time.Sleep(pause)
				ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
				defer cancel()
				errs := make([]error, len(followers))
				var opening sync.WaitGroup
				for i, name := range followers {
					c.wipe(name)
					opening.Go(func() { _, errs[i] = c.open(ctx, name) })
				}
				opening.Wait()
				for _, err := range errs {
					must.Fail(t, err, context.DeadlineExceeded, "to have a leader", leader, "cluster leave")
				}
			})
		})
	}
}

func TestAddressThatNobodyCouldReachIsRefused(t *testing.T) {
	for _, address := range []string{"127.0.0.1:", "127.0.0.1:0", "127.0.0.1:http", "127.0.0.1:99999"} {
		err := cluster.Config{Name: "a", Peers: map[string]string{"a": "127.0.0.1:7001", "b": address}}.Check()
		must.Fail(t, err, daybook.ErrInvalid, address, "a port from 1 to 65535")
	}
}
