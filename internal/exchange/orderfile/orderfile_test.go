package orderfile

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/daybook/daybook/internal/exchange"
)

const (
	halt   = `{"type":"halt","symbol":"X","time":"2020-07-01T10:00:00Z"}`
	cancel = `{"type":"cancel","account":"A","id":1}`
	setup  = `{"seq":0,"time":"2020-07-01T09:00:00Z","type":"setup","rules":1,"id_window":5,"max_open_orders":9}`
	lines  = halt + "\n" + cancel + "\n"

	row1, row2 = "36000.25,1,7,100,12500,1", "36001.5,4,7,40,12500,1"
	rows       = row1 + "\n" + row2 + "\n"
	indexed    = "0," + row1 + "\n1," + row2 + "\n"
	names      = "Time,Type,Order ID,Size,Price,Direction\n"
)

var named = Options{Name: "X_2020-07-01_message.csv"}

// readAll returns each command with its time as JSON, and its line.
func readAll(src io.Reader, opts Options) (commands []string, at []int, err error) {
	r, err := Open(src, opts)
	if err != nil {
		return nil, nil, err
	}
	for c, err := range r.Commands(Journal{}) {
		if err != nil {
			return commands, at, err
		}
		decoded, err := exchange.DecodeCommand(c.Data)
		if err != nil {
			return nil, nil, err
		}
		commands, at = append(commands, string(decoded.AppendJSONAt(nil, c.Time))), append(at, c.Line)
	}
	return commands, at, nil
}

func gzipped(text string) string {
	var buf bytes.Buffer
	w := gzip.NewWriter(&buf)
	w.Name = "orders"
	_, _ = io.WriteString(w, text) // a Buffer cannot fail
	w.Close()
	return buf.String()
}

func encoded(e encoding.Encoding, text string) string {
	out, err := e.NewEncoder().String(text)
	if err != nil {
		panic(err)
	}
	return out
}

// savedForms returns the ways of saving any text file.
func savedForms(text string) map[string]string {
	return map[string]string{
		"plain":            text,
		"no last line end": strings.TrimSuffix(text, "\n"),
		"CRLF":             strings.ReplaceAll(text, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(text, "\n", "\r"),
		"blank lines":      "\n \n" + strings.ReplaceAll(text, "\n", " \n\t\n"),
		"BOM and Ctrl-Z":   "\ufeff" + text + "\x1a",
		"UTF-16":           encoded(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), text),
		"gzip":             gzipped(text[:9]) + gzipped(text[9:]),
		"gzip of UTF-16":   gzipped(encoded(unicode.UTF16(unicode.BigEndian, unicode.UseBOM), text)),
	}
}

var (
	jsonForms = []string{
		lines,
		setup + "\n" + lines,
		"Orders of 1 July\n" + lines,
		"[" + halt + "," + cancel + "]\n",
		strings.NewReplacer("{", "\n {\n  ", ",", ",\n  ", "}", "\n }").Replace("[" + setup + "," + halt + "," + cancel + "\n]\n"),
		strings.NewReplacer("{", "{\n  ", ",", ",\n  ", "}", "\n}").Replace(lines),
	}
	tableForms = []string{
		rows,
		"Messages of 2020-07-01,,,\n,,,\n" + names + row1 + "\n,,,,,\n" + names + row2 + "\n",
		"Zeit;Art;Nummer;Menge;Preis;Seite\n" + strings.NewReplacer(",", ";", ".", ",").Replace(rows),
		strings.ReplaceAll(rows, ",", "\t"),
		`"` + strings.ReplaceAll(row1, ",", `", "`) + "\"\n" + row2 + "\n",
		row1 + ",\"a, b\"\n" + row2 + ",null,,\n",
		",size,price,side,time,event_type,id\n0,100,12500,1,36000.25,1,7\n1,40,12500,1,36001.5,4,7\n",
		"0,1,2,3,4,5\n" + row1 + "\n0,1,2,3,4,5\n" + row2 + "\n",
		"0;1;2;3;4;5;6\n" + strings.ReplaceAll(rows, ",", ";"),
		",0,1,2,3,4,5\n" + indexed,
		"0.0,1.0,2.0,3.0,4.0,5.0E+00\n" + rows,
		",Unnamed: 0,0,1,2,3,4,5\n0,0," + row1 + "\n1,1," + row2 + "\n",
		`"","V1","V2","V3","V4","V5","V6"` + "\n" + indexed,
		"column_1,column_2,column_3,column_4,column_5,column_6\n" + rows,
		"index," + names + indexed,
		names + indexed,
		indexed,
		"," + row1 + "\n," + row2 + "\n",
		"0,1,2,3,4,5\n36000.25,1.0,7.0,100.0,12500.0,1.0\n36001.5,4.0,7.0,40.0,12500.0,1.0\n",
		`"` + strings.ReplaceAll(row1, ",", `" , "`) + "\"\n" + row2 + "\n",
	}
)

