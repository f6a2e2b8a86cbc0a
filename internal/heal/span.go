package heal

import (
	"context"
	"errors"
	"syscall"

	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
)

// A span is the two ends of a sealed segment.
type span struct {
	header segment.Header
	// end is the position after the seal.
	end segment.Position
}

func spanOfEntry(id segment.Identity, e remote.Entry) span {
	return span{id.Header(e.First, e.CRC), e.End}
}

// spanOf reads as little of a copy as it can, and sends no request to the bucket. A copy without a
// seal is damaged.
func spanOf(ctx context.Context, l *history.Log, c history.Copy) (span, error) {
	if c.Place() == history.Remote {
		return spanOfEntry(l.Identity, c.Entry()), nil
	}
	r, err := history.OpenFile(l, c)
	if err != nil {
		return span{}, err
	}
	defer r.Close()
	end, sealed, err := r.End()
	if err == nil && !sealed {
		err = r.Each(ctx, func(*segment.Batch) error { return nil })
		end = r.Position()
	}
	return span{r.Header, end}, err
}

func (s span) sameRecords(other span) bool {
	return meet(s.header.Start(), other.header.Start()) && meet(s.end, other.end)
}

// meet reports whether two positions are the same place in the same history.
func meet(a, b segment.Position) bool { return a.Next == b.Next && a.CRC == b.CRC }

// verifySealed reads a finished file through, and checks every checksum in it.
func verifySealed(ctx context.Context, l *history.Log, c history.Copy) (span, error) {
	r, err := history.OpenFile(l, c)
	if err != nil {
		return span{}, err
	}
	defer r.Close()
	err = r.Each(ctx, func(*segment.Batch) error { return nil })
	return span{r.Header, r.Position()}, err
}

// isBad reports whether an error shows that one of the folder's own files must be replaced: its
// bytes are wrong, or the disk cannot read them.
func isBad(err error) bool { return segment.IsDamage(err) || errors.Is(err, syscall.EIO) }
