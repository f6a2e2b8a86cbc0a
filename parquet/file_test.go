package parquet

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
)

var everyType = Table{Columns: []Column{
	Text("s"), Int("i"), Uint("u"), Decimal("d", 2), Float("f"), Bool("b"), Time("t"), JSON("j"), Int("seq"), Text("Time"), Text("data"),
}}

// exportValues returns each row without the journal's own columns, as fmt prints a map.
func exportValues(t *testing.T, def daybook.Definition, table Table, records ...string) (rows []string, _ Report) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "out.parquet")
	report, err := WriteFile(t.Context(), journalOf(t, records...), def, path, Options{Log: Events, Table: table})
	must.Succeed(t, err)
	for i, row := range readRows(t, path) {
		must.Equal(t, "seq, input and time", row["seq"]+" "+row["input"]+" "+row["time"], fmt.Sprint(i+1, i+1, monday.UnixNano()))
		for _, own := range []string{"seq", "input", "time"} {
			delete(row, own)
		}
		rows = append(rows, strings.TrimSuffix(strings.TrimPrefix(fmt.Sprint(row), "map["), "]"))
	}
	must.Equal(t, "the number of rows", len(rows), len(records))
	return rows, report
}

func TestValuesAreExactOrKeptInData(t *testing.T) {
	// A * stands for the whole record.
	cases := [][2]string{
		{`{}`, ``},
		{" {\"s\" : \"é\\n\\ud83d\\ude00\" ,\n\"i\":null} ", "s:é\n😀"},
		{`{"s":"","b":false,"j":[1, {"a":"]"}]}`, `b:false j:[1, {"a":"]"}] s:`},
		{`{"b":true,"f":1.5e300,"j":"x"}`, `b:true f:1.5e+300 j:"x"`},
		{`{"i":-9223372036854775808,"u":18446744073709551615}`, `i:-9223372036854775808 u:-1`},
		{`{"i":"9223372036854775807","d":"-9999999999999999.99"}`, `d:-999999999999999999 i:9223372036854775807`},
		{`{"i":1.0e3,"d":1250e-3,"u":-0}`, `d:125 i:1000 u:0`},
		{`{"t":"1970-01-01 01:00:00.000000007+01"}`, `t:7`},
		{`{"\u0073eq":7,"Time":"noon","data":"x"}`, `data_Time:noon data_data:x data_seq:7`},

		{`{"i":1,"other":2}`, `data:* i:1`},
		{`{"i":1,"i":2}`, `data:* i:1`},
		{`{"input":1}`, `data:*`},
		{`{"i":9223372036854775808,"s":"kept"}`, `data:* s:kept`},
		{`{"i":-9223372036854775809}`, `data:*`},
		{`{"i":1.5}`, `data:*`},
		{`{"i":""}`, `data:*`},
		{`{"u":-1}`, `data:*`},
		{`{"u":18446744073709551616}`, `data:*`},
		{`{"d":0.001}`, `data:*`},
		{`{"d":1e16}`, `data:*`},
		{`{"f":1e999}`, `data:*`},
		{`{"f":"NaN"}`, `data:*`},
		{`{"s":1}`, `data:*`},
		{`{"s":"\ud83d"}`, `data:*`},
		{`{"b":"true"}`, `data:*`},
		{`{"t":"2025-01-06T00:00:00"}`, `data:*`},
		{`{"t":"0001-01-01T00:00:00Z"}`, `data:*`},
		{`{"t":"2025-01-06T00:00:00.0000000001Z"}`, `data:*`},
		{`{"i":1,}`, `data:{"text":"{\"i\":1,}"}`},
		{`[1]`, `data:{"text":"[1]"}`},
		{`panic`, `data:{"text":"panic"}`},
		{"{\"s\":\"\xff\"}", `data:{"base64":"eyJzIjoi/yJ9"}`},
	}
	const fitting = 9
	var records []string
	for _, c := range cases {
		records = append(records, c[0])
	}
	rows, report := exportValues(t, echo, everyType, records...)
	for i, c := range cases {
		if want := strings.Replace(c[1], "*", c[0], 1); rows[i] != want {
			t.Errorf("%s gives %s, want %s", c[0], rows[i], want)
		}
	}
	must.Equal(t, "the number of misfits", report.Misfits, uint64(len(cases)-fitting))
	must.Equal(t, "the first", *report.FirstMisfit, Misfit{fitting + 1, `the field "other" has no column`})
}

