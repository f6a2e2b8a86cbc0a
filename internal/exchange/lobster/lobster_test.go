package lobster

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/daybook/daybook/internal/exchange"
)

func cellsOf(line string) *Cells {
	var cells Cells
	copy(cells[:], bytes.Split([]byte(line), []byte(" ")))
	return &cells
}

func newConverter(t *testing.T, config Config) *Converter {
	t.Helper()
	c, err := NewConverter(config)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

var (
	x      = exchange.MustName("X")
	summer = time.Date(2020, time.July, 1, 0, 0, 0, 0, time.UTC)
)

func TestRowsBecomeCommands(t *testing.T) {
	c := newConverter(t, Config{Symbol: x, Day: summer, NextSeq: 10})
	for _, step := range []struct{ row, want string }{
		{"1 5 0 3 20000 1", `{"type":"list","symbol":"X","tick":"0.0001","lot":"1"}`},
		{"2 1 7 30 12345 -1", `{"type":"order","account":"sellers","id":7,"symbol":"X","side":"sell","price":"1.2345","qty":"30","tif":"gtc"}`},
		{"3 2 7 5 12345 -1", `{"type":"reduce","account":"sellers","id":7,"qty":"5"}`},
		{"4 4 8 5 12345 -1", ``},
		{"5 4 7 5 12345 -1", `{"type":"order","account":"takers","id":13,"symbol":"X","side":"buy","price":"1.2345","qty":"5","tif":"ioc"}`},
		{"6 3 9 5 12345 1", `{"type":"cancel","account":"buyers","id":9}`},
		{"7 6 -1 5 12345 1", ``},
		{"8 7 0 0 -1 -1", `{"type":"halt","symbol":"X"}`},
		{"9 7 0 0 0 -1", ``},
		{"10 7 0 0 1 -1", `{"type":"resume","symbol":"X"}`},
		{"1.1e+01 2.0 7.000e+00 1e2 12345,0 -1.0e+00", `{"type":"reduce","account":"sellers","id":7,"qty":"100"}`},
	} {
		commands, _, err := c.Convert(cellsOf(step.row))
		var got []byte
		for _, command := range commands {
			got = command.AppendJSON(got)
		}
		if err != nil || string(got) != step.want {
			t.Errorf("%s\n got %s, %v\nwant %s", step.row, got, err, step.want)
		}
	}
	if c.Skipped() != 4 {
		t.Errorf("skipped %d rows, want 4", c.Skipped())
	}
}

func TestTimesAreNewYorks(t *testing.T) {
	for _, tt := range []struct {
		day           time.Time
		seconds, want string
	}{
		{summer, "34200.5", "2020-07-01T13:30:00.5Z"},
		{summer.AddDate(0, 5, 0), "34200,000000001", "2020-12-01T14:30:00.000000001Z"},
		{summer, "34200.999999999996", "2020-07-01T13:30:01Z"},
	} {
		_, at, err := newConverter(t, Config{Symbol: x, Day: tt.day}).Convert(cellsOf(tt.seconds + " 5 0 1 1 1"))
		if got := at.Format(time.RFC3339Nano); err != nil || got != tt.want {
			t.Errorf("%s: got %s, %v, want %s", tt.seconds, got, err, tt.want)
		}
	}
}

func TestBadRowsAreRefusedByColumn(t *testing.T) {
	for row, want := range map[string]string{
		"86400 1 1 1 1 1":                `time "86400" is not`,
		"09:30:00 1 1 1 1 1":             `time "09:30:00" is not`,
		"34,200 1 1 1 1 1":               "decimals or thousands",
		"1 8 1 1 1 1":                    `type "8" must be from 1 to 7`,
		"1 1 0 1 1 1":                    `order id "0" must be`,
		"1 1 1.61E+07 1 1 1":             "lost its last digits",
		"1 1 1 1.000 1 1":                "decimals or thousands",
		"1 1 1 10000000000 1 1":          `size "10000000000" must be`,
		"1 1 1 18446744073709551617 1 1": "not a whole number",
		"1 1 1 1 101.25 1":               `price "101.25" is not a whole number`,
		"1 1 1 1 -5 1":                   `price "-5" must be`,
		"1 1 1 1 1 0":                    "must be 1 (buy) or -1 (sell)",
	} {
		if _, _, err := newConverter(t, Config{Symbol: x, Day: summer}).Convert(cellsOf(row)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", row, err, want)
		}
	}
}

func TestSplitName(t *testing.T) {
	for path, want := range map[string][]string{
		"in/BRK.B_2020-07-01_1_2_message_5.csv.gz": {"BRK.B", "2020-07-01"},
		"A_B_2020-07-01.csv":                       {"A_B", "2020-07-01"},
		"X_2020-07-01_all/messages.csv":            {"", ""},
	} {
		if symbol, date := SplitName(path); !slices.Equal([]string{symbol, date}, want) {
			t.Errorf("%s: got %q and %q, want %q", path, symbol, date, want)
		}
	}
}

func FuzzConvert(f *testing.F) {
	f.Add("34200.5 1 7 30 12345 -1")
	f.Add("3.42e+04 4 7 1.0 99999999999999 1")
	f.Add("1 7 0 0 -1 -1")
	f.Fuzz(func(t *testing.T, row string) {
		c := newConverter(t, Config{Symbol: x, Day: summer, NextSeq: 1})
		c.submitted[7] = struct{}{}
		commands, _, _ := c.Convert(cellsOf(row))
		for _, command := range commands {
			if err := command.Validate(); err != nil {
				t.Fatalf("%q gave %+v: %v", row, command, err)
			}
		}
	})
}
