package history

import (
	"cmp"
	"path"
	"slices"
	"unique"

	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
)

// A Place is where a copy of a segment lives.
type Place string

// The places, nearest first.
const (
	Live     Place = "live"
	Archived Place = "archive"
	Remote   Place = "remote"
)

// A Segment is a run of records from First on, in one copy or more.
type Segment struct {
	First uint64
	// Copies is never empty. The nearest comes first.
	Copies []Copy
}

// Files returns the copies that are on the disk.
func (s Segment) Files() []Copy {
	if n := len(s.Copies); n > 0 && s.Copies[n-1].Place() == Remote {
		return s.Copies[:n-1]
	}
	return s.Copies
}

// A Copy is one file or object that holds a segment.
type Copy struct {
	First uint64
	// Codec is nil for a live segment.
	Codec *codec.Codec
	// object is set for a copy in the bucket. A handle keeps a Copy small, and comparable.
	object unique.Handle[remote.Entry]
}

// ObjectCopy returns the copy that a catalog's entry describes.
func ObjectCopy(e remote.Entry) Copy {
	return Copy{First: e.First, Codec: e.Codec, object: unique.Make(e)}
}

// Place says where the copy lives.
func (c Copy) Place() Place {
	switch {
	case c.Codec == nil:
		return Live
	case c.object != unique.Handle[remote.Entry]{}:
		return Remote
	}
	return Archived
}

// Entry describes a copy whose place is Remote.
func (c Copy) Entry() remote.Entry { return c.object.Value() }

// AsFile returns the local copy that would hold the same bytes.
func (c Copy) AsFile() Copy { return Copy{First: c.First, Codec: c.Codec} }

func fileOf(log segment.Identity, c Copy) string {
	switch c.Place() {
	case Remote:
		return c.Entry().Key()
	case Archived:
		return path.Join(segment.ArchiveDir, log.FileName(c.First)+c.Codec.Ext)
	}
	return log.FileName(c.First)
}

// group sorts copies into segments, and keeps the order of each one's copies.
func group(copies []Copy) []Segment {
	slices.SortStableFunc(copies, func(a, b Copy) int { return cmp.Compare(a.First, b.First) })

	var list []Segment
	for len(copies) > 0 {
		n := 1
		for n < len(copies) && copies[n].First == copies[0].First {
			n++
		}
		list, copies = append(list, Segment{First: copies[0].First, Copies: copies[:n:n]}), copies[n:]
	}
	return list
}

// Locate returns the index of the segment that would hold seq, or -1.
func Locate(list []Segment, seq uint64) int {
	i, found := slices.BinarySearchFunc(list, seq, func(s Segment, seq uint64) int { return cmp.Compare(s.First, seq) })
	if found {
		return i
	}
	return i - 1
}
