// Package remote knows what a journal has in a bucket, and how to get it there and back.
//
// A [Client] makes requests of a [Bucket] and retries them. Each archived segment is one
// [Object], and a log's [Catalog] is the local file that lists them. A [Link] remembers where
// the bucket is. A [Fetcher] reads objects in ranges, ahead of a scan. An [Inventory] works out
// which of a bucket's objects are a log's own, so that a catalog can be made from them.
package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"slices"
	"time"

	"github.com/daybook/daybook/internal/crypt"
)

const (
	// A request that moves no byte for this long is given up.
	getStall = 10 * time.Second
	// An upload has to wait for the bucket's own disks, and a listing for its index.
	putStall  = 30 * time.Second
	listStall = 15 * time.Second
)

// The errors of buckets.
var (
	ErrBucket   = errors.New("the bucket cannot be used")
	ErrNoObject = errors.New("no such object")
	ErrExists   = errors.New("the object exists")
	// ErrBusy marks a failure that is likely to pass, and ErrRefused one that is not.
	ErrBusy    = errors.New("the bucket is busy")
	ErrRefused = errors.New("the bucket refuses the request")

	// ErrSilent is an ErrBucket that came from waiting for an answer until a timeout.
	ErrSilent = errors.New("no answer")

	errNotKept = errors.New("the upload was acknowledged, and the object is missing or has other bytes")
)

// A Bucket is an object store. Package daybook says what is expected of one.
type Bucket interface {
	Put(ctx context.Context, key string, body io.ReadSeeker, size int64) error
	Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error)
	List(ctx context.Context, prefix string, found func(key string, size int64)) error
}

// A Client makes requests of a bucket, with timeouts, and tries them again.
type Client struct {
	bucket Bucket
	at     Location
	// logger hears of failures that are being waited out, and of slow requests.
	logger *slog.Logger
	health *health
	// uploading says that the client is an uploader's.
	uploading bool

	// keys is nil if nothing can be decrypted. recipients, if set, gives those that the journal remembers.
	keys       crypt.Keyring
	recipients func() (crypt.Recipients, error)
	inClear    bool
}

// A Connector returns the bucket at a location.
type Connector func(Location) (Bucket, error)

// Dial returns a client of the bucket at a location. It sends no request.
func Dial(connect Connector, at Location) (*Client, error) {
	bucket, err := connect(at)
	if err != nil {
		return nil, at.failure("connect to it", err)
	}
	return newClient(bucket, at), nil
}

// Unreachable is the error for history that is in a bucket which may not be asked.
func Unreachable(at Location) error {
	return fmt.Errorf("%w: some of this history is only at %s, and the options have no Connect function to reach it", ErrBucket, at)
}

func newClient(bucket Bucket, at Location) *Client {
	c := &Client{bucket: bucket, at: at, logger: slog.Default(), health: new(health)}
	if b, ok := bucket.(interface{ Logger() *slog.Logger }); ok {
		c.logger = cmp.Or(b.Logger(), c.logger)
	}
	return c
}

// WithLogger returns a client for an uploader, which logs to logger and gives up sooner on a
// silent bucket. With nil it returns c.
func (c *Client) WithLogger(logger *slog.Logger) *Client {
	if logger == nil {
		return c
	}
	with := *c
	with.logger, with.uploading = logger, true
	return &with
}

// Bucket returns the store that the client asks.
func (c *Client) Bucket() Bucket { return c.bucket }

// Location says where the bucket is.
func (c *Client) Location() Location { return c.at }

// A bucketError keeps only the text of its cause, and whether that is a denial or a timeout. It
// does not wrap the cause: a connection's error may wrap io.EOF, and one about credentials may wrap
// fs.ErrNotExist, and a reader of the log would take those for the log's end or a moved file.
type bucketError struct {
	text           string
	denied, silent bool
}

func (e *bucketError) Error() string { return ErrBucket.Error() + ": " + e.text }

