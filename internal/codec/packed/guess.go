package packed

import "math"

// A guess is what matches would make of a block as mere bytes, going by the mean of some samples
// and by the smallest. They find what gzip finds, so a coding that beats them beats gzip.
type guess struct{ likely, least int }

// matchedSize returns the size of src, where it follows the pieces before.
func (c *compressor) matchedSize(src []byte, before ...[]byte) int {
	t := &c.sample
	t.reset(nil)
	for _, b := range before {
		t.bytes = append(t.bytes, b...)
	}
	t.bytes, t.past = append(t.bytes, src...), len(t.bytes)
	return len(c.byMatches(*t))
}

func (c *compressor) guess(b Block) guess {
	// Each sample has tables of its own, which a whole block would need less often.
	const sampleSize, tableSize = 5 << 10, 64
	// Even gaps could fall in step with large records.
	percents := [...]int{17, 46, 87}
	if len(b.Bytes) <= len(percents)*sampleSize {
		n := 1 + c.matchedSize(b.Bytes, b.Past)
		return guess{n, n}
	}
	sum, least := 0, math.MaxInt
	for _, percent := range percents {
		at := (len(b.Bytes) - sampleSize) * percent / 100
		n := c.matchedSize(b.Bytes[at:][:sampleSize], b.Past[min(at, len(b.Past)):], PastOf(b.Bytes[:at]))
		n = int(int64(max(n-tableSize, n/2)) * int64(len(b.Bytes)) / sampleSize)
		sum, least = sum+n, min(least, n)
	}
	return guess{likely: sum / len(percents), least: least}
}