func TestWithoutColumnsARecordIsOneJSONValue(t *testing.T) {
	rows, report := exportValues(t, echo, Table{}, `{"seq":5,"time":"x"}`, `broken`)
	must.Equal(t, "the rows", fmt.Sprint(rows, report.Misfits), `[data:{"seq":5,"time":"x"} data:{"text":"broken"}] 1`)
	rows, report = exportValues(t, daybook.Definition{}, Table{}, "a\tb", "\x00", "")
	must.Equal(t, "the rows", fmt.Sprint(rows, report.Misfits), `[data:{"text":"a\tb"} data:{"base64":"AA=="} data:{"text":""}] 0`)
}

func TestWhatFillGetsWrongIsKeptInData(t *testing.T) {
	table := Table{Columns: []Column{Text("s"), Decimal("d", 2)}, Fill: func(row *Row, data []byte) error {
		row.Decimal(1, 150)
		switch string(data) {
		case `{"s":"twice"}`:
			row.Decimal(1, 1)
		case `{"s":"kind"}`:
			row.Int(0, 1)
		case `{"s":"bytes"}`:
			row.Text(0, []byte{0xff})
		case `{"s":"index"}`:
			row.Text(2, nil)
		case `{"s":"error"}`:
			return errors.New("no")
		}
		return nil
	}}
	records := []string{`{}`, `{"s":"twice"}`, `{"s":"kind"}`, `{"s":"bytes"}`, `{"s":"index"}`, `{"s":"error"}`}
	rows, report := exportValues(t, echo, table, records...)
	must.Equal(t, "the row that fits", rows[0], "d:150")
	for i := 1; i < len(rows); i++ {
		must.Equal(t, "a row", rows[i], "d:150 data:"+records[i])
	}
	must.Equal(t, "the number of misfits", report.Misfits, 5)
}

func TestLargeRecordsKeepTheirPlaceAndValues(t *testing.T) {
	long := strings.Repeat("xé", largeRecord/3+1)
	misfit := `{"s":"` + long + `","i":0.5}`
	rows, _ := exportValues(t, echo, everyType, `{"s":"a"}`, `{"s":"\t`+long+`","i":2,"b":true}`, misfit, "\x00"+long, `"`+long, `{"s":"b"}`)
	encoded := base64.StdEncoding.EncodeToString([]byte("\x00" + long))
	for i, want := range []string{"s:a", "b:true i:2 s:\t" + long, "data:" + misfit + " s:" + long, `data:{"base64":"` + encoded + `"}`, `data:{"text":"\"` + long + `"}`, "s:b"} {
		if rows[i] != want {
			t.Errorf("row %d is %.60q, want %.60q", i, rows[i], want)
		}
	}
}

func TestManyRowGroupsOfManyWords(t *testing.T) {
	sweep.OnlyInFull(t)
	var records, want []string
	for i := range 30_000 {
		word := fmt.Sprint(i*i%20_011, string(fixture.Filler[:i%5*400]))
		records = append(records, fmt.Sprintf(`{"s":%q,"b":%t,"i":%d}`, word, i%3 == 0, int64(i)*math.MaxInt64))
		want = append(want, fmt.Sprintf("b:%t i:%d s:%s", i%3 == 0, int64(i)*math.MaxInt64, word))
	}
	rows, _ := exportValues(t, echo, everyType, records...)
	for i := range rows {
		must.Equal(t, "a row", rows[i], want[i])
	}
}