func TestSavedFormsReadAlike(t *testing.T) {
	wantJSON := []string{halt, strings.Replace(cancel, "}", `,"time":"0001-01-01T00:00:00Z"}`, 1)}
	wantTable := []string{
		`{"type":"list","symbol":"X","tick":"0.0001","lot":"1","time":"2020-07-01T14:00:00.25Z"}`,
		`{"type":"order","account":"buyers","id":7,"symbol":"X","side":"buy","price":"1.25","qty":"100","tif":"gtc","time":"2020-07-01T14:00:00.25Z"}`,
		`{"type":"execute","symbol":"X","side":"sell","price":"1.25","qty":"40","maker_account":"buyers","maker_id":7,"time":"2020-07-01T14:00:01.5Z"}`,
	}
	for i, text := range slices.Concat(jsonForms, tableForms) {
		want := wantJSON
		if i >= len(jsonForms) {
			want = wantTable
		}
		for form, content := range savedForms(text) {
			for _, src := range []io.Reader{strings.NewReader(content), iotest.OneByteReader(strings.NewReader(content))} {
				if got, _, err := readAll(src, named); err != nil || !slices.Equal(got, want) {
					t.Errorf("%q as %s: %v\n got %s\nwant %s", text, form, err, got, want)
				}
			}
		}
	}
}

