package kafka

import (
	"strings"
	"testing"

	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

func TestANewTopicBeginsWherePrunedHistoryDoes(t *testing.T) {
	r := newRig(t)
	first := int(fixture.GrowAndPrune(t.Context(), r.journal, func() { r.fill(2500) }).FirstEvent)
	p := r.start()
	r.awaitCursor(len(r.events))
	r.stop(p)
	got := r.received()
	must.Equal(t, "the first event and the count", [2]int{got[0], len(got)}, [2]int{first, len(r.events) + 1 - first})
	must.Equal(t, "whether it warns", strings.Contains(r.log.String(), "older events have been pruned"), true)
}
