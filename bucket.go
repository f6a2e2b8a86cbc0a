package daybook

import (
	"context"
	"io"

	"github.com/daybook/daybook/internal/store"
)

// A Bucket is an object store, seen from below one prefix: keys have slashes, and
// leave the prefix out. Package s3 has one.
//
// Its methods are called from many goroutines. Each must return soon after its ctx is
// done, and so must a read of what Get returned. None needs to time out or to try
// again, since the journal does both. Nothing is ever deleted.
//
// An error's kind decides how long the journal tries. It gives up at once on
// [io/fs.ErrPermission], and after five tries on [ErrBucketRefuses]. It waits out
// [ErrBucketBusy] for up to ten minutes, or half of the time until the context's deadline.
// Any other error counts as busy if the bucket has answered within the last minute, and
// otherwise as a refusal.
//
// While a reader waits, or bytes only trickle, it logs warnings to [log/slog.Default]. A
// Bucket can choose another logger with a method Logger() *slog.Logger.
type Bucket interface {
	// Put stores the size bytes of body, in place of any object of that key. A key
	// holds a hash of the bytes, so only a damaged object is ever replaced.
	Put(ctx context.Context, key string, body io.ReadSeeker, size int64) error
	// Get returns length bytes from offset on, or as many as the object has there, which
	// may be none. A read that is cut short must end in an error other than [io.EOF].
	// The error matches [ErrNoObject] only if the bucket says that it has no such key.
	Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error)
	// List calls found for each object whose key begins with prefix, in any order.
	List(ctx context.Context, prefix string, found func(key string, size int64)) error
}

// A Location says where a bucket is. A journal stores it, so it must hold no secret.
type Location struct {
	// URL names the bucket and a prefix in it, as in s3://BUCKET/PREFIX.
	URL string `json:"url"`
	// Endpoint is the server's URL, unless it is the usual one.
	Endpoint string `json:"endpoint,omitempty"`
}

// A Connector returns the bucket at a location. It is called when that is first
// needed, and should send no request itself.
type Connector func(Location) (Bucket, error)

// Remote gives a journal a bucket, as the third place where a segment can live.
//
// A journal remembers its Location. With Connect alone it reads the history that is
// there, and uploads nothing. With a URL or KeepLocal too, it uploads each archive.
type Remote struct {
	// Location may differ from the remembered one only if it holds every segment that
	// is no longer local. What is unset is as remembered, so a new URL stays on the old server.
	Location
	Connect Connector
	// KeepLocal is how many bytes of archives stay on the disk once the bucket has them:
	// all, unless set. The first input segment stays besides.
	KeepLocal *int64
}

// Errors of buckets, to match with [errors.Is].
var (
	// ErrBucket means that the bucket is needed and is unreachable, denies access, or
	// does not keep what it is given. It says nothing about the history there. A denial
	// also matches [io/fs.ErrPermission].
	ErrBucket = store.ErrBucket
	// ErrNoObject is for a [Bucket] to return. Readers get a [*DamageError].
	ErrNoObject = store.ErrNoObject
	// ErrBucketBusy is for a [Bucket] to return when a failure is likely to pass:
	// throttling, a server's internal error, or a connection that was cut.
	ErrBucketBusy = store.ErrBusy
	// ErrBucketRefuses is for a [Bucket] to return when waiting will not help, as when
	// the server has no such bucket.
	ErrBucketRefuses = store.ErrRefused
)
