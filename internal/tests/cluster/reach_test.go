package cluster

import (
	"context"
	"io"
	"time"

	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

// A reach is one process's way to the bucket, which ends when that is killed.
type reach struct {
	bucket  *fixture.Bucket
	host    *host
	process *process
}

// travel takes a while. A request that has set out arrives even if its sender is killed meanwhile.
func (r reach) travel(ctx context.Context, key string) error {
	if isClosed(r.process.killed) {
		return simfs.ErrKilled
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	time.Sleep(time.Duration(r.host.dice(simfs.Op{Path: key}) % uint64(10*time.Millisecond)))
	return nil
}

func (r reach) Put(ctx context.Context, key string, body io.ReadSeeker, size int64) error {
	if err := r.travel(ctx, key); err != nil {
		return err
	}
	return r.bucket.Put(ctx, key, body, size)
}

func (r reach) PutNew(ctx context.Context, key string, body io.ReadSeeker, size int64) error {
	if err := r.travel(ctx, key); err != nil {
		return err
	}
	return r.bucket.PutNew(ctx, key, body, size)
}

func (r reach) Delete(ctx context.Context, key string) error {
	if err := r.travel(ctx, key); err != nil {
		return err
	}
	return r.bucket.Delete(ctx, key)
}

func (r reach) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	if isClosed(r.process.killed) {
		return nil, simfs.ErrKilled
	}
	return r.bucket.Get(ctx, key, offset, length)
}

func (r reach) List(ctx context.Context, prefix string, found func(string, int64)) error {
	if err := r.travel(ctx, prefix); err != nil {
		return err
	}
	return r.bucket.List(ctx, prefix, found)
}
