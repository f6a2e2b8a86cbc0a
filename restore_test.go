package daybook_test

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/vfs"
)

func TestRestoreRefusesATimeThatIsAmbiguousOrKeepsNothing(t *testing.T) {
	dir, start := t.TempDir(), time.Date(2012, 6, 21, 9, 30, 0, 0, time.UTC)
	j := openChain(t, dir, smallOptions())
	for i, minute := range []time.Duration{10, 20, 30, 5, 20, 30} {
		must(j.SubmitBatch(t.Context(), []Input{{Data: nthInput(uint64(i + 1)), Time: start.Add(minute * time.Minute)}}))
	}
	for minute, words := range map[time.Duration][]string{
		20: {"ambiguous", "seq 2", "seq 5"}, 7: {"ambiguous", "seq 0", "seq 4"}, 1: {"would keep no input", "09:40:00"},
	} {
		to := t.TempDir()
		_, err := readerOf(dir).Restore(t.Context(), to, chainDef, RestoreOptions{UntilTime: start.Add(minute * time.Minute)})
		wantError(t, err, ErrInvalid, words...)
		wantEqual(t, "the files left", len(contents(to)), 0)
	}
}

func TestRestoreUntilATimeBeforeDamageWarns(t *testing.T) {
	dir, start := t.TempDir(), time.Date(2012, 6, 21, 9, 30, 0, 0, time.UTC)
	j := openChain(t, dir, smallOptions())
	var inputs []Input
	for n := range uint64(300) {
		inputs = append(inputs, Input{Data: nthInput(n + 1), Time: start.Add(time.Duration(n) * time.Second)})
	}
	must(j.SubmitBatch(t.Context(), inputs))
	check(j.Close())
	flipBit(glob(dir, "input-*")[2], 500)
	report := must(readerOf(dir).Restore(t.Context(), t.TempDir(), chainDef, RestoreOptions{UntilTime: start.Add(9 * time.Second)}))
	if report.Inputs != 10 || len(report.Warnings) != 1 {
		t.Fatalf("the report is %+v", report)
	}
}

func TestRestoreKeepsTheCodecAndNamesDamagedSnapshots(t *testing.T) {
	dir, to := history(t, smallOptions(), 200, 300), t.TempDir()
	must(Archive(t.Context(), dir, ArchiveOptions{Codec: "packed"}))
	flipBit(glob(dir, "snapshots/*")[0], -1)
	report := must(readerOf(dir).Restore(t.Context(), to, chainDef, RestoreOptions{Options: Options{SegmentSize: 4 << 10}}))
	wantEqual(t, "the warnings", len(report.Warnings), 1)
	if len(glob(to, "archive/*")) == 0 || len(glob(to, "archive/*.gz")) > 0 {
		t.Fatalf("the archives are %v", glob(to, "archive/*"))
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
	dir, to := history(t, smallOptions(), 300), t.TempDir()
	disk := hookedDisk{vfs.OS, func(name string) error {
		if name = filepath.Base(name); strings.HasPrefix(name, "input-") && !strings.HasPrefix(name, "input-00000000000000000000") {
			return fs.ErrPermission
		}
		return nil
	}}
	_, err := must(OpenReader(dir, vfs.With(ReadOptions{}, disk))).Restore(t.Context(), to, chainDef, RestoreOptions{Options: smallOptions()})
	wantError(t, err, fs.ErrPermission)
	for name, content := range contents(to) {
		if strings.HasPrefix(name, "events-") && strings.Contains(content, "299.0 ") {
			t.Fatalf("%s has events of inputs that were not written", name)
		}
	}
}

func TestWorkOnAFolderThatWasReplacedMeanwhileFails(t *testing.T) {
	source := history(t, smallOptions(), 20)
	for name, work := range map[string]func(context.Context, vfs.FS, string) error{
		"backup": func(ctx context.Context, disk vfs.FS, to string) error {
			_, err := must(OpenReader(source, vfs.With(ReadOptions{}, disk))).Backup(ctx, to, BackupOptions{})
			return err
		},
		"restore": func(ctx context.Context, disk vfs.FS, to string) error {
			_, err := must(OpenReader(source, vfs.With(ReadOptions{}, disk))).Restore(ctx, to, chainDef, RestoreOptions{Options: smallOptions()})
			return err
		},
		"repair": func(ctx context.Context, disk vfs.FS, dir string) error {
			check(os.CopyFS(dir, os.DirFS(source)))
			flipBit(glob(dir, "snapshots/*")[0], -1)
			report, err := Repair(ctx, dir, chainDef, vfs.With(RepairOptions{Apply: true}, disk))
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
					check(os.Rename(dir, dir+".old"))
					check(os.Mkdir(dir, 0o700))
				}
				return nil
			}}, dir)
			wantError(t, err, vfs.ErrDisplaced)
			wantEqual(t, "the files in the folder that took its place", len(contents(dir)), 0)
		})
	}
}