func (e *bucketError) Is(target error) bool {
	return target == ErrBucket || e.denied && target == fs.ErrPermission || e.silent && target == ErrSilent
}

func (at Location) failure(what string, cause error) error {
	return &bucketError{
		text:   fmt.Sprintf("%s at %s: %v", what, at, cause),
		denied: errors.Is(cause, fs.ErrPermission), silent: errors.Is(cause, ErrSilent),
	}
}

// getStored copies a range of an object to out as the bucket has it, and resumes if the connection breaks.
// It copies less than length only if the object ends sooner, which it believes at once of the lengths in expected.
func (c *Client) getStored(ctx context.Context, key string, offset, length int64, out func([]byte), expected ...int64) (copied int64, _ error) {
	buf := make([]byte, min(length, 32<<10))
	err := c.retry(ctx, "read "+key, getStall, func(ctx context.Context, moved func(int)) (bool, error) {
		body, err := c.bucket.Get(ctx, key, offset+copied, length-copied)
		if err != nil {
			return false, err
		}
		defer body.Close()
		before := copied
		for copied < length && err == nil {
			var n int
			n, err = body.Read(buf[:min(int64(len(buf)), length-copied)])
			if n > 0 {
				moved(n)
				out(buf[:n])
				copied += int64(n)
			}
		}
		// An early io.EOF that follows some bytes may be a broken connection, so the rest is asked
		// for again.
		if copied == length || (copied == before || slices.Contains(expected, copied)) && err == io.EOF { //nolint:errorlint // a wrapped one is a cut
			return false, nil
		}
		return copied > before, err
	})
	return copied, err
}

func (c *Client) put(ctx context.Context, key string, file io.ReaderAt, size int64) error {
	return c.send(key, file, size, func(key string, body io.ReaderAt, size int64) error { return c.putStored(ctx, key, body, size) })
}

// putStored is only for what [Client.send] or [encrypt] has made.
func (c *Client) putStored(ctx context.Context, key string, file io.ReaderAt, size int64) error {
	return c.expected("write "+key, c.retry(ctx, "write "+key, putStall, func(ctx context.Context, moved func(int)) (bool, error) {
		return false, c.bucket.Put(ctx, key, io.NewSectionReader(watchedFile{file, moved}, 0, size), size)
	}))
}

// list calls found once for each object. newer is the key of one in an unknown codec.
func (c *Client) list(ctx context.Context, prefix string, found func(Object)) (newer string, _ error) {
	seen := map[Object]bool{}
	err := c.listStored(ctx, prefix, func(key string, size int64) (fresh bool) {
		key, size = listed(key, size)
		o, ok := parseKey(key, size)
		if fresh = ok && !seen[o]; fresh {
			seen[o] = true
			found(o)
		} else if !ok && inNewerCodec(key) {
			newer = key
		}
		return fresh
	})
	return newer, err
}

// listStored gives keys and sizes as the bucket has them. found says whether an object counts as progress.
func (c *Client) listStored(ctx context.Context, prefix string, found func(key string, size int64) (fresh bool)) error {
	return c.expected("list the objects", c.retry(ctx, "list the objects", listStall, func(ctx context.Context, moved func(int)) (further bool, _ error) {
		err := c.bucket.List(ctx, prefix, func(key string, size int64) {
			moved(len(key))
			further = found(key, size) || further
		})
		return further, err
	}))
}

// expected turns ErrNoObject into a failure, for a request that should never get that answer.
func (c *Client) expected(what string, err error) error {
	if errors.Is(err, ErrNoObject) {
		return c.at.failure(what, err)
	}
	return err
}

type watchedFile struct {
	io.ReaderAt
	moved func(bytes int)
}

func (w watchedFile) ReadAt(p []byte, offset int64) (int, error) {
	w.moved(len(p))
	return w.ReaderAt.ReadAt(p, offset)
}
