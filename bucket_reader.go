package daybook

import (
	"context"
	"sync"
	"time"

	"github.com/daybook/daybook/internal/replica"
	"github.com/daybook/daybook/internal/tiering"
)

// A BucketReader is a [Reader] of a journal in a bucket, for a host that has no part of it. It
// must be closed.
//
// It keeps the tail and the newest snapshot in a temporary folder, and asks the bucket for more
// five times a second. Older history is read where it lies. While the bucket is away, it gives what
// it has, its followers wait, and [Status.Failures] says so.
//
// Cursors are the writer's. Changing one gives [ErrInvalid].
type BucketReader struct {
	*Reader
	close func() error
}

// OpenBucketReader reads a journal from its bucket alone, with no right but to get and to list.
// Of from, it uses Location, Connect, Keyring and Journal. ctx bounds only the opening.
func OpenBucketReader(ctx context.Context, from Remote) (*BucketReader, error) {
	client, err := from.dial()
	if err != nil {
		return nil, err
	}
	source, err := replica.Find(ctx, client, from.Journal)
	if err != nil {
		return nil, err
	}
	follower, err := replica.Follow(ctx, source)
	if err != nil {
		return nil, err
	}
	return &BucketReader{
		Reader: &Reader{folder: follower.Folder, writer: otherHost{follower: follower}},
		close:  sync.OnceValue(func() error { return follower.Close(ErrClosed) }),
	}, nil
}

// Close ends the followers with [ErrClosed], and deletes the temporary folder.
func (r *BucketReader) Close() error { return r.close() }

// otherHost is a writer that is known only through its bucket.
type otherHost struct {
	otherProcess
	follower *replica.Follower
}

func (h otherHost) Failures() []tiering.Failure {
	if err := h.follower.Err(); err != nil {
		return []tiering.Failure{{Task: "tail", Error: err.Error(), Time: time.Now().UTC(), Count: 1}}
	}
	return nil
}
