package packed

import (
	"math/rand/v2"
	"testing"

	"github.com/daybook/daybook/internal/segment"
)

// The time to plan a block grows with the square of a table's fields, so their number
// stands in for a timed test.
func TestWideRecordsGetNoWideTables(t *testing.T) {
	for _, lengths := range []struct{ least, kinds int }{{900, 63}, {800, 1}, {200, 40}} {
		random := rand.New(rand.NewPCG(1, 1))
		var b Block
		var starts []uint32
		for len(b.Bytes) < 500<<10 {
			size := lengths.least + random.IntN(lengths.kinds)
			starts, b.Bytes = append(starts, uint32(len(b.Bytes))), segment.AppendLength(b.Bytes, size)
			for range size {
				b.Bytes = append(b.Bytes, byte(random.IntN(4)))
			}
		}
		var s sorter
		s.sort(b, starts, nil, maxCells)
		total := 0
		for _, g := range s.groups {
			if total += len(g.drafts); len(g.drafts) > 64 || total > 448 {
				t.Fatalf("records of %+v bytes give a table of %d fields, and %d so far", lengths, len(g.drafts), total)
			}
		}
	}
}
