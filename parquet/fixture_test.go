package parquet

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	parquetgo "github.com/parquet-go/parquet-go"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

// echo gives each input back as its event, so both logs have the same seqs. Its records are their own JSON.
var echo = func() daybook.Definition {
	def := fixture.Echo.Define("echo")
	def.EventJSON = func(_, data []byte) ([]byte, error) {
		if string(data) == "panic" {
			panic("told to")
		}
		return data, nil
	}
	def.InputJSON = def.EventJSON
	return def
}()

var monday = time.Date(2025, 1, 6, 0, 0, 0, 0, time.UTC)

func hour(n int) time.Time { return monday.Add(time.Duration(n) * time.Hour) }

func openJournal(t *testing.T, dir string) *daybook.Journal {
	opts := fixture.SmallOptions()
	opts.SegmentSize = 1 << 20
	j := must.Get(daybook.Open(t.Context(), dir, echo, opts))
	t.Cleanup(func() { j.Close() })
	return j
}

func journalOf(t *testing.T, records ...string) *daybook.Reader {
	j := openJournal(t, t.TempDir())
	for _, r := range records {
		must.Get(j.Enqueue(t.Context(), []daybook.Input{{Time: monday, Data: []byte(r)}}))
	}
	must.Do(j.Close())
	return j.Reader()
}

// submitAt submits a record at each of some hours after monday.
func submitAt(t *testing.T, j *daybook.Journal, hours ...int) {
	var batch []daybook.Input
	for _, h := range hours {
		batch = append(batch, daybook.Input{Time: hour(h), Data: fmt.Appendf(nil, `{"hour":%d}`, h)})
	}
	must.Get(j.SubmitBatch(t.Context(), batch))
}

// readRows reads a file with parquet-go's own reader. A row lacks the columns in which it is null.
func readRows(t *testing.T, path string) (rows []map[string]string) {
	t.Helper()
	opened := must.Get(os.Open(path))
	defer opened.Close()
	file, err := parquetgo.OpenFile(opened, must.Get(opened.Stat()).Size())
	must.Succeed(t, err)
	fields := file.Schema().Fields()
	for _, group := range file.RowGroups() {
		reader, batch := group.Rows(), make([]parquetgo.Row, 100)
		for more := true; more; {
			n, err := reader.ReadRows(batch)
			if more = !errors.Is(err, io.EOF); more {
				must.Succeed(t, err)
			}
			for _, values := range batch[:n] {
				row := map[string]string{}
				for _, v := range values {
					if v.Kind() == parquetgo.Double {
						row[fields[v.Column()].Name()] = fmt.Sprint(v.Double())
					} else if !v.IsNull() {
						row[fields[v.Column()].Name()] = strings.Clone(v.String())
					}
				}
				rows = append(rows, row)
			}
		}
		must.Do(reader.Close())
	}
	must.Equal(t, "the footer's count of rows", file.NumRows(), int64(len(rows)))
	return rows
}

// seqsIn returns the seqs in a folder's files in order, and checks that each row is in its day's file.
func seqsIn(t *testing.T, dir string) (seqs []uint64) {
	t.Helper()
	for _, path := range must.Get(filepath.Glob(filepath.Join(dir, "*.parquet"))) {
		for _, row := range readRows(t, path) {
			var seq uint64
			var nanos int64
			must.Get(fmt.Sscan(row["seq"]+" "+row["time"], &seq, &nanos))
			must.Equal(t, "a row's file", filepath.Base(path), time.Unix(0, nanos).UTC().Format(dayLayout))
			seqs = append(seqs, seq)
		}
	}
	slices.Sort(seqs)
	return seqs
}

func wantSeqs(t *testing.T, dir string, want ...uint64) {
	t.Helper()
	must.Equal(t, "the list of exported seqs", fmt.Sprint(seqsIn(t, dir)), fmt.Sprint(want))
}

func namesIn(dir string) string {
	var names []string
	for _, entry := range must.Get(os.ReadDir(dir)) {
		names = append(names, entry.Name())
	}
	return strings.Join(names, " ")
}
