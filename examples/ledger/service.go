package main

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/server"
)

var service = server.Service{
	MaySubmit: maySubmit,
	Show:      show,
	Routes: []server.Route{
		server.Handle(server.Operation{Path: "/v1/balances/{account}", Summary: "Read what an account has, less its holds", Accounts: true}, readBalance),
	},
}

// maySubmit lets an account spend its own money, and capture the holds that are for it.
func maySubmit(account string, data []byte) error {
	in, err := parse(data)
	if err != nil {
		return server.Invalid("%v", err)
	}
	if in.From != account && (in.Type != "capture" || in.To != account) {
		return fmt.Errorf("the account %q may only pay from itself, and capture for itself", account)
	}
	return nil
}

// show gives an event to both of its parties, but a refusal only to the payer, whose balance it reveals.
func show(account string, data []byte) ([]byte, bool) {
	var e event
	err := json.Unmarshal(data, &e)
	return data, err == nil && (e.From == account || e.To == account && e.Type != "refused")
}

type balanceRequest struct {
	Account string `path:"account"`
	At      string `query:"at" doc:"An input's seq or a time, for the balance as it was then."`
}

type balance struct {
	Cents int64 `json:"cents"`
}

func readBalance(ctx context.Context, call server.Call, in *balanceRequest) (b balance, err error) {
	if !call.Operator && call.Account != in.Account {
		return b, server.Forbidden("this key is for the account %q", call.Account)
	}
	err = call.ViewAt(ctx, in.At, func(m daybook.Machine, _ daybook.Position) { b.Cents = m.(*ledger).Balances[in.Account] })
	return b, err
}
