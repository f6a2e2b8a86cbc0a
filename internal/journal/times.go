package journal

import (
	"context"

	"github.com/daybook/daybook/internal/history"
)

// SearchTime finds the first input whose time is reached. A folder that was made from a bucket has no index
// of the older times, and the archived snapshots then say where to begin.
func (f *Folder) SearchTime(ctx context.Context, reached func(nanos int64) bool) (_ history.Hit, ok bool, _ error) {
	list, _ := f.Archived.List(ctx) // the answer is right without them
	return f.Times.SearchFrom(ctx, f.Inputs.Log, f.Archived.Times(ctx, list), reached)
}
