package server

import (
	"sync"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/exchange/orderindex"
)

// An index follows the events, to know what the engine cannot look up quickly.
type index struct {
	mu     sync.Mutex
	orders orderindex.Index
	// symbolChange is the last event that listed, halted or resumed a symbol.
	symbolChange uint64
}

// Start looks at every open order, so it should come before the journal gets busy.
func (x *index) Start(m daybook.Machine, _ daybook.Position) {
	x.orders = orderindex.New(m.(*exchange.Engine).Orders())
}

func (x *index) Apply(event daybook.Event) error {
	r, err := exchange.DecodeRecord(event)
	if err != nil {
		return err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.orders.Apply(&r.Event)
	if r.Type == exchange.Listed || r.Type == exchange.Halted || r.Type == exchange.Resumed {
		x.symbolChange = r.Seq
	}
	return nil
}

func (x *index) openIDs(account exchange.Name, from uint64, n int) []uint64 {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.orders.IDs(account, from, n)
}

func (x *index) lastSymbolChange() uint64 {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.symbolChange
}
