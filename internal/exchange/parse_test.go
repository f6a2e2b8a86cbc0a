package exchange

import (
	"encoding/json"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

var everyCommand = []string{
	`{"type":"list","symbol":"X","tick":"0.01","lot":"1"}`,
	`{"type":"order","account":"A","id":1,"symbol":"X","side":"buy","price":"10.5","qty":"18","tif":"gtc"}`,
	`{"type":"order","account":"B","id":9007199254740991,"symbol":"X","side":"sell","qty":"2","tif":"fok"}`,
	`{"type":"order","account":"B","id":2,"symbol":"X","side":"sell","price":"11","qty":"2","tif":"gtc"}`,
	`{"type":"reduce","account":"A","id":1,"qty":"8"}`,
	`{"type":"replace","account":"A","id":1,"price":"10.25","qty":"20"}`,
	`{"type":"halt","symbol":"X"}`,
	`{"type":"resume","symbol":"X"}`,
	`{"type":"order","account":"C","id":3,"symbol":"X","side":"buy","price":"9","qty":"1","tif":"ioc"}`,
	`{"type":"cancel","account":"C","id":3}`,
	`{"type":"execute","symbol":"X","side":"sell","price":"10.5","qty":"2","maker_account":"A","maker_id":1}`,
}

// expiryCommands follow everyCommand, and leave two orders that expire.
var expiryCommands = []string{
	`{"type":"order","account":"C","id":4,"symbol":"X","side":"buy","price":"8","qty":"1","tif":"gtc","expires":"2030-01-01T00:00:00Z"}`,
	`{"type":"order","account":"C","id":5,"symbol":"X","side":"buy","price":"8","qty":"1","tif":"gtc","expires":"2029-01-01T00:00:00.5Z"}`,
	`{"type":"order","account":"C","id":6,"symbol":"X","side":"buy","qty":"1","tif":"ioc","expires":"1970-01-01T00:00:00Z"}`,
	`{"type":"expire","account":"C","id":4}`,
}

func mustParse(t failer, text string) Entry {
	t.Helper()
	entry, err := ParseJSON([]byte(text))
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return entry
}

func TestParseReadsOtherSpellings(t *testing.T) {
	const order = `{"type":"order","account":"a/b","id":7,"symbol":"X","side":"buy",`
	for text, want := range map[string]string{
		order + `"price":585.33,"qty":18}`:                    order + `"price":"585.33","qty":"18","tif":"gtc"}`,
		order + `"qty":"1E-8"}`:                               order + `"qty":"0.00000001","tif":"ioc"}`,
		order + `"qty":9999999999.99999999,"tif":"FOK"}`:      order + `"qty":"9999999999.99999999","tif":"fok"}`,
		order + `"qty":"0012.500000000000000000","lot":null}`: order + `"qty":"12.5","tif":"ioc"}`,

		"{\n\"ID\" : \"7\",\t\"Type\":\"CANCEL\", \"account\":\"a\\/\\u0062\" }": `{"type":"cancel","account":"a/b","id":7}`,
		`{"seq":12,"type":"cancel","account":"A","id":7.0e1}`:                    `{"type":"cancel","account":"A","id":70}`,
	} {
		c := mustParse(t, text).Command
		if got := string(c.AppendJSON(nil)); got != want {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestParseReadsTimes(t *testing.T) {
	want := time.Date(2012, 6, 21, 13, 30, 0, 5, time.UTC)
	for _, text := range []string{"2012-06-21T13:30:00.000000005+0000", "2012-06-21 09:30:00,000000005-04", "2012-06-21 13:30:00.000000005 UTC", "2012-06-21T13:30:00.000000005Z", "2012-06-21t13:30:00.000000005z", "2012-06-21 09:30:00.000000005-04:00"} {
		if got := mustParse(t, `{"type":"halt","symbol":"X","time":"`+text+`"}`).Time; !got.Equal(want) {
			t.Errorf("%s is read as %v", text, got)
		}
		order := `{"type":"order","account":"A","id":1,"symbol":"X","side":"buy","qty":1,"Expires":"` + text + `"}`
		if got := mustParse(t, order).Command.Expires.Time(); !got.Equal(want) {
			t.Errorf("%s is read as the expiry %v", text, got)
		}
	}
}

func TestParseReadsPrintedSetup(t *testing.T) {
	want := Setup{Rules: rulesVersion, IDWindow: 5, MaxOpenOrders: 9}
	printed, err := Definition().SetupJSON(nil, want.Append(nil))
	if err != nil {
		t.Fatal(err)
	}
	if got := mustParse(t, `{"seq":0,"time":"2025-01-01T00:00:00Z",`+string(printed[1:])); !got.IsSetup() || got.Setup != want {
		t.Errorf("%s is read as %+v", printed, got)
	}
}

func TestParseRefusesWithTheCause(t *testing.T) {
	const order = `{"type":"order","account":"A","id":1,"symbol":"X","side":"buy",`
	for text, want := range map[string]string{
		``:                                       "ends where an opening brace",
		`{}`:                                     `"type" is missing`,
		`{"type":"buy"}`:                         "is not one of list, order",
		`{"type":"halt"}`:                        `"symbol" is missing from "halt"`,
		`{"type":"halt","symbol":"X"} x`:         "expected nothing more",
		`{"type":"halt","symbol":"X",}`:          "expected a field name",
		`{"type":"halt","symbol":"X","qty":1}`:   `"qty" does not belong in "halt"`,
		`{"type":"halt","symbol":["X"]}`:         `"symbol": invalid JSON: expected a string or a number`,
		`{"type":"halt","symbol":7}`:             "must be a string",
		`{"type":"halt","symbol":""}`:            "1 to 16 characters",
		`{"type":"halt","symbol":"X\u0000"}`:     "1 to 16 characters",
		`{"type":"halt","symbol":"a b"}`:         "1 to 16 characters",
		`{"symbol":"seventeen-letters"}`:         "1 to 16 characters",
		`{"id":0}`:                               "whole number from 1",
		`{"id":1.5}`:                             "whole number from 1",
		`{"id":9007199254740992}`:                "whole number from 1",
		`{"time":"2012-06-21T09:30:00"}`:         "has no time zone",
		`{"time":"2263-01-01T00:00:00Z"}`:        "must lie between",
		`{"time":"0001-01-01T00:00:00Z"}`:        "must lie between",
		`{"type":"setup","rules":1}`:             `"id_window" is missing from "setup"`,
		order + `"qty":1,"prize":2}`:             "unknown field `prize`",
		order + `"qty":1,"reason":"x"}`:          "unknown field `reason`",
		order + `"qty":1,"QTY":2}`:               `"qty" appears twice`,
		order + `"qty":1,"price":null}`:          `"price" is null`,
		order + `"qty":1,"tif":"gtc"}`:           "market order",
		order + `"qty":0}`:                       "above zero",
		order + `"qty":-1}`:                      "above zero",
		order + `"qty":1e10}`:                    "must be below",
		order + `"qty":1e99999999999999999999}`:  "must be below",
		order + `"qty":18446744073709551617e-8}`: "must be below",
		order + `"qty":0.000000001}`:             "more than 8 decimal places",
		order + `"qty":"1,000"}`:                 "has a comma",
		order + `"qty":"NaN"}`:                   "not a number",
		order + `"qty":01}`:                      "leading zeros",

		order + `"qty":1,"expires":"2030-01-01T09:30:00"}`:            "has no time zone",
		order + `"qty":1,"expires":1893456000}`:                       `field "expires": `,
		order + `"qty":1,"expires":""}`:                               `field "expires": `,
		order + `"qty":1,"expires":"9999-12-31T23:59:59Z"}`:           "must lie between",
		order + `"qty":1,"expires":"1677-09-21T00:12:43.145224192Z"}`: "must lie between",

		`{"type":"replace","account":"A","id":1,"price":1,"qty":1,"expires":"2030-01-01T00:00:00Z"}`: `"expires" does not belong in "replace"`,

		`{"type":"setup","rules":2,"id_window":1,"max_open_orders":1}`: "version 2 of the matching rules",
	} {
		if _, err := ParseJSON([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

// asLogged prints c as `cat input` does.
func asLogged(c Command) string { return `{"seq":1,` + string(c.AppendJSONAt(nil, testStart)[1:]) }

func TestSymbolThatAURLWouldChangeCannotBeListed(t *testing.T) {
	list := func(symbol string) Command { return Command{Type: List, Symbol: MustName(symbol), Tick: 1, Lot: 1} }
	for _, symbol := range []string{".", "..", "./a", "../a", "a/.", "a/..", "a/./b", "a/../b", "/..", "a//./"} {
		c := list(symbol)
		if _, err := ParseJSON(c.AppendJSONAt(nil, testStart)); err == nil || !strings.Contains(err.Error(), "a URL cannot hold") {
			t.Errorf("listing %q: %v", symbol, err)
		}

		// A journal that has the symbol already replays, loads again, and goes on.
		e := newEngine(DefaultSetup())
		events := apply(t, e, mustParse(t, asLogged(c)).Command)
		events = append(events, apply(t, restart(t, e), mustParse(t, `{"type":"halt","symbol":"`+symbol+`"}`).Command)...)
		if want := []Event{{Type: Listed, Symbol: c.Symbol, Tick: 1, Lot: 1}, {Type: Halted, Symbol: c.Symbol}}; !slices.Equal(events, want) {
			t.Errorf("an old %q gave %+v", symbol, events)
		}
	}
	for _, symbol := range []string{"BRK.B", ".SPX", "a..b", "...", "a./..b", "BTC/USD", "BTC//USD", "/ES", "X/"} {
		c := list(symbol)
		mustParse(t, string(c.AppendJSON(nil)))
	}
}

func FuzzParseJSON(f *testing.F) {
	for _, text := range slices.Concat(everyCommand, expiryCommands) {
		f.Add([]byte(text))
	}
	f.Add([]byte(`{"seq":0,"time":"2025-01-01T00:00:00Z","type":"setup","rules":1,"id_window":2,"max_open_orders":3}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		entry, err := ParseJSON(text)
		if err != nil {
			return
		}
		if !json.Valid(text) {
			t.Fatalf("accepted %q, which is not JSON", text)
		}
		if entry.IsSetup() {
			return
		}
		c := entry.Command
		if decoded, err := DecodeCommand(c.Append(nil)); err != nil || decoded != c {
			t.Fatalf("%+v is decoded as %+v, %v", c, decoded, err)
		}
		if again := mustParse(t, asLogged(c)).Command; again != c {
			t.Fatalf("%+v is read back as %+v", c, again)
		}
	})
}

func FuzzDecimalIsExact(f *testing.F) {
	for _, text := range []string{"585.33", "1e-8", "00.10e+2", "9999999999.99999999", "100000000000000000000e-20", "-0", ".5"} {
		f.Add(text)
	}
	// The exponent is kept short for the sake of big.Rat.
	grammar := regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?$`)
	f.Fuzz(func(t *testing.T, text string) {
		got, err := parseDecimal([]byte(text))
		if !grammar.MatchString(text) {
			return
		}
		want, _ := new(big.Rat).SetString(text)
		want.Mul(want, big.NewRat(int64(One), 1))
		fits := want.IsInt() && want.Num().IsInt64() && Decimal(want.Num().Int64()).valid()
		if fits != (err == nil) || (fits && int64(got) != want.Num().Int64()) {
			t.Fatalf("%q is read as %d, %v; it is %v units", text, got, err, want)
		}
	})
}
