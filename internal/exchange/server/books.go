package server

import (
	"context"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/server"
)

type bookRequest struct {
	Symbol string `path:"symbol" docPattern:"^[A-Za-z0-9._/-]{1,16}$" doc:"A slash in it may be written as it is, or as %2F."`
	Depth  int    `query:"depth" default:"1000" minimum:"1" limit:"10000" doc:"How many prices of each side, up to 10000."`
	At     string `query:"at" doc:"An input's seq, or a time with a zone as in RFC 3339: gives the book as it was then."`
}

type book struct {
	Symbol string  `json:"symbol"`
	Tick   string  `json:"tick"`
	Lot    string  `json:"lot"`
	Halted bool    `json:"halted"`
	Seq    uint64  `json:"seq" doc:"The last event before this moment."`
	Bids   []level `json:"bids" nullable:"false" doc:"Best first."`
	Asks   []level `json:"asks" nullable:"false" doc:"Best first."`
}

type level struct {
	Price string `json:"price"`
	Qty   string `json:"qty"`
}

func booksRoute() server.Route {
	return server.Handle(server.Operation{
		ID: "get-book", Path: "/v1/books/{symbol...}", Summary: "Read the open quantity at each price", Accounts: true,
	}, getBook)
}

func getBook(ctx context.Context, call server.Call, in *bookRequest) (book, error) {
	symbol, err := exchange.ParseName(in.Symbol)
	if err != nil {
		return book{}, server.Invalid("the symbol %.40q %v", in.Symbol, err)
	}
	var (
		listing    exchange.Listing
		listed     bool
		seq        uint64
		bids, asks depth
	)
	err = call.ViewAt(ctx, in.At, func(m daybook.Machine, at daybook.Position) {
		e := m.(*exchange.Engine)
		listing, listed = e.Listing(symbol)
		seq, bids, asks = at.Event, copyDepth(e, symbol, exchange.Buy, in.Depth), copyDepth(e, symbol, exchange.Sell, in.Depth)
	})
	if err == nil && !listed && in.At != "" {
		err = server.NotFound("the symbol %q was not listed at that moment", symbol)
	} else if err == nil && !listed {
		err = server.NotFound("the symbol %q is not listed", symbol)
	}
	return book{
		Symbol: in.Symbol, Tick: listing.Tick.String(), Lot: listing.Lot.String(), Halted: listing.Halted,
		Seq: seq, Bids: bids.levels(), Asks: asks.levels(),
	}, err
}

// A depth is one side of a book, copied in haste and left to be printed at leisure.
type depth []priceLevel

type priceLevel struct {
	price exchange.Decimal
	qty   exchange.Total
}

func copyDepth(e *exchange.Engine, symbol exchange.Name, side exchange.Side, n int) (d depth) {
	for price, qty := range e.Depth(symbol, side) {
		if d = append(d, priceLevel{price, qty}); len(d) == n {
			break
		}
	}
	return d
}

func (d depth) levels() []level {
	levels := make([]level, len(d))
	for i, l := range d {
		levels[i] = level{Price: l.price.String(), Qty: l.qty.String()}
	}
	return levels
}
