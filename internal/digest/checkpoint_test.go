package digest

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"testing"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs"
)

func checkpointAt(input uint64) Checkpoint {
	return Checkpoint{Point{rangeOf(0, input+1), 2 * input}, 3, 4}
}

func TestATornCheckpointLeavesTheOneBefore(t *testing.T) {
	f := File{FS: vfs.OS, Dir: t.TempDir(), Journal: segment.ID{1}}
	kept := func() string {
		var inputs []uint64
		for _, c := range f.Load() {
			must.Equal(t, "a checkpoint", fmt.Sprint(c), fmt.Sprint(checkpointAt(c.Input())))
			inputs = append(inputs, c.Input())
		}
		return fmt.Sprint(inputs)
	}
	// The last two follow a rollback.
	for _, step := range []struct {
		input uint64
		want  string
	}{{10, "[10]"}, {20, "[20 10]"}, {30, "[30 20]"}, {40, "[40 30]"}, {5, "[40 5]"}, {7, "[7 5]"}} {
		must.Do(f.Save(checkpointAt(step.input)))
		must.Equal(t, "the checkpoints", kept(), step.want)
	}
	must.Do(os.Truncate(f.path(), slotSize+headerSize+20))
	must.Equal(t, "the checkpoints", kept(), "[5]")
	f.Journal[0]++
	must.Equal(t, "another journal's", kept(), "[]")

	widest := Checkpoint{Point: Point{Range: Range{end: math.MaxInt64, roots: make([]Hash, 63)}}}
	must.Equal(t, "whether any checkpoint fits", len(widest.marshal(f.Journal)) <= slotSize, true)
}

func FuzzParseCheckpoint(f *testing.F) {
	f.Add(checkpointAt(10).marshal(segment.ID{}))
	f.Fuzz(func(t *testing.T, b []byte) {
		if c := parseCheckpoint(b, segment.ID{}); c.end > 0 && !bytes.Contains(b, c.Marshal()) {
			t.Fatalf("%x gives other leaves than it holds", b)
		}
	})
}
