package writer

import (
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

// These snapshots are frozen ahead of the disk, and their checksums are worked out before the logs have them.
func TestSnapshotsAmongUnsyncedInputsMatchTheLogs(t *testing.T) {
	fixture.OnSim(t, func(b *fixture.Sim) {
		const last = 400
		j := b.Open(func(o *daybook.Options) { o.SnapshotEvery, o.KeepSnapshots = 7, last })
		b.On(fixture.InputSync, func(int64) simfs.Fault { time.Sleep(time.Millisecond); return simfs.None })
		for seq := uint64(1); seq <= last; seq++ {
			must.Get(j.Enqueue(b.Context(), []daybook.Input{{Data: fixture.NthInput(seq)}}))
			time.Sleep(time.Millisecond / 4)
		}
		must.Succeed(b.T, j.Close())
		if taken := len(fixture.StatusOf(b.OtherProcess()).Snapshots); taken < 10 {
			b.Fatalf("only %d snapshots were taken", taken)
		}
		fixture.WantWhole(b.T, b.OtherProcess(), last)
	})
}
