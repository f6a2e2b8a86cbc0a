package record

import (
	"bytes"
	"testing"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/tests/must"
)

var tags = []Tag{{}, {Role: Only, Digest: Digest{1, 11: 2}}, {Role: First, Digest: Digest{3}, Count: 4, CRC: 5}, {Role: Next}, {Role: Between}}

func TestATaggedInputReadsBackAsItWasWritten(t *testing.T) {
	for _, tag := range tags {
		for _, data := range []string{"", "KEY\x01 and enough more to look like a whole tag"} {
			whole := AppendTagged(nil, -7, &tag, []byte(data))
			input, rest := segment.Cut(whole, InputPrefix)
			nanos, got := SplitInput(input)
			if TagOf(input) != tag || nanos != -7 || string(got) != data || len(rest) > 0 {
				t.Errorf("%+v with %q reads as %+v with %q at %d", tag, data, TagOf(input), got, nanos)
			}
			must.Equal(t, "whether any is keyed", AnyKeyed(append(AppendInput(nil, 1, nil), whole...)), tag.Role != Unkeyed)
		}
	}
}

// Any record is an input, with a tag or without, and is exactly what writing that input gives.
func FuzzTag(f *testing.F) {
	for _, tag := range tags {
		input := AppendTagged(nil, 7, &tag, nil)[segment.LengthSize:]
		for size := InputPrefix; size <= len(input); size++ {
			f.Add(input[:size])
		}
		f.Add(bytes.Replace(input, []byte("KEY\x04"), []byte("KEY\x05"), 1))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		if len(input) < InputPrefix {
			return // a segment's scanner refuses it
		}
		tag := TagOf(input)
		nanos, data := SplitInput(input)
		must.Equal(t, "the record when it is written again", string(AppendTagged(nil, nanos, &tag, data)), string(AppendCopy(nil, input)))
	})
}
