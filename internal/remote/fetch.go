package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"sync"

	"github.com/daybook/daybook/internal/segment"
)

const (
	// rangeBytes is what a scan asks for at a time.
	rangeBytes = 1 << 20
	// An object's last bytes, its tail, are fetched first, and are sized to hold its index. A small
	// object is fetched whole.
	minTail     = 32 << 10
	smallObject = 256 << 10

	// These bound how much one reader fetches ahead, counting from the range that it is reading. It
	// also keeps up to two ranges behind that one.
	aheadBytes  = 7 * rangeBytes / 2 // three ranges and a tail
	aheadRanges = 16
	// A reader counts as scanning once it has read more than scanAfter blocks. A seek reads one,
	// and reading a few records beyond it makes the codec read three more.
	scanAfter = 4
)

// A Fetcher gets ranges of objects for one reader of a log, each on its own goroutine. For
// a reader that scans it asks ahead, on into the following segments, so that the bucket's
// latency is paid once. It must be closed.
type Fetcher struct {
	ctx  context.Context
	tier Tier

	mu     sync.Mutex
	client *Client
	// course lists the segments that the reader will go through, from the one in hand.
	course []Object
	blocks int
	ranges map[rangeID]*objectRange
	busy   sync.WaitGroup
}

type rangeID struct {
	Object
	start, end int64
}

// An objectRange has its data or its error once done is closed.
type objectRange struct {
	cancel context.CancelFunc
	done   chan struct{}
	data   []byte
	// ends are those of an encrypted object, which its other ranges borrow from its tail.
	ends pieces
	err  error
}

// NewFetcher returns a fetcher for one reader. Unless it is told that the reader is scanning, it
// first waits to see that asking ahead is worth it.
func NewFetcher(ctx context.Context, tier Tier, scanning bool) *Fetcher {
	f := &Fetcher{ctx: ctx, tier: tier}
	if scanning {
		f.blocks = scanAfter + 1
	}
	return f
}

// rangeAt returns the range that holds an offset: the tail, or one of those before it.
func (o Object) rangeAt(offset int64) rangeID {
	tail := o.Stored - min(max(o.Stored/256, minTail), rangeBytes)
	if o.Stored <= smallObject {
		tail = 0
	}
	if offset >= tail {
		return rangeID{o, tail, o.Stored}
	}
	start := offset - offset%rangeBytes
	return rangeID{o, start, min(start+rangeBytes, tail)}
}

