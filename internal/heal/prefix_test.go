package heal_test

import (
	"testing"

	"github.com/daybook/daybook/internal/heal"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

func TestOnlyAPrefixOfTheClustersHistoryPasses(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		check := func(own, cluster *node) error {
			return heal.CheckPrefix(t.Context(), must.Get(journal.Find(own.site())), must.Get(cluster.asPeer(t.Context())))
		}
		extended := func(n *node, role journal.Role) *node {
			n = n.clone()
			must.Do(n.site().SetRole(role))
			j := n.Open()
			fixture.SubmitThrough(j, 500)
			must.Do(j.Close())
			return n
		}
		base, rival := diverged(t)
		longer, forked, stranger := extended(base, journal.RolePrimary), extended(base, journal.RoleBackup), newNode(t)
		must.Do(stranger.Open().Close())
		damaged := base.clone()
		damaged.flip(fixture.Newest(damaged.glob("input-*.log")), 120)

		must.Succeed(t, check(base, base))
		must.Succeed(t, check(base, longer))
		must.Succeed(t, check(base, forked))
		must.Succeed(t, check(damaged, longer))
		must.Fail(t, check(longer, base), heal.ErrOtherHistory, "up to seq 500")
		must.Fail(t, check(rival, longer), heal.ErrOtherHistory, "are not those of the cluster")
		must.Fail(t, check(forked, longer), heal.ErrOtherHistory, "holds journal")
		must.Fail(t, check(stranger, base), heal.ErrOtherHistory, "holds journal")
	})
}
