package remote

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/daybook/daybook/internal/segment"
)

// A junction is a place between two records. Its running checksum covers every record before it, so
// two segments share a junction only if they are of the same history.
type junction struct {
	seq uint64
	crc uint32
}

// A span is a segment's two ends. Segments with the same span hold the same records.
type span struct{ from, to junction }

func spanOf(first uint64, crc uint32, end segment.Position) span {
	return span{junction{first, crc}, junction{end.Next, end.CRC}}
}

func (e Entry) span() span { return spanOf(e.First, e.CRC, e.End) }

// A lineage works out which of a bucket's segments belong to a log's own history. A copy of the
// journal may have uploaded different records under the same id, and may have ended its segments at
// other seqs.
type lineage struct {
	// local is the spans of the log's files, oldest first. One may have no end.
	local []span
	// limit is where the live end of the log begins. No object lies beyond it.
	limit uint64
	// known is the spans in the old catalog, and offered those and the bucket's.
	known, offered map[span]bool
}

// trace walks back from the newest segment, and returns those that form one history with the local
// ones, oldest first. Across a gap the checksums prove nothing, so before one it keeps only the
// segments that no other overlaps.
func (g lineage) trace() (own []span) {
	spans := slices.DeleteFunc(slices.SortedFunc(maps.Keys(g.offered), compareSpans), g.contradicts)
	disputed := disputes(spans)
	// reach says how far back an unbroken run leads from each junction.
	reach := map[junction]uint64{}
	back := func(at junction) uint64 {
		if seq, ok := reach[at]; ok {
			return seq
		}
		return at.seq
	}
	for _, s := range spans {
		reach[s.to] = min(back(s.to), back(s.from))
	}
	// Among segments that end at the same seq, prefer the one whose run leads furthest back, and
	// then the one that the catalog already has.
	slices.SortStableFunc(spans, func(a, b span) int {
		order := cmp.Or(cmp.Compare(b.to.seq, a.to.seq), cmp.Compare(back(a.from), back(b.from)))
		if order != 0 || g.known[a] == g.known[b] {
			return order
		}
		if g.known[a] {
			return -1
		}
		return 1
	})

	// next is where the part that has been traced so far begins. sure says that this part is proven
	// to be the log's own.
	next, sure := junction{seq: math.MaxUint64}, false
	for _, s := range spans {
		if i := g.localFrom(s.to.seq); i < len(g.local) && g.local[i].from.seq <= next.seq {
			next, sure = g.local[i].from, true
		}
		if s.to.seq > next.seq || s.to.seq == next.seq && s.to != next {
			continue
		}
		// With no local file to go by, the history that goes furthest is taken to be the log's.
		vouched := sure && s.to == next || g.known[s] || g.isLocal(s) || len(g.local)+len(own) == 0
		if vouched || !disputed[s] {
			own, next, sure = append(own, s), s.from, vouched
		}
	}
	slices.Reverse(own)
	return own
}

func compareSpans(a, b span) int {
	return cmp.Or(cmp.Compare(a.from.seq, b.from.seq), cmp.Compare(a.to.seq, b.to.seq), cmp.Compare(a.from.crc, b.from.crc), cmp.Compare(a.to.crc, b.to.crc))
}

// localFrom returns the index of the first local segment that begins at seq or later.
func (g lineage) localFrom(seq uint64) int {
	i, _ := slices.BinarySearchFunc(g.local, seq, func(s span, seq uint64) int { return cmp.Compare(s.from.seq, seq) })
	return i
}

func (g lineage) isLocal(s span) bool {
	i := g.localFrom(s.from.seq)
	return i < len(g.local) && g.local[i] == s
}

// contradicts reports whether a segment overlaps a local one, other than by being it.
func (g lineage) contradicts(s span) bool {
	i := g.localFrom(s.from.seq)
	if s.from.seq >= g.limit || i > 0 && g.local[i-1].to.seq > s.from.seq {
		return true
	}
	if i < len(g.local) && (g.local[i] == s || g.local[i] == span{from: s.from}) {
		i++
	}
	return i < len(g.local) && g.local[i].from.seq < s.to.seq
}

// disputes returns those of some sorted spans that overlap another.
func disputes(spans []span) map[span]bool {
	disputed, covered := map[span]bool{}, uint64(0)
	for i, s := range spans {
		if s.from.seq < covered || i+1 < len(spans) && spans[i+1].from.seq < s.to.seq {
			disputed[s] = true
		}
		covered = max(covered, s.to.seq)
	}
	return disputed
}

// unbroken reports whether some spans leave no gap from origin on. A span whose end is unknown is
// assumed to reach the next one.
func unbroken(spans []span, origin uint64) bool {
	next, known := origin, true
	for _, s := range slices.SortedFunc(slices.Values(spans), compareSpans) {
		if known && s.from.seq > next {
			return false
		}
		next, known = s.to.seq, s.to.seq != 0
	}
	return true
}
