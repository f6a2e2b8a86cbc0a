package fields

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/daybook/daybook/internal/tests/corpus"
)

type dialect int

const (
	asText dialect = iota
	asProtobuf
	asStrings
	dialects
)

// splitAll splits records even if that is not worth it.
func splitAll(d dialect, texts [][]byte) *Layout {
	s := &Splitter{inner: d == asStrings, protobuf: d == asProtobuf, limits: OfRecords, mostTokens: 1 << 20}
	var records []Record
	for _, text := range texts {
		records = append(records, Record{Bytes: text})
	}
	s.takeSurvey(records, 0)
	s.reset()
	for _, r := range records {
		s.record(r)
	}
	if s.full {
		return nil
	}
	return s.finish(len(records))
}

type failer interface {
	Fatalf(format string, args ...any)
}

func checkJoins(t failer, l *Layout, texts [][]byte) {
	if l == nil {
		t.Fatalf("%d records are beyond the limits", len(texts))
	}
	got, sizes, ok := new(Joiner).Join(make([]byte, 0, len(slices.Concat(texts...))+Slack), nil, l)
	if !ok || len(sizes) != len(texts) {
		t.Fatalf("%q gave %d records: %v", texts, len(sizes), ok)
	}
	for i, size := range sizes {
		if !bytes.Equal(got[:size], texts[i]) {
			t.Fatalf("got %q, want %q", got[:size], texts[i])
		}
		got = got[size:]
	}
}

func FuzzSplitAndJoin(f *testing.F) {
	for _, k := range corpus.Kinds {
		if records := bytes.Join(k.Records(1, 300), []byte{0xfe}); len(records) < 2000 {
			f.Add(records)
		}
	}
	f.Fuzz(func(t *testing.T, records []byte) {
		texts := bytes.Split(records[:min(len(records), 1000)], []byte{0xfe})
		for d := range dialects {
			if l := splitAll(d, texts); l != nil {
				checkJoins(t, l, texts)
			}
		}
	})
}

// checkOneField checks that values come back, and that they were all read as one kind.
func checkOneField(t *rapid.T, kind Kind, values []string) *Field {
	var texts [][]byte
	for _, v := range values {
		texts = append(texts, []byte(`{"v":"`+v+`"}`))
	}
	l := splitAll(asText, texts)
	if checkJoins(t, l, texts); len(l.Fields) != 1 || l.Fields[0].Kind != kind {
		t.Fatalf("%q have the fields %v", values, l.Fields)
	}
	return &l.Fields[0]
}

func TestDecimalsOfAnyFormAreOneField(t *testing.T) {
	decimal := rapid.StringMatching(`(-0{0,4}[1-9]|0{0,4}[0-9])[0-9]{0,8}(\.[0-9]{1,4}0{0,5})?|0\.0{0,13}[0-9]{1,17}`)
	rapid.Check(t, func(t *rapid.T) { checkOneField(t, Decimal, rapid.SliceOfN(decimal, 1, 20).Draw(t, "values")) })
}

func TestTimesOfAnyFormAreOneField(t *testing.T) {
	layouts := []string{time.RFC3339, time.RFC3339Nano, time.DateOnly, time.DateTime, "2006-01-02T15:04:05.000-07:00", "2006-01-02 15:04:05.000000Z"}
	rapid.Check(t, func(t *rapid.T) {
		var values []string
		// Times that lie close together share a minute or a date.
		around, within := rapid.Int64Range(-7e18, 6e18).Draw(t, "around"), rapid.SampledFrom([]int64{1e11, 1e14, 1e18}).Draw(t, "within")
		for range rapid.IntRange(1, 10).Draw(t, "count") {
			at := time.Unix(0, around+rapid.Int64Range(-within, within).Draw(t, "nanoseconds")).Truncate(time.Duration(powers[rapid.IntRange(0, 9).Draw(t, "zeros")]))
			zone := time.FixedZone("", 60*rapid.IntRange(-1439, 1439).Draw(t, "minutes"))
			values = append(values, at.In(zone).Format(rapid.SampledFrom(layouts).Draw(t, "layout")))
		}
		f := checkOneField(t, Time, values)
		for i, v := range values {
			if at, err := time.Parse(time.RFC3339, v); err == nil && uint64(at.UnixNano()) != f.Values[i] {
				t.Fatalf("%s has the value %d", v, f.Values[i])
			}
		}
	})
}

