package admin

import (
	"context"
	"fmt"

	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/pruned"
	"github.com/daybook/daybook/internal/segment"
)

// A backup never deletes history. One that is older than a prune keeps what the journal has lost, so that a
// mistake can be undone, until somebody prunes the backup itself.

// admitStart refuses a backup that ends before the journal begins, since the two could not be joined.
func (b *backup) admitStart(start pruned.Start) error {
	if empty, err := hasNoSegments(b.to); empty || err != nil {
		return err
	}
	for _, l := range b.to.Logs() {
		own, err := l.Segments.Floor()
		if err != nil {
			return err
		}
		floor := start.Floor(l.Identity).Next
		if own.Next >= floor {
			continue
		}
		if s, err := l.Segments.LookUp(floor); err != nil {
			return err
		} else if len(s.Copies) == 0 {
			return fmt.Errorf("%s is %w: it holds older history, and ends before input %d, where %s begins since its prune. Back up into a new folder",
				b.to.Dir, journal.ErrOccupied, start.Input+1, b.from.Dir)
		}
	}
	return nil
}

func hasNoSegments(f *journal.Folder) (bool, error) {
	for _, l := range f.Logs() {
		if list, err := l.Folder.ListAll(); len(list) > 0 || err != nil {
			return false, err
		}
	}
	return true, nil
}

// settleStart gives a new backup the journal's start, and works out where the copying begins.
func (b *backup) settleStart(start pruned.File) error {
	empty, err := hasNoSegments(b.to)
	if err == nil && empty && start.Any() {
		b.Files, b.Bytes = b.Files+1, b.Bytes+int64(len(start.Encode(b.to.ID)))
		err = b.to.WriteStart(start)
	}
	if err != nil {
		return err
	}
	own, err := b.to.Start()
	if b.start, b.FirstInput = start.Start, own.Input+1; own.Input > start.Input {
		b.start = own
	}
	return err
}

// checkStartSnapshot keeps a backup that cannot be replayed from passing for a good one.
func (b *backup) checkStartSnapshot(ctx context.Context) error {
	start, err := b.to.Start()
	if err != nil || !start.Any() {
		return err
	}
	_, err = b.to.History().StartSnapshot(ctx, start)
	if segment.IsDamage(err) {
		return b.leaveOut(err)
	}
	return err
}
