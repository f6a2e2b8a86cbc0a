package command

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/daybook/daybook"
)

// servedCursors are the cursors of a running server.
type servedCursors struct{ server *runningServer }

func (c servedCursors) Cursor(ctx context.Context, name string) (uint64, error) {
	body, err := c.server.call(ctx, request{method: http.MethodGet, path: "/v1/status"})
	if err != nil {
		return 0, err
	}
	var status daybook.Status
	if err := json.Unmarshal(body, &status); err != nil {
		return 0, err
	}
	if seq, exists := status.Cursors[name]; exists {
		return seq, nil
	}
	return 0, daybook.ErrNoCursor
}

func (c servedCursors) SetCursor(ctx context.Context, name string, seq uint64) error {
	return c.change(ctx, http.MethodPut, name, fmt.Appendf(nil, `{"seq":%d}`, seq))
}

func (c servedCursors) DropCursor(ctx context.Context, name string) error {
	return c.change(ctx, http.MethodDelete, name, nil)
}

func (c servedCursors) change(ctx context.Context, method, name string, body []byte) error {
	segment, err := pathSegment(name)
	if err == nil {
		_, err = c.server.call(ctx, request{method: method, path: "/v1/cursors/" + segment, body: body})
	}
	return err
}
