package packed

import (
	"bytes"
	"testing"
)

// The search goes over a run once only if it takes it as a match.
func TestARunIsAMatchHoweverCheapItsBytesAre(t *testing.T) {
	for _, odd := range []string{"", "y", "yz"} {
		w := new(matchWriter)
		w.compress(text{bytes: append([]byte(odd), bytes.Repeat([]byte{'x'}, 4<<10)...)})
		if w.recent[0] != 1 {
			t.Errorf("after %q, the last match has the distance %d, want 1", odd, w.recent[0])
		}
	}
}
