package main

import (
	"io"
	"os"
	"slices"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/exchange"
)

// A watchedEngine tells when each of its snapshots begins.
type watchedEngine struct {
	*exchange.Engine
	began chan time.Time
}

func (e watchedEngine) Snapshot() (io.WriterTo, error) {
	select {
	case e.began <- time.Now():
	default:
	}
	return e.Engine.Snapshot()
}

// freeze takes snapshots of the largest state that the exchange's defaults allow: a million open orders, each with a
// price and an expiry of its own, and a full window of keys. The clock runs from the start of the machine's Snapshot
// until an input that arrives at that moment has been applied.
func (b *bench) freeze() {
	const orders, rounds, bound = 1_000_000, 9, 2 * time.Millisecond
	dir, def, engine := b.scratch(), exchange.Definition(), watchedEngine{began: make(chan time.Time, 1)}
	defer os.RemoveAll(dir)
	def.New = func([]byte) (daybook.Machine, error) {
		engine.Engine = must(exchange.NewEngine(exchange.DefaultSetup()))
		return engine, nil
	}
	j := must(daybook.Open(b.ctx, dir, def, manual(fullSegment)))
	defer j.Close()
	b.fillWindow(j)

	symbol, account, tomorrow := exchange.MustName("DEEP"), exchange.MustName("maker"), time.Now().AddDate(0, 0, 1)
	input := func(c exchange.Command) daybook.Input { return daybook.Input{Data: c.Append(nil)} }
	must(j.SubmitBatch(b.ctx, []daybook.Input{input(exchange.Command{Type: exchange.List, Symbol: symbol, Tick: 1, Lot: 1})}))
	b.feed(j, func(yield func(daybook.Input) bool) {
		for id := range uint64(orders) {
			yield(input(exchange.Command{
				Type: exchange.Order, Account: account, ID: id + 1, Symbol: symbol, Side: exchange.Sell, TIF: exchange.GTC,
				Price: exchange.Decimal(id + 1), Qty: rounds + 1, Expires: exchange.ExpiryAt(tomorrow.Add(time.Duration(id))),
			}))
		}
	})

	var waits, copies []time.Duration
	reduce := []daybook.Input{input(exchange.Command{Type: exchange.Reduce, Account: account, ID: orders / 2, Qty: 1})}
	for range rounds {
		settle()
		waited := make(chan time.Duration)
		go func() {
			began := <-engine.began
			must(j.Enqueue(b.ctx, reduce))
			waited <- time.Since(began)
		}()
		must(j.Snapshot(b.ctx))
		waits = append(waits, <-waited)
		check(j.View(b.ctx, func(daybook.Machine, daybook.Position) {
			same("the open orders", engine.OpenOrders(), orders)
			copies = append(copies, timed(func() { engine.Clone() }))
		}))
	}
	t := b.report.table("Freezing a million open orders and a full window of keys", "what", "median", "longest")
	t.add("an input waits for the snapshot", millis(quantile(waits, 0.5)), millis(slices.Max(waits)))
	t.add("a copy of the engine", millis(quantile(copies, 0.5)), millis(slices.Max(copies)))
	b.report.atMost("an input's wait while a snapshot freezes a million open orders ÷ 2 ms", ratio(quantile(waits, 0.5), bound), 1)
}
