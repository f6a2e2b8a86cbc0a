package parquetfile

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/daybook/daybook/internal/tests/must"
)

// The tests of package parquet read whole files back, with another reader.

func FuzzReadFooter(f *testing.F) {
	create := func() *os.File {
		file := must.Get(os.Create(filepath.Join(f.TempDir(), "file")))
		f.Cleanup(func() { file.Close() })
		return file
	}
	columns := []Column{{Name: descriptionStart, Kind: Text}}
	out, rows := create(), NewRows(columns)
	file := must.Get(Begin(out, create(), columns))
	rows.SetText(0, []byte(descriptionStart))
	rows.EndRow()
	must.Do(file.WriteGroup(rows, new(Encoder)))
	must.Do(file.End([]byte(`"note"`)))
	whole := must.Get(os.ReadFile(out.Name()))
	footer := must.Get(ReadFooter(bytes.NewReader(whole), int64(len(whole))))
	must.Equal(f, "the note", string(footer.Note), `"note"`)

	f.Add(whole)
	f.Add(whole[1:])
	f.Add(whole[:len(whole)-1])
	f.Fuzz(func(t *testing.T, data []byte) {
		footer, err := ReadFooter(bytes.NewReader(data), int64(len(data)))
		if errors.Is(err, ErrForeign) {
			return
		}
		must.Succeed(t, err)
		if !bytes.HasSuffix(data, []byte(magic)) || footer.groupsAt+footer.layout.GroupBytes > int64(len(data)) {
			t.Fatalf("accepted a file of %d bytes with the footer %+v", len(data), footer)
		}
	})
}