// Steer says that the reader has come to the first of some segments, and will go on through
// the others. A segment that need not be fetched is given as an Object with only First set.
func (f *Fetcher) Steer(segments iter.Seq[Object]) {
	var course []Object
	for o := range segments {
		course = append(course, o)
		if len(course) > aheadRanges {
			break
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.course != nil {
		f.blocks += scanAfter / 2 // a small segment's blocks come with its tail, uncounted
	}
	f.course = course
	f.drop(func(id rangeID) bool { return id.First < course[0].First })
	f.askAhead(course[0], 0)
}

func (f *Fetcher) drop(passed func(rangeID) bool) {
	for id, r := range f.ranges {
		if passed(id) {
			r.cancel()
			delete(f.ranges, id)
		}
	}
}

// askAhead asks for what a scan needs after an offset of the segment in hand.
func (f *Fetcher) askAhead(o Object, offset int64) {
	if f.blocks <= scanAfter {
		return
	}
	bytes, count := int64(0), 0
	for following := f.course; ; o, offset = following[0], 0 {
		if o.Codec != nil {
			tail := o.rangeAt(o.Stored)
			for id := tail; ; id = o.rangeAt(offset) {
				bytes, count = bytes+id.end-id.start, count+1
				if bytes > aheadBytes || count > aheadRanges {
					return
				}
				f.ask(id)
				if id != tail {
					offset = id.end
				}
				if offset >= tail.start {
					break
				}
			}
		} else {
			count++
		}
		if count > aheadRanges || len(following) < 2 {
			return
		}
		following = following[1:]
	}
}

// ask starts a request for a range, unless there is one.
func (f *Fetcher) ask(id rangeID) *objectRange {
	if r := f.ranges[id]; r != nil {
		return r
	}
	if f.ranges == nil {
		f.ranges = map[rangeID]*objectRange{}
	}
	ctx, cancel := context.WithCancel(f.ctx)
	r := &objectRange{cancel: cancel, done: make(chan struct{})}
	f.ranges[id] = r
	if f.client == nil {
		if f.client, r.err = f.tier.Client(); r.err != nil {
			close(r.done)
			return r
		}
	}
	client, borrow := f.client, func() pieces { return nil }
	if tail := f.ranges[id.rangeAt(id.Stored)]; tail != nil && tail != r {
		borrow = func() pieces { <-tail.done; return tail.ends }
	}
	f.busy.Go(func() {
		defer close(r.done)
		r.data, r.ends, r.err = client.fetch(ctx, id, borrow)
	})
	return r
}

// fetch reads one range. If the bucket says that the object is missing or short, that is damage.
func (c *Client) fetch(ctx context.Context, id rangeID, borrow func() pieces) ([]byte, pieces, error) {
	data, ends, err := c.getPart(ctx, part{id.Key(), id.start, id.end, id.Stored}, borrow)
	switch n := int64(len(data)); {
	case errors.Is(err, ErrNoObject):
		return nil, nil, &segment.DamageError{File: id.Key(), Seq: id.First, Reason: "the object is missing from " + c.at.String()}
	case err == nil && n < id.end-id.start:
		return nil, nil, &segment.DamageError{File: id.Key(), Offset: id.start + n, Seq: id.First,
			Reason: fmt.Sprintf("the object at %s is shorter than its %d bytes", c.at, id.Stored)}
	}
	return data, ends, atSeq(err, id.First)
}

// Close cancels the requests under way, and waits for them to end.
func (f *Fetcher) Close() {
	f.mu.Lock()
	f.drop(func(rangeID) bool { return true })
	f.mu.Unlock()
	f.busy.Wait()
}

// A File reads one object through a fetcher. Its reads may be concurrent, and a
// little out of order.
type File struct {
	from *Fetcher
	of   Object
	// owner says that the fetcher is for this file alone.
	owner bool
	// The fetcher's lock guards closed.
	closed bool
}

// Open returns a file that reads an object through f.
func (f *Fetcher) Open(o Object) *File { return &File{from: f, of: o} }

// Open returns a file that reads an object through a fetcher of its own.
func Open(ctx context.Context, tier Tier, o Object, scanning bool) *File {
	return &File{from: NewFetcher(ctx, tier, scanning), of: o, owner: true}
}

// Size returns the size that the object should have.
func (o *File) Size() (int64, error) { return o.of.Stored, nil }

// ReadAt implements [io.ReaderAt].
func (o *File) ReadAt(p []byte, offset int64) (n int, _ error) {
	ids, ranges := o.cover(offset, offset+int64(len(p)))
	if ids == nil {
		return 0, context.Canceled
	}
	for i, r := range ranges {
		<-r.done
		if r.err != nil {
			return n, r.err
		}
		n += copy(p[n:], r.data[offset+int64(n)-ids[i].start:])
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

// cover asks for the ranges that make up a read. It returns nil once the file is closed.
func (o *File) cover(start, end int64) (ids []rangeID, ranges []*objectRange) {
	f, obj := o.from, o.of
	f.mu.Lock()
	defer f.mu.Unlock()
	if o.closed {
		return nil, nil
	}
	ids, end = []rangeID{}, min(end, obj.Stored)
	tail := obj.rangeAt(obj.Stored)
	for at := start; at < end; at = ids[len(ids)-1].end {
		id := obj.rangeAt(at)
		if id != tail && f.blocks == 0 {
			id = rangeID{obj, at, min(end, tail.start)} // a seek wants no more
		}
		// A request that was made ahead may have failed long ago.
		if r := f.ranges[id]; r != nil && r.finished() && errors.Is(r.err, ErrBucket) {
			r.cancel()
			delete(f.ranges, id)
		}
		ids, ranges = append(ids, id), append(ranges, f.ask(id))
	}
	if start < tail.start {
		// A read of an earlier block may still be waiting, so a range is left to finish.
		for id, r := range f.ranges {
			if id.Object == obj && id.end+rangeBytes <= start && r.finished() {
				r.cancel()
				delete(f.ranges, id)
			}
		}
		f.blocks++
		f.askAhead(o.of, start)
	}
	return ids, ranges
}

func (r *objectRange) finished() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// Close ends the reads that are waiting.
func (o *File) Close() error {
	f := o.from
	f.mu.Lock()
	o.closed = true
	f.drop(func(id rangeID) bool { return id.First == o.of.First })
	f.mu.Unlock()
	if o.owner {
		f.Close()
	}
	return nil
}
