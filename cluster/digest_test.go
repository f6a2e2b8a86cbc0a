package cluster_test

import (
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

func TestEveryNodeGivesTheSameDigest(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		c := newTrio(t).start(abc...)
		wantAlike := func(last uint64, names ...string) {
			t.Helper()
			c.submitThrough("a", last)
			for _, name := range names {
				got := must.Get(c.nodes[name].Digest(t.Context()))
				must.Equal(t, "the digest of "+name, got, must.Get(c.nodes["a"].Reader().DigestAt(t.Context(), last)))
			}
		}
		wantAlike(300, "c", "b", "a")

		for _, name := range abc {
			must.Get(c.nodes[name].Snapshot(t.Context()))
			must.Get(c.nodes[name].Archive(t.Context()))
		}
		c.stop("b")
		c.wipe("b")
		c.start("b")
		wantAlike(304, "b", "c")

		c.stop("b", "c")
		time.Sleep(10 * time.Second)
		_, err := c.nodes["a"].Digest(t.Context())
		must.Fail(t, err, daybook.ErrNoMajority)
	})
}
