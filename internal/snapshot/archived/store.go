package archived

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot"
	"github.com/daybook/daybook/internal/vfs"
)

const (
	// An object of up to inMemory bytes is downloaded into memory, and a larger one into a temporary file.
	inMemory = 4 << 20
	// A listing of the bucket is good for listFor, and what a survey has found of a file for surveyFor.
	listFor   = time.Minute
	surveyFor = 10 * time.Minute
)

// A Source is where a journal's archived snapshots are read from. A [Store] is one.
type Source interface {
	// List returns the snapshots. If the catalog is damaged, it returns the files along with that error.
	List(context.Context) (List, error)
	// Survey is List with every size, and an error for each damaged head or catalog.
	Survey(context.Context) (_ List, bad []error, _ error)
	// Open verifies the nearest sound copy of a snapshot. If it has none any more, that is [fs.ErrNotExist].
	Open(context.Context, Entry) (*snapshot.Compressed, error)
	// Offline returns the source as one that sends no request to a bucket.
	Offline() Source
}

// None is the Source of a place that has no archived snapshots.
type None struct{}

// List finds none.
func (None) List(context.Context) (List, error) { return nil, nil }

// Survey finds none.
func (None) Survey(context.Context) (List, []error, error) { return nil, nil, nil }

// Open finds none.
func (None) Open(context.Context, Entry) (*snapshot.Compressed, error) { return nil, fs.ErrNotExist }

// Offline returns the same.
func (n None) Offline() Source { return n }

// A Store is the archived snapshots of the journal in one folder, and in its bucket. It holds no open file.
type Store struct {
	fs      vfs.FS
	dir     string
	journal segment.ID
	bucket  remote.Tier

	offline, asksBucket bool
	memory              *memory
}

// A memory spares a long-lived store the same work again and again. No I/O is done under its mutex.
type memory struct {
	mu       sync.Mutex
	sizes    map[ID]int64
	surveyed time.Time
	objects  List
	listed   time.Time
}

// sizeOf returns 0 unless a file has lately been found sound.
func (m *memory) sizeOf(id ID) int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Since(m.surveyed) >= surveyFor {
		m.sizes, m.surveyed = map[ID]int64{}, time.Now()
	}
	return m.sizes[id]
}

func (m *memory) noteSize(id ID, size int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sizes[id] = size
}

// NewStore does no I/O. bucket is the tier of either log.
func NewStore(fsys vfs.FS, dir string, journal segment.ID, bucket remote.Tier) *Store {
	return &Store{fs: fsys, dir: dir, journal: journal, bucket: bucket, memory: new(memory)}
}

// InBucket returns the snapshots of a journal of which only the bucket is left.
func InBucket(journal segment.ID, bucket remote.Tier) Source {
	return objectsOnly{&Store{journal: journal, bucket: bucket}}
}

type objectsOnly struct{ store *Store }

func (o objectsOnly) List(ctx context.Context) (List, error) { return o.store.listBucket(ctx) }
func (objectsOnly) Offline() Source                          { return None{} }

func (o objectsOnly) Survey(ctx context.Context) (List, []error, error) {
	list, err := o.List(ctx)
	return list, nil, err
}

func (o objectsOnly) Open(ctx context.Context, e Entry) (*snapshot.Compressed, error) {
	return o.store.openObject(ctx, e)
}

// AskBucket makes the store list the bucket in place of a catalog, for a folder that no writer keeps one in.
// It must be called before the store is shared.
func (s *Store) AskBucket() { s.asksBucket = true }

// Offline implements [Source].
func (s *Store) Offline() Source {
	offline := *s
	offline.offline = true
	return &offline
}

func (s *Store) path(name string) string { return filepath.Join(s.dir, name) }

// Files lists the snapshots that have a file.
func (s *Store) Files() (List, error) {
	names, err := vfs.ListIfExists(s.fs, s.path(Dir))
	var files []Entry
	for _, name := range names {
		if id, ok := ParseName(name); ok {
			files = append(files, Entry{ID: id, Local: true})
		}
	}
	if err != nil {
		return nil, err
	}
	return s.sincePrune(merged(files))
}

// List implements [Source]. It reads the files first, since snapshots move from there to the catalog.
func (s *Store) List(ctx context.Context) (List, error) {
	files, err := s.Files()
	if err != nil {
		return nil, err
	}
	objects, err := s.objects(ctx)
	list, errStart := s.sincePrune(merged(slices.Concat(files, objects)))
	return list, cmp.Or(errStart, err)
}

func (s *Store) objects(ctx context.Context) (List, error) {
	if !s.asksBucket || s.offline {
		objects, _, err := s.readCatalog()
		return objects, err
	}
	m := s.memory
	m.mu.Lock()
	objects, fresh := m.objects, time.Since(m.listed) < listFor
	m.mu.Unlock()
	if fresh {
		return objects, nil
	}
	objects, err := s.listBucket(ctx)
	if err == nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.objects, m.listed = objects, time.Now()
	}
	return objects, err
}

