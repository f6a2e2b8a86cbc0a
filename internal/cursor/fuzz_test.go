package cursor

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

// FuzzGet checks that a cursor is refused by name, or else is what Set would write.
func FuzzGet(f *testing.F) {
	const name = "kafka"
	written := func(tb testing.TB, seq uint64) (Folder, []byte) {
		disk := simfs.New(0)
		d := Folder{FS: disk.Start(), Dir: "/", Journal: segment.ID{7}}
		if err := d.Set(name, seq); err != nil {
			tb.Fatal(err)
		}
		return d, []byte(disk.Files()[d.path(name)])
	}
	_, sound := written(f, 12345)
	f.Add(sound, false)
	f.Add(sound[:size-1], false)
	f.Add(append(bytes.Clone(sound), 0), true)
	for _, offset := range []int{0, 8, 12, 16, 39, 40} {
		changed := bytes.Clone(sound)
		changed[offset] ^= 0x81
		f.Add(changed, false)
		f.Add(changed, true)
	}

	f.Fuzz(func(t *testing.T, b []byte, forged bool) {
		if b = bytes.Clone(b); forged && len(b) >= size {
			le.PutUint32(b[size-4:], segment.Checksum(0, b[:size-4]))
		}
		d, _ := written(t, 0)
		if err := vfs.Publish(d.FS, vfs.Draft{Path: d.path(name), Write: vfs.Bytes(b)}); err != nil {
			t.Fatal(err)
		}
		seq, err := d.Get(name)
		if err != nil {
			_, newer := errors.AsType[*segment.VersionError](err)
			if !newer && !segment.IsDamage(err) || !strings.Contains(err.Error(), File(name)) {
				t.Fatalf("it was refused with %v", err)
			}
			return
		}
		// Nothing reads the padding after the version.
		_, again := written(t, seq)
		if len(b) != size || !bytes.Equal(again[:10], b[:10]) || !bytes.Equal(again[16:size-4], b[16:size-4]) ||
			le.Uint32(b[size-4:]) != segment.Checksum(0, b[:size-4]) {
			t.Fatalf("% x was read as %d", b, seq)
		}
	})
}
