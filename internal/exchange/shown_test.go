package exchange_test

import (
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/exchange/simulate"
	"github.com/daybook/daybook/internal/tests/must"
)

// SenderOf and ShowTo read bytes at fixed offsets, which must agree with the decoders.
func TestAccessAgreesWithTheDecodedRecords(t *testing.T) {
	engine := must.Get(exchange.Definition().New(exchange.DefaultSetup().Append(nil)))
	var none exchange.Name
	for c := range simulate.Market(1, 2000) {
		if kind, sender := exchange.SenderOf(c.Append(nil)); kind != c.Type || sender != c.Account {
			t.Fatalf("%+v is said to be %v from %q", c, kind, sender)
		}
		engine.Apply(daybook.Input{Data: c.Append(nil)}, func(data []byte) {
			ev := must.Get(exchange.DecodeEvent(data))
			for _, account := range []exchange.Name{ev.Account, ev.MakerAccount, ev.Symbol, exchange.MustName("stranger")} {
				want := ev
				if account == ev.Account {
					want.MakerAccount, want.MakerID = none, 0
				} else {
					want.Account, want.ID = none, 0
				}
				shown, ok := exchange.ShowTo(account.String(), data)
				if ok != (account != none && (account == ev.Account || account == ev.MakerAccount)) {
					t.Fatalf("whether %q sees %+v is %v", account, ev, ok)
				}
				if ok {
					must.Equal(t, "the event", string(must.Get(exchange.AppendShownJSON(nil, shown))), string(want.AppendJSON(nil)))
				}
			}
		})
	}
}
