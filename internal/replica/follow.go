package replica

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/retry"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/wal"
)

const (
	// A follower asks for the next slot every pollEvery. That slot may have been merged and deleted,
	// which only a listing shows, so every listEvery it makes one.
	pollEvery = 200 * time.Millisecond
	listEvery = 5 * time.Second
	// A copy is made afresh when it has grown by renewBytes and archives cover some of that.
	renewBytes  = 256 << 20
	copySegment = 16 << 20
)

var followRetry = retry.Policy{First: time.Second, Max: 10 * time.Second}

// A Follower keeps a copy of a journal in a temporary folder, and adds each entry that the bucket gets.
// It writes nothing to the bucket.
type Follower struct {
	source  Source
	dir     string
	current atomic.Pointer[generation]
	failure atomic.Pointer[error]

	stop  context.CancelFunc
	ended chan struct{}
}

// A generation is one copy. It gives way to the next when the tail has left it behind, or to free the disk.
type generation struct {
	*Copy
	number   int
	horizons [2]wal.Horizon
	// next is the slot to ask for, and pulled the copy's size when it was made.
	next   uint64
	pulled int64
}

// Follow returns once the copy has all that the bucket has now. ctx bounds only that.
func Follow(ctx context.Context, from Source) (*Follower, error) {
	dir, err := os.MkdirTemp("", "daybook-bucket-")
	if err != nil {
		return nil, err
	}
	f := &Follower{source: from, dir: dir, ended: make(chan struct{})}
	first, err := f.pull(ctx, 0)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	f.current.Store(first)
	ctx, f.stop = context.WithCancel(context.WithoutCancel(ctx))
	go f.run(ctx)
	return f, nil
}

// Folder returns the copy as it is now. Iterators go on in the next one by themselves.
func (f *Follower) Folder() *journal.Folder { return f.current.Load().Folder }

// Err returns why the copy is not being kept up to date, or nil.
func (f *Follower) Err() error {
	if err := f.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// Close ends the followers of the copy with reason, and deletes it.
func (f *Follower) Close(reason error) error {
	f.stop()
	<-f.ended
	g := f.current.Load()
	g.end(reason)
	g.Abandon()
	return os.RemoveAll(f.dir)
}

func (f *Follower) path(generation int) string { return filepath.Join(f.dir, strconv.Itoa(generation)) }

func (f *Follower) pull(ctx context.Context, number int) (*generation, error) {
	site := f.source.siteAt(f.path(number))
	if err := errors.Join(os.RemoveAll(site.Dir), os.Mkdir(site.Dir, 0o700)); err != nil {
		return nil, err
	}
	c, err := pull(ctx, f.source, site, wal.WriterOptions{SegmentSize: copySegment, Logger: slog.Default()})
	if err != nil {
		return nil, err
	}
	g := &generation{Copy: c, number: number, next: c.head.Slot + 1, pulled: c.size}
	g.show()
	c.Folder.Copied = true
	c.Folder.Archived.AskBucket()
	c.Folder.FollowWriter(&g.horizons[inputs], &g.horizons[events], func() bool { return true })
	return g, nil
}

func (g *generation) show() {
	for log := range g.horizons {
		g.horizons[log].Advance(g.at[log].Next)
	}
}

func (g *generation) end(reason error) {
	for log := range g.horizons {
		g.horizons[log].End(reason)
	}
}

func (f *Follower) run(ctx context.Context) {
	defer close(f.ended)
	pauses, listed := followRetry.Start(), time.Now()
	for pause := pollEvery; retry.Sleep(ctx, pause) == nil; {
		list := time.Since(listed) >= listEvery
		if list {
			listed = time.Now()
		}
		err := f.catchUp(retry.WithPatience(ctx, listEvery), list)
		switch {
		case ctx.Err() != nil:
			return
		case err == nil:
			f.failure.Store(nil)
			pause = pollEvery
			pauses.Reset()
			continue
		}
		if f.failure.Swap(&err) == nil {
			slog.Warn("cannot follow the journal in its bucket", "error", err)
		}
		if !errors.Is(err, remote.ErrBucket) || errors.Is(err, fs.ErrPermission) {
			f.current.Load().end(err)
			return
		}
		pause = pauses.Next()
	}
}

// catchUp reads slots until one is empty. If there are later ones, it goes on with those.
func (f *Follower) catchUp(ctx context.Context, list bool) error {
	g := f.current.Load()
	for read := 0; ; read++ {
		object, err := g.shelf.readSlot(ctx, slot{g.next, unknownSize})
		switch empty := errors.Is(err, remote.ErrNoObject); {
		case empty && !list:
			return nil
		case empty, segment.IsDamage(err), err == nil && read > 1: // one request at a time is slower than a writer that answers from the bucket
			return f.catchUpByListing(ctx, g)
		case err != nil:
			return err
		}
		if !isClaim(object) {
			e, err := g.shelf.decode(g.next, object)
			if segment.IsDamage(err) { // the writer is about to put it right
				return f.catchUpByListing(ctx, g)
			} else if err != nil {
				return err
			}
			if ok, err := g.takeUpTo(ctx, e, nil); err != nil || !ok {
				return f.renew(ctx, g, err)
			}
		}
		g.next++
	}
}

func (f *Follower) catchUpByListing(ctx context.Context, g *generation) error {
	slots, err := g.shelf.list(ctx)
	entries := slots.entries().from(g.next)
	if err != nil || len(entries) == 0 {
		return err
	}
	head, err := g.shelf.readEntry(ctx, entries[len(entries)-1])
	if segment.IsDamage(err) { // its writer may yet put it right, or has just merged it
		return g.shelf.client.Failure("read the newest entry", err)
	} else if err != nil {
		return err
	}
	if ok, err := g.takeUpTo(ctx, head, entries[:len(entries)-1]); err != nil || !ok {
		return f.renew(ctx, g, err)
	}
	g.next = head.Slot + 1
	return nil
}

// takeUpTo takes in some entries and then head, and shows them. ok is false if the copy has to be made afresh.
func (g *generation) takeUpTo(ctx context.Context, head *entry, before listing) (ok bool, _ error) {
	if head.Manifest != g.head.Manifest {
		m, err := g.shelf.readManifest(ctx, head.Manifest)
		if err != nil || m.Start != g.base.Start || g.size > 2*g.pulled+renewBytes && m.TailFrom != g.base.TailFrom {
			return false, ignoreDamage(err)
		}
		if err := g.writeRecipients(m); err != nil {
			return false, err
		}
		// An event must not be seen under the id from before its fork.
		if head.Journal != g.head.Journal {
			if err := g.writeLineage(m); err != nil {
				return false, err
			}
		}
	}
	if err := g.fetch(ctx, before); err != nil {
		return false, err
	}
	if fits, err := g.append(head); !fits {
		return false, err
	}
	g.show()
	return true, g.settle()
}

// renew replaces a copy, unless there is an error to return.
func (f *Follower) renew(ctx context.Context, old *generation, err error) error {
	if err != nil {
		return err
	}
	// The old copy itself stays until the next time, for the work that has begun on it.
	if err := os.RemoveAll(f.path(old.number - 1)); err != nil {
		return err
	}
	g, err := f.pull(ctx, old.number+1)
	if err != nil {
		return err
	}
	for log, l := range old.Folder.Logs() {
		l.Supersede(g.Folder.Logs()[log].Log)
	}
	f.current.Store(g)
	old.end(history.ErrSuperseded)
	old.Abandon()
	return nil
}