func TestFaultsNameLineAndCause(t *testing.T) {
	long := strings.Repeat(" ", maxLine)
	for _, tt := range []struct {
		content string
		opts    Options
		want    string
	}{
		{lines + "\n" + `{"type":"halt"}`, named, `line 4: field "symbol" is missing`},
		{halt + "\r\n\r\n" + cancel + "\rx", named, "line 4: invalid JSON"},
		{halt + "\n" + cancel + " x", named, "line 2: invalid JSON"},
		{halt[1:] + "\n" + cancel, named, "line 1: invalid JSON"},
		{lines + setup, named, "line 3: a setup may only come first"},
		{lines + cancel + long, named, "line 3: the line is longer than 1 MiB"},
		{"{\n" + strings.Repeat("\"a\":1,\n", maxLine/6), named, "line 1: the command is longer than 1 MiB"},
		{"[\r\n" + halt + ",\r\n{" + long, named, "line 3: the command is longer than 1 MiB"},
		{"[\n" + halt + "\n" + cancel + "]", named, "line 3: invalid JSON: expected a comma"},
		{"[\n" + halt + ",\n", named, "line 3: the file ends before"},
		{"[]\n" + halt, named, "line 2: more follows"},
		{"hello\n", named, `line 1: "hello" is neither`},
		{strings.Repeat("hello\n", maxTitles+1) + lines, named, `line 1: "hello" is neither`},
		{"PK\x03\x04rest", named, "zip archive"},
		{encoded(unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), lines), named, "UTF-16 without a byte order mark"},
		{encoded(unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), "\n"+rows), named, "UTF-16 without a byte order mark"},
		{encoded(utf32.UTF32(utf32.LittleEndian, utf32.UseBOM), rows), named, "UTF-32"},
		{encoded(utf32.UTF32(utf32.BigEndian, utf32.UseBOM), lines), named, "UTF-32"},
		{"0,1,2,3,4,6\n" + rows, named, "line 1: the direction"},

		{"n/a,1,7,100,12500,1\n" + rows, named, `line 1: the time "n/a"`},
		{"a,b,c,d,e,1\n" + rows, named, `line 1: the time "a"`},
		{"36000.25,x\n" + rows, named, "line 1: a LOBSTER row needs 6 columns"},
		{"36000.25 1 7 100 12500 1\n", named, "line 1: a LOBSTER row needs 6 columns"},
		{rows + row1 + ",a,b\n", named, "line 3: a LOBSTER row needs 6 columns"},
		{rows + row1 + ",\"a\n" + rows, named, "line 3: a quoted cell is not closed"},
		{"price,size,c,d,e,f\n" + rows, named, "line 1: the header"},
		{rows, Options{Name: "orders.csv", Symbol: "X"}, "give --symbol and --date"},
		{rows, Options{Symbol: "X", Date: "01/07/2020"}, "YYYY-MM-DD"},
		{rows, Options{Symbol: "X", Date: "2999-01-01"}, "line 1: the date must lie"},
		{rows, Options{Format: JSONL}, "line 1: invalid JSON"},
		{lines, Options{Format: LOBSTER, Name: named.Name}, "line 1: a quoted cell"},
		{lines, Options{Format: "xml"}, `unknown format "xml"`},
	} {
		_, _, err := readAll(strings.NewReader(tt.content), tt.opts)
		if _, ok := errors.AsType[*Error](err); !ok || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%.80q: got %v, want an *Error with %q", tt.content, err, tt.want)
		}
	}
}

func TestEmptyFilesHaveNoCommands(t *testing.T) {
	for _, content := range []string{"", "\n", "\ufeff", "[ ]", names, setup, gzipped("")} {
		if got, _, err := readAll(strings.NewReader(content), Options{}); err != nil || len(got) > 0 {
			t.Errorf("%q: got %s, %v", content, got, err)
		}
	}
}

func TestSizeLimitIsOnCommands(t *testing.T) {
	const n = 2 * maxLine / len(cancel)
	for content, want := range map[string]int{
		"[" + strings.Repeat(cancel+",", n-1) + cancel + "]":       n,
		cancel + strings.Repeat(" ", maxLine-len(cancel)) + "\r\n": 1,
	} {
		if got, _, err := readAll(strings.NewReader(content), Options{}); err != nil || len(got) != want {
			t.Errorf("got %d commands, %v; want %d", len(got), err, want)
		}
	}
}

func TestReaderReportsWhatItPassedOver(t *testing.T) {
	r, err := Open(strings.NewReader("\nMonday\n"+names+"1,5,0,1,1,1\n"+rows), named)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for c, err := range r.Commands(Journal{}) {
		decoded, _ := exchange.DecodeCommand(c.Data)
		got = append(got, fmt.Sprint(c.Line, " ", decoded.Type, " ", err))
	}
	if want := []string{"4 list <nil>", "5 order <nil>", "6 execute <nil>"}; !slices.Equal(got, want) {
		t.Errorf("lines and types are %q, want %q", got, want)
	}
	if r.Counts().Skipped != 1 || !slices.Equal(r.Titles(), []Title{{Line: 2, Text: "Monday"}}) {
		t.Errorf("skipped %d rows and the titles %v", r.Counts().Skipped, r.Titles())
	}
}

func TestSetupIsKnownBeforeCommands(t *testing.T) {
	r, err := Open(strings.NewReader(setup+"\n"+lines), Options{})
	if err != nil {
		t.Fatal(err)
	}
	if got, at, ok := r.Setup(); !ok || at.Hour() != 9 || got != (exchange.Setup{Rules: 1, IDWindow: 5, MaxOpenOrders: 9}) {
		t.Errorf("Setup = %+v, %v, %v", got, at, ok)
	}
}

