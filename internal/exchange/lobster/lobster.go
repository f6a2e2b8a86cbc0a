// Package lobster turns the rows of a LOBSTER message file (lobsterdata.com) into
// exchange commands.
//
// A message file reports what happened on NASDAQ, not what was asked for. So an
// execution becomes the order that would have caused it, and whatever never showed
// on the book is skipped.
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
	tradingHalt
)

// tick is the unit of a row's price.
const tick = exchange.One / 10_000

// The files name no traders. Three accounts keep an order from ever meeting one of
// its own.
var (
	buyers  = exchange.MustName("buyers")
	sellers = exchange.MustName("sellers")
	takers  = exchange.MustName("takers")
)

var fileName = regexp.MustCompile(`^(.+?)_(\d{4}-\d\d-\d\d)(?:[_.]|$)`)

// SplitName returns the ticker and the date in a path whose file is named as
// LOBSTER does it, TICKER_YYYY-MM-DD_..., or else two empty strings.
func SplitName(path string) (symbol, date string) {
	if m := fileName.FindStringSubmatch(filepath.Base(path)); m != nil {
		return m[1], m[2]
	}
	return "", ""
}

// A Config tells a [Converter] what the rows do not.
type Config struct {
	Symbol exchange.Name
	// Day's year, month and day are the trading day. The rest of it is ignored.
	Day time.Time
	// NextSeq is the input seq that the first command will get.
	NextSeq uint64
	// Listed tells that the exchange already has the symbol.
	Listed bool
}

// A Converter converts the rows of one file, in order. It remembers the id of
// each submission, which is the only memory that grows with the file.
type Converter struct {
	config    Config
	newYork   *time.Location
	submitted map[uint64]struct{}
	skipped   int
	commands  [2]exchange.Command
}

// NewConverter returns a Converter that has seen no rows.
func NewConverter(config Config) (*Converter, error) {
	newYork, err := time.LoadLocation("America/New_York")
	if err != nil {
		return nil, err
	}
	return &Converter{config: config, newYork: newYork, submitted: make(map[uint64]struct{})}, nil
}

// Skipped returns how many rows have had no command of their own.
func (c *Converter) Skipped() int { return c.skipped }

// Convert returns a row's time and its commands, which are valid until the next
// call. That is one command or none, after a listing if the first row needs one.
// Every command must be submitted, for the seqs to come out right.
func (c *Converter) Convert(cells *Cells) ([]exchange.Command, time.Time, error) {
	r, err := parseRow(cells)
	if err != nil {
		return nil, time.Time{}, err
	}
	year, month, day := c.config.Day.Date()
	at := time.Date(year, month, day, 0, 0, r.seconds, r.nanos, c.newYork).UTC()
	if err := exchange.CheckTime(at); err != nil {
		return nil, time.Time{}, fmt.Errorf("the date %w", err)
	}

	commands := c.commands[:0]
	if !c.config.Listed {
		commands = append(commands, exchange.Command{Type: exchange.List, Symbol: c.config.Symbol, Tick: tick, Lot: exchange.One})
		c.config.Listed = true
		c.config.NextSeq++
	}
	if command, ok := c.command(r); ok {
		commands = append(commands, command)
		c.config.NextSeq++
	} else {
		c.skipped++
	}
	return commands, at, nil
}

func (c *Converter) command(r row) (_ exchange.Command, ok bool) {
	side, owner := exchange.Buy, buyers
	if r.direction < 0 {
		side, owner = exchange.Sell, sellers
	}
	id, symbol := uint64(r.id), c.config.Symbol
	price, qty := exchange.Decimal(r.price)*tick, exchange.Decimal(r.size)*exchange.One

	switch r.typ {
	case submission:
		c.submitted[id] = struct{}{}
		return exchange.Command{Type: exchange.Order, Account: owner, ID: id, Symbol: symbol, Side: side, Price: price, Qty: qty, TIF: exchange.GTC}, true
	case partialCancel:
		return exchange.Command{Type: exchange.Reduce, Account: owner, ID: id, Qty: qty}, true
	case deletion:
		return exchange.Command{Type: exchange.Cancel, Account: owner, ID: id}, true
	case execution:
		// If the resting order is older than the file, a taker would hit another.
		_, ok = c.submitted[id]
		return exchange.Command{Type: exchange.Order, Account: takers, ID: c.config.NextSeq, Symbol: symbol, Side: side.Opposite(), Price: price, Qty: qty, TIF: exchange.IOC}, ok
	case tradingHalt:
		// A price of 0 says that quoting has resumed, and trading not yet.
		if r.price == -1 {
			return exchange.Command{Type: exchange.Halt, Symbol: symbol}, true
		}
		return exchange.Command{Type: exchange.Resume, Symbol: symbol}, r.price == 1
	}
	return exchange.Command{}, false
}
