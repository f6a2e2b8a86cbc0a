package remote

import (
	"context"

	"github.com/daybook/daybook/internal/segment"
)

// Objects lists all the objects of a log, in any order.
func (c *Client) Objects(ctx context.Context, log segment.Identity) (objects []Object, _ error) {
	_, err := c.list(ctx, keyPrefix(log), func(o Object) { objects = append(objects, o) })
	return objects, err
}
