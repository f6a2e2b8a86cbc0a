package lobster

import (
	"errors"
	"fmt"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/exchange"
)

// A Journal describes where a file's commands will go. The zero Journal is a new one
// with the default setup.
type Journal struct {
	// Engine is a copy of the journal's state, which the [Converter] takes over.
	Engine *exchange.Engine
	// LastSeq is the seq of the journal's last input.
	LastSeq uint64
	// LastEvent is zero if the journal has no events.
	LastEvent exchange.Record
}

// Counts tell what became of a file's rows.
type Counts struct {
	// Skipped counts the rows that stand for no command.
	Skipped int
	// Withdrawn counts the orders that were cancelled because the file lost sight of them.
	Withdrawn int
	// Expired counts the orders that were cancelled because an earlier file left them open.
	Expired int
}

// A Converter converts the rows of one file, in order. It applies each command to its
// own copy of the exchange, so it knows the book, and that the journal will reject none.
type Converter struct {
	symbol exchange.Name
	engine *exchange.Engine
	seq    uint64
	// previous is the time of the row before, or of the journal's last event if that is
	// about this symbol.
	previous time.Time
	started  bool
	// shown has the account number of each order whose arrival the file has shown.
	shown  map[orderKey]uint32
	counts Counts

	// now is the time of the current row, and commands and rejection are its outcome.
	now       time.Time
	commands  []exchange.Command
	rejection exchange.Reason
	encoded   []byte
}

type orderKey struct {
	id   uint64
	side exchange.Side
}

var sides = [...]exchange.Side{exchange.Buy, exchange.Sell}

// NewConverter returns a Converter that has seen no rows. It refuses a symbol in which
// traders have open orders, since the file's orders could only rest there by trading
// with theirs or cancelling them. It can tell them only by their accounts, so the caller
// must have made sure that no trader with an import's name has one.
func NewConverter(symbol exchange.Name, j Journal) (*Converter, error) {
	if j.Engine == nil {
		var err error
		if j.Engine, err = exchange.NewEngine(exchange.DefaultSetup()); err != nil {
			return nil, err
		}
	}
	c := &Converter{symbol: symbol, engine: j.Engine, seq: j.LastSeq, shown: make(map[orderKey]uint32)}
	if j.LastEvent.Symbol == symbol {
		c.previous = time.Unix(0, j.LastEvent.UnixNano)
	}
	for o := range c.engine.Orders() {
		if o.Symbol != symbol {
			continue
		}
		number, isImported := accountNumber(o.Side, o.Account)
		if !isImported || o.Expires != 0 {
			return nil, RefuseBeside(o)
		}
		c.shown[orderKey{o.ID, o.Side}] = number
	}
	return c, nil
}

// RefuseBeside returns the refusal to import into a symbol in which a trader has the order o.
func RefuseBeside(o exchange.OpenOrder) error {
	return fmt.Errorf("%s has open orders of traders, such as order %d of %q, and an import must neither trade with them nor cancel them: "+
		"use another journal, give another name with --symbol, or cancel those orders first", o.Symbol, o.ID, o.Account)
}

// HasImportTerms reports whether a symbol is listed as an import lists it.
func HasImportTerms(l exchange.Listing) bool { return l.Tick == tick && l.Lot == exchange.One }

// Counts tells what became of the rows so far.
func (c *Converter) Counts() Counts { return c.counts }

// Convert returns a row's commands, which are valid until the next call. Every one must
// be submitted, in order. After an error the Converter is of no further use.
func (c *Converter) Convert(r Row) ([]exchange.Command, error) {
	c.now, c.commands = r.Time, c.commands[:0]
	c.prepareBook(r)
	prepared := len(c.commands)

	key := orderKey{uint64(r.id), exchange.Buy}
	if r.direction < 0 {
		key.side = exchange.Sell
	}
	price, qty := exchange.Decimal(r.price)*tick, exchange.Decimal(r.size)*exchange.One
	switch r.typ {
	case submission:
		c.place(key, price, qty)
	case partialCancel:
		if o, isOpen := c.openOrder(key); isOpen {
			c.apply(exchange.Command{Type: exchange.Reduce, Account: o.Account, ID: o.ID, Qty: qty})
		}
	case deletion:
		if o, isOpen := c.openOrder(key); isOpen {
			c.cancel(o)
		}
	case execution:
		if number, isShown := c.shown[key]; isShown {
			c.apply(exchange.Command{
				Type: exchange.Execute, Symbol: c.symbol, Side: key.side.Opposite(), Price: price, Qty: qty,
				MakerAccount: account(key.side, number), MakerID: key.id,
			})
		}
	case tradingStatus:
		switch r.price {
		case statusHalted:
			c.setHalted(true)
		case statusQuoting, statusTrading:
			c.setHalted(false)
		}
	}

	if c.rejection != 0 {
		return nil, c.explainRejection()
	}
	if len(c.commands) == prepared {
		c.counts.Skipped++
	}
	return c.commands, nil
}

