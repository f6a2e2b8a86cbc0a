package server

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/exchange"
)

type ordersRequest struct {
	Account string `query:"account" doc:"A trader may leave out its own."`
	From    uint64 `query:"from" doc:"The lowest id to give."`
	Limit   int    `query:"limit" default:"1000" minimum:"1" doc:"How many orders, up to 10000."`
}

type orderPage struct {
	Orders []openOrder `json:"orders" nullable:"false" doc:"In order of id."`
	Next   uint64      `json:"next,omitempty" doc:"The from of the next page. The last page has none."`
}

type openOrder struct {
	Account string `json:"account"`
	ID      uint64 `json:"id"`
	Symbol  string `json:"symbol"`
	Side    string `json:"side" enum:"buy,sell"`
	Price   string `json:"price"`
	Qty     string `json:"qty" doc:"What is left."`
}

func (s *Server) addOrders() {
	route(s, traders, s.copiers, huma.Operation{
		OperationID: "list-orders", Method: http.MethodGet, Path: "/v1/orders",
		Summary: "List an account's open orders, in pages",
	}, s.listOrders)
}

// listOrders takes the ids from the index, and asks the engine for only those.
func (s *Server) listOrders(ctx context.Context, c caller, in *ordersRequest) (orderPage, error) {
	account, err := in.accountFor(c)
	if err != nil {
		return orderPage{}, err
	}
	if err := checkPage("limit", in.Limit); err != nil {
		return orderPage{}, err
	}
	if err := s.tail.catchUp(ctx); err != nil {
		return orderPage{}, err
	}
	var page orderPage
	ids := s.tail.openIDs(account, in.From, in.Limit+1)
	if len(ids) > in.Limit {
		ids, page.Next = ids[:in.Limit], ids[in.Limit]
	}
	var open []exchange.OpenOrder
	err = s.view(ctx, c, func(e *exchange.Engine, _ daybook.Position) {
		open = make([]exchange.OpenOrder, 0, len(ids))
		for _, id := range ids {
			if o, ok := e.Order(account, id); ok {
				open = append(open, o)
			}
		}
	})
	page.Orders = make([]openOrder, len(open))
	for i, o := range open {
		page.Orders[i] = openOrder{
			Account: o.Account.String(), ID: o.ID, Symbol: o.Symbol.String(),
			Side: o.Side.String(), Price: o.Price.String(), Qty: o.Qty.String(),
		}
	}
	return page, err
}

func (in *ordersRequest) accountFor(c caller) (exchange.Name, error) {
	switch {
	case in.Account == "" && c.Operator:
		return exchange.Name{}, problemf(http.StatusBadRequest, "name an account, as in /v1/orders?account=A")
	case in.Account == "":
		return c.Account, nil
	}
	account, err := exchange.ParseName(in.Account)
	if err != nil {
		return account, problemf(http.StatusBadRequest, "the account %.40q %v", in.Account, err)
	}
	return account, c.actFor(account)
}
