package remote

import (
	"context"
	"errors"
	"io"
	"time"
)

// The optional parts of a [Bucket].
type (
	conditional interface {
		PutNew(ctx context.Context, key string, body io.ReadSeeker, size int64) error
	}
	deleting interface {
		Delete(ctx context.Context, key string) error
	}
)

// Read gives out an object's bytes in pieces, and returns how many there were. It stops after
// size+1, so that an object which is too long shows.
func (c *Client) Read(ctx context.Context, key string, size int64, out func([]byte)) (int64, error) {
	return c.get(ctx, key, size, true, out)
}

// ReadStart is Read of an object's first size bytes, or of all that it has.
func (c *Client) ReadStart(ctx context.Context, key string, size int64, out func([]byte)) error {
	_, err := c.get(ctx, key, size, false, out)
	return err
}

// Write stores an object, in place of any of that key.
func (c *Client) Write(ctx context.Context, key string, body io.ReaderAt, size int64) error {
	return c.put(ctx, key, body, size)
}

// HasWriteNew reports whether the bucket's type offers conditional writes. Its server may not.
func (c *Client) HasWriteNew() bool {
	_, ok := c.bucket.(conditional)
	return ok
}

// WriteNew is Write that gives [ErrExists] if the key is taken, which it may be by an earlier try of
// this very call. It gives [errors.ErrUnsupported] if the bucket cannot tell.
func (c *Client) WriteNew(ctx context.Context, key string, body io.ReaderAt, size int64) error {
	bucket, ok := c.bucket.(conditional)
	if !ok {
		return errors.ErrUnsupported
	}
	return c.send(key, body, size, func(key string, body io.ReaderAt, size int64) error { return c.putNew(ctx, bucket, key, body, size) })
}

func (c *Client) putNew(ctx context.Context, bucket conditional, key string, body io.ReaderAt, size int64) error {
	var answer error
	err := c.retry(ctx, "write "+key, putStall, func(ctx context.Context, moved func(int)) (bool, error) {
		err := bucket.PutNew(ctx, key, io.NewSectionReader(watchedFile{body, moved}, 0, size), size)
		for _, answer = range []error{ErrExists, errors.ErrUnsupported, nil} {
			if errors.Is(err, answer) {
				return false, nil
			}
		}
		return false, err
	})
	if err != nil {
		return c.expected("write "+key, err)
	}
	return answer
}

// HasDelete reports whether the bucket's type offers deletes. Its policy may not.
func (c *Client) HasDelete() bool {
	_, ok := c.bucket.(deleting)
	return ok
}

// Delete removes an object, if there is one, in both of its forms.
func (c *Client) Delete(ctx context.Context, key string) error {
	cipher, err := c.cipher()
	if err == nil {
		err = c.deleteStored(ctx, key)
	}
	if err != nil || cipher.Keys == nil || isSlot(key) {
		return err
	}
	return c.deleteStored(ctx, encryptedKey(key))
}

func (c *Client) deleteStored(ctx context.Context, key string) error {
	bucket, ok := c.bucket.(deleting)
	if !ok {
		return errors.ErrUnsupported
	}
	err := c.retry(ctx, "delete "+key, putStall, func(ctx context.Context, _ func(int)) (bool, error) {
		return false, bucket.Delete(ctx, key)
	})
	if errors.Is(err, ErrNoObject) {
		return nil
	}
	return err
}

// Keys calls found for each object below a prefix, in any order, and maybe more than once. The size of a
// slot of the tail is what it takes in the bucket, which is more than it holds if it is encrypted.
func (c *Client) Keys(ctx context.Context, prefix string, found func(key string, size int64)) error {
	return c.listStored(ctx, prefix, func(key string, size int64) bool {
		found(listed(key, size))
		return false
	})
}

// Failure returns an [ErrBucket] for a bucket that has answered, but wrongly.
func (c *Client) Failure(what string, cause error) error { return c.at.failure(what, cause) }

// WhileMoving returns a context that ends once no request has moved a byte or been answered for a time.
func (c *Client) WhileMoving(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		ticker := time.NewTicker(limit / 8)
		defer ticker.Stop()
		moved, since := c.health.moved.Load(), time.Now()
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
			}
			if now := c.health.moved.Load(); now != moved {
				moved, since = now, time.Now()
			}
			c.health.mu.Lock()
			answered := c.health.answered
			c.health.mu.Unlock()
			if min(time.Since(since), time.Since(answered)) >= limit {
				cancel(c.at.failure("wait for an answer", ErrSilent))
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}
