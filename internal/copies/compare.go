package copies

import (
	"bytes"
	"context"

	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/segment"
)

// eachBatch calls do for every batch of a finished segment, the seal included.
func eachBatch(ctx context.Context, l *history.Log, c history.Copy, do func(*segment.Batch) error) error {
	r, err := history.OpenFile(l, c)
	if err != nil {
		return err
	}
	defer r.Close()
	return r.Each(ctx, do)
}

// equivalent reports whether two copies of a finished segment are sound and hold
// the same records. They may be batched differently, as a regenerated one is.
func equivalent(ctx context.Context, l *history.Log, a, b history.Copy) (bool, error) {
	var sides [2]recordStream
	for i, c := range []history.Copy{a, b} {
		r, err := history.OpenCopy(ctx, l, c)
		if err != nil {
			return false, err
		}
		defer r.Close()
		sides[i].reader = r
	}
	x, y := &sides[0], &sides[1]
	if x.reader.Header.Unbranched() != y.reader.Header.Unbranched() {
		return false, nil
	}
	for {
		for i := range sides {
			if err := sides[i].fill(ctx); err != nil {
				return false, err
			}
		}
		n := min(len(x.records), len(y.records))
		if n == 0 || !bytes.Equal(x.records[:n], y.records[:n]) {
			return x.sealed && y.sealed, nil
		}
		x.records, y.records = x.records[n:], y.records[n:]
	}
}

// A recordStream is a finished segment's records without their batches.
type recordStream struct {
	reader  *history.Reader
	records []byte
	sealed  bool
}

// fill leaves records empty only at the seal.
func (s *recordStream) fill(ctx context.Context) error {
	for len(s.records) == 0 && !s.sealed {
		b, err := s.reader.NextFinished(ctx)
		if err != nil {
			return err
		}
		s.records, s.sealed = b.Records(), b.Kind == segment.Seal
	}
	return nil
}
