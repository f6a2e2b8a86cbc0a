package server

import (
	"context"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/server"
)

type ordersRequest struct {
	Account string `query:"account" docPattern:"^[A-Za-z0-9._/-]{1,16}$" doc:"A trader may leave out its own."`
	From    uint64 `query:"from" doc:"The lowest id to give."`
	Limit   int    `query:"limit" default:"1000" minimum:"1" limit:"10000" doc:"How many orders, up to 10000."`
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
	Expires string `json:"expires,omitempty" format:"date-time"`
}

func ordersRoute(x *index) server.Route {
	return server.Handle(server.Operation{
		ID: "list-orders", Path: "/v1/orders", Summary: "List an account's open orders, in pages", Accounts: true,
	}, x.listOrders)
}

// listOrders takes the ids from the index, and asks the engine for only those.
func (x *index) listOrders(ctx context.Context, call server.Call, in *ordersRequest) (orderPage, error) {
	account, err := in.accountFor(call.Caller)
	if err != nil {
		return orderPage{}, err
	}
	if _, err := call.CatchUp(ctx); err != nil {
		return orderPage{}, err
	}
	var page orderPage
	ids := x.openIDs(account, in.From, in.Limit+1)
	if len(ids) > in.Limit {
		ids, page.Next = ids[:in.Limit], ids[in.Limit]
	}
	var open []exchange.OpenOrder
	err = call.View(ctx, func(m daybook.Machine, _ daybook.Position) {
		e := m.(*exchange.Engine)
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
			Side: o.Side.String(), Price: o.Price.String(), Qty: o.Qty.String(), Expires: o.Expires.String(),
		}
	}
	return page, err
}

func (in *ordersRequest) accountFor(c server.Caller) (exchange.Name, error) {
	switch {
	case in.Account == "" && c.Operator:
		return exchange.Name{}, server.Invalid("name an account, as in /v1/orders?account=A")
	case in.Account == "":
		return exchange.ParseName(c.Account)
	}
	account, err := exchange.ParseName(in.Account)
	if err != nil {
		return account, server.Invalid("the account %.40q %v", in.Account, err)
	}
	if c.Operator {
		return account, nil
	}
	return account, checkOwn(c.Account, account)
}
