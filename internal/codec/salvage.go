package codec

import (
	"context"
	"sort"

	"github.com/daybook/daybook/internal/segment"
)

// This file reads what lies beyond the damage in an archive.

// trailSize covers the block that holds a place, and the one before.
const trailSize = 2 * maxBlockSize

// A Trail is written a segment from its start, and keeps the newest bytes.
type Trail struct {
	bytes []byte
	end   int64
}

// Write never fails.
func (t *Trail) Write(p []byte) (int, error) {
	kept := p[max(0, len(p)-trailSize):]
	if len(t.bytes)+len(kept) > 2*trailSize {
		t.bytes = append(t.bytes[:0], t.bytes[len(t.bytes)+len(kept)-trailSize:]...)
	}
	if len(kept) < len(p) {
		t.bytes = t.bytes[:0]
	}
	t.bytes, t.end = append(t.bytes, kept...), t.end+int64(len(p))
	return len(p), nil
}

// between returns a range of the segment, or nil unless it has all of it.
func (t *Trail) between(from, to int64) []byte {
	start := t.end - int64(len(t.bytes))
	if from < start || to > t.end {
		return nil
	}
	return t.bytes[from-start : to-start]
}

// Resume passes over the blocks that end at or before offset, in place of [Reader.Seek]. If the
// next block copies from them, it copies from known instead, so they need not be sound.
func (r *Reader) Resume(offset int64, known *Trail) {
	if r.blocks == nil {
		return
	}
	entries := r.blocks.entries
	i := sort.Search(len(entries), func(i int) bool { return entries[i].start.Offset > offset }) - 1
	if i <= 0 {
		return
	}
	r.blocks.skip(i)
	r.offset = entries[i].start.Offset
	past := known.between(r.offset-int64(min(entries[i-1].size, r.blocks.codec.pastSize)), r.offset)
	r.blocks.past = r.blocks.codec.keepPast(r.blocks.past, past)
}

// Landmarks returns the places between batches that the index knows, after the segment's start.
// It must come before any reading.
func (r *Reader) Landmarks() (places []segment.Position) {
	if r.blocks == nil {
		return nil
	}
	for i, e := range r.blocks.entries {
		if i > 0 && !continuesBatch(r.blocks.entries, i) {
			places = append(places, e.start)
		}
	}
	return append(places, r.end)
}

// AfterDamage returns the seq from which all the rest of a damaged archive can be read, or false if there
// is none, or no index to find it by. Nothing else may be read.
func (r *Reader) AfterDamage(ctx context.Context) (seq uint64, ok bool) {
	blocks := r.blocks
	if blocks == nil {
		return 0, false
	}
	s := blocks.codec.takeSlot()
	defer blocks.codec.slots.put(s)
	damaged := false
	for i, e := range blocks.entries {
		if ctx.Err() != nil {
			return 0, false
		}
		blocks.load(s, e)
		if blocks.complete(s); s.err != nil {
			damaged, ok, blocks.past = true, false, nil
			continue
		}
		blocks.keepPast(s)
		if damaged && !ok && !continuesBatch(blocks.entries, i) {
			seq, ok = e.start.Next, true
		}
	}
	return seq, ok
}
