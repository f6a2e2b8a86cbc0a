package snapshot

import (
	"bytes"
	"testing"
	"testing/synctest"
	"time"

	"github.com/daybook/daybook/internal/vfs/simfs"
)

func TestRecentSeesAWriteAtOnceAndDecayWithinAnHour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const overwritten, decayed = 1, 2
		check := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		disk := simfs.New(1)
		d := Folder{FS: disk.Start(), Dir: "/"}.Remembering(new(Recent))
		write := func(input uint64) {
			_, err := d.Write(t.Context(), Header{Point: Point{Input: input}}, Contents{State: bytes.NewReader(make([]byte, rememberFrom))})
			check(err)
		}
		write(overwritten)
		disk.SetHook(func(op simfs.Op) simfs.Fault {
			if op.Kind == simfs.Write && op.Offset == headerSize {
				return simfs.Corrupt
			}
			return simfs.None
		})
		write(decayed)
		disk.SetHook(nil)
		disk.Evict()

		wantSound := func(when string, want int) {
			t.Helper()
			set, err := d.Load(t.Context())
			if set.Close(); err != nil || len(set.Sound) != want || len(set.Bad) != 2-want {
				t.Fatalf("%s: %d sound and %d bad, error %v; want %d sound", when, len(set.Sound), len(set.Bad), err, want)
			}
		}
		wantSound("at first", 2)
		f, err := d.FS.OpenWrite(d.path(overwritten))
		check(err)
		_, err = f.WriteAt([]byte{1}, headerSize)
		check(err)
		wantSound("just after the write", 1)
		time.Sleep(rememberFor)
		wantSound("an hour later", 0)
	})
}
