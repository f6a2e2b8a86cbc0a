package tail

import (
	"bytes"
	"testing"

	"pgregory.net/rapid"

	"github.com/daybook/daybook"
)

func TestEventsComeBackWholeOrAreSaidToBeGone(t *testing.T) {
	tail := New(nil, 0, nil)
	data := func(seq uint64, size int) []byte { return bytes.Repeat([]byte{byte(seq)}, size) }
	sizes := []int{0}
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.SampledFrom([]int{0, 1, 100, 70_001, maxBytes / 3, maxBytes, maxBytes + 1}).Draw(t, "size")
		newest := uint64(len(sizes))
		sizes = append(sizes, size)
		tail.add(&daybook.Event{Data: data(newest, size), Last: true}, 0)

		total := 0
		for seq := newest; seq > 0 && total <= maxBytes; seq-- {
			total += sizes[seq]
			var got []byte
			inMemory := tail.Read(seq, func(e *Entry) bool {
				got = bytes.Clone(e.Data)
				return false
			})
			if inMemory != (total <= maxBytes) || inMemory && !bytes.Equal(got, data(seq, sizes[seq])) {
				t.Fatalf("event %d of %d: got %d bytes, and whether it is in memory is %v", seq, newest, len(got), inMemory)
			}
		}
	})
}

func TestHalfAnInputIsNotGivenOut(t *testing.T) {
	tail := New(nil, 0, nil)
	tail.add(&daybook.Event{}, 0)
	tail.Read(1, func(*Entry) bool {
		t.Error("an event came before its input's last")
		return false
	})
	grown := tail.Reached(1)
	tail.add(&daybook.Event{Last: true}, 0)
	<-grown
}
