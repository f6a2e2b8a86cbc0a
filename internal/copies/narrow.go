package copies

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/wal"
)

// This file cures the earlier damage of a segment whose later damage no copy covers. A replay can then
// reach the records in between.

// Narrowed returns the hole that [Hole.Narrow] leaves, or false if that would gain nothing.
func (h Hole) Narrowed() (Hole, bool) {
	p := h.merge
	if p == nil {
		return h, false
	}
	h.From, h.Damage = p.vouched.Next, &segment.DamageError{
		File: p.log.File(history.Copy{First: h.First}), Offset: p.vouched.Offset, Seq: p.vouched.Next,
		Reason: "the copies of the segment do not make up the rest of it",
	}
	return h, true
}

// Narrow writes the segment's live file anew, with the merged batches as far as they are proved to be the log's own.
// The rest of the old file follows them, and archives stay, so a later repair with another backup has all that this one had.
func (h Hole) Narrow(ctx context.Context, l history.Local) error {
	p, live := h.merge, history.Segment{First: h.First}
	if own := (history.Copy{First: h.First}); slices.Contains(h.Copies, own) {
		live.Copies = []history.Copy{own}
	}
	end := p.vouched
	return replace(l, live, func(f vfs.File) error {
		out := &vfs.Stream{File: f}
		if err := p.run(ctx, &firstBytes{out, end.Offset}); !errors.Is(err, errIncomplete) || p.vouched != end {
			return errors.Join(errors.New("the copies of a segment have changed during the repair"), err)
		}
		if len(live.Copies) == 0 {
			return nil
		}
		return copyRest(ctx, p.log, live.Copies[0], end.Offset, out)
	})
}

// copyRest writes a live file's bytes from offset on, whatever they are.
func copyRest(ctx context.Context, l *history.Log, live history.Copy, offset int64, out io.Writer) error {
	r, err := history.OpenDamaged(ctx, l, live)
	if err != nil {
		return err
	}
	defer r.Close()
	for {
		window, err := r.Bytes.Window(offset, wal.MaxRead)
		if err != nil || len(window) == 0 {
			return err
		}
		if _, err := out.Write(window); err != nil {
			return err
		}
		offset += int64(len(window))
	}
}

// firstBytes passes on so many bytes, and drops the rest.
type firstBytes struct {
	out  io.Writer
	left int64
}

func (w *firstBytes) Write(p []byte) (int, error) {
	n, err := w.out.Write(p[:min(int64(len(p)), w.left)])
	if w.left -= int64(n); err != nil {
		return n, err
	}
	return len(p), nil
}
