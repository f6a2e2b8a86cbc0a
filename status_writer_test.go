package daybook_test

import (
	"strings"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
)

func TestArchiveFailureClearsOnceTheDamagedFileIsSound(t *testing.T) {
	sweep.OnlyInFull(t)
	opts := fixture.SmallOptions()
	dir := fixture.History(t, opts, 400)
	damaged := fixture.Glob(dir, "input-*.log")[2]
	fixture.FlipBit(damaged, 1000)
	opts.NoArchive = false
	j := fixture.OpenChain(t, dir, opts)
	must.Eventually(t, "the archiver has failed", func() bool { return len(fixture.StatusOf(j.Reader()).Failures) > 0 })

	fixture.FlipBit(damaged, 1000)
	must.Eventually(t, "the failure has cleared", func() bool {
		s := fixture.StatusOf(j.Reader())
		return len(s.Failures)+len(s.Problems)+s.Input.Archivable == 0
	})
}

func TestWriterStatusSaysWhyInputsAreRefusedBeforeAnyIs(t *testing.T) {
	opts := fixture.SmallOptions()
	opts.MinFree = 1 << 60
	refusing := fixture.OpenChain(t, t.TempDir(), opts).WriterStatus().Refusing
	if !strings.Contains(refusing, daybook.ErrLowDisk.Error()) {
		t.Errorf("the reason is %q", refusing)
	}
}
