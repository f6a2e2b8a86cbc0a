package client

import (
	"context"
	"net/http"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/digest"
)

// Digest returns a digest of every input that had been answered before the call, as [daybook.Journal.Digest]
// does. It needs an operator's token, and waits while the service is hashing its history for the first time.
func (c *Client) Digest(ctx context.Context) (daybook.Digest, error) {
	var checked digest.Digest
	err := c.retry(ctx, func() *failure {
		return c.send(ctx, request{path: "v1/digest"}, func(resp *http.Response) *failure {
			var d daybook.Digest
			if f := decode(resp, &d); f != nil {
				return f
			}
			var err error
			if checked, err = digest.Digest(d).Canonical(); err != nil {
				return malformed(err)
			}
			return nil
		})
	})
	if err != nil {
		return daybook.Digest{}, err
	}
	return daybook.Digest(checked), nil
}
