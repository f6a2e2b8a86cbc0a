package history

import (
	"github.com/daybook/daybook/internal/segment"
)

// A Cache is what a long-lived reader remembers of one log between calls. Files change under
// it, so each part is checked against them before an answer rests on it. It is safe for
// concurrent use.
type Cache interface {
	// identify gives [ErrChanged] if the folder is known to hold another journal, or none.
	identify() error
	// servesTail says that no writer will be opened on the tail, so finding it may skip what
	// earlier reads have covered.
	servesTail() bool

	// listed returns the remembered listing, which must not be changed.
	listed() []Segment
	keepListing(list []Segment)
	// extendListing adds a segment, if the last one still begins at before.
	extendListing(before uint64, successor Copy)
	// listLive is [Source.ListLive], with a result that must not be changed.
	listLive(source Source) ([]Segment, error)

	addBookmark(m bookmark)
	addMilestone(m bookmark)
	// bookmarkBefore returns the furthest bookmark in a segment that passes over no record
	// from seq on, or the zero bookmark.
	bookmarkBefore(h segment.Header, seq uint64) bookmark

	addDamage(c Copy, s sighting)
	// dropDamage forgets the damage in a copy, if gone says so.
	dropDamage(c Copy, gone func(sighting) bool)
	sightings() map[Copy]sighting
	// suspect notes a seq at which a read has met damage, for [Log.TakeSuspects].
	suspect(seq uint64)
	takeSuspects() []uint64
}

// WriterCache returns the cache for a log that this process recovers and writes. identify, which
// may be nil, gives [ErrChanged] once the folder holds another journal, or none.
func WriterCache(identify func() error) Cache { return newMemory(identify) }

// ReaderCache is [WriterCache] for a log that this process only reads. It serves [Log.Tail] too,
// and such a tail is not fit for recovery.
func ReaderCache(identify func() error) Cache { return readerMemory{newMemory(identify)} }

type memory struct {
	listingCache
	bookmarks
	damageList
	checkIdentity func() error
}

func newMemory(identify func() error) *memory {
	if identify == nil {
		identify = noCache{}.identify
	}
	return &memory{checkIdentity: identify}
}

func (m *memory) identify() error { return m.checkIdentity() }
func (*memory) servesTail() bool  { return false }

type readerMemory struct{ *memory }

func (readerMemory) servesTail() bool { return true }

// noCache remembers nothing.
type noCache struct{}

func (noCache) identify() error                                { return nil }
func (noCache) servesTail() bool                               { return false }
func (noCache) listed() []Segment                              { return nil }
func (noCache) keepListing([]Segment)                          {}
func (noCache) extendListing(uint64, Copy)                     {}
func (noCache) listLive(source Source) ([]Segment, error)      { return source.ListLive() }
func (noCache) addBookmark(bookmark)                           {}
func (noCache) addMilestone(bookmark)                          {}
func (noCache) bookmarkBefore(segment.Header, uint64) bookmark { return bookmark{} }
func (noCache) addDamage(Copy, sighting)                       {}
func (noCache) dropDamage(Copy, func(sighting) bool)           {}
func (noCache) sightings() map[Copy]sighting                   { return nil }
func (noCache) suspect(uint64)                                 {}
func (noCache) takeSuspects() []uint64                         { return nil }