func TestTextThatIsNearlyAValueComesBack(t *testing.T) {
	piece := rapid.OneOf(
		rapid.StringMatching(`[-+]?[0-9]{0,40}\.?[0-9]{0,40}([eE][-+]?[0-9]{0,3})?`),
		rapid.StringMatching(`[12][0679][0-9]{2}-[01][0-9]-[0-3][0-9][T t][0-2][0-9]:[0-6][0-9]:[0-6][0-9](\.[0-9]{0,11})?(Z|[-+][0-2][0-9]:[0-6][0-9])?`),
		rapid.StringMatching(`(0x)?[0-9a-fA]{8}(-[0-9a-f]{4}){0,4}[0-9a-f]{0,9}`),
		rapid.SampledFrom(strings.Fields(`{ } [ ] " ": , \ \" = -0 -0.00 {"a": null`)),
	)
	rapid.Check(t, func(t *rapid.T) {
		var texts [][]byte
		for _, pieces := range rapid.SliceOfN(rapid.SliceOfN(piece, 0, 6), 1, 4).Draw(t, "records") {
			texts = append(texts, []byte(strings.Join(pieces, "")))
		}
		for d := range dialects {
			checkJoins(t, splitAll(d, texts), texts)
		}
	})
}

func lines(n int, line func(i int) string) (texts [][]byte) {
	for i := range n {
		texts = append(texts, []byte(line(i)))
	}
	return texts
}

func TestFieldsAreNamedByTheirPaths(t *testing.T) {
	for name, c := range map[string]struct {
		line func(i int) string
		want []int
	}{
		"optional and in any order": {func(i int) string { return []string{`{"a":1,"b":2}`, `{ "b": 2, "a": 1 }`, `{"b":2}`}[i%3] }, []int{200, 300}},
		"nested":                    {func(int) string { return `{"a":{"id":1},"b":{"id":2}}` }, []int{300, 300}},
		"an array":                  {func(i int) string { return `{"a":[` + strings.Repeat(`{"x":1},`, i%3) + `{"x":1}]}` }, []int{600}},
		"pairs":                     {func(int) string { return `{"bids":[[1,2],[3,4],[5,6]]}` }, []int{900, 900}},
		"ids as keys":               {func(i int) string { return fmt.Sprintf(`{"by":{"u%d":{"n":1}}}`, i) }, []int{300, 300}},
		"CSV":                       {func(i int) string { return fmt.Sprintf("%d,7,-3.5", i) }, []int{300, 300, 300}},
	} {
		texts := lines(300, c.line)
		l := splitAll(asText, texts)
		checkJoins(t, l, texts)
		var got []int
		for _, f := range l.Fields {
			got = append(got, len(f.Values))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: the fields have %v values, want %v", name, got, c.want)
		}
	}
}

func TestPricesGetOneScaleAndOneForm(t *testing.T) {
	for _, digits := range []int{-1, 2} {
		f := splitAll(asText, lines(200, func(i int) string { return strconv.FormatFloat(float64(58590+i)/100, 'f', digits, 64) })).Fields[0]
		if f.Forms != nil || f.Values[0] != 58590 || f.Values[10] != 58600 {
			t.Errorf("with %d digits, got the values %v and the forms %v", digits, f.Values[:11], f.Forms)
		}
	}
}

func TestShortDoublesBecomeDecimals(t *testing.T) {
	texts := lines(100, func(i int) string {
		v := []float64{math.Pi, math.NaN(), math.Copysign(0, -1), float64(1000+i) / 100}[min(i, 3)]
		return string(le.AppendUint64([]byte{1<<3 | wireFixed64}, math.Float64bits(v)))
	})
	l := splitAll(asProtobuf, texts)
	if checkJoins(t, l, texts); l.Fields[0].Values[99] != 1099 {
		t.Errorf("10.99 has the value %d", l.Fields[0].Values[99])
	}
}

func TestDeepAndLongMessagesComeBack(t *testing.T) {
	message, texts := bytes.Repeat([]byte{8, 1}, 60), [][]byte{{8, 0x80, 0}, {10, 0x80, 0}, {}}
	for range 2 * maxDepth {
		message = append(le.AppendUint16([]byte{10}, uint16(len(message)%128|0x80|len(message)/128<<8)), message...)
		if len(message) < 128+3 {
			message = slices.Replace(message, 1, 3, byte(len(message)-3))
		}
		texts = append(texts, message)
	}
	checkJoins(t, splitAll(asProtobuf, texts), texts)
}

func TestALongArrayContinuesInAnotherField(t *testing.T) {
	texts := [][]byte{[]byte(`{"a":[` + strings.Repeat("1,", MaxValues+5) + "2]}")}
	l := splitAll(asText, texts)
	if checkJoins(t, l, texts); len(l.Fields) != 2 || len(l.Runs) > 5 {
		t.Errorf("it has %d fields and %d runs", len(l.Fields), len(l.Runs))
	}
}
