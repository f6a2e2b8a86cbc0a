package daybook

import (
	"context"
	"fmt"

	"github.com/daybook/daybook/internal/cursor"
)

// SetCursor records, durably, that the reader called name is done with every event
// up to seq. Later events stay live until it moves on or is dropped.
//
// A name is 1 to 64 letters, digits and . _ - that begins with a letter or digit, and
// does not end in .tmp. seq may lie in archived history, which moves no file, but one that
// would leave pruned events to read gives a [*PrunedError].
//
// A seq after the last event gives [ErrPastEnd]. A power cut can take the newest events
// from the log, so it may be one that the caller has read. [Open] regenerates them.
func (r *Reader) SetCursor(ctx context.Context, name string, seq uint64) error {
	if err := r.checkCursorsWritable(); err != nil {
		return err
	}
	defer r.writer.CursorMoved()
	if err := r.folder().Events.CheckKept(max(seq+1, seq)); err != nil {
		return fmt.Errorf("cannot set the cursor %.80q to %d, since %w", name, seq, err)
	}
	if r.node != nil {
		_, err := r.changeClusterCursor(ctx, cursor.Change{Name: name, Next: cursor.State{Seq: seq}})
		return err
	}
	return r.folder().WithCursors(ctx, func(cursors cursor.Folder) error {
		if err := r.folder().CheckCursorSeq(ctx, name, seq); err != nil {
			return err
		}
		return cursors.Set(name, seq)
	})
}

// Cursor returns the seq that a cursor was last set to, or [ErrNoCursor].
func (r *Reader) Cursor(ctx context.Context, name string) (seq uint64, _ error) {
	if r.node != nil {
		s, err := r.clusterCursor(ctx, name)
		return s.Seq, err
	}
	err := r.folder().WithCursor(ctx, name, func(cursors cursor.Folder) (err error) {
		seq, err = cursors.Get(name)
		return err
	})
	return seq, err
}

// DropCursor deletes a cursor, or returns [ErrNoCursor].
func (r *Reader) DropCursor(ctx context.Context, name string) error {
	if err := r.checkCursorsWritable(); err != nil {
		return err
	}
	defer r.writer.CursorMoved()
	if r.node != nil {
		_, err := r.changeClusterCursor(ctx, cursor.Change{Name: name, Drop: true})
		return err
	}
	return r.folder().WithCursor(ctx, name, func(cursors cursor.Folder) error { return cursors.Drop(name) })
}

// A CursorState is a cursor as its own reader sees it. It is for a reader that shares its
// cursor with an operator, as the Kafka publisher does. Others need only [Reader.SetCursor].
type CursorState struct {
	// Seq is the last event that the reader is done with.
	Seq uint64
	// Note is the reader's own text, of at most 32 KiB, such as where it sent the events.
	// Backups and restores keep it. If its file is damaged, it is empty.
	Note string
	// Manual says that [Reader.SetCursor] has set the cursor since the last
	// [Reader.SwapCursor], even if to the seq that it had. Before the first swap only the
	// cursor "kafka" records this.
	Manual bool
}

func (s CursorState) stored() cursor.State {
	return cursor.State{Seq: s.Seq, Annotation: cursor.Annotation{Note: s.Note, Manual: s.Manual}}
}

// CursorState returns a cursor's state, or [ErrNoCursor].
func (r *Reader) CursorState(ctx context.Context, name string) (CursorState, error) {
	if r.node != nil {
		return r.clusterCursor(ctx, name)
	}
	var s cursor.State
	err := r.folder().WithCursor(ctx, name, func(cursors cursor.Folder) (err error) {
		s, err = cursors.State(name)
		return err
	})
	return CursorState{Seq: s.Seq, Note: s.Note, Manual: s.Manual}, err
}

// SwapCursor is [Reader.SetCursor] as a compare-and-swap: it stores next only if the
// cursor's state is still old, and reports whether it was. So it never overwrites what
// another process has just set. A missing or damaged cursor has the zero state.
//
// A crash during the call may leave either note, but then with the lower of the two seqs.
func (r *Reader) SwapCursor(ctx context.Context, name string, old, next CursorState) (swapped bool, _ error) {
	if err := r.checkCursorsWritable(); err != nil {
		return false, err
	}
	defer r.writer.CursorMoved()
	if r.node != nil {
		return r.changeClusterCursor(ctx, cursor.Change{Name: name, Old: new(old.stored()), Next: next.stored()})
	}
	err := r.folder().WithCursors(context.WithoutCancel(ctx), func(cursors cursor.Folder) (err error) {
		if next.Seq > old.Seq {
			if err := r.folder().CheckCursorSeq(ctx, name, next.Seq); err != nil {
				return err
			}
		}
		swapped, err = cursors.Swap(name, old.stored(), next.stored())
		return err
	})
	return swapped, err
}

func (r *Reader) checkCursorsWritable() error {
	switch r.writer.(type) {
	case otherHost:
		return fmt.Errorf("%w: a reader of a bucket cannot change a cursor: keep a checkpoint, or set the cursor on the writer's host", ErrInvalid)
	case otherProcess:
		return r.folder().CheckNotMember("change the cursor through a running node")
	}
	return nil
}
