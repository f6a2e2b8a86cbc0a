package heal

import (
	"context"
	"errors"
	"io/fs"

	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/pruned"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot/archived"
)

// A prune is proven on one node, and the others take its start from that node's folder.

// LaterStart returns a peer's start, if that is later than the folder's own or the folder's is damaged, and the
// folder is ready to begin there. Otherwise it returns the zero File.
func (h *Healer) LaterStart(ctx context.Context, peer *journal.Folder) (pruned.File, error) {
	own, damage := h.own.History().ReadStart()
	if damage != nil && !segment.IsDamage(damage) {
		return pruned.File{}, damage
	}
	if theirs, err := peer.Start(); err != nil || theirs.Input <= own.Input {
		return pruned.File{}, err
	}
	start, err := peer.History().ReadStart()
	if err != nil || damage != nil {
		return start, err
	}
	// Records that this node has yet to fetch are compared with the start when they come.
	switch crc, err := h.own.Inputs.Offline().ChecksumBefore(ctx, start.Input+1); {
	case errors.Is(err, history.ErrShort):
		return pruned.File{}, nil
	case err == nil && crc != start.InputCRC:
		return pruned.File{}, ErrOtherHistory
	}
	if err := fetchStartSnapshot(ctx, h.own, peer, start.Start); err != nil {
		return pruned.File{}, err
	}
	return start, nil
}

// fetchStartSnapshot does nothing if the folder knows of that snapshot, or if the peer has no file of it.
func fetchStartSnapshot(ctx context.Context, own, peer *journal.Folder, start pruned.Start) error {
	if _, err := own.History().StartSnapshot(ctx, start); !segment.IsDamage(err) {
		return err
	}
	files, err := peer.Archived.Files()
	e, found := files.At(start)
	if !found {
		return err
	}
	c, err := peer.Archived.Offline().Open(ctx, e)
	if err != nil {
		return err
	}
	defer c.Close()
	return own.Archived.Copy(ctx, archived.StartDraft, c)
}

// copyStart comes first, since it says which of the folder's files still count.
func (s *seeder) copyStart(ctx context.Context) error {
	theirs, err := s.from.History().ReadStart()
	if err != nil {
		return err
	}
	own, err := s.to.History().ReadStart()
	if segment.IsDamage(err) {
		err = s.setAside(pruned.FileName, err.Error())
	}
	if err != nil || !theirs.Any() {
		return err
	}
	if theirs.Input > own.Input {
		if err := errors.Join(s.to.Snapshots.DeleteBefore(theirs.Input), s.to.WriteStart(theirs)); err != nil {
			return err
		}
	}
	if err := fetchStartSnapshot(ctx, s.to, s.from, theirs.Start); err != nil && !segment.IsDamage(err) && !errors.Is(err, pruned.Err) {
		return err
	}
	return nil // otherwise the healer goes on looking for it
}

// dropIfPruned follows the fetch of a segment. A sweep that has listed the folder before that has not seen it.
func (l *logHealer) dropIfPruned(c history.Copy) error {
	floor, err := l.own.Segments.Floor()
	if err != nil || c.First >= floor.Next {
		return err
	}
	if err := l.own.Folder.FS.Remove(l.own.Folder.Path(c)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
