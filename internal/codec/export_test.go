package codec

import "slices"

// The tests on real order flow import the journal, which imports this package, so
// they stand outside it and reach its fixtures through these names.

type InMemory = inMemory

var (
	Archive   = archive
	Restore   = restore
	EachBatch = eachBatch
)

// Segments frames records in segments that end once they reach size.
func Segments(prefix int, records [][]byte, size, perBatch int) (segments [][]byte) {
	b := newBuilder(prefix, 1)
	for batch := range slices.Chunk(records, perBatch) {
		if len(b.bytes) >= size {
			segments, b = append(segments, b.seal()), newBuilder(prefix, b.at.Next)
		}
		b.batch(b.at.Next, batch...)
	}
	return append(segments, b.seal())
}