func TestFailedReadIsNoFaultOfTheFile(t *testing.T) {
	for _, content := range []string{rows, lines, jsonForms[4], gzipped(rows), savedForms(rows)["UTF-16"]} {
		for size := range len(content) {
			_, _, err := readAll(io.MultiReader(strings.NewReader(content[:size]), iotest.ErrReader(iotest.ErrTimeout)), named)
			if _, isFault := errors.AsType[*Error](err); isFault || !errors.Is(err, iotest.ErrTimeout) {
				t.Errorf("after %q: got %v", content[:size], err)
			}
		}
	}
}

func TestCutGzipIsRefused(t *testing.T) {
	content := gzipped(rows)
	for size := 1; size < len(content); size++ {
		_, _, err := readAll(strings.NewReader(content[:size]), named)
		if _, ok := errors.AsType[*Error](err); !ok {
			t.Errorf("cut to %d bytes: got %v", size, err)
		}
	}
}

// A pipe gives one piece for each read, and counts those that it has given.
type pipe struct {
	pieces []string
	given  int
}

func (p *pipe) Read(buf []byte) (int, error) {
	if p.given == len(p.pieces) {
		return 0, io.EOF
	}
	p.given++
	return copy(buf, p.pieces[p.given-1]), nil
}

func TestCommandsArriveWithTheirLines(t *testing.T) {
	wide := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	for _, pieces := range [][]string{
		{halt + "\n", cancel + "\r", halt + "\r\n", cancel + "\n"},
		{"[" + halt + ",\n", cancel + ",\n", halt + "]\n"},
		{row1 + "\r\n", row2 + "\r\n"},
		{encoded(wide, "\ufeff"+halt+"\n"), encoded(wide, cancel+"\n")},
	} {
		src := &pipe{pieces: pieces}
		r, err := Open(src, named)
		if err != nil {
			t.Fatal(err)
		}
		last := 0
		for c, err := range r.Commands(Journal{}) {
			if last = c.Line; err != nil || src.given != c.Line {
				t.Errorf("%q: line %d came after %d reads: %v", pieces, c.Line, src.given, err)
			}
		}
		if last != len(pieces) {
			t.Errorf("%q: the last command is from line %d", pieces, last)
		}
	}
}

// Any content gives valid commands or an *Error, however its reads are cut up.
func FuzzRead(f *testing.F) {
	for _, text := range slices.Concat(jsonForms, tableForms) {
		f.Add(text)
	}
	f.Add(savedForms(rows)["UTF-16"])
	f.Add(gzipped(lines))
	f.Fuzz(func(t *testing.T, content string) {
		want, wantLines, wantErr := readAll(strings.NewReader(content), named)
		if _, ok := errors.AsType[*Error](wantErr); wantErr != nil && !ok {
			t.Fatalf("not an *Error: %v", wantErr)
		}
		got, gotLines, err := readAll(iotest.OneByteReader(strings.NewReader(content)), named)
		if !slices.Equal(got, want) || !slices.Equal(gotLines, wantLines) || (err == nil) != (wantErr == nil) {
			t.Fatalf("at once: %s %v %v\nbytewise: %s %v %v", want, wantLines, wantErr, got, gotLines, err)
		}
	})
}

func BenchmarkRead(b *testing.B) {
	const n = 100_000
	var table strings.Builder
	for i := range n {
		// Each order is placed and then deleted.
		fmt.Fprintf(&table, "36000.123456789,%d,%d,100,1012500,1\n", 1+2*(i%2), 70_000_000+i/2)
	}
	for name, content := range map[string]string{"jsonl": strings.Repeat(halt+"\n", n), "lobster": table.String()} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				r, err := Open(strings.NewReader(content), named)
				if err != nil {
					b.Fatal(err)
				}
				for _, err := range r.Commands(Journal{}) {
					if err != nil {
						b.Fatal(err)
					}
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*n), "ns/line")
		})
	}
}
