package journal

import (
	"context"
	"sort"

	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/timeindex"
)

// SearchTime finds the first input whose time is reached. A folder that was made from a bucket has no index
// of the older times, and the archived snapshots then say where to begin.
func (f *Folder) SearchTime(ctx context.Context, reached func(nanos int64) bool) (_ history.Hit, ok bool, _ error) {
	var known timeindex.Known
	list, _ := f.Archived.List(ctx) // the answer is right without them
	if n := sort.Search(len(list), func(i int) bool { return reached(list[i].Latest) }); n > 0 {
		known = list[n-1].Times()
	}
	return f.Times.SearchFrom(ctx, f.Inputs.Log, known, reached)
}
