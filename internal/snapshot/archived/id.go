// Package archived keeps the snapshots that a journal holds on to for good: compressed, in the folder of
// its archives and in its bucket.
//
// Each is written once, under a name that says all that is needed to choose it. So a listing is their
// index, any process may add one, and two copies of one name are the same bytes. They hold no history:
// losing one only makes a replay longer, unless it is the one at which a pruned history begins.
package archived

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot"
)

const (
	// Dir is their folder, from the journal's. It is apart from the segments, which may be a million.
	Dir = segment.ArchiveDir + "/snapshots"
	ext = ".snap.gz"
)

// An ID is what an archived snapshot's name says.
type ID struct {
	// Input and Event are the seqs of the last of each. InputCRC is the input log's running checksum there,
	// which tells the branches of a fork apart.
	Input, Event uint64
	InputCRC     uint32
	// Latest is the latest time of the inputs so far, and Taken is the snapshot's own, in nanoseconds. Of
	// two at one place in a history, the one that was taken later replaces the other.
	Latest, Taken int64
}

func idOf(h snapshot.Header, latest int64) ID {
	return ID{Input: h.Input, Event: h.Event, InputCRC: h.InputCRC, Latest: latest, Taken: h.Time.UnixNano()}
}

func (id ID) name() string {
	return fmt.Sprintf("%020d-%020d-%08x-%016x-%016x%s", id.Input, id.Event, id.InputCRC, uint64(id.Latest), uint64(id.Taken), ext)
}

// File returns the snapshot's path from the journal's folder.
func (id ID) File() string { return Dir + "/" + id.name() }

// Key returns the key of the snapshot's object, below the bucket's prefix.
func (id ID) Key(journal segment.ID) string { return keyPrefix(journal) + id.name() }

func keyPrefix(journal segment.ID) string { return journal.String() + "/snapshots/" }

// ParseName accepts only the very name that an archived snapshot would have.
func ParseName(name string) (ID, bool) {
	rest, ok := strings.CutSuffix(name, ext)
	if !ok || strings.Count(rest, "-") != 4 || rest != strings.ToLower(rest) {
		return ID{}, false
	}
	field := func(digits, base int) uint64 {
		var text string
		text, rest, _ = strings.Cut(rest, "-")
		n, err := strconv.ParseUint(text, base, 64)
		ok = ok && err == nil && len(text) == digits
		return n
	}
	id := ID{Input: field(20, 10), Event: field(20, 10), InputCRC: uint32(field(8, 16)), Latest: int64(field(16, 16)), Taken: int64(field(16, 16))}
	return id, ok && id.valid()
}

// valid leaves room to add one to a seq.
func (id ID) valid() bool { return id.Input > 0 && id.Input < 1<<63 && id.Event < 1<<63 }

func (id ID) samePlace(other ID) bool {
	return id.Input == other.Input && id.InputCRC == other.InputCRC
}

func (id ID) compare(other ID) int {
	return cmp.Or(cmp.Compare(id.Input, other.Input), cmp.Compare(id.InputCRC, other.InputCRC), cmp.Compare(id.Taken, other.Taken),
		cmp.Compare(id.Event, other.Event), cmp.Compare(id.Latest, other.Latest))
}

// An Entry is an archived snapshot, and where it has copies.
type Entry struct {
	ID
	Local, Uploaded bool
	// Size is that of a copy. For one that is not uploaded, only [Store.Survey] finds it.
	Size int64
}

// A List is archived snapshots, oldest first. Some may be of another branch of the journal.
type List []Entry

// merged sorts the entries, joins the copies of each snapshot, and leaves out those that have been replaced.
func merged(entries []Entry) List {
	slices.SortFunc(entries, func(a, b Entry) int { return a.compare(b.ID) })
	list := entries[:0]
	for _, e := range entries {
		switch n := len(list) - 1; {
		case n >= 0 && list[n].ID == e.ID:
			list[n] = Entry{e.ID, e.Local || list[n].Local, e.Uploaded || list[n].Uploaded, max(e.Size, list[n].Size)}
		case n >= 0 && list[n].samePlace(e.ID):
			list[n] = e
		default:
			list = append(list, e)
		}
	}
	return list
}

// Split returns the snapshots up to an input, and those after it.
func (l List) Split(input uint64) (upTo, after List) {
	n := sort.Search(len(l), func(i int) bool { return l[i].Input > input })
	return l[:n:n], l[n:]
}

// Last returns the newest, or the zero Entry, which stands for the start of history.
func (l List) Last() Entry {
	if len(l) == 0 {
		return Entry{}
	}
	return l[len(l)-1]
}

// Covers reports whether the list has a snapshot, or one that replaces it.
func (l List) Covers(id ID) bool {
	i, found := slices.BinarySearchFunc(l, id, Entry.compare)
	return found || i < len(l) && l[i].samePlace(id)
}
