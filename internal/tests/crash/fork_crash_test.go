package crash

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

// An idPromise is the id that a writer has shown, once it has opened a backup.
type idPromise struct{ id string }

func (v *idPromise) Clone() *idPromise { return new(*v) }

func TestSimCrashDuringFork(t *testing.T) {
	ctx, ref := context.Background(), fixture.NewReference(false)
	infoIn := func(fsys vfs.FS, dir string) (daybook.Info, error) {
		r, err := daybook.OpenReader(dir, vfs.With(daybook.ReadOptions{}, fsys))
		if err != nil {
			return daybook.Info{}, err
		}
		return r.Info(ctx)
	}
	// The second backup is of a journal that has just forked, so its last segment has no input.
	const justForked = "/just-forked"
	disk := ref.Disk.Clone(1)
	fresh := must.Get(daybook.Open(ctx, fixture.ReferenceBackup, fixture.ChainDef, fixture.SimOptions(disk.Start())))
	must.Get(fresh.Reader().Backup(ctx, justForked, daybook.BackupOptions{}))
	must.Do(fresh.Close())

	for dir, disk := range map[string]*simfs.Disk{fixture.ReferenceBackup: ref.Disk, justForked: disk} {
		parent, last := must.Get(infoIn(disk.Start(), dir)), uint64(len(ref.Inputs))
		want := append(slices.Clone(parent.Ancestors), daybook.Ancestor{Journal: parent.Journal, Input: last, Event: uint64(len(ref.Events))})
		write := func(d *simfs.Disk, v *idPromise) error {
			j, err := daybook.Open(ctx, dir, fixture.ChainDef, fixture.SimOptions(d.Start()))
			if err != nil {
				return err
			}
			info, err := j.Reader().Info(ctx)
			if err == nil && v.id != "" && info.Journal != v.id {
				err = errors.New("the journal has another id than it has shown")
			}
			if err == nil && j.Durable().Input == last {
				v.id = info.Journal
				_, err = j.Submit(ctx, fixture.NthInput(last+1))
			}
			return errors.Join(err, j.Close())
		}
		s := simfs.Scenario[*idPromise]{
			Disk: disk, Promises: new(idPromise), Seed: sweep.Seed(), Cuts: 1, Again: 1, OneIn: sampleRate(8), Generalize: kindOfFile,
			Work: write,
			Recover: func(d *simfs.Disk, v *idPromise) error {
				// Before any writer is back, the fork has either happened or not.
				info, err := infoIn(d.Start(), dir)
				if err == nil && info.Journal != parent.Journal && !slices.Equal(info.Ancestors, want) {
					err = fmt.Errorf("the crash has left the ancestors %v", info.Ancestors)
				}
				return errors.Join(err, write(d, v))
			},
			Audit: func(d *simfs.Disk, _ *idPromise) error {
				r := must.Get(daybook.OpenReader(dir, vfs.With(daybook.ReadOptions{}, d.Start())))
				status, _, errInspect := fixture.Inspect(ctx, r, true)
				info, err := r.Info(ctx)
				if err == nil && (!slices.Equal(info.Ancestors, want) || status.Input.LastSeq != last+1) {
					err = fmt.Errorf("it has %d inputs and the ancestors %v, want %v", status.Input.LastSeq, info.Ancestors, want)
				}
				return errors.Join(err, errInspect)
			},
		}
		t.Run(dir[1:], func(t *testing.T) { survivesCrashes(t, s) })
	}
}
