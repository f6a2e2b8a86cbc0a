package daybooktest_test

import (
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/daybooktest"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/exchange/simulate"
)

func TestExchangeIsDeterministic(t *testing.T) {
	var inputs []daybook.Input
	for c, at := range simulate.Market(1, 10_000) {
		if c.Type == exchange.Order && c.ID%3 == 0 {
			// Many fall on one moment, some have come already, and some outlast the inputs.
			c.Expires = exchange.ExpiryAt(at.Truncate(100 * time.Millisecond).Add(time.Duration(c.ID%50) * 100 * time.Millisecond))
		}
		inputs = append(inputs, daybook.Input{Time: at, Data: c.Append(nil)})
	}
	// These are small enough for the window to wrap, and for orders to be refused.
	setup := exchange.DefaultSetup()
	setup.IDWindow, setup.MaxOpenOrders = 500, 300
	daybooktest.Check(t, exchange.Definition(), inputs, daybooktest.Options{Setup: setup.Append(nil)})
}
