package admin

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs"
)

func TestRestoreRefusesATimeThatIsAmbiguousOrKeepsNothing(t *testing.T) {
	dir, start := t.TempDir(), time.Date(2012, 6, 21, 9, 30, 0, 0, time.UTC)
	j := fixture.OpenChain(t, dir, fixture.SmallOptions())
	for i, minute := range []time.Duration{10, 20, 30, 5, 20, 30} {
		must.Get(j.SubmitBatch(t.Context(), []daybook.Input{{Data: fixture.NthInput(uint64(i + 1)), Time: start.Add(minute * time.Minute)}}))
	}
	for minute, words := range map[time.Duration][]string{
		20: {"ambiguous", "seq 2", "seq 5"}, 7: {"ambiguous", "seq 0", "seq 4"}, 1: {"would keep no input", "09:40:00"},
	} {
		to := t.TempDir()
		_, err := fixture.ReaderOf(dir).Restore(t.Context(), to, fixture.ChainDef, daybook.RestoreOptions{UntilTime: start.Add(minute * time.Minute)})
		must.Fail(t, err, daybook.ErrInvalid, words...)
		must.Equal(t, "the files left", len(fixture.Contents(to)), 0)
	}
}

func TestRestoreUntilATimeBeforeDamageWarns(t *testing.T) {
	dir, start := t.TempDir(), time.Date(2012, 6, 21, 9, 30, 0, 0, time.UTC)
	j := fixture.OpenChain(t, dir, fixture.SmallOptions())
	var inputs []daybook.Input
	for n := range uint64(300) {
		inputs = append(inputs, daybook.Input{Data: fixture.NthInput(n + 1), Time: start.Add(time.Duration(n) * time.Second)})
	}
	must.Get(j.SubmitBatch(t.Context(), inputs))
	must.Do(j.Close())
	fixture.FlipBit(fixture.Glob(dir, "input-*")[2], 500)
	report := must.Get(fixture.ReaderOf(dir).Restore(t.Context(), t.TempDir(), fixture.ChainDef, daybook.RestoreOptions{UntilTime: start.Add(9 * time.Second)}))
	if report.Inputs != 10 || len(report.Warnings) != 1 {
		t.Fatalf("the report is %+v", report)
	}
}

func TestRestorePassesOverDamageInAnyPartOfAnEventSegment(t *testing.T) {
	sound := fixture.History(t, fixture.SmallOptions(), 200)
	names := fixture.Glob(sound, "events-*")
	for _, name := range []string{names[0], names[1], fixture.Newest(names)} {
		for part, offset := range map[string]int{"header": 40, "records": 110, "seal": -10} {
			if part == "seal" && name == fixture.Newest(names) {
				continue
			}
			t.Run(filepath.Base(name)+"/"+part, func(t *testing.T) {
				dir, saved := fixture.CloneDir(t, sound), t.TempDir()
				fixture.FlipBit(filepath.Join(dir, filepath.Base(name)), offset)
				restored, err := fixture.ReaderOf(dir).Restore(t.Context(), saved, fixture.ChainDef, daybook.RestoreOptions{})
				must.Succeed(t, err)
				must.Equal(t, "the warnings", len(restored.Warnings), 1)
				fixture.WantWhole(t, fixture.ReaderOf(saved), 200)
			})
		}
	}
}

func TestRestoreKeepsTheCodecAndNamesDamagedSnapshots(t *testing.T) {
	dir, to := fixture.History(t, fixture.SmallOptions(), 200, 300), t.TempDir()
	must.Get(daybook.Archive(t.Context(), dir, daybook.ArchiveOptions{Codec: "packed"}))
	fixture.FlipBit(fixture.Glob(dir, "snapshots/*")[0], -1)
	report := must.Get(fixture.ReaderOf(dir).Restore(t.Context(), to, fixture.ChainDef, daybook.RestoreOptions{Options: daybook.Options{SegmentSize: 4 << 10}}))
	must.Equal(t, "the warnings", len(report.Warnings), 1)
	if len(fixture.Glob(to, "archive/*.log.*")) == 0 || len(fixture.Glob(to, "archive/*.log.gz")) > 0 {
		t.Fatalf("the archives are %v", fixture.Glob(to, "archive/*.log.*"))
	}
}

