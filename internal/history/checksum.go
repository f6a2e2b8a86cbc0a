package history

import (
	"context"
	"errors"
	"slices"

	"github.com/daybook/daybook/internal/segment"
)

// ErrShort means that a log ends before the seq that was asked for.
var ErrShort = errors.New("the log ends sooner")

// ChecksumBefore returns the running checksum of the records before seq.
func (l *Log) ChecksumBefore(ctx context.Context, seq uint64) (uint32, error) {
	it := l.Read(ctx, seq)
	defer it.Close()
	crc, ok := it.Checksum()
	switch {
	case ok:
		return crc, nil
	case it.Err() != nil:
		return 0, it.Err()
	}
	return 0, ErrShort
}

// NewestKnown returns the latest place in a log, however damaged, whose running checksum can still
// be read from a file. That one value identifies all the history before it.
func (l *Log) NewestKnown(ctx context.Context) (segment.Position, error) {
	list, err := l.Source.List()
	for _, s := range slices.Backward(list) {
		for _, c := range s.Copies {
			r, err := OpenFile(l, c)
			if segment.IsDamage(err) {
				continue
			} else if err != nil {
				return segment.Position{}, err
			}
			defer r.Close()
			if end, sealed, err := r.End(); sealed || err != nil {
				return end, err
			}
			if _, err := r.Measure(ctx); err != nil && !segment.IsDamage(err) {
				return segment.Position{}, err
			}
			return r.Position(), nil
		}
	}
	return segment.Position{Next: l.Origin}, err
}
