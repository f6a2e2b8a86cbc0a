package heal

import (
	"context"
	"errors"
	"fmt"

	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/pruned"
	"github.com/daybook/daybook/internal/segment"
)

// ErrOtherHistory means that a folder holds another journal than the cluster's, or inputs that the
// cluster does not have.
var ErrOtherHistory = errors.New("the folder does not belong to this cluster")

// ErrFewer comes with [ErrOtherHistory] if the peer's journal is the shorter one, which it may be only for now.
var ErrFewer = errors.New("the cluster has fewer")

// CheckPrefix returns nil if own is the cluster's journal or an ancestor of it, and holds only its
// inputs. It gives [ErrOtherHistory] if that is not so. Any other error means that this peer cannot
// tell. Where own is damaged, the newest place that can still be read counts.
func CheckPrefix(ctx context.Context, own, cluster *journal.Folder) error {
	if own.ID == (segment.ID{}) {
		return nil // not one header can be read, so Seed will set every file aside
	}
	if own.ID != cluster.ID {
		return otherJournal(own, cluster)
	}
	theirs, err := cluster.History().Forks(ctx)
	if err != nil {
		return err
	}
	ours, err := own.History().ReadForks()
	if err != nil && !segment.IsDamage(err) {
		return err
	}
	if len(ours.Since(theirs)) > 0 {
		return otherJournal(own, cluster)
	}

	end, err := own.Inputs.NewestKnown(ctx)
	if err != nil || end.Next == 0 {
		return err
	}
	switch crc, err := cluster.Inputs.ChecksumBefore(ctx, end.Next); {
	case errors.Is(err, pruned.Err):
		return nil // all that the folder has is gone from the cluster, and goes from the folder too
	case errors.Is(err, history.ErrShort):
		return fmt.Errorf("%w: %s has inputs up to seq %d, and %w", ErrOtherHistory, own.Dir, end.Next-1, ErrFewer)
	case err != nil:
		return err
	case crc != end.CRC:
		return fmt.Errorf("%w: the inputs in %s, up to seq %d, are not those of the cluster", ErrOtherHistory, own.Dir, end.Next-1)
	}
	return nil
}

func otherJournal(own, cluster *journal.Folder) error {
	return fmt.Errorf("%w: %s holds journal %s, and the cluster's is %s", ErrOtherHistory, own.Dir, own.Name(), cluster.Name())
}