func TestRangesSelectByEachRecordsOwnTime(t *testing.T) {
	j := openJournal(t, t.TempDir())
	submitAt(t, j, 5, 1, 9, 3, 5, 2, 7)
	for want, opts := range map[string]Options{
		"1 4 5":         {Since: hour(3), Until: hour(5).In(time.FixedZone("", -4*3600))},
		"2 6":           {Until: hour(3).Add(-1)},
		"3 7":           {Since: hour(5).Add(1)},
		"4 5":           {From: 2, To: 6, Since: hour(3), Until: hour(8)},
		"1 2 3 4 5 6 7": {Since: monday.AddDate(-2000, 0, 0), Until: monday.AddDate(7000, 0, 0)},
		"":              {Since: hour(10)},
		" ":             {Since: monday.AddDate(7000, 0, 0)},
		"  ":            {Until: monday.AddDate(-2000, 0, 0)},
	} {
		for _, opts.Log = range []Log{Input, Events} {
			path := filepath.Join(t.TempDir(), "out.parquet")
			must.Get(WriteFile(t.Context(), j.Reader(), echo, path, opts))
			var seqs []string
			for _, row := range readRows(t, path) {
				seqs = append(seqs, row["seq"])
			}
			must.Equal(t, fmt.Sprintf("the range %+v", opts), strings.Join(seqs, " "), strings.TrimSpace(want))
		}
	}
}

func TestBadOptionsAreRefused(t *testing.T) {
	r, dir := journalOf(t, `{}`), t.TempDir()
	write := func(def daybook.Definition, opts Options) error {
		_, err := WriteFile(t.Context(), r, def, filepath.Join(dir, "out.parquet"), opts)
		return err
	}
	declare := func(columns ...Column) Options { return Options{Log: Input, Table: Table{Columns: columns}} }
	must.Fail(t, write(echo, Options{}), daybook.ErrInvalid, "use input or events")
	must.Fail(t, write(echo, Options{Log: Input, From: 3, To: 2}), daybook.ErrInvalid)
	must.Fail(t, write(fixture.ChainDef, Options{Log: Input}), daybook.ErrWrongMachine)
	must.Fail(t, write(daybook.Definition{}, declare(Int("a"))), nil, "InputJSON")
	must.Fail(t, write(echo, declare(Int("a"), Text("A"))), nil, "share the column")
	must.Fail(t, write(echo, declare(Int("seq"), Int("data_seq"))), nil, `"seq" and "data_seq"`)
	must.Fail(t, write(echo, declare(Column{})), nil, "needs a name")
	must.Fail(t, write(echo, declare(Decimal("a", 19))), nil, "scale 19")
	must.Equal(t, "what is left", namesIn(dir), "")
}

func TestAFileAppearsWholeAndReplacesNothing(t *testing.T) {
	r, dir := journalOf(t, `{}`), t.TempDir()
	path := filepath.Join(dir, "out.parquet")
	write := func(ctx context.Context, overwrite bool, meanwhile func()) error {
		_, err := WriteFile(ctx, r, echo, path, Options{Log: Input, Overwrite: overwrite, Progress: func(_, _ uint64) { meanwhile() }})
		return err
	}
	wantMine := func() {
		t.Helper()
		must.Equal(t, "the folder", namesIn(dir)+": "+string(must.Get(os.ReadFile(path))), "out.parquet: mine")
	}
	must.Fail(t, write(t.Context(), false, func() {
		must.Fail(t, write(t.Context(), false, func() {}), daybook.ErrLocked)
		must.Do(os.WriteFile(path, []byte("mine"), 0o600))
	}), daybook.ErrOccupied, "during the export")
	wantMine()
	must.Fail(t, write(t.Context(), false, func() {}), daybook.ErrOccupied, "exists already")

	// A kill between the link and the removal leaves the draft's name on the finished file.
	must.Do(os.Link(path, hidden(path, draftSuffix)))
	ctx, cancel := context.WithCancel(t.Context())
	must.Fail(t, write(ctx, true, cancel), context.Canceled)
	wantMine()

	must.Succeed(t, write(t.Context(), true, func() {}))
	must.Equal(t, "the file", fmt.Sprint(namesIn(dir), len(readRows(t, path)), must.Get(os.Stat(path)).Mode()), "out.parquet1 -rw-------")
}
