package history

import (
	"io/fs"
	"slices"

	"github.com/daybook/daybook/internal/pruned"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/vfs"
)

// A Source is where a log's segments are. Some are files, and the others are objects in its
// [remote.Tier].
type Source interface {
	remote.Tier
	// MaySendRequests is false if the catalog's word must be taken for what the objects hold.
	MaySendRequests() bool

	// Start says where the journal's history begins. The listings and the catalog have no segment before that.
	// ReadStart also gives what is left of the pruned records. Both give the zero value for a whole history.
	Start() (pruned.Start, error)
	ReadStart() (pruned.File, error)
	// List returns the segments that have a file, oldest first. Any copy may have moved by
	// the time that it is opened.
	List() ([]Segment, error)
	// ListLive is List of the live files alone.
	ListLive() ([]Segment, error)
	// LiveStamp changes whenever the result of ListLive may. The zero stamp matches nothing.
	LiveStamp() vfs.Stamp
	// Open opens a file. One that is not there gives [fs.ErrNotExist].
	Open(c Copy) (vfs.File, error)

	// MissingHint returns an ending for the message about a missing segment, or "".
	MissingHint(first uint64) string
	// String names the source in messages.
	String() string
}

// A Bucket is the [Source] of a log of which only the objects are left.
type Bucket struct {
	remote.Tier
	Pruned pruned.File
}

// Start implements [Source].
func (b Bucket) Start() (pruned.Start, error) { return b.Pruned.Start, nil }

// ReadStart implements [Source].
func (b Bucket) ReadStart() (pruned.File, error) { return b.Pruned, nil }

// MaySendRequests is true.
func (Bucket) MaySendRequests() bool { return true }

// List finds no files.
func (Bucket) List() ([]Segment, error) { return nil, nil }

// ListLive finds no files.
func (Bucket) ListLive() ([]Segment, error) { return nil, nil }

// LiveStamp returns the zero stamp.
func (Bucket) LiveStamp() vfs.Stamp { return vfs.Stamp{} }

// Open finds no file.
func (Bucket) Open(Copy) (vfs.File, error) { return nil, fs.ErrNotExist }

// MissingHint has none.
func (Bucket) MissingHint(uint64) string { return "" }

func (b Bucket) String() string {
	at, _ := b.Location() // the name only adorns another error
	return at.URL
}

// offline is a source that still has its catalog, and sends no request.
type offline struct{ Source }

func (offline) MaySendRequests() bool { return false }

func (o offline) Client() (*remote.Client, error) {
	at, err := o.Location()
	if err != nil {
		return nil, err
	}
	return nil, remote.Unreachable(at)
}

// liveOnly is a source as it would be with no archives.
type liveOnly struct{ Source }

func (s liveOnly) List() ([]Segment, error) { return s.ListLive() }

// Without returns a source whose listings leave out a file, as if it had been set aside.
func Without(source Source, hidden Copy) Source { return hiding{source, hidden} }

type hiding struct {
	Source
	hidden Copy
}

func (h hiding) List() ([]Segment, error)     { return h.filter(h.Source.List()) }
func (h hiding) ListLive() ([]Segment, error) { return h.filter(h.Source.ListLive()) }

func (h hiding) filter(list []Segment, err error) ([]Segment, error) {
	for i := range list {
		list[i].Copies = slices.DeleteFunc(list[i].Copies, func(c Copy) bool { return c == h.hidden })
	}
	return slices.DeleteFunc(list, func(s Segment) bool { return len(s.Copies) == 0 }), err
}
