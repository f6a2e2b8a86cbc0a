package packed

import (
	"math"
	"math/bits"

	"github.com/daybook/daybook/internal/codec/packed/entropy"
	"github.com/daybook/daybook/internal/cores"
)

// This file codes a text as literal bytes and matches with earlier bytes, as zstd and gzip do.
// The zstd library's quicker searches often lose to gzip's, and its best takes 34 MiB. This one
// searches as gzip does, and gains on it by a longer window, by weighing what a match costs, by
// repeating distances, and by coding its numbers as series.

const (
	// A part of a text has at most so many matches, and so many literals.
	maxPart = 1 << 15
	// minMatch is the shortest match that a decoder allows, and short the shortest that is searched for.
	minMatch, short = 3, 4

	// Of a match that is longer than longMatch, only the ends are hashed.
	longMatch, hashedEnds = 256, 32

	// leastLiteralCost is half a bit. If literals were free, as in a text of one byte value, no match would be
	// taken, and each place would be compared with all the rest.
	leastLiteralCost = 8

	matchHashBits = 16
	// matchWindow is how far back a chain of candidates reaches.
	matchWindow = 1 << 17
)

// distances are those of the latest matches. A distance is coded as its place here, or else
// as itself plus their number less one.
type distances [3]int

func (d *distances) code(distance int) uint64 {
	for i, known := range d {
		if known == distance {
			return uint64(i)
		}
	}
	return uint64(distance + len(d) - 1)
}

// use returns the distance that a code stands for, and makes it the latest.
func (d *distances) use(code uint64) int {
	distance, place := int(min(code, 2*MaxSize))-len(d)+1, len(d)-1
	if code < uint64(len(d)) {
		distance, place = d[code], int(code)
	}
	for ; place > 0; place-- {
		d[place] = d[place-1]
	}
	d[0] = distance
	return distance
}

type matchWriter struct {
	out columnWriter
	// These hash tables have places in the text, plus one: heads by the word there, and latest by its
	// first short bytes. chain leads from each place to the one that heads had before.
	heads, latest [1 << matchHashBits]uint32
	chain         [matchWindow]uint32

	text   []byte
	hashed int
	recent distances
	// literalCost is about how many sixteenths of a bit a literal takes.
	literalCost int

	literals, runs, lengths, codes []uint64
	run                            int
}

type match struct {
	length, distance int
	// gain is about how many sixteenths of a bit it saves.
	gain int
}

// compress returns the bits of a text, which are valid until the next call.
func (w *matchWriter) compress(t text) []byte {
	clear(w.heads[:])
	clear(w.latest[:])
	w.out.Reset(w.out.Bytes()[:0])
	w.hashed, w.recent = 0, distances{}
	at := t.past
	for _, end := range t.cuts {
		at = w.stretch(t.bytes[:end], at)
	}
	w.stretch(t.bytes, at)
	return w.out.Bytes()
}

// stretch writes text[at:] in parts of its own, and returns its end.
func (w *matchWriter) stretch(text []byte, at int) int {
	w.text, w.literalCost = text, max(entropyOf(text[at:]), leastLiteralCost)
	for finds := 1; at < len(text); finds++ {
		if finds%256 == 0 {
			cores.Yield()
		}
		m := w.find(at, 0, 4)
		// A match is put off while the next byte begins a better one.
		for m.length > 0 && m.length < 64 {
			next := w.find(at+1, m.length-1, 1)
			if next.gain <= m.gain+16 {
				break
			}
			w.addLiteral(at)
			at, m = at+1, next
		}
		if m.length == 0 {
			w.addLiteral(at)
			at++
			continue
		}
		code := w.recent.code(m.distance)
		w.recent.use(code)
		w.runs, w.lengths, w.codes = append(w.runs, uint64(w.run)), append(w.lengths, uint64(m.length-minMatch)), append(w.codes, code)
		// The middle of a long match can be found where it was copied from, and hashing it is slow.
		if m.length > longMatch {
			w.hashUpTo(at + hashedEnds)
			w.hashed = at + m.length - hashedEnds
		}
		if at, w.run = at+m.length, 0; len(w.codes) == maxPart {
			w.writePart()
		}
	}
	if len(w.codes)+len(w.literals) > 0 {
		w.writePart()
	}
	return at
}

// entropyOf estimates the sixteenths of a bit that a byte of text takes by itself.
func entropyOf(text []byte) int {
	var counts [256]int
	total := 0
	for i := 0; i < len(text); i += len(text)>>12 | 1 {
		counts[text[i]]++
		total++
	}
	var sum float64
	for _, n := range counts {
		if n > 0 {
			sum += float64(n) * math.Log2(float64(total)/float64(n))
		}
	}
	return int(16 * sum / float64(max(total, 1)))
}

func (w *matchWriter) addLiteral(at int) {
	if w.literals, w.run = append(w.literals, uint64(w.text[at])), w.run+1; len(w.literals) == maxPart {
		w.writePart()
	}
}

func (w *matchWriter) writePart() {
	cores.Yield()
	out := &w.out
	out.Count(len(w.literals))
	out.Count(len(w.codes))
	out.alone(w.literals)
	if len(w.codes) > 0 {
		out.alone(w.runs)
		out.byMagnitudeOf(w.codes, w.runs)
		out.byMagnitudeOf(w.lengths, w.codes)
	}
	w.literals, w.runs, w.lengths, w.codes, w.run = w.literals[:0], w.runs[:0], w.lengths[:0], w.codes[:0], 0
}

