package snapshot

import (
	"context"
	"maps"
	"sync"
	"time"
)

const (
	// A snapshot of rememberFrom bytes or more is taken as sound for rememberFor after it
	// was written or read through, unless its file changes. A smaller one costs too little
	// to be worth the doubt.
	rememberFrom = 64 << 10
	rememberFor  = time.Hour
)

// Recent remembers which large snapshots were lately found sound, so that they are not
// read again for every status, new snapshot and archiver run. The zero value is ready,
// and safe for concurrent use.
type Recent struct {
	mu    sync.Mutex
	sound map[identity]verdict
}

// An identity is all that a snapshot's header and the file system say of it.
type identity struct {
	point                 Point
	nanos, size, revision int64
	crc                   uint32
}

type verdict struct {
	version string
	reached time.Time
}

// Remembering returns a folder whose Load and Prune do not read what r knows to be sound.
// They may miss decay on the disk itself for an hour.
func (d Folder) Remembering(r *Recent) Folder {
	d.recent = r
	return d
}

// identify returns false for a file that is not to be remembered. r may be nil.
func (r *Recent) identify(f *File) (identity, bool) {
	if r == nil || f.Size() < rememberFrom {
		return identity{}, false
	}
	size, errSize := f.file.Size()
	revision, err := f.file.Revision()
	return identity{point: f.Point, nanos: f.Time.UnixNano(), size: size, revision: revision, crc: f.bodyCRC}, errSize == nil && err == nil
}

// verify is [File.Verify], unless r knows the answer.
func (r *Recent) verify(ctx context.Context, f *File) error {
	id, ok := r.identify(f)
	if !ok {
		return f.Verify(ctx)
	}
	r.mu.Lock()
	maps.DeleteFunc(r.sound, func(_ identity, v verdict) bool { return time.Since(v.reached) >= rememberFor })
	v, known := r.sound[id]
	r.mu.Unlock()
	if known {
		f.Version = v.version
		return nil
	}
	if err := f.Verify(ctx); err != nil {
		return err
	}
	r.remember(id, f.Version)
	return nil
}

// noteWritten vouches for a snapshot that has just been written.
func (r *Recent) noteWritten(d Folder, h Header) {
	if r == nil {
		return
	}
	if f, err := d.Open(h.Input); err == nil {
		defer f.Close()
		if id, ok := r.identify(f); ok {
			r.remember(id, h.Version)
		}
	}
}

func (r *Recent) remember(id identity, version string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.sound == nil {
		r.sound = map[identity]verdict{}
	}
	r.sound[id] = verdict{version: version, reached: time.Now()}
}
