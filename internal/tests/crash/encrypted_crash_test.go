package crash

import (
	"context"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
	"github.com/daybook/daybook/internal/vfs"
)

func TestSimCrashDuringBackupThatRotatesItsKey(t *testing.T) {
	sweep.OnlyInFull(t)
	const to = "/encrypted"
	s := fixture.NewReference(false)
	with := func(keys string, fsys vfs.FS) daybook.ReadOptions {
		return vfs.With(daybook.ReadOptions{Keyring: fixture.Keyring(keys)}, fsys)
	}
	backUp := func(opts daybook.ReadOptions) error {
		_, err := must.Get(daybook.OpenReader(fixture.ReferenceDir, opts)).Backup(context.Background(), to, daybook.BackupOptions{})
		return err
	}
	must.Do(backUp(with("old", s.Disk.Start())))

	rotate := func(fsys vfs.FS) error { return backUp(with("new old", fsys)) }
	resume := func(fsys vfs.FS) error {
		if _, err := holdsWith(with("new old", fsys), to, s.Inputs); err != nil {
			return err
		}
		return rotate(fsys)
	}
	scenario := adminScenario(s.Disk, rotate, resume, func(fsys vfs.FS) error {
		_, err := holdsWith(with("new", fsys), to, s.Inputs)
		return err
	})
	// Each file that is opened costs a key exchange, so even a full run takes a sample.
	if *soak == 0 {
		scenario.OneIn, scenario.Cuts, scenario.Again = 20, 0, 0
	}
	survivesCrashes(t, scenario)
}
