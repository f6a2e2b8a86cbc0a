package codec

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestATrailKeepsTheNewestBytesInBoundedMemory(t *testing.T) {
	all := make([]byte, 10*trailSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(all)
	var trail Trail
	end := 0
	for _, n := range []int{1, trailSize - 1, trailSize / 2, trailSize / 2, 9, 3 * trailSize, trailSize, 0, 1, trailSize + 1} {
		_, _ = trail.Write(all[end:][:n])
		end += n
		from := max(0, end-trailSize)
		if !bytes.Equal(trail.between(int64(from), int64(end)), all[from:end]) || len(trail.bytes) > 2*trailSize {
			t.Fatalf("after %d bytes it has the wrong ones, %d in all", end, len(trail.bytes))
		}
	}
	if trail.between(0, 1) != nil || trail.between(int64(end)-1, int64(end)+1) != nil {
		t.Error("it gives bytes that it does not have")
	}
}
