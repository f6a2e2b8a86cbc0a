package snapshot

import (
	"bytes"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

// FuzzOpenSound checks that a snapshot is refused by name, or else is exactly what
// writing its header and state would give.
func FuzzOpenSound(f *testing.F) {
	const input = 5
	written := func(tb testing.TB, h Header, c Contents) (Folder, []byte) {
		disk := simfs.New(0)
		d := Folder{FS: disk.Start(), Dir: "/", Journal: segment.ID{7}}
		if _, err := d.Write(tb.Context(), h, c); err != nil {
			tb.Fatal(err)
		}
		return d, []byte(disk.Files()[d.path(input)])
	}
	header := Header{Point: Point{Input: input, Event: 9, InputCRC: 1, EventCRC: 2}, Time: time.Unix(1, 0), Version: "v1"}
	_, sound := written(f, header, Contents{State: strings.NewReader("state")})
	_, keyed := written(f, header, Contents{State: strings.NewReader("state"), Keys: strings.NewReader("two keys"), KeyCount: 2})
	f.Add(keyed, false)
	for _, back := range []int{1, 8, 9, 16} {
		changed := bytes.Clone(keyed)
		changed[len(changed)-back] ^= 0x82
		f.Add(changed, true)
	}
	f.Add(sound, false)
	f.Add(sound[:headerSize], true)
	f.Add(sound[:20], false)
	for _, offset := range []int{0, 8, 10, 11, 16, 32, 64, 71, headerSize + 3} {
		changed := bytes.Clone(sound)
		changed[offset] ^= 0x81
		f.Add(changed, false)
		f.Add(changed, true)
	}

	f.Fuzz(func(t *testing.T, b []byte, forged bool) {
		if b = bytes.Clone(b); forged && len(b) >= headerSize {
			le.PutUint32(b[12:], segment.Checksum(0, b[headerSize:]))
			le.PutUint32(b[headerSize-4:], segment.Checksum(0, b[:headerSize-4]))
		}
		d, _ := written(t, header, Contents{State: strings.NewReader("")})
		if err := vfs.Publish(d.FS, vfs.Draft{Path: d.path(input), Write: vfs.Bytes(b)}); err != nil {
			t.Fatal(err)
		}
		file, err := d.OpenSound(t.Context(), input)
		if err != nil {
			_, newer := errors.AsType[*segment.VersionError](err)
			if !newer && !segment.IsDamage(err) || !strings.Contains(err.Error(), Name(input)) {
				t.Fatalf("it was refused with %v", err)
			}
			return
		}
		defer file.Close()
		if _, again := written(t, file.Header, Contents{State: file.State(), Keys: file.Keys(), KeyCount: file.KeyCount}); !bytes.Equal(again, b) {
			t.Fatal("what was accepted is not what would be written")
		}
	})
}
