package server

import (
	"context"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/exchange"
)

const booksPath = "/v1/books/"

type bookRequest struct {
	Symbol string `path:"symbol" doc:"A slash in it may be written as it is, or as %2F."`
	Depth  int    `query:"depth" default:"1000" minimum:"1" doc:"How many prices of each side, up to 10000."`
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

func (s *Server) addBooks() {
	route(s, traders, s.copiers, huma.Operation{
		OperationID: "get-book", Method: http.MethodGet, Path: booksPath + "{symbol}",
		Summary: "Read the open quantity at each price",
	}, s.getBook)
}

func (s *Server) getBook(ctx context.Context, c caller, in *bookRequest) (book, error) {
	symbol, err := exchange.ParseName(in.Symbol)
	if err != nil {
		return book{}, problemf(http.StatusBadRequest, "the symbol %.40q %v", in.Symbol, err)
	}
	if err := checkPage("depth", in.Depth); err != nil {
		return book{}, err
	}
	var (
		listing    exchange.Listing
		listed     bool
		seq        uint64
		bids, asks depth
	)
	err = s.view(ctx, c, func(e *exchange.Engine, at daybook.Position) {
		listing, listed = e.Listing(symbol)
		seq, bids, asks = at.Event, copyDepth(e, symbol, exchange.Buy, in.Depth), copyDepth(e, symbol, exchange.Sell, in.Depth)
	})
	if err == nil && !listed {
		err = problemf(http.StatusNotFound, "the symbol %q is not listed", symbol)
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

// view looks at the engine. Commands wait meanwhile, so a turn that took long stays
// taken for longer still, and all viewers together get at most a tenth of the time.
func (s *Server) view(ctx context.Context, c caller, read func(*exchange.Engine, daybook.Position)) error {
	const (
		restFactor = 10*maxViewers - 1
		// A rest shorter than minRest is not worth a timer. One over maxRest would come of
		// the process having been held up.
		minRest, maxRest = 200 * time.Microsecond, 100 * time.Millisecond
	)
	if err := s.checkNotStalled(s.journal.Durable().Input); err != nil {
		return err
	}
	if err := s.viewers.begin(ctx, c); err != nil {
		return err
	}
	var took time.Duration
	defer func() {
		if rest := restFactor * took; rest < minRest {
			s.viewers.end()
		} else {
			time.AfterFunc(min(rest, maxRest), s.viewers.end)
		}
	}()
	return s.journal.View(ctx, func(m daybook.Machine, at daybook.Position) {
		began := time.Now()
		read(m.(*exchange.Engine), at)
		took = time.Since(began)
	})
}
