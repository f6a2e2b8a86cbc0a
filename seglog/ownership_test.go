package seglog

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

const firstSegment = "records-00000000000000000001.log"

func TestDeletingTheLockFileLetsNoSecondWriterIn(t *testing.T) {
	dir := t.TempDir()
	l := must.Get(Open(dir, small()))
	defer l.Close()
	must.Do(os.Remove(filepath.Join(dir, "LOCK")))
	_, err := Open(dir, small())
	must.Fail(t, err, ErrLocked)
}

func TestAppendFailsOnceItsFileIsNotTheLog(t *testing.T) {
	for name, slip := range map[string]func(dir string) error{
		"removed": func(dir string) error { return os.Remove(filepath.Join(dir, firstSegment)) },
		"moved":   func(dir string) error { return os.Rename(dir, dir+".old") },
		"overwritten": func(dir string) error {
			return os.WriteFile(filepath.Join(dir, firstSegment), make([]byte, 4<<10), 0o600)
		},
	} {
		dir := filepath.Join(t.TempDir(), "log")
		l := must.Get(Open(dir, small()))
		must.Get(l.Append(nth(1)))
		must.Do(slip(dir))
		if _, err := l.Append(nth(2)); err == nil || !strings.Contains(err.Error(), "while it was in use") {
			t.Errorf("with the file %s, Append gave %v", name, err)
		}
		if l.Close() == nil || l.LastSeq() != 1 {
			t.Errorf("with the file %s, the log closed well, or counts %d records", name, l.LastSeq())
		}
	}
}

func TestIdleWriterVouchesForItsLastBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simfs.New(1)
		l := must.Get(onDisk(disk, codec.All[0]))
		defer l.Close()
		must.Get(l.Append(nth(1), nth(2), nth(3)))
		killedAtOnce := disk.Clone(1)
		time.Sleep(time.Second)
		killedWhenIdle := disk.Clone(1)

		// A writer that was killed before its mark has it written by the next one.
		next := must.Get(onDisk(killedAtOnce, codec.All[0]))
		defer next.Close()
		time.Sleep(time.Second)

		for _, disk := range []*simfs.Disk{killedWhenIdle, killedAtOnce.Clone(1)} {
			path := "/var/log/" + firstSegment
			at := bytes.Index([]byte(disk.Files()[path]), nth(2))
			must.Get(must.Get(disk.Start().OpenWrite(path)).WriteAt([]byte{0xff}, int64(at)))
			_, err := onDisk(disk, codec.All[0])
			if damage, ok := errors.AsType[*DamageError](err); !ok || damage.Seq != 1 {
				t.Errorf("Open gave %v, want damage at seq 1", err)
			}
		}
	})
}
