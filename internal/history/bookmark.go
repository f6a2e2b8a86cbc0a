package history

import (
	"slices"
	"sync"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/wal"
)

// maxBookmarks is about how many callers can page through live segments at once, each going
// on from its own place.
const maxBookmarks = 64

// A seek leaves a milestone, which is a bookmark too, after every milestoneBytes that it passes over.
// So look-ups all over the newest GiB of a log scan each segment once, and not once each.
const milestoneBytes, maxMilestones = 256 << 10, 4096

// A bookmark is the last batch that was read of a live segment. Such a file has no index, so
// without a bookmark each seek would scan it from the start. If no batch was read, start equals
// end.
type bookmark struct {
	header     segment.Header
	start, end segment.Position
}

func (r *Reader) bookmark() bookmark { return bookmark{r.Header, r.lastBatch, r.Position()} }

// isIn reports whether the file that r reads still has the batch. Recovery may have cut the log
// since, or another copy may have been written over the file, and the running checksum shows
// either.
func (m bookmark) isIn(r *Reader) bool {
	if m.header != r.Header {
		return false
	}
	if m.start == m.end {
		head := make([]byte, segment.HeaderSize)
		_, err := r.File.ReadAt(head, 0)
		return err == nil && slices.Equal(head, m.header.Append(nil))
	}
	b, ok, _ := r.live.BatchAt(m.header, m.start.Offset) // reading meets the error again
	return ok && b.CRC == m.end.CRC && b.First == m.start.Next && b.First+uint64(b.Count) == m.end.Next
}

// resume moves a reader that has read nothing to the bookmark's batch, if that is still whole.
func (m bookmark) resume(r *Reader) bool {
	if m.header != r.Header {
		return false
	}
	if m.start != m.end {
		s := segment.NewScanner(r.Bytes, r.Header, m.start)
		if _, err := s.Next(0); err != nil || s.Position() != m.end {
			return false
		}
	}
	r.moveTo(m.start)
	return true
}

// bookmarks holds the places where the latest reads of a log stopped, oldest first.
type bookmarks struct {
	mu    sync.Mutex
	marks []bookmark
	// milestones are oldest first too.
	milestones []bookmark
}

func (b *bookmarks) addBookmark(m bookmark) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.marks = withNewest(b.marks, m, maxBookmarks)
}

func (b *bookmarks) addMilestone(m bookmark) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.milestones = withNewest(b.milestones, m, maxMilestones)
}

func withNewest(marks []bookmark, m bookmark, limit int) []bookmark {
	marks = append(slices.DeleteFunc(marks, func(old bookmark) bool { return old.start == m.start && old.header == m.header }), m)
	return marks[max(len(marks)-limit, 0):]
}

func (b *bookmarks) bookmarkBefore(h segment.Header, seq uint64) (best bookmark) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, marks := range [][]bookmark{b.marks, b.milestones} {
		for i := range marks {
			if m := &marks[i]; m.header.First == h.First && m.start.Next <= seq && m.start.Offset > best.start.Offset && m.header == h {
				best = *m
			}
		}
	}
	return best
}

// leaveMilestone follows a batch that a seek has passed over.
func (r *Reader) leaveMilestone() {
	if r.live != nil && r.lastBatch.Offset/milestoneBytes < r.Position().Offset/milestoneBytes {
		r.log.cache.addMilestone(r.bookmark())
	}
}

// leaveBookmark lets a later seek go on from where r has come to.
func (r *Reader) leaveBookmark() {
	// So near the start of a file, one read gets there anyway.
	if r.live != nil && r.lastBatch.Offset > wal.MinRead {
		r.log.cache.addBookmark(r.bookmark())
	}
}
