package journal

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/daybook/daybook/internal/cursor"
	"github.com/daybook/daybook/internal/vfs"
)

// WithCursors calls use with the folder's cursors, on behalf of a reader, which holds no
// lock. Nothing is read from or written to another journal that has taken this one's place.
func (f *Folder) WithCursors(ctx context.Context, use func(cursor.Folder) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := f.CheckUnchanged(); err != nil {
		return err
	}
	cursors := f.Cursors
	cursors.FS = sameJournalFS{FS: cursors.FS, check: f.CheckUnchanged}
	return f.Events.Explain(use(cursors))
}

// WithCursor is WithCursors for work on a cursor that must exist.
func (f *Folder) WithCursor(ctx context.Context, name string, use func(cursor.Folder) error) error {
	err := f.WithCursors(ctx, use)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: %s has none named %q", ErrNoCursor, f.Dir, name)
	}
	return err
}

// CheckCursorSeq refuses to put a cursor beyond the last event, where it would pass for
// evidence that inputs are lost.
func (f *Folder) CheckCursorSeq(ctx context.Context, name string, seq uint64) error {
	if f.Events.Reaches(ctx, seq) {
		return nil
	}
	last, err := f.Events.LastSeq(ctx)
	if err == nil && seq > last {
		return fmt.Errorf("cannot set the cursor %.80q to %d, which is %w: the last event is %d", name, seq, ErrPastEnd, last)
	}
	return err
}

// A sameJournalFS checks the journal before each step that makes something visible. A draft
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
