package daybook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/daybook/daybook/internal/vfs"
)

// SetCursor records, durably, that the reader called name is done with every event
// up to seq. Later events stay live until it moves on or is dropped.
//
// A name is 1 to 64 letters, digits and . _ - that begins with a letter or digit, and
// does not end in .tmp. seq may lie in archived history, which moves no file.
//
// A seq after the last event gives [ErrPastEnd]. A power cut can take the newest events
// from the log, so it may be one that the caller has read. [Open] makes them again.
func (r *Reader) SetCursor(ctx context.Context, name string, seq uint64) error {
	if err := cmp.Or(ctx.Err(), r.checkJournal()); err != nil {
		return err
	}
	if events := r.folder.events; !events.Reaches(ctx, seq) {
		last, err := lastSeq(ctx, events)
		if err != nil {
			return events.Explain(err)
		}
		if seq > last {
			return fmt.Errorf("cannot set the cursor %.80q to %d, which is %w: the last event is %d", name, seq, ErrPastEnd, last)
		}
	}
	defer r.cursorMoved()
	cursors := r.folder.cursors
	cursors.FS = sameJournalFS{FS: cursors.FS, check: r.checkJournal}
	return r.folder.events.Explain(cursors.Set(name, seq))
}

// A sameJournalFS lets a reader, which holds no lock, write to its own journal only. A draft
// is renamed within its folder, so one that passes the check cannot land in another.
type sameJournalFS struct {
	vfs.FS
	check func() error
}

func (s sameJournalFS) Mkdir(dir string) error {
	if err := s.check(); err != nil {
		return err
	}
	return s.FS.Mkdir(dir)
}

func (s sameJournalFS) Rename(from, to string) error {
	if err := s.check(); err != nil {
		return err
	}
	return s.FS.Rename(from, to)
}

// Cursor returns the seq that a cursor was last set to, or [ErrNoCursor].
func (r *Reader) Cursor(ctx context.Context, name string) (uint64, error) {
	if err := cmp.Or(ctx.Err(), r.checkJournal()); err != nil {
		return 0, err
	}
	seq, err := r.folder.cursors.Get(name)
	return seq, r.unknownCursor(name, err)
}

// DropCursor deletes a cursor, or returns [ErrNoCursor].
func (r *Reader) DropCursor(ctx context.Context, name string) error {
	if err := cmp.Or(ctx.Err(), r.checkJournal()); err != nil {
		return err
	}
	defer r.cursorMoved()
	return r.unknownCursor(name, r.folder.cursors.Drop(name))
}

func (r *Reader) unknownCursor(name string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: %s has none named %q", ErrNoCursor, r.folder.dir, name)
	}
	return err
}

func (r *Reader) cursorMoved() {
	if r.keeper != nil {
		nudge(r.keeper.wake)
	}
}
