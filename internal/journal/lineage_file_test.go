package journal

import (
	"bytes"
	"testing"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/tests/must"
)

// FuzzParseForks checks that whatever is accepted would be written back byte for byte.
func FuzzParseForks(f *testing.F) {
	family := segment.ID{7}
	f.Add(Forks{NewFork(3, 5)}.Encode(family))
	f.Add(Forks{NewFork(3, 5), NewFork(0, 0)}.Encode(family))
	f.Fuzz(func(t *testing.T, b []byte) {
		// With the checksums made right, fuzzing reaches the checks behind them.
		if end := len(b) - checksumSize; end >= lineageHead {
			b = bytes.Clone(b)
			le.PutUint32(b[8:], lineageVersion)
			le.PutUint32(b[32:], segment.Checksum(0, b[:32]))
			le.PutUint32(b[end:], segment.Checksum(0, b[lineageHead:end]))
		}
		forks, err := ParseForks(b, family)
		if err != nil {
			must.Equal(t, "whether the error is damage", segment.IsDamage(err), true)
			return
		}
		must.Equal(t, "the bytes", string(forks.Encode(family)), string(b))
	})
}
