package lobster

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/exchange"
)

// parseRow parses cells that spaces divide.
func parseRow(date, line string) (Row, error) {
	day, err := ParseDay(date)
	if err != nil {
		return Row{}, err
	}
	var cells Cells
	copy(cells[:], strings.Split(line, " "))
	return day.ParseRow(&cells)
}

func newConverter(t *testing.T) *Converter {
	t.Helper()
	c, err := NewConverter(exchange.MustName("X"), Journal{})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

const summer = "2020-07-01"

func TestRowsBecomeCommands(t *testing.T) {
	const (
		halt, resume = `{"type":"halt","symbol":"X"}`, `{"type":"resume","symbol":"X"}`
		ask          = `"id":7,"symbol":"X","side":"sell","price":"1.2345","qty":"30","tif":"gtc"}`
	)
	c := newConverter(t)
	for _, step := range []struct{ row, want string }{
		{"1 5 0 3 20000 1", `{"type":"list","symbol":"X","tick":"0.0001","lot":"1"}`},
		{"2 1 7 30 12345 -1", `{"type":"order","account":"sellers",` + ask},
		{"3 2 7 5 12345 \u22121", `{"type":"reduce","account":"sellers","id":7,"qty":"5"}`},
		{"4 4 8 5 12345 -1", ``},
		{"5 4 7 5 12345 -1", `{"type":"execute","symbol":"X","side":"buy","price":"1.2345","qty":"5","maker_account":"sellers","maker_id":7}`},
		{"6 3 9 5 12345 1", ``},
		{"7 6 -1 5 12345 1", ``},
		{"8 7 0 0 -1 -1", halt},
		{"9 7 0 0 0 -1", resume},
		{"10 7 0 0 1 -1", ``},
		{"1.1e+01 2.0 7.000e+00 1e1 12345,0 -1.0e+00", `{"type":"reduce","account":"sellers","id":7,"qty":"10"}`},
		{"12 7 0 0 -1 -1", halt},
		{"13 1 7 30 12345 -1", `{"type":"cancel","account":"sellers","id":7}` + resume + `{"type":"order","account":"sellers.2",` + ask},
		{"12.5 5 0 3 20000 1", ``},
		{"1 5 0 3 20000 1", `{"type":"cancel","account":"sellers.2","id":7}`},
	} {
		row, err := parseRow(summer, step.row)
		if err != nil {
			t.Fatal(err)
		}
		commands, err := c.Convert(row)
		var got []byte
		for _, command := range commands {
			got = command.AppendJSON(got)
		}
		if err != nil || string(got) != step.want {
			t.Errorf("%s\n got %s, %v\nwant %s", step.row, got, err, step.want)
		}
	}
	if got, want := c.Counts(), (Counts{Skipped: 7, Withdrawn: 1, Expired: 1}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestOnlyAnImportsOwnAccountsCountAsImported(t *testing.T) {
	for name, want := range map[string]bool{
		"buyers": true, "buyers.2": true, "buyers.1": false, "buyers.02": false, "buyers.club": false, "sellers": false, "oak.2": false,
	} {
		if _, got := accountNumber(exchange.Buy, exchange.MustName(name)); got != want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestTimesAreNewYorks(t *testing.T) {
	for _, tt := range []struct {
		day, seconds, want string
	}{
		{summer, "34200.5", "2020-07-01T13:30:00.5Z"},
		{"2020-12-01", "34200,000000001", "2020-12-01T14:30:00.000000001Z"},
		{summer, "34200.999999999996", "2020-07-01T13:30:01Z"},
	} {
		row, err := parseRow(tt.day, tt.seconds+" 5 0 1 1 1")
		if got := row.Time.Format(time.RFC3339Nano); err != nil || got != tt.want {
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
		if _, err := parseRow(summer, row); err == nil || !strings.Contains(err.Error(), want) {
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

// A new journal takes the commands of any rows that are well formed.
func FuzzConvert(f *testing.F) {
	f.Add("34200.5 1 7 30 12345 -1\n3.42e+04 4 7 1.0 99999999999999 -1")
	f.Add("1 7 0 0 -1 -1\n2 1 7 30 12345 -1\n3 1 7 30 12345 1")
	f.Fuzz(func(t *testing.T, lines string) {
		c := newConverter(t)
		for line := range strings.SplitSeq(lines, "\n") {
			row, err := parseRow(summer, line)
			if err != nil {
				continue
			}
			if _, err := c.Convert(row); err != nil {
				t.Fatalf("%q: %v", line, err)
			}
		}
	})
}

func TestOrdersThatExpireBesideAnImport(t *testing.T) {
	symbol, other := exchange.MustName("X"), exchange.MustName("OTHER")
	// The journal has room for one order, and that one expires 10 seconds into the day.
	journal := func() Journal {
		setup := exchange.DefaultSetup()
		setup.MaxOpenOrders = 1
		engine, err := exchange.NewEngine(setup)
		if err != nil {
			t.Fatal(err)
		}
		for _, c := range []exchange.Command{
			{Type: exchange.List, Symbol: other, Tick: 1, Lot: 1},
			{
				Type: exchange.Order, Account: account(exchange.Buy, 1), ID: 1, Symbol: other, Side: exchange.Buy, Price: 1, Qty: 1,
				TIF: exchange.GTC, Expires: exchange.ExpiryAt(time.Date(2020, time.July, 1, 4, 0, 10, 0, time.UTC)),
			},
		} {
			engine.Apply(daybook.Input{Data: c.Append(nil)}, func([]byte) {})
		}
		return Journal{Engine: engine, LastSeq: 2}
	}

	for line, want := range map[string]error{"9.9 1 7 30 12345 -1": errBookFull, "10 1 7 30 12345 -1": nil} {
		c, errNew := NewConverter(symbol, journal())
		row, errRow := parseRow(summer, line)
		if err := errors.Join(errNew, errRow); err != nil {
			t.Fatal(err)
		}
		if _, err := c.Convert(row); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", line, err, want)
		}
	}
	// No import gives an order an expiry, so its account does not make it an import's.
	if _, err := NewConverter(other, journal()); err == nil || !strings.Contains(err.Error(), "open orders of traders") {
		t.Errorf("importing into the order's symbol: %v", err)
	}
}
