package client_test

import (
	"testing"

	"github.com/daybook/daybook/client"
	"github.com/daybook/daybook/internal/tests/must"
)

func TestDigestIsThatOfTheRecords(t *testing.T) {
	s := startService(t)
	must.Get(s.client("ann").Submit(t.Context(), []byte("ann,ann")))
	got := must.Get(s.client("operator").Digest(t.Context()))
	must.Equal(t, "the digest", got, must.Get(s.journal.Reader().DigestAt(t.Context(), 1)))
	_, err := s.client("ann").Digest(t.Context())
	must.Fail(t, err, client.ErrForbidden)
}
