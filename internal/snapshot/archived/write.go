package archived

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot"
	"github.com/daybook/daybook/internal/vfs"
)

// A Draft is the temporary file through which snapshots are added. Each kind of work that may run beside
// another has its own.
type Draft string

// The drafts of the holder of the writer's lock, of the holder of [Store.LockForFill], of a node's healer,
// and of a node that takes over a prune.
const (
	WriterDraft Draft = "new"
	FillDraft   Draft = "fill"
	FetchDraft  Draft = "fetch"
	StartDraft  Draft = "start"
)

func (s *Store) draftPath(d Draft) string { return s.path(Dir + "/" + string(d) + vfs.TempSuffix) }

// RemoveDraft deletes what an interrupted write has left.
func (s *Store) RemoveDraft(d Draft) error {
	return vfs.RemoveTemps(s.fs, s.path(Dir), string(d))
}

// LockForFill lets one process at a time add snapshots beside the writer.
func (s *Store) LockForFill() (io.Closer, error) {
	if err := vfs.MakeDir(s.fs, s.path(Dir)); err != nil {
		return nil, err
	}
	lock, err := s.fs.Lock(s.path(Dir))
	if errors.Is(err, vfs.ErrLocked) {
		return nil, fmt.Errorf("%s is %w: another process is filling in the archived snapshots", s.path(Dir), err)
	}
	return lock, err
}

// Write makes a snapshot durable, unless it would take more than limit bytes, which gives a
// [*snapshot.OverLimitError]. latest is the latest time of the inputs up to it, which must be durable.
func (s *Store) Write(ctx context.Context, d Draft, h snapshot.Header, latest int64, state io.WriterTo, limit int64) (Entry, error) {
	h.Journal = s.journal
	e := Entry{ID: idOf(h, latest), Local: true}
	err := s.publish(ctx, d, e.ID, func(f vfs.File) (err error) {
		e.Size, err = snapshot.Compress(ctx, f, h, latest, state, limit)
		return err
	})
	return e, err
}

// Copy gives the folder a verified snapshot from elsewhere, byte for byte.
func (s *Store) Copy(ctx context.Context, d Draft, from *snapshot.Compressed) error {
	return s.publish(ctx, d, idOf(from.Header, from.Latest), func(f vfs.File) error {
		_, err := io.Copy(&vfs.Stream{File: f}, from.Bytes())
		return err
	})
}

// publish reads the file back from the disk before it gets its name.
func (s *Store) publish(ctx context.Context, d Draft, id ID, write func(vfs.File) error) error {
	err := vfs.MakeDir(s.fs, s.path(Dir))
	if err == nil {
		err = vfs.Publish(s.fs, vfs.Draft{Path: s.path(id.File()), Temp: s.draftPath(d), Write: write, Check: func(f vfs.File) error {
			size, err := f.Size()
			if err == nil {
				_, err = verified(ctx)(s.openStored(id, id.File(), borrowed{f}, size))
			}
			if segment.IsDamage(err) {
				return errors.New("it does not read back as it was written")
			}
			return err
		}})
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", id.File(), err)
	}
	return nil
}

// A borrowed file stays open for its owner.
type borrowed struct{ io.ReaderAt }

func (borrowed) Close() error { return nil }

// SetAside renames a snapshot's file, if it has one, so that it no longer counts.
func (s *Store) SetAside(id ID) error {
	if _, err := vfs.SetAside(s.fs, s.path(id.File())); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
