package remote

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

func FuzzCatalogAndLocation(f *testing.F) {
	dir, log := f.TempDir(), segment.Identity{Name: "test", Origin: 1}
	var entries []Entry
	for i := range uint64(3) {
		entries = append(entries, Entry{
			Object: Object{Log: log.Name, First: 10*i + 1, Codec: codec.Packed, Stored: 7},
			End:    segment.Position{Offset: 100, Next: 10*i + 11},
		})
	}
	errCatalog := Catalog{FS: vfs.OS, Dir: dir, Identity: log}.Replace(entries)
	errLocation := NewLink(vfs.OS, dir, log.Journal, nil).WriteLocation(SavedLocation{Location: Location{URL: "s3://b/p", Endpoint: "http://e"}})
	if err := errors.Join(errCatalog, errLocation); err != nil {
		f.Fatal(err)
	}
	for _, name := range []string{CatalogFile(log.Name), LocationFile} {
		data, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			f.Fatal(err)
		}
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if saved, err := parseLocation(data, log.Journal); err == nil && locationHead+len(saved.URL)+len(saved.Endpoint) != len(data) {
			t.Fatalf("%d bytes gave %+v", len(data), saved)
		}
		c, err := readCatalog(log, memoryFile{bytes.NewReader(data)})
		if err != nil {
			return
		}
		defer c.Close()
		c.Search(15)
		for e := range c.From(0) {
			if o, ok := parseKey(e.Key(), e.Stored); !ok || o != e.Object {
				t.Fatalf("the key %s does not give its object", e.Key())
			}
		}
	})
}
