package lobster

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/exchange"
)

type figures struct {
	rows, commands, skipped, trades, rejected, open int
	// exact counts the executions that give NASDAQ's own trade and no other.
	executions, exact int
}

// The expected figures come from an independent price-time model.
func TestSamplesGiveKnownFigures(t *testing.T) {
	dir := os.Getenv("DAYBOOK_DATA")
	if dir == "" {
		t.Skip("set DAYBOOK_DATA to a folder with LOBSTER's AAPL and AMZN samples")
	}
	for name, want := range map[string]figures{
		"AAPL_2012-06-21_34200000_37800000_message_50.csv": {rows: 91_997, commands: 89_785, skipped: 2_213, trades: 4_104, rejected: 76, open: 380, executions: 4_055, exact: 3_989},
		"AMZN_2012-06-21_34200000_57600000_message_1.csv":  {rows: 57_515, commands: 52_000, skipped: 5_516, trades: 18_247, rejected: 7_136, open: 1_536},
	} {
		got := runSample(t, filepath.Join(dir, name))
		if want.executions == 0 {
			// A level-1 file lacks most cancels, so its trades cannot be NASDAQ's.
			got.executions, got.exact = 0, 0
		}
		if got != want {
			t.Errorf("%s\n got %+v\nwant %+v", name, got, want)
		}
	}
}

func runSample(t *testing.T, path string) (got figures) {
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	symbol, date := SplitName(path)
	day, err := time.Parse(time.DateOnly, date)
	if err != nil {
		t.Fatal(err)
	}
	engine, err := exchange.NewEngine(exchange.DefaultSetup())
	if err != nil {
		t.Fatal(err)
	}
	converter := newConverter(t, Config{Symbol: exchange.MustName(symbol), Day: day, NextSeq: 1})

	for line := range strings.FieldsSeq(string(content)) {
		got.rows++
		cells := cellsOf(strings.ReplaceAll(line, ",", " "))
		commands, _, err := converter.Convert(cells)
		if err != nil {
			t.Fatalf("row %d: %v", got.rows, err)
		}
		r, _ := parseRow(cells) // Convert has just accepted it
		for _, c := range commands {
			got.commands++
			if c.Account == takers {
				got.executions++
			}
			engine.Apply(daybook.Input{Data: c.Append(nil)}, func(data []byte) {
				switch ev, err := exchange.DecodeEvent(data); {
				case err != nil:
					t.Fatal(err)
				case ev.Type == exchange.Rejected:
					got.rejected++
				case ev.Type == exchange.Trade:
					got.trades++
					if ev.Account == takers && ev.MakerID == uint64(r.id) && ev.Price == c.Price && ev.Qty == c.Qty {
						got.exact++
					}
				}
			})
		}
	}
	got.skipped, got.open = converter.Skipped(), engine.OpenOrders()
	return got
}
