package store

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unique"

	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/vfs"
)

// ArchiveDir is the folder, inside a log's own, that holds its archives.
const ArchiveDir = "archive"

// seqDigits pads a seq in a file's name, so that names sort as seqs do.
const seqDigits = 20

// A Place is where a copy of a segment lives.
type Place string

// The places, nearest first.
const (
	Live     Place = "live"
	Archived Place = "archive"
	Remote   Place = "remote"
)

// Segments knows where each local piece of a log lives, and a listing adds those in the
// bucket. No other code knows.
type Segments struct {
	FS  vfs.FS
	Dir string
	// Name begins the name of each of the log's files.
	Name string
}

// A Segment is a run of records from First on, in one copy or more.
type Segment struct {
	First uint64
	// Copies is never empty. The nearest comes first.
	Copies []Copy
}

// A Copy is one file or object that holds a segment.
type Copy struct {
	First uint64
	// Codec is nil for a live segment.
	Codec *codec.Codec
	// remote is set for an object. A handle keeps a Copy small, and comparable.
	remote unique.Handle[entry]
}

// Place says where the copy lives.
func (c Copy) Place() Place {
	switch {
	case c.Codec == nil:
		return Live
	case c.remote != unique.Handle[entry]{}:
		return Remote
	}
	return Archived
}

// File returns a copy's path from the log's folder, with slashes, or its key.
func (s Segments) File(c Copy) string {
	if c.Place() == Remote {
		return c.entry().key()
	}
	name := s.Name + "-" + FormatSeq(c.First) + ".log"
	if c.Codec == nil {
		return name
	}
	return path.Join(ArchiveDir, name+c.Codec.Ext)
}

func (s Segments) path(c Copy) string { return filepath.Join(s.Dir, s.File(c)) }
func (s Segments) archiveDir() string { return filepath.Join(s.Dir, ArchiveDir) }

// List returns the log's local segments, oldest first.
//
// It reads the places in the order that segments move through them, so one that
// moves meanwhile is seen at least once. Any copy may be gone by the time it is
// opened.
func (s Segments) List() ([]Segment, error) {
	live, err := s.FS.List(s.Dir)
	if err != nil {
		return nil, err
	}
	archived, err := vfs.ListIfExists(s.FS, s.archiveDir())
	if err != nil {
		return nil, err
	}
	copies := s.appendCopies(nil, live, nil)
	for _, c := range codec.All {
		copies = s.appendCopies(copies, archived, c)
	}
	return group(copies), nil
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

func (s Segments) appendCopies(copies []Copy, names []string, c *codec.Codec) []Copy {
	prefix, suffix := s.Name+"-", ".log"
	if c != nil {
		suffix += c.Ext
	}
	for _, name := range names {
		if first, ok := ParseSeq(name, prefix, suffix); ok {
			copies = append(copies, Copy{First: first, Codec: c})
		}
	}
	return copies
}

// NextLiveEnd returns the lowest seq above after at which a live segment ends and another
// follows, or 0 if there is none.
func (l *Log) NextLiveEnd(after uint64) (uint64, error) {
	live, err := l.listLive()
	if i := max(locate(live, after+1)+1, 1); i < len(live) {
		return live[i].First - 1, nil
	}
	return 0, err
}

// locate returns the index of the segment that would hold seq, or -1.
func locate(list []Segment, seq uint64) int {
	i, found := slices.BinarySearchFunc(list, seq, func(s Segment, seq uint64) int { return cmp.Compare(s.First, seq) })
	if found {
		return i
	}
	return i - 1
}

// FormatSeq writes a seq for a file's name.
func FormatSeq(seq uint64) string { return fmt.Sprintf("%0*d", seqDigits, seq) }

// ParseSeq reads the seq that stands between prefix and suffix in a file's name.
func ParseSeq(name, prefix, suffix string) (uint64, bool) {
	if len(name) != len(prefix)+seqDigits+len(suffix) || !strings.HasPrefix(name, prefix) || !strings.HasSuffix(name, suffix) {
		return 0, false
	}
	seq, err := strconv.ParseUint(name[len(prefix):][:seqDigits], 10, 64)
	return seq, err == nil
}
