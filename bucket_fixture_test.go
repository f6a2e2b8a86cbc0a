package daybook_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	. "github.com/daybook/daybook"
)

// A memBucket is a bucket in memory that can fail, hang and lie.
type memBucket struct {
	mu      sync.Mutex
	objects map[string][]byte
	mood    bucketMood
	// requests counts them by kind, and fetched the bytes that were asked for.
	requests map[string]int
	fetched  int64
}

// A bucketMood says how a memBucket misbehaves.
type bucketMood struct {
	// before runs at the start of each request, and may fail it.
	before func(ctx context.Context, kind, key string) error
	// keeps says what is stored of an upload: nothing, for nil.
	keeps func([]byte) []byte
	// serves stands between an object's bytes and their reader.
	serves func(context.Context, io.Reader) io.Reader
}

func newMemBucket() *memBucket {
	return &memBucket{objects: map[string][]byte{}, requests: map[string]int{}}
}

// outage is as misleading as a connection's or a credential file's errors are.
var outage = bucketMood{before: func(context.Context, string, string) error {
	return fmt.Errorf("connection refused: %w, %w", io.EOF, fs.ErrNotExist)
}}

var silence = bucketMood{before: func(ctx context.Context, _, _ string) error {
	<-ctx.Done()
	return ctx.Err()
}}

func latency(d time.Duration) bucketMood {
	return bucketMood{before: func(context.Context, string, string) error {
		time.Sleep(d)
		return nil
	}}
}

// cutAfter ends each answer after n bytes, in the given way.
func cutAfter(n int64, end func(context.Context) error) bucketMood {
	return bucketMood{serves: func(ctx context.Context, r io.Reader) io.Reader {
		return iotest.HalfReader(readFunc(func(p []byte) (int, error) {
			if int64(r.(*bytes.Reader).Len())+n <= r.(*bytes.Reader).Size() {
				return 0, end(ctx)
			}
			return r.Read(p[:min(int64(len(p)), n)])
		}))
	}}
}

type readFunc func([]byte) (int, error)

func (f readFunc) Read(p []byte) (int, error) { return f(p) }

func (b *memBucket) change(do func(objects map[string][]byte)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	do(b.objects)
}

func (b *memBucket) behave(mood bucketMood) { b.change(func(map[string][]byte) { b.mood = mood }) }

func (b *memBucket) clone() *memBucket {
	clone := newMemBucket()
	b.change(func(objects map[string][]byte) { clone.objects = maps.Clone(objects) })
	return clone
}

// keys returns those that contain part, in order.
func (b *memBucket) keys(part string) (keys []string) {
	b.change(func(objects map[string][]byte) { keys = slices.Sorted(maps.Keys(objects)) })
	return slices.DeleteFunc(keys, func(key string) bool { return !strings.Contains(key, part) })
}

// count returns the requests of a kind since it was last asked.
func (b *memBucket) count(kind string) (n int) {
	b.change(func(map[string][]byte) { n, b.requests[kind] = b.requests[kind], 0 })
	return n
}

func (b *memBucket) begin(ctx context.Context, kind, key string) (mood bucketMood, err error) {
	b.change(func(map[string][]byte) { mood, b.requests[kind] = b.mood, b.requests[kind]+1 })
	if mood.before != nil {
		err = mood.before(ctx, kind, key)
	}
	return mood, err
}

func (b *memBucket) Put(ctx context.Context, key string, body io.ReadSeeker, size int64) error {
	mood, err := b.begin(ctx, "put", key)
	if err != nil {
		return err
	}
	data, err := io.ReadAll(body)
	if err != nil || int64(len(data)) != size {
		return errors.Join(err, errors.New("the body is not of the stated size"))
	}
	if mood.keeps != nil {
		data = mood.keeps(data)
	}
	if data != nil {
		b.change(func(objects map[string][]byte) { objects[key] = data })
	}
	return nil
}

func (b *memBucket) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	mood, err := b.begin(ctx, "get", key)
	if err != nil {
		return nil, err
	}
	var data []byte
	b.change(func(objects map[string][]byte) { data, b.fetched = objects[key], b.fetched+length })
	if data == nil {
		return nil, fmt.Errorf("%w: %s", ErrNoObject, key)
	}
	size := int64(len(data))
	var body io.Reader = bytes.NewReader(data[min(offset, size):min(offset+length, size)])
	if mood.serves != nil {
		body = mood.serves(ctx, body)
	}
	return io.NopCloser(body), nil
}

func (b *memBucket) List(ctx context.Context, prefix string, found func(string, int64)) error {
	if _, err := b.begin(ctx, "list", prefix); err != nil {
		return err
	}
	for key, data := range b.clone().objects {
		if strings.HasPrefix(key, prefix) {
			found(key, int64(len(data)))
		}
	}
	return nil
}

func (b *memBucket) connect(Location) (Bucket, error) { return b, nil }

// remote keeps no archive local.
func (b *memBucket) remote() Remote {
	return Remote{Location: Location{URL: "mem://bucket/prefix"}, Connect: b.connect, KeepLocal: new(int64(0))}
}

func (b *memBucket) readerOf(dir string) *Reader {
	return must(OpenReader(dir, ReadOptions{Connect: b.connect}))
}

func (b *memBucket) options() Options {
	opts := smallOptions()
	opts.Remote, opts.KeepSnapshots = b.remote(), 1
	return opts
}

func archiveTo(dir string, remote Remote) (ArchiveReport, error) {
	return Archive(context.Background(), dir, ArchiveOptions{Remote: remote, KeepSnapshots: 1, Logger: smallOptions().Logger})
}

// remoteHistory makes a closed journal of which all that can be is only in a bucket.
func remoteHistory(t *testing.T, last uint64) (string, *memBucket) {
	t.Helper()
	dir, b := history(t, smallOptions(), last), newMemBucket()
	must(archiveTo(dir, b.remote()))
	return dir, b
}

// extend adds inputs to a closed journal.
func extend(t *testing.T, dir string, last uint64) {
	t.Helper()
	j := openChain(t, dir, smallOptions())
	submitThrough(j, last)
	check(j.Close())
}

// runInBubble runs a subtest on a clock that skips the pauses and the timeouts.
func runInBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { inBubble(t, test) })
}