// byMagnitudeOf writes a series in the context of the magnitudes of another.
func (w *columnWriter) byMagnitudeOf(values, other []uint64) {
	w.numbers.Load(values)
	w.contexts[0] = magnitudes(w.contexts[0], other)
	w.numbers.Write(&w.Writer, w.contexts[0])
}

func magnitudes(dst []uint8, values []uint64) []uint8 {
	dst = resize(dst, len(values))
	for i, v := range values {
		dst[i] = entropy.Magnitude(v)
	}
	return dst
}

// hashOf hashes the first n bytes of a word.
func hashOf(word uint64, n int) uint64 {
	return word << (64 - 8*n) * spread >> (64 - matchHashBits)
}

func (w *matchWriter) hashUpTo(end int) {
	for at := w.hashed; at < end; at++ {
		word := le.Uint64(w.text[at : at+wordSize])
		head := &w.heads[hashOf(word, wordSize)]
		w.chain[uint(at)%matchWindow], *head, w.latest[hashOf(word, short)] = *head, uint32(at+1), uint32(at+1)
	}
	w.hashed = max(w.hashed, end)
}

// find returns the match at a place that saves most, if any saves at all. It looks far only for one
// that is longer than beaten, with effort tries for each of those bytes. Long matches are few, and
// where a few words make up the text, it takes many tries to find the best.
func (w *matchWriter) find(at, beaten, effort int) (best match) {
	// What a match takes apart from the bits of its distance, and what one with a recent distance takes.
	const newCost, recentCost = 8 * 16, 9 * 16
	text := w.text
	if at+wordSize > len(text) {
		return best
	}
	w.hashUpTo(at)
	try := func(distance, cost int) {
		length := commonPrefix(text[at:], text[at-distance:])
		if gain := length*w.literalCost - cost; length >= minMatch && gain > best.gain {
			best, beaten = match{length: length, distance: distance, gain: gain}, max(beaten, length)
		}
	}
	for _, distance := range w.recent {
		if distance > 0 && text[at] == text[at-distance] {
			try(distance, recentCost)
		}
	}
	word := le.Uint64(text[at:])
	from := int(w.latest[hashOf(word, short)]) - 1
	if from < 0 {
		return best
	}
	try(at-from, newCost+16*bits.Len(uint(at-from)))
	// A longer match has the byte at which the longest so far ends. So the chain to follow is that
	// of the word up to there, which begins so far into the match.
	for into, link, tries := -1, 0, 0; tries < effort*min(max(beaten, 6), 64) && at+beaten < len(text); tries++ {
		if start := max(0, beaten+1-wordSize); start > into {
			into, link = start, int(w.heads[hashOf(le.Uint64(text[at+start:]), wordSize)])-1
		}
		if from = link - into; from < 0 {
			break
		}
		if le.Uint64(text[from:from+wordSize]) == word && text[at+beaten] == text[from+beaten] {
			try(at-from, newCost+16*bits.Len(uint(at-from)))
		}
		if at-link >= matchWindow {
			link = -1
		} else {
			link = int(w.chain[uint(link)%matchWindow]) - 1
		}
	}
	return best
}

// commonPrefix needs b to be at least as long as a.
func commonPrefix(a, b []byte) int {
	n := 0
	for ; n+wordSize <= len(a); n += wordSize {
		if differs := le.Uint64(a[n:]) ^ le.Uint64(b[n:]); differs != 0 {
			return n + bits.TrailingZeros64(differs)/8
		}
	}
	for n < len(a) && a[n] == b[n] {
		n++
	}
	return n
}

// readMatches reports whether the bits make exactly the text.
func (r *columnReader) readMatches(text, past, bits []byte) bool {
	r.reset(bits, 4*maxPart)
	var recent distances
	for at := 0; at < len(text); {
		r.cells.reset()
		literals, n := r.Count(maxPart), r.Count(maxPart)
		bytes, runs := r.alone(literals), r.alone(n)
		codes := r.byMagnitudeOf(runs)
		lengths := r.byMagnitudeOf(codes)
		if r.Failed() || literals+n == 0 || literals > len(text)-at {
			return false
		}
		for i, run := range runs {
			if run > uint64(len(bytes)) || lengths[i] > MaxSize {
				return false
			}
			distance, length := recent.use(codes[i]), int(lengths[i])+minMatch
			// The literals that are left must fit too.
			if length > len(text)-at-len(bytes) || distance == 0 || distance > len(past)+at+int(run) {
				return false
			}
			at, bytes = putLiterals(text, at, bytes[:run]), bytes[run:]
			end := at + length
			if distance > at {
				at += copy(text[at:end], past[len(past)+at-distance:])
			}
			for from := at - distance; at < end; {
				at += copy(text[at:end], text[from:at])
			}
		}
		at = putLiterals(text, at, bytes)
	}
	return r.Done()
}

func putLiterals(text []byte, at int, literals []uint64) int {
	for i, v := range literals {
		text[at+i] = byte(v)
	}
	return at + len(literals)
}

func (r *columnReader) byMagnitudeOf(other []uint64) []uint64 {
	values := r.take(len(other))
	if len(values) > 0 {
		r.contexts = magnitudes(r.contexts, other)
		r.numbers.Read(&r.Reader, values, r.contexts)
	}
	return values
}
