package cursor

import (
	"sync"
	"testing"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

func TestASwapNeverOverwritesASet(t *testing.T) {
	d := Folder{FS: vfs.OS, Dir: t.TempDir()}
	for round := range uint64(50) {
		old, _ := d.State(publisherName) // there is none at first
		var wg sync.WaitGroup
		wg.Go(func() {
			if _, err := d.Swap(publisherName, old, State{Seq: 1000, Annotation: Annotation{Note: "reader"}}); err != nil {
				t.Error(err)
			}
		})
		if err := d.Set(publisherName, round); err != nil {
			t.Error(err)
		}
		wg.Wait()
		if got, err := d.State(publisherName); err != nil || got.Seq != round || !got.Manual {
			t.Fatalf("the cursor was set to %d, and is %+v, %v", round, got, err)
		}
	}
}

// FuzzAnnotation checks that a note's file gives what it holds or nothing, and that the
// cursor beside it can be set and keeps that note.
func FuzzAnnotation(f *testing.F) {
	start := func() (*simfs.Disk, Folder) {
		disk := simfs.New(0)
		return disk, Folder{FS: disk.Start(), Dir: "/", Journal: segment.ID{7}}
	}
	disk, d := start()
	if _, err := d.Swap(publisherName, State{}, State{Annotation: Annotation{Note: "a note"}}); err != nil {
		f.Fatal(err)
	}
	sound := []byte(disk.Files()[d.path(publisherName+noteSuffix)])
	f.Add(sound, false)
	f.Add(sound[:noteHead+2], true)
	f.Add(sound[:9], false)

	f.Fuzz(func(t *testing.T, b []byte, forged bool) {
		if b = append([]byte(nil), b...); forged && len(b) >= noteHead {
			le.PutUint16(b[8:], noteVersion)
			le.PutUint32(b[noteHead-4:], segment.Checksum(0, b[:noteHead-4]))
		}
		_, d := start()
		if err := d.publish(publisherName+noteSuffix, b); err != nil {
			t.Fatal(err)
		}
		if err := d.Set(publisherName, 5); err != nil {
			t.Fatal(err)
		}
		got, err := d.State(publisherName)
		if err != nil || got.Seq != 5 || !got.Manual || got.Note != "" && got.Note != string(b[noteHead:]) || string(b) == string(sound) && got.Note == "" {
			t.Fatalf("% x gives %+v, %v", b, got, err)
		}
	})
}
