package replica

import (
	"bytes"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

// A cursor keeps the event log live, so the tail begins with events that are far older than its inputs.
func TestABacklogGoesUpInSeveralEntries(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		b, dir, opts := fixture.NewBucket(), t.TempDir(), fixture.SmallOptions()
		opts.SegmentSize, opts.KeepSnapshots = 4<<20, 1
		def := daybook.Definition{Name: "echo", New: func([]byte) (daybook.Machine, error) { return fixture.Echo, nil }}
		j := must.Get(daybook.Open(t.Context(), dir, def, opts))
		must.Do(j.Reader().SetCursor(t.Context(), "slow", 0))
		for i := range 20 {
			must.Get(j.Submit(t.Context(), bytes.Repeat([]byte{byte(i)}, 1<<20)))
			if i == 13 {
				must.Get(j.Snapshot(t.Context()))
				must.Get(j.Archive(t.Context()))
			}
		}
		want := must.Get(j.Reader().Check(t.Context(), def, daybook.CheckOptions{}))
		must.Do(j.Close())

		opts.Remote = b.Remote()
		j = must.Get(daybook.Open(t.Context(), dir, def, opts))
		defer j.Close()
		time.Sleep(2 * time.Second)
		r := must.Get(daybook.OpenBucketReader(t.Context(), b.Remote()))
		defer r.Close()
		if got := must.Get(r.Check(t.Context(), def, daybook.CheckOptions{})); got.SHA256 != want.SHA256 || len(b.Keys("/tail/")) < 5 {
			t.Errorf("the bucket gives %+v from %v, want %+v", got, b.Keys("/tail/"), want)
		}
	})
}
