package orderindex

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/exchange/simulate"
	"github.com/daybook/daybook/internal/tests/must"
)

func TestIndexFollowsTheEngine(t *testing.T) {
	engine, err := exchange.NewEngine(exchange.DefaultSetup())
	must.Do(err)
	index, n := Index{}, 0
	for c := range simulate.Market(3, 50_000) {
		engine.Apply(daybook.Input{Data: c.Append(nil)}, func(data []byte) {
			ev, err := exchange.DecodeEvent(data)
			must.Do(err)
			index.Apply(&ev)
		})
		if n++; n%1000 != 0 {
			continue
		}
		want := map[exchange.Name][]indexed{}
		for o := range engine.Orders() {
			want[o.Account] = append(want[o.Account], indexed{o.ID, o.Qty})
		}
		for account, orders := range want {
			slices.SortFunc(orders, func(a, b indexed) int { return cmp.Compare(a.id, b.id) })
			if got := slices.Concat(index[account]...); !slices.Equal(got, orders) || len(index) != len(want) {
				t.Fatalf("after %d commands %s has %v, want %v", n, account, got, orders)
			}
		}
		if n%10_000 == 0 {
			index = New(engine.Orders()) // as after a restart
		}
	}
}

func TestIndexStaysSortedAndSmall(t *testing.T) {
	const n = 20 * maxRun
	account := exchange.MustName("A")
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 0))
			order := func(kind uint64) []int {
				ids := rng.Perm(n)
				if kind > 0 {
					slices.Sort(ids)
				}
				if kind > 1 {
					slices.Reverse(ids)
				}
				return ids
			}
			index, open := Index{}, make([]bool, n)
			check := func() {
				from, limit := rng.IntN(n), 1+rng.IntN(3*maxRun)
				var want []uint64
				for id := from; id < n && len(want) < limit; id++ {
					if open[id] {
						want = append(want, uint64(id))
					}
				}
				if got := index.IDs(account, uint64(from), limit); !slices.Equal(got, want) {
					t.Fatalf("from %d: got %v, want %v", from, got, want)
				}
				held, room := 0, 0
				for _, run := range index[account] {
					held, room = held+len(run), room+cap(run)
				}
				if runs := len(index[account]); room > 5*held+maxRun || runs > 4*held/maxRun+2 {
					t.Fatalf("%d orders take %d runs, with room for %d", held, runs, room)
				}
			}
			for i, id := range order(seed % 3) {
				index.add(account, indexed{uint64(id), 1})
				if open[id] = true; i%16 == 0 {
					check()
				}
			}
			for i, id := range order(seed / 3) {
				index.Apply(&exchange.Event{Type: exchange.Cancelled, Account: account, ID: uint64(id)})
				if open[id] = false; i%16 == 0 {
					check()
				}
			}
			if len(index) != 0 {
				t.Errorf("the account is still there: %v", index)
			}
		})
	}
}
