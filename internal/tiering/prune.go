package tiering

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/daybook/daybook/internal/copies"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/pruned"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/replica"
	"github.com/daybook/daybook/internal/retry"
)

// A prune happens in one step, which is writing its start. All the rest is a sweep, which deletes what lies before
// that. Any writer does it again after its start, so a prune that a crash has cut short finishes by itself.

// checkMayBegin looks again at what may have changed while a prune was replaying.
func checkMayBegin(f *journal.Folder, start pruned.Start) error {
	cursors, err := f.Cursors.List()
	if err != nil {
		return err
	}
	for _, c := range cursors {
		if c.Seq < start.Event {
			return fmt.Errorf("the cursor %s has been set back to event %d meanwhile, so nothing has been pruned", c.Name, c.Seq)
		}
	}
	saved, err := f.Link.ReadLocation()
	if err != nil || !saved.Own() {
		return err
	}
	// The tail is read from the logs, so it could never get past records that are gone.
	if shipped := replica.ReadShipped(f, saved.Location); shipped.Input < start.Input || shipped.Event < start.Event {
		return fmt.Errorf("%w: %s does not have all history up to input %d yet, so nothing has been pruned", remote.ErrBucket, saved, start.Input)
	}
	return nil
}

// begin moves the start of history forward. Only a member can have a kept snapshot before it, if it has missed the prune.
func (m *Mover) begin(start pruned.File) error {
	if now, err := m.folder.Start(); err == nil && now.Input > start.Input {
		return nil
	}
	if err := m.folder.Snapshots.DeleteBefore(start.Input); err != nil {
		return err
	}
	return m.folder.WriteStart(start)
}

// sweepFiles must not run beside the archiver or the uploader.
func (m *Mover) sweepFiles(ctx context.Context) error {
	// The start may have been renamed into place by a run that then failed to sync it.
	start, err := m.folder.Start()
	if err = cmp.Or(err, m.folder.FS.SyncDir(m.folder.Dir)); err != nil || !start.Any() {
		return err
	}
	for _, l := range m.folder.Logs() {
		if err := copies.DeletePruned(ctx, l, start); err != nil {
			return err
		}
	}
	return m.folder.Archived.DeleteFilesBefore(ctx, start.Input)
}

// Prune is for a journal that is not running, and follows [Mover.Complete]. With the zero File, it only finishes an
// earlier prune.
func (m *Mover) Prune(ctx context.Context, start pruned.File) error {
	if start.Any() {
		if err := checkMayBegin(m.folder, start.Start); err != nil {
			return err
		}
		if err := m.keepOutRelease1(ctx); err != nil {
			return err
		}
		if err := m.begin(start); err != nil {
			return err
		}
	}
	if err := m.sweepFiles(ctx); err != nil || m.writer == nil {
		return err
	}
	if err := m.Complete(ctx); err != nil {
		return err
	}
	return m.writer.Sweep(ctx, true)
}

// ReservePrune lets one caller at a time prove and apply a prune.
func (b *Background) ReservePrune() (release func(), ok bool) {
	return b.pruning.unlock, b.pruning.tryLock()
}

// Prune is [Mover.Prune] for a running journal. A member that does not lead leaves the bucket to its leader.
func (b *Background) Prune(ctx context.Context, start pruned.File) error {
	if start.Any() {
		if err := b.withShipper(ctx, func(ctx context.Context, s *shipper) error { return b.await(ctx, s.manifests).err }); err != nil {
			return err
		}
		if err := checkMayBegin(b.folder, start.Start); err != nil {
			return err
		}
		if err := b.Begin(ctx, start); err != nil {
			return err
		}
	}
	b.sweepAll.Store(true)
	return b.await(ctx, b.sweeps).err
}

// Begin moves the start of history to one that has been proven, here or by another member, and does not wait for the sweep.
func (b *Background) Begin(ctx context.Context, start pruned.File) error {
	defer b.sweeps.request()
	return b.withoutMoves(ctx, func() error { return b.mover.begin(start) })
}

// withoutMoves calls do while no segment is being archived, uploaded or evicted.
func (b *Background) withoutMoves(ctx context.Context, do func() error) error {
	ctx, cancel := within(ctx, b.life)
	defer cancel()
	// An upload may wait long for its bucket, and the archiver must not wait with it.
	for _, l := range []lock{b.catalogs, b.archiving} {
		if err := l.lock(ctx); err != nil {
			return cmp.Or(b.sequencer.Err(), err)
		}
		defer l.unlock()
	}
	if err := b.sequencer.Check(); err != nil {
		return err
	}
	return do()
}

func (b *Background) sweep(ctx context.Context) result {
	if start, err := b.folder.Start(); err != nil || !start.Any() {
		return result{err: err, idle: err == nil}
	}
	thorough := b.sweepAll.Swap(false)
	err := b.withoutMoves(ctx, func() error { return b.mover.sweepFiles(ctx) })
	if err == nil {
		err = b.withShipper(ctx, func(ctx context.Context, s *shipper) error {
			if err := b.await(ctx, s.manifests).err; err != nil {
				return err
			}
			return s.writer.Sweep(retry.WithPatience(ctx, uploadPatience), thorough)
		})
	}
	if errors.Is(err, errBetweenClaims) && !thorough {
		return result{idle: true} // the next claim asks again
	}
	return result{err: err}
}

// Pin tells the bucket that a detached copy still reads it. It only warns if that fails.
func (m *Mover) Pin(ctx context.Context) {
	if saved, _ := m.folder.Link.ReadLocation(); !saved.Detached {
		return
	}
	limited, cancel := context.WithTimeout(retry.WithPatience(ctx, 0), startWait)
	defer cancel()
	if err := replica.WritePin(limited, m.folder); err != nil {
		m.logger.Warn("the bucket cannot be told that this copy reads it, so a prune of the original may delete this copy's older history", "error", err)
	}
}
