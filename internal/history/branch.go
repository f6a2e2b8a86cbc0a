package history

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/daybook/daybook/internal/segment"
)

// NewestBranch returns the [segment.Header.Branch] of the newest local segment whose header
// can be read, or 0 if that is not a fork's.
func (l *Log) NewestBranch(ctx context.Context) (uint32, error) {
	list, err := listToEnd(ctx, l)
	if segment.IsDamage(err) {
		return 0, nil // whatever reads the log reports it
	}
	for _, s := range slices.Backward(list) {
		if s.Copies[0].Place() == Remote {
			break
		}
		switch r, err := OpenNearest(ctx, l.Offline(), &s); {
		case err == nil:
			defer r.Close()
			if r.Header.Branch == segment.Trunk {
				return 0, nil
			}
			return r.Header.Branch, nil
		case !segment.IsDamage(err) && !errors.Is(err, fs.ErrNotExist):
			return 0, err
		}
	}
	return 0, err
}
