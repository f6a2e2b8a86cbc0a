package daybook

import (
	"context"
	"fmt"
	"io"

	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/tiering"
)

// A Bucket is an object store, seen from below one prefix: keys have slashes, and
// leave the prefix out. Package s3 has one.
//
// Its methods are called from many goroutines. Each must return soon after its ctx is
// done, and so must a read of what Get returned. None needs to time out or to
// retry, since the journal does both. Nothing is ever deleted.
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
	ErrBucket = remote.ErrBucket
	// ErrNoObject is for a [Bucket] to return. Readers get a [*DamageError].
	ErrNoObject = remote.ErrNoObject
	// ErrBucketBusy is for a [Bucket] to return when a failure is likely to pass:
	// throttling, a server's internal error, or a connection that was cut.
	ErrBucketBusy = remote.ErrBusy
	// ErrBucketRefuses is for a [Bucket] to return when waiting will not help, as when
	// the server has no such bucket.
	ErrBucketRefuses = remote.ErrRefused
)

func (r Remote) check() error {
	switch {
	case r.bucket().Uploads() && r.Connect == nil:
		return journal.OptionError("a Remote with a URL or KeepLocal needs a Connect function")
	case r.KeepLocal != nil && *r.KeepLocal < 0:
		return journal.OptionError(fmt.Sprintf("cannot keep %d bytes of archives local: keep 0 or more", *r.KeepLocal))
	case max(len(r.URL), len(r.Endpoint)) > remote.MaxLocation:
		return journal.OptionError(fmt.Sprintf("the bucket's URL and endpoint may each have at most %d bytes", remote.MaxLocation))
	}
	return nil
}

func (r Remote) bucket() tiering.Bucket {
	return tiering.Bucket{Location: remote.Location(r.Location), KeepLocal: r.KeepLocal}
}

// dial is for work that has only the bucket, and no folder that remembers where it is.
func (r Remote) dial() (*remote.Client, error) {
	if r.URL == "" {
		return nil, journal.OptionError("the Remote has no URL")
	}
	if err := r.check(); err != nil {
		return nil, err
	}
	return remote.Dial(r.Connect.internal(), remote.Location(r.Location))
}

func (c Connector) internal() remote.Connector {
	if c == nil {
		return nil
	}
	return func(at remote.Location) (remote.Bucket, error) { return c(Location(at)) }
}
