// Package server is what the exchange adds to Daybook's HTTP server: its routes, and what a trader
// may send and see. docs/http.md describes it for clients.
package server

import (
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/exchange/console"
	"github.com/daybook/daybook/server"
)

// Service returns the exchange's part of one server.
func Service() server.Service {
	index := new(index)
	return server.Service{
		MaySubmit: maySubmit, Show: exchange.ShowTo, EventJSON: exchange.AppendShownJSON, ParseInput: parseInput,
		Routes: []server.Route{commandsRoute(), symbolsRoute(index), booksRoute(), ordersRoute(index)},
		Pages:  console.Pages(), Follower: index,
		CheckAccount: func(name string) error {
			_, err := exchange.ParseName(name)
			return err
		},
		OpenAPI: server.OpenAPI{
			Title: "Daybook exchange", Description: "An exchange that keeps its whole history. Prices and quantities are exact decimals.",
			AccountTag: "trading", Schemas: schemas(),
		},
	}
}

// maySubmit refuses a command that is not a trader's to give.
func maySubmit(account string, input []byte) error {
	kind, sender := exchange.SenderOf(input)
	if sender == (exchange.Name{}) {
		return server.Forbidden("only an operator may send the command %q", kind)
	}
	return checkOwn(account, sender)
}

// checkOwn refuses a trader any account but its own.
func checkOwn(trader string, account exchange.Name) error {
	if account.Is(trader) {
		return nil
	}
	return server.Forbidden("this key is for the account %q, and not %q", trader, account.String())
}
