package server

import (
	"context"
	"fmt"
	"net/http"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/must"
)

func TestAnOperatorGetsTheDigestOfAllAnsweredInputs(t *testing.T) {
	f := start(t, rigging{traders: []string{"A"}, before: restOrders(t, 10)})
	f.as("A").get("/v1/digest").is(http.StatusForbidden)
	got := decoded[daybook.Digest](f.get("/v1/digest").is(http.StatusOK, `"inputs":11`))
	must.Equal(t, "the digest", got, must.Get(f.journal.Reader().Digest(t.Context())))
}

// A hashingJournal never catches up with its history.
type hashingJournal struct{ journal }

func (hashingJournal) Digest(context.Context) (daybook.Digest, error) {
	return daybook.Digest{}, fmt.Errorf("%w: %w", daybook.ErrHashing, context.DeadlineExceeded)
}

func TestADigestThatIsBehindSaysHowFarItHasCome(t *testing.T) {
	f := start(t, rigging{before: restOrders(t, 10), adjust: func(s *Server) { s.journal = hashingJournal{s.journal} }})
	f.get("/v1/digest").is(http.StatusServiceUnavailable, `"code":"hashing"`, `"retryable":true`, "of 11")
}
