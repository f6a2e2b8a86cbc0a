package client_test

import (
	"crypto/rand"
	"errors"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

func TestAFollowerOfPrunedEventsIsToldWhereHistoryBegins(t *testing.T) {
	t.Parallel()
	s := startService(t)
	start := fixture.GrowAndPrune(t.Context(), s.journal, func() {
		s.submit(rand.Text()+string(make([]byte, 64<<10)), "a")
	})
	_, err := take(t.Context(), s.client("operator"), daybook.Checkpoint{}, 1)
	gone, ok := errors.AsType[*daybook.PrunedError](err)
	if !ok || gone.FirstInput != start.FirstInput || gone.FirstEvent != start.FirstEvent {
		t.Fatalf("history begins at %+v, and the follower gets %v", start, err)
	}
	from := must.Get(s.journal.Reader().CheckpointAt(t.Context(), gone.FirstEvent-1))
	must.Equal(t, "the first event", must.Get(take(t.Context(), s.client("operator"), from, 1))[0].Seq, start.FirstEvent)
}
