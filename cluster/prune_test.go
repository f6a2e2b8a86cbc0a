package cluster_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
)

func (c *trio) growWithSnapshots(from, to uint64) {
	ctx := c.t.Context()
	for last := from; last <= to; last += 100 {
		leader, _ := c.roles()
		c.submitThrough(leader, last)
		for name, n := range c.nodes {
			must.Get(n.Snapshot(ctx))
			must.Eventually(c.t, name+" has archived", func() bool {
				_, err := n.Archive(ctx)
				return err == nil
			})
		}
	}
}

// prune waits until a node has copied the archived snapshot before an input, and prunes up to there.
func (c *trio) prune(name string, first uint64) {
	c.t.Helper()
	opts := daybook.PruneOptions{BeforeSeq: first + 49}
	must.Eventually(c.t, name+" would prune", func() bool {
		return must.Get(c.nodes[name].Prune(c.t.Context(), opts)).FirstInput == first
	})
	opts.Apply = true
	must.Get(c.nodes[name].Prune(c.t.Context(), opts))
}

func (c *trio) wantPruned(first, last uint64, digest daybook.Digest) {
	c.t.Helper()
	for name, n := range c.nodes {
		var err error
		must.Eventually(c.t, name+" has just the history that is left", func() bool {
			time.Sleep(100 * time.Millisecond)
			old, errOld := fixture.Leftovers(c.t.Context(), n.Reader(), slices.Collect(maps.Keys(fixture.Contents(c.dir(name)))))
			before := err
			if err = errors.Join(errOld, fixture.HoldsFrom(c.t.Context(), n.Reader(), first, last, digest)); fmt.Sprint(err) != fmt.Sprint(before) {
				c.t.Log(name, err, old)
			}
			return err == nil && len(old) == 0
		})
	}
}

func TestAnyNodePrunesTheWholeCluster(t *testing.T) {
	sweep.OnlyInFull(t)
	for _, withBucket := range []bool{false, true} {
		t.Run(fmt.Sprint("bucket ", withBucket), func(t *testing.T) {
			c, ctx, bucket := newTrio(t), t.Context(), fixture.NewBucket()
			c.opts.KeepSnapshots, c.opts.SnapshotShare = 1, 100
			if withBucket {
				c.opts.Remote = bucket.Remote()
			}
			leader, followers := c.start(abc...).roles()
			c.growWithSnapshots(100, 100)
			stale := followers[0]
			c.stop(stale)
			image := fixture.CloneDir(t, c.dir(stale))
			c.growWithSnapshots(200, 500)
			digest, opts := must.Get(c.nodes[leader].Digest(ctx)), daybook.PruneOptions{BeforeSeq: 450, Apply: true}

			_, err := c.nodes[leader].Prune(ctx, opts)
			must.Equal(t, "whether a member that is away stops it", errors.Is(err, daybook.ErrInvalid), true)
			c.start(stale).roles()
			plan := must.Get(c.nodes[leader].Prune(ctx, daybook.PruneOptions{BeforeSeq: 450}))
			must.Equal(t, "what holds it", plan.HeldBy, "node:"+stale)

			c.growWithSnapshots(600, 600)
			asked := c.nodes[followers[1]]
			c.prune(followers[1], 401)
			for name, n := range c.nodes {
				must.Equal(t, "the start of "+name, must.Get(n.Reader().Start(ctx)).FirstInput, 401)
			}
			must.Equal(t, "the objects that are left", fmt.Sprint(must.Get(fixture.Leftovers(ctx, asked.Reader(), bucket.Keys("")))), "[]")
			c.wantPruned(401, 600, digest)

			// A node comes back on an empty disk, and then on an image from before all that is left.
			for _, rolledBack := range []bool{false, true} {
				c.stop(stale)
				if c.wipe(stale); rolledBack {
					must.Do(os.Rename(image, c.dir(stale)))
				}
				c.start(stale).roles()
				c.wantPruned(401, 600, digest)
			}
			must.Do(c.nodes[stale].Transfer(ctx, stale))
			c.growWithSnapshots(700, 700)
			c.prune(stale, 501)
			c.wantPruned(501, 700, digest)
		})
	}
}
