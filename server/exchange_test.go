package server

import "time"

// ExchangeService is the Service that most tests run, since it uses all that one can do.
var ExchangeService func() Service

const commandsPath = "/v1/commands"

// These are the exchange's answers as a client decodes them.
type (
	exchangeEvent struct {
		Seq, Input, ID                                       uint64
		Time                                                 time.Time
		Type, Symbol, Account, Side, Price, Qty, TIF, Reason string
		MakerAccount                                         string `json:"maker_account"`
		TakerAccount                                         string `json:"taker_account"`
	}
	exchangeResult struct {
		Seq    uint64
		Events []exchangeEvent
	}
	exchangePage struct {
		Journal string
		Events  []exchangeEvent
		Next    uint64
	}
	orderPage struct {
		Orders []struct {
			ID  uint64
			Qty string
		}
		Next uint64
	}
	symbolList struct {
		Journal   string    `json:"journal"`
		LastEvent uint64    `json:"last_event"`
		Symbols   []listing `json:"symbols"`
	}
	listing struct {
		Symbol string `json:"symbol"`
		Tick   string `json:"tick"`
		Lot    string `json:"lot"`
		Halted bool   `json:"halted"`
	}
)
