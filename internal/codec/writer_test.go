package codec

import (
	"bytes"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/daybook/daybook/internal/tests/must"
)

// Two encoders of such blocks would take the archiver past 64 MiB.
func TestBlocksThatAreDenseWithValuesGetOneEncoder(t *testing.T) {
	random, dense := rand.New(rand.NewPCG(1, 2)), newBuilder(0, 1)
	dense.batch(dense.at.Next, []byte("a setup, which gets a block of its own"))
	for range 4 {
		record := []byte("[0")
		for len(record) < Packed.blockSize-100 {
			record = strconv.AppendInt(append(record, ','), random.Int64N(100), 10)
		}
		dense.batch(dense.at.Next, append(record, ']'))
	}
	for want, original := range map[int][]byte{1: dense.seal(), 2: shopSegment(70_000, 100)} {
		c, made := withBlockSize(Packed, Packed.blockSize), 0
		c.newEncoder = func() encoder {
			made++
			return Packed.newEncoder()
		}
		restored, indexErr, err := restore(c, archive(c, original))
		must.Succeed(t, indexErr)
		must.Succeed(t, err)
		must.Equal(t, "whether it is restored", bytes.Equal(restored, original), true)
		must.Equal(t, "the encoders, up to two", min(made, 2), want)
	}
}
