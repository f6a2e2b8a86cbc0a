package cluster_test

import (
	"fmt"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
)

func TestEveryNodeComesToHaveTheArchivedSnapshots(t *testing.T) {
	sweep.OnlyInFull(t)
	for _, withBucket := range []bool{false, true} {
		t.Run(fmt.Sprint("bucket ", withBucket), func(t *testing.T) {
			c, ctx := newTrio(t), t.Context()
			c.opts.KeepSnapshots, c.opts.SnapshotShare = 1, 100
			if withBucket {
				c.opts.Remote = fixture.NewBucket().Remote()
			}
			_, followers := c.start(abc...).roles()
			for last := uint64(100); last <= 500; last += 100 {
				c.submitThrough(abc[0], last)
				for _, name := range abc {
					must.Get(c.nodes[name].Snapshot(ctx))
					must.Eventually(t, name+" has archived", func() bool {
						_, err := c.nodes[name].Archive(ctx)
						return err == nil
					})
				}
			}
			c.stop(followers[0])
			c.wipe(followers[0])
			c.start(followers[0])

			for _, name := range abc {
				must.Eventually(t, name+" has a snapshot shortly before input 310", func() bool {
					s, err := c.nodes[name].Reader().StateAt(ctx, fixture.ChainDef, daybook.AfterInput(310))
					if err == nil {
						must.Equal(t, "the state", *s.Machine.(*fixture.Chain), fixture.ChainAfter(310))
					}
					return err == nil && s.Replayed <= 110
				})
			}
			for _, name := range abc {
				fixture.WantWhole(t, c.nodes[name].Reader(), 500)
			}
		})
	}
}
