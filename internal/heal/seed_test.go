package heal_test

import (
	"strings"
	"testing"

	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

func TestASeededFolderOpensWithoutItsOlderHistory(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		peer, running := runningNode(t)
		n := newNode(t)
		must.Succeed(t, n.seedFrom(peer))
		for _, name := range n.glob("*.log") {
			if !strings.HasPrefix(peer.read(name), n.read(name)) {
				t.Errorf("%s is not the start of the peer's file", name)
			}
		}
		must.Equal(t, "the number of archives", len(n.glob("archive/*")), 1)

		j := n.requireOpensAt(running)
		fixture.SubmitThrough(j, 900)
		must.Get(j.Snapshot(t.Context()))
		must.Get(j.Archive(t.Context()))
		problems := fixture.StatusOf(n.OtherProcess()).Problems
		must.Equal(t, "the number of problems", len(problems), 2)
		for _, p := range problems {
			if !strings.Contains(p.Error, "still fetching") {
				t.Errorf("the status says %q", p.Error)
			}
		}
		if n.Log.Has("WARN") || n.Log.Has("ERROR") {
			t.Error(n.Log.String())
		}
	})
}
