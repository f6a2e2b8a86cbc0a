package exchange_test

import (
	"bytes"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/exchange/simulate"
	"github.com/daybook/daybook/internal/tests/must"
)

// Each frozen state is written twice: beside the later commands, which the race detector watches, and after them.
// It must be that of a twin which is never frozen, and so never shares a page.
func TestFrozenStateIsUnaffectedByLaterCommands(t *testing.T) {
	for seed := range uint64(4) {
		random, setup := rand.New(rand.NewPCG(seed, 0)), exchange.DefaultSetup()
		setup.IDWindow = 1 + random.IntN(1000)
		e, twin := must.Get(exchange.NewEngine(setup)), must.Get(exchange.NewEngine(setup))
		var writers sync.WaitGroup
		var checks []func()
		seq := uint64(0)
		apply := func(at time.Time, data []byte) {
			seq++
			for _, engine := range []*exchange.Engine{e, twin} {
				engine.Apply(daybook.Input{Seq: seq, Time: at, Data: data}, func([]byte) {})
			}
		}
		for c, at := range simulate.Market(seed, 10_000) {
			for next := e.NextTimer(); !next.IsZero() && !next.After(at); next = e.NextTimer() {
				apply(next, e.TimerInput())
			}
			if c.Type == exchange.Order && c.TIF == exchange.GTC && random.IntN(2) == 0 {
				c.Expires = exchange.ExpiryAt(at.Add(time.Duration(random.Int64N(1 << (20 + random.IntN(20))))))
			}
			if apply(at, c.Append(nil)); random.IntN(400) > 0 {
				continue
			}
			var want bytes.Buffer
			must.Get(must.Get(twin.Clone().Snapshot()).WriteTo(&want))
			frozen, frozenAt := must.Get(e.Snapshot()), seq
			check := func() {
				var got bytes.Buffer
				if must.Get(frozen.WriteTo(&got)); !bytes.Equal(got.Bytes(), want.Bytes()) {
					t.Errorf("seed %d: the state that was frozen at input %d has changed", seed, frozenAt)
				}
			}
			writers.Go(check)
			checks = append(checks, check)
		}
		writers.Wait()
		for _, check := range checks {
			check()
		}
	}
}
