package archived

import (
	"bytes"
	"io"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

var sample = ID{Input: 7, Event: 9, InputCRC: 0xabc, Latest: -5, Taken: 1 << 60}

func FuzzParseName(f *testing.F) {
	f.Add(sample.name())
	f.Add(strings.ToUpper(sample.name()))
	f.Add("+" + sample.name()[1:])
	f.Fuzz(func(t *testing.T, name string) {
		if id, ok := ParseName(name); ok && id.name() != name || !ok && name == sample.name() {
			t.Fatalf("%q gives %+v, %v", name, id, ok)
		}
	})
}

func FuzzParseCatalog(f *testing.F) {
	f.Add(catalog{objects: List{{ID: sample, Uploaded: true, Size: 200}}}.encode())
	f.Fuzz(func(t *testing.T, b []byte) {
		if c, err := parseCatalog(b); err == nil && !slices.Equal(must.Get(parseCatalog(c.encode())).objects, c.objects) {
			t.Fatalf("%x gives %+v", b, c)
		}
	})
}

func FuzzCompressedSnapshot(f *testing.F) {
	disk := simfs.New(1)
	h := snapshot.Header{Point: snapshot.Point{Input: 7}, Version: "v1", Time: time.Unix(1, 0)}
	e := must.Get(NewStore(disk.Start(), "/j", segment.ID{}, remote.NoBucket{}).Write(f.Context(), WriterDraft, h, 3, strings.NewReader("state"), math.MaxInt64))
	f.Add([]byte(disk.Files()["/j/"+e.File()]))
	f.Fuzz(func(t *testing.T, b []byte) {
		c, err := snapshot.OpenCompressed("any", borrowed{bytes.NewReader(b)}, int64(len(b)))
		if err != nil || c.Verify(t.Context()) != nil {
			return
		}
		must.Equal(t, "what has passed", c.Version+string(must.Get(io.ReadAll(c.State()))), "v1state")
	})
}
