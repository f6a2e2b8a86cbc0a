// Package lobster turns the rows of a LOBSTER message file (lobsterdata.com) into
// exchange commands.
//
// A message file reports what happened on NASDAQ, not what was asked for, and it covers
// only the best few prices. So nothing in it is matched again: an execution is recorded
// as the file reports it, and an order that must have left unseen is withdrawn.
package lobster

import (
	"fmt"
	"path/filepath"
	"regexp"
	"time"
	_ "time/tzdata" // Windows and small containers have no zone files.

	"github.com/daybook/daybook/internal/exchange"
)

// The types of row.
const (
	submission = iota + 1
	partialCancel
	deletion
	execution
	hiddenExecution
	crossTrade
	tradingStatus
)

// The codes in the price column of a trading status.
const (
	statusHalted  = -1
	statusQuoting = 0
	statusTrading = 1
)

// tick is the unit of a row's price.
const tick = exchange.One / 10_000

var fileName = regexp.MustCompile(`^(.+?)_(\d{4}-\d\d-\d\d)(?:[_.]|$)`)

// SplitName returns the ticker and the date in a path whose file is named as
// LOBSTER does it, TICKER_YYYY-MM-DD_..., or else two empty strings.
func SplitName(path string) (symbol, date string) {
	if m := fileName.FindStringSubmatch(filepath.Base(path)); m != nil {
		return m[1], m[2]
	}
	return "", ""
}

// A Day is the trading day of a file, which its rows do not tell.
type Day struct{ midnight time.Time }

// ParseDay parses a date written YYYY-MM-DD.
func ParseDay(date string) (Day, error) {
	newYork, err := time.LoadLocation("America/New_York")
	if err != nil {
		return Day{}, err
	}
	midnight, err := time.ParseInLocation(time.DateOnly, date, newYork)
	if err != nil {
		return Day{}, fmt.Errorf("the date %q is not a day written YYYY-MM-DD", date)
	}
	return Day{midnight}, nil
}

// at returns the moment when New York's clocks show so many seconds after midnight.
func (d Day) at(seconds, nanos int) time.Time {
	year, month, day := d.midnight.Date()
	return time.Date(year, month, day, 0, 0, seconds, nanos, d.midnight.Location()).UTC()
}