// A hookedDisk calls beforeCreate with each file that is made under a lock, which fails
// if that gives an error.
type hookedDisk struct {
	vfs.FS
	beforeCreate func(name string) error
}

type hookedLock struct {
	vfs.FS
	hookedDisk hookedDisk
	close      func() error
}

func (d hookedDisk) Lock(dir string) (vfs.Lock, error) {
	lock, err := d.FS.Lock(dir)
	if err != nil {
		return nil, err
	}
	return hookedLock{lock, d, lock.Close}, nil
}

func (l hookedLock) Close() error { return l.close() }

func (l hookedLock) Create(name string) (vfs.File, error) {
	if err := l.hookedDisk.beforeCreate(name); err != nil {
		return nil, err
	}
	return l.FS.Create(name)
}

func TestRestoreStopsAtTheFirstInputThatItCannotWrite(t *testing.T) {
	dir, to := fixture.History(t, fixture.SmallOptions(), 300), t.TempDir()
	disk := hookedDisk{vfs.OS, func(name string) error {
		if name = filepath.Base(name); strings.HasPrefix(name, "input-") && !strings.HasPrefix(name, "input-00000000000000000000") {
			return fs.ErrPermission
		}
		return nil
	}}
	_, err := must.Get(daybook.OpenReader(dir, vfs.With(daybook.ReadOptions{}, disk))).Restore(t.Context(), to, fixture.ChainDef, daybook.RestoreOptions{Options: fixture.SmallOptions()})
	must.Fail(t, err, fs.ErrPermission)
	for name, content := range fixture.Contents(to) {
		if strings.HasPrefix(name, "events-") && strings.Contains(content, "299.0 ") {
			t.Fatalf("%s has events of inputs that were not written", name)
		}
	}
}

func TestWorkOnAFolderThatWasReplacedMeanwhileFails(t *testing.T) {
	source := fixture.History(t, fixture.SmallOptions(), 20)
	for name, work := range map[string]func(context.Context, vfs.FS, string) error{
		"backup": func(ctx context.Context, disk vfs.FS, to string) error {
			_, err := must.Get(daybook.OpenReader(source, vfs.With(daybook.ReadOptions{}, disk))).Backup(ctx, to, daybook.BackupOptions{})
			return err
		},
		"restore": func(ctx context.Context, disk vfs.FS, to string) error {
			_, err := must.Get(daybook.OpenReader(source, vfs.With(daybook.ReadOptions{}, disk))).Restore(ctx, to, fixture.ChainDef, daybook.RestoreOptions{Options: fixture.SmallOptions()})
			return err
		},
		"repair": func(ctx context.Context, disk vfs.FS, dir string) error {
			must.Do(os.CopyFS(dir, os.DirFS(source)))
			fixture.FlipBit(fixture.Glob(dir, "snapshots/*")[0], -1)
			report, err := daybook.Repair(ctx, dir, fixture.ChainDef, vfs.With(daybook.RepairOptions{Apply: true}, disk))
			if report.OK {
				return errors.New("the report says OK")
			}
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "target")
			err := work(t.Context(), hookedDisk{vfs.OS, func(name string) error {
				if strings.HasSuffix(name, ".snap.tmp") {
					must.Do(os.Rename(dir, dir+".old"))
					must.Do(os.Mkdir(dir, 0o700))
				}
				return nil
			}}, dir)
			must.Fail(t, err, vfs.ErrDisplaced)
			must.Equal(t, "the files in the folder that took its place", len(fixture.Contents(dir)), 0)
		})
	}
}