// maxDisorder is how far a row's time may lie before that of the row above it without
// being taken for the start of another file.
const maxDisorder = time.Second

// prepareBook lists the symbol if need be, and empties its book unless r continues the
// day that the book is from.
func (c *Converter) prepareBook(r Row) {
	isFirst := !c.started
	if isFirst && !c.engine.IsListed(c.symbol) {
		c.apply(exchange.Command{Type: exchange.List, Symbol: c.symbol, Tick: tick, Lot: exchange.One})
	}
	switch {
	case isFirst && (c.previous.Before(r.day.midnight) || r.Time.Before(c.previous)):
		c.emptyBook()
		clear(c.shown)
	case c.previous.Sub(r.Time) > maxDisorder:
		c.emptyBook()
	}
	c.started, c.previous = true, r.Time
}

func (c *Converter) emptyBook() {
	for _, side := range sides {
		c.counts.Expired += c.cancelWhile(side, func(exchange.Decimal) bool { return true })
	}
	c.setHalted(false)
}

// place rests a new order. It rested on NASDAQ, so whatever would stand in its way here
// had already left there, unseen: an order with the same id, or one that it would cross.
func (c *Converter) place(key orderKey, price, qty exchange.Decimal) {
	for _, side := range sides {
		if o, isOpen := c.openOrder(orderKey{key.id, side}); isOpen {
			c.cancel(o)
			c.counts.Withdrawn++
		}
	}
	c.counts.Withdrawn += c.cancelWhile(key.side.Opposite(), func(resting exchange.Decimal) bool {
		if key.side == exchange.Buy {
			return resting <= price
		}
		return resting >= price
	})
	// NASDAQ takes orders during a halt, and this exchange does not.
	c.setHalted(false)

	number := c.shown[key] + 1
	for c.engine.IsTaken(account(key.side, number), key.id) {
		number++
	}
	c.shown[key] = number
	c.apply(exchange.Command{
		Type: exchange.Order, Account: account(key.side, number), ID: key.id,
		Symbol: c.symbol, Side: key.side, Price: price, Qty: qty, TIF: exchange.GTC,
	})
}

func (c *Converter) openOrder(key orderKey) (_ exchange.OpenOrder, isOpen bool) {
	number, isShown := c.shown[key]
	if !isShown {
		return exchange.OpenOrder{}, false
	}
	return c.engine.Order(account(key.side, number), key.id)
}

// cancelWhile cancels the best order of a side for as long as its price is stale.
func (c *Converter) cancelWhile(side exchange.Side, isStale func(price exchange.Decimal) bool) (cancelled int) {
	for ; ; cancelled++ {
		best, exists := c.engine.Best(c.symbol, side)
		if !exists || !isStale(best.Price) {
			return cancelled
		}
		c.cancel(best)
	}
}

func (c *Converter) cancel(o exchange.OpenOrder) {
	c.apply(exchange.Command{Type: exchange.Cancel, Account: o.Account, ID: o.ID})
}

func (c *Converter) setHalted(halted bool) {
	switch listing, _ := c.engine.Listing(c.symbol); {
	case halted && !listing.Halted:
		c.apply(exchange.Command{Type: exchange.Halt, Symbol: c.symbol})
	case !halted && listing.Halted:
		c.apply(exchange.Command{Type: exchange.Resume, Symbol: c.symbol})
	}
}

// apply adds a command to the current row's, and carries it out on the copy.
func (c *Converter) apply(command exchange.Command) {
	c.commands, c.encoded = append(c.commands, command), command.Append(c.encoded[:0])
	// Before it, the journal will expire the orders in other symbols that are due, which makes room.
	for due := c.engine.NextTimer(); !due.IsZero() && !due.After(c.now); due = c.engine.NextTimer() {
		c.applyToCopy(due, c.engine.TimerInput())
	}
	c.applyToCopy(c.now, c.encoded)
}

func (c *Converter) applyToCopy(at time.Time, data []byte) {
	c.seq++
	c.engine.Apply(daybook.Input{Seq: c.seq, Time: at, Data: data}, c.noteRejection)
}

func (c *Converter) noteRejection(data []byte) {
	if exchange.EventType(data[0]) != exchange.Rejected {
		return
	}
	event, err := exchange.DecodeEvent(data)
	if err != nil {
		panic(err) // the engine has just encoded it
	}
	c.rejection = event.Reason
}

var errBookFull = errors.New("the journal has no room for another open order: use a new journal with a higher --max-open-orders")

func (c *Converter) explainRejection() error {
	switch c.rejection {
	case exchange.TooManyOrders:
		return errBookFull
	case exchange.BadPrice, exchange.BadQty:
		listing, _ := c.engine.Listing(c.symbol)
		return fmt.Errorf("the row does not fit this journal, where %s is listed with a tick of %s and a lot of %s: use another journal, or give another name with --symbol",
			c.symbol, listing.Tick, listing.Lot)
	}
	return fmt.Errorf("the journal would reject the row as %s: use another journal", c.rejection)
}