// Survey is List with every size, for which it reads the heads of the files. bad has an error for each
// that is damaged, and for a damaged catalog.
func (s *Store) Survey(ctx context.Context) (list List, bad []error, err error) {
	if list, err = s.List(ctx); segment.IsDamage(err) {
		bad = append(bad, err)
	} else if err != nil {
		return nil, nil, err
	}
	for i, e := range list {
		size := s.memory.sizeOf(e.ID)
		if e.Local && size == 0 {
			switch c, err := s.openFile(e.ID); {
			case err == nil:
				size = c.Bytes().Size()
				s.memory.noteSize(e.ID, size)
				c.Close()
			case segment.IsDamage(err):
				bad = append(bad, err)
			case !errors.Is(err, fs.ErrNotExist):
				return nil, nil, err
			}
		}
		list[i].Size = max(e.Size, size)
	}
	return list, bad, ctx.Err()
}

// Open implements [Source]. An entry that is only Local or only Uploaded asks for that copy.
func (s *Store) Open(ctx context.Context, e Entry) (*snapshot.Compressed, error) {
	if !e.Local {
		return s.openObject(ctx, e)
	}
	c, err := verified(ctx)(s.openFile(e.ID))
	switch gone := errors.Is(err, fs.ErrNotExist); {
	case gone && !e.Uploaded: // it may have been uploaded and evicted since it was listed
		objects, _, _ := s.readCatalog()
		if i, found := slices.BinarySearchFunc(objects, e.ID, Entry.compare); found {
			return s.openObject(ctx, objects[i])
		}
	case gone:
		return s.openObject(ctx, e)
	case segment.IsDamage(err) && e.Uploaded:
		if c, other := s.openObject(ctx, e); other == nil {
			return c, nil
		}
	}
	return c, err
}

func verified(ctx context.Context) func(*snapshot.Compressed, error) (*snapshot.Compressed, error) {
	return func(c *snapshot.Compressed, err error) (*snapshot.Compressed, error) {
		if err != nil {
			return nil, err
		}
		if err := c.Verify(ctx); err != nil {
			c.Close()
			return nil, err
		}
		return c, nil
	}
}

func (s *Store) openFile(id ID) (*snapshot.Compressed, error) {
	f, err := s.fs.Open(s.path(id.File()))
	if err != nil {
		return nil, err
	}
	size, err := f.Size()
	if err != nil {
		f.Close()
		return nil, err
	}
	return s.openStored(id, id.File(), f, size)
}

// openStored makes sure that a copy is what its name says. It closes stored if not.
func (s *Store) openStored(id ID, name string, stored snapshot.Stored, size int64) (*snapshot.Compressed, error) {
	c, err := snapshot.OpenCompressed(name, stored, size)
	switch {
	case err != nil:
	case c.Journal != s.journal:
		err = &segment.Fault{Reason: fmt.Sprintf("the snapshot is foreign: it belongs to journal %s, and this is %s", c.Journal, s.journal)}
	case idOf(c.Header, c.Latest) != id:
		err = &segment.Fault{Reason: "the snapshot is not the one that its name says: it holds " + idOf(c.Header, c.Latest).name()}
	default:
		return c, nil
	}
	stored.Close()
	return nil, segment.Blame(name, id.Input, err)
}

func (s *Store) client() (*remote.Client, error) {
	if !s.offline {
		return s.bucket.Client()
	}
	at, err := s.bucket.Location()
	if err != nil {
		return nil, err
	}
	return nil, remote.Unreachable(at)
}

// openObject downloads all of an object first, so that no machine is given a byte that is not verified.
func (s *Store) openObject(ctx context.Context, e Entry) (*snapshot.Compressed, error) {
	client, err := s.client()
	if err != nil {
		return nil, err
	}
	to, key := newSpool(e.Size), e.Key(s.journal)
	var errWrite error
	size, err := client.Read(ctx, key, e.Size, func(p []byte) {
		if errWrite == nil {
			_, errWrite = to.Write(p)
		}
	})
	if errors.Is(err, remote.ErrNoObject) {
		err = &segment.DamageError{File: key, Seq: e.Input, Reason: "the archived snapshot is missing from the bucket"}
	}
	if err = errors.Join(err, errWrite); err != nil {
		to.Close()
		return nil, err
	}
	return verified(ctx)(s.openStored(e.ID, key, to, size))
}

// A spool holds a download until it is closed.
type spool interface {
	io.Writer
	snapshot.Stored
}

// newSpool falls back on memory where there is no folder for temporary files, as in some containers.
func newSpool(size int64) spool {
	if size > inMemory {
		if f, err := os.CreateTemp("", "daybook-snapshot-"); err == nil {
			_ = os.Remove(f.Name()) // at worst it stays until that folder is cleaned
			return f
		}
	}
	return &memorySpool{*bytes.NewBuffer(make([]byte, 0, min(size, inMemory)))}
}

type memorySpool struct{ bytes.Buffer }

func (m *memorySpool) ReadAt(p []byte, offset int64) (int, error) {
	return bytes.NewReader(m.Bytes()).ReadAt(p, offset)
}

func (*memorySpool) Close() error { return nil }
