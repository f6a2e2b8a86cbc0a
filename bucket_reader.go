package daybook

import (
	"context"
	"errors"
)

// A BucketReader is a [Reader] of a journal in a bucket. It must be closed.
type BucketReader struct {
	*Reader
}

// OpenBucketReader reads a journal from its bucket alone, with no right but to read and list.
func OpenBucketReader(context.Context, Remote) (*BucketReader, error) {
	return nil, errors.ErrUnsupported
}

// Close stops following the bucket.
func (r *BucketReader) Close() error { return nil }
