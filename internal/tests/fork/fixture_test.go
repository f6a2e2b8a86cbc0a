package fork

import (
	"errors"
	"os"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

const lineageFile = "LINEAGE"

func backupOf(t *testing.T, dir string) string {
	to := t.TempDir()
	fixture.BackUp(t, dir, to)
	return to
}

// childOf returns a backup of dir that has been written to, up to the input last.
func childOf(t *testing.T, dir string, last uint64) string {
	child := backupOf(t, dir)
	fixture.Extend(t, child, last)
	return child
}

// family returns two journals of 300 inputs that share the first 100, and a backup from then.
func family(t *testing.T) (parent, child, backup string) {
	parent = fixture.History(t, fixture.SmallOptions(), 100)
	backup, child = backupOf(t, parent), childOf(t, parent, 300)
	fixture.Extend(t, parent, 300)
	return parent, child, backup
}

func infoOf(t *testing.T, dir string) daybook.Info {
	return must.Get(fixture.ReaderOf(dir).Info(t.Context()))
}

func checkpointOf(t *testing.T, dir string, seq uint64) daybook.Checkpoint {
	return must.Get(fixture.ReaderOf(dir).CheckpointAt(t.Context(), seq))
}

// swap puts a copy of the folder with in the place of dir.
func swap(dir, with string) {
	must.Do(os.CopyFS(dir+".new", os.DirFS(with)))
	must.Do(os.RemoveAll(dir))
	must.Do(os.Rename(dir+".new", dir))
}

func wantFork(t *testing.T, err error, at daybook.Checkpoint, lastShared uint64) {
	t.Helper()
	must.Fail(t, err, daybook.ErrJournalChanged, "forked")
	fork, _ := errors.AsType[*daybook.ForkError](err)
	must.Equal(t, "the fork", *fork, daybook.ForkError{Checkpoint: at, LastShared: lastShared})
}
