package daybook

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/replica"
	"github.com/daybook/daybook/internal/tiering"
)

// A Bucket is an object store, seen from below one prefix: keys have slashes, and
// leave the prefix out. Package s3 has one.
//
// Its methods are called from many goroutines. Each must return soon after its ctx is
// done, and so must a read of what Get returned. None needs to time out or to
// retry, since the journal does both. A bucket should also be a [ConditionalBucket] and a
// [DeletingBucket], and all but what those say works without.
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
	// Put stores the size bytes of body, in place of any object of that key.
	Put(ctx context.Context, key string, body io.ReadSeeker, size int64) error
	// Get returns length bytes from offset on, or as many as the object has there, which
	// may be none. A read that is cut short must end in an error other than [io.EOF].
	// The error matches [ErrNoObject] only if the bucket says that it has no such key.
	Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error)
	// List calls found for each object whose key begins with prefix, in any order. Like Get, it
	// must see every Put that has returned.
	List(ctx context.Context, prefix string, found func(key string, size int64)) error
}

// A ConditionalBucket can keep a second writer out for certain, which [AckBucket] needs. Without
// it a writer looks before it writes, and two that write at the same instant may both go on.
type ConditionalBucket interface {
	Bucket
	// PutNew is Put, but stores nothing if the key exists. The error then matches
	// [ErrObjectExists]. It matches [errors.ErrUnsupported] if the server says that it cannot tell.
	PutNew(ctx context.Context, key string, body io.ReadSeeker, size int64) error
}

// A DeletingBucket lets a writer remove the pieces of the tail and the snapshots that newer
// objects have replaced. Without it they stay. An archive is never deleted.
type DeletingBucket interface {
	Bucket
	// Delete removes an object. A missing one is no error, and a denial matches [io/fs.ErrPermission].
	Delete(ctx context.Context, key string) error
}

// An Ack says where an input must be before it is answered.
type Ack int

const (
	// AckDisk answers once the disk has the input. A lost disk takes up to [Remote.MaxLag] with it.
	AckDisk Ack = iota
	// AckBucket answers, and shows the input to readers, only once the bucket has it too. While
	// the bucket is away, inputs wait.
	AckBucket
)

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

// Remote gives a journal a bucket, which then holds all of it: inputs, events, snapshots and
// cursors. A journal remembers its Location, so from then on Connect alone is enough.
type Remote struct {
	// Location may differ from the remembered one only if it holds every segment that
	// is no longer local. What is unset is as remembered, so a new URL stays on the old server.
	Location
	Connect Connector
	// Keyring, if set, encrypts every object and every backup, and is of use without a bucket too. From then
	// on a writer that has a bucket needs it, and gives [ErrEncryptionKey] without.
	Keyring Keyring
	// KeepLocal is how many bytes of archives stay on the disk once the bucket has them:
	// all, unless set. The first input segment stays besides.
	KeepLocal *int64

	// MaxLag is how far the bucket may be behind the last durable input: 1s unless set. A
	// journal sends at most one small object in that time, and none while it is idle.
	MaxLag time.Duration
	Ack    Ack

	// An empty folder is refused with [ErrBucketHasJournal] if the location holds a journal.
	// Resume brings that journal back instead, from its newest snapshot and its tail, and leaves
	// older history in the bucket. New makes another journal beside it. Neither has any effect
	// on a folder that holds a journal, or on an empty location.
	Resume, New bool
	// Journal chooses among several journals at the location, by an id from [ListJournals].
	// Unless it is set, the choice is the newest descendant, if all are of one ancestry.
	Journal string
	// Detach makes a copy of a journal independent: it takes a new id and uploads nothing, until
	// it is given a URL again. It still reads the history that is only in the old bucket.
	Detach bool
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
	// ErrObjectExists is for a [ConditionalBucket] to return.
	ErrObjectExists = remote.ErrExists

	// ErrBehindBucket means that the bucket has inputs which the folder has not, as when the
	// folder is an old copy or was rolled back.
	ErrBehindBucket = replica.ErrBehind
	// ErrReplaced means that another writer has taken the journal's place in the bucket. It comes
	// with [ErrStopped].
	ErrReplaced = replica.ErrReplaced
	// ErrBucketHasJournal means that the folder is empty and the bucket is not: see [Remote.Resume].
	ErrBucketHasJournal = replica.ErrHasJournal
)

// The default and the least value of [Remote.MaxLag].
const (
	defaultMaxLag = time.Second
	minMaxLag     = 10 * time.Millisecond
)

func (r Remote) check() error {
	switch {
	case r.bucket().Uploads() && r.Connect == nil:
		return journal.OptionError("a Remote with a URL, KeepLocal or AckBucket needs a Connect function")
	case r.KeepLocal != nil && *r.KeepLocal < 0:
		return journal.OptionError(fmt.Sprintf("cannot keep %d bytes of archives local: keep 0 or more", *r.KeepLocal))
	case max(len(r.URL), len(r.Endpoint)) > remote.MaxLocation:
		return journal.OptionError(fmt.Sprintf("the bucket's URL and endpoint may each have at most %d bytes", remote.MaxLocation))
	case r.MaxLag != 0 && r.MaxLag < minMaxLag:
		return journal.OptionError(fmt.Sprintf("the bucket's lag cannot be %v: allow %v or more, or answer from the bucket", r.MaxLag, minMaxLag))
	case r.Ack != AckDisk && r.Ack != AckBucket:
		return journal.OptionError(fmt.Sprintf("Ack is %d, which is neither AckDisk nor AckBucket", r.Ack))
	case r.Resume && r.New:
		return journal.OptionError("an empty folder can resume a journal or begin a new one, but not both")
	case r.Detach && (r.bucket().Uploads() || r.Resume):
		return journal.OptionError("a journal that is being detached takes no bucket, and no setting that needs one")
	}
	return nil
}

func (r Remote) bucket() tiering.Bucket {
	return tiering.Bucket{
		Location: remote.Location(r.Location), KeepLocal: r.KeepLocal, MaxLag: cmp.Or(r.MaxLag, defaultMaxLag),
		Ack: r.Ack == AckBucket, Resume: r.Resume, New: r.New, Detach: r.Detach, Journal: r.Journal,
	}
}

// dial is for work that has only the bucket, and no folder that remembers where it is.
func (r Remote) dial() (*remote.Client, error) {
	if r.URL == "" {
		return nil, journal.OptionError("the Remote has no URL")
	}
	if err := r.check(); err != nil {
		return nil, err
	}
	client, err := remote.Dial(r.Connect.internal(), remote.Location(r.Location))
	if err != nil {
		return nil, err
	}
	return client.WithKeys(r.Keyring), nil
}

func (c Connector) internal() remote.Connector {
	if c == nil {
		return nil
	}
	return func(at remote.Location) (remote.Bucket, error) { return c(Location(at)) }
}
