package daybook

import (
	"context"
	"fmt"

	"github.com/daybook/daybook/internal/cursor"
)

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
	if err := ctx.Err(); err != nil {
		return CursorState{}, err
	}
	s, err := r.folder.cursors.State(name)
	return CursorState{Seq: s.Seq, Note: s.Note, Manual: s.Manual}, r.unknownCursor(name, err)
}

// SwapCursor is [Reader.SetCursor] as a compare-and-swap: it stores next only if the
// cursor's state is still old, and reports whether it was. So it never overwrites what
// another process has just set. A missing or damaged cursor has the zero state.
//
// A crash during the call may leave either note, but then with the lower of the two seqs.
func (r *Reader) SwapCursor(ctx context.Context, name string, old, next CursorState) (swapped bool, _ error) {
	if next.Seq > old.Seq {
		last, err := lastSeq(ctx, r.folder.events)
		if err != nil {
			return false, err
		}
		if next.Seq > last {
			return false, fmt.Errorf("cannot set the cursor %.80q to %d, which is %w: the last event is %d", name, next.Seq, ErrPastEnd, last)
		}
	}
	defer r.cursorMoved()
	return r.folder.cursors.Swap(name, old.stored(), next.stored())
}
