package server

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/exchange/orderindex"
)

// A tail follows the event log for every reader at once. It keeps the newest events,
// so that a client who is keeping up opens no file, and the index of open orders. The
// journal does not know of it, and never waits for it.
type tail struct {
	journal *daybook.Journal

	mu sync.Mutex
	// recent is a ring of the events from first up to next, and checksums one of the
	// running checksum after each.
	recent      []exchange.Record
	checksums   []uint32
	first, next uint64
	orders      orderindex.Index
	// symbolChange is the last event that listed, halted or resumed a symbol.
	symbolChange uint64
	// grown is made by the first reader to wait.
	grown chan struct{}
}

func newTail(ctx context.Context, journal *daybook.Journal) (*tail, error) {
	t := &tail{journal: journal, recent: make([]exchange.Record, recentEvents), checksums: make([]uint32, recentEvents)}
	return t, journal.View(ctx, func(m daybook.Machine, at daybook.Position) {
		t.first, t.next = at.Event+1, at.Event+1
		t.orders = orderindex.New(m.(*exchange.Engine).Orders())
	})
}

// follow runs until ctx is done or the journal has ended.
func (t *tail) follow(ctx context.Context, log *slog.Logger) {
	for pause := time.Second; ; pause = min(2*pause, time.Minute) {
		err := t.read(ctx)
		if ctx.Err() != nil || t.journal.Err() != nil {
			return
		}
		log.Error("cannot follow the event log, so streams and pages stand still", "error", err, "retry_in", pause)
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

func (t *tail) read(ctx context.Context) error {
	events, err := subscribeAfter(ctx, t.journal.Reader(), t.next-1)
	if err != nil {
		return err
	}
	defer events.Close()
	for events.Next() {
		event := events.Event()
		record, err := exchange.DecodeRecord(event)
		if err != nil {
			return err
		}
		t.add(&record, events.Checkpoint().Checksum, event.Last)
	}
	return events.Err()
}

func subscribeAfter(ctx context.Context, reader *daybook.Reader, seq uint64) (*daybook.Subscription, error) {
	at, err := reader.CheckpointAt(ctx, seq)
	if err != nil {
		return nil, err
	}
	return reader.Subscribe(ctx, at)
}

func (t *tail) add(r *exchange.Record, checksum uint32, wake bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.recent[r.Seq%recentEvents], t.checksums[r.Seq%recentEvents] = *r, checksum
	if t.next++; t.next-t.first > recentEvents {
		t.first++
	}
	t.orders.Apply(&r.Event)
	if r.Type == exchange.Listed || r.Type == exchange.Halted || r.Type == exchange.Resumed {
		t.symbolChange = r.Seq
	}
	if wake && t.grown != nil {
		close(t.grown)
		t.grown = nil
	}
}

// reached returns nil if the tail has come to seq, and else a channel that is closed
// when it has come further.
func (t *tail) reached(seq uint64) <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	if seq < t.next {
		return nil
	}
	if t.grown == nil {
		t.grown = make(chan struct{})
	}
	return t.grown
}

// catchUp waits for all that is durable now, so that a client reads its own writes.
func (t *tail) catchUp(ctx context.Context) error {
	for end := t.journal.Durable().Event; ; {
		grown := t.reached(end)
		if grown == nil {
			return t.journal.Err()
		}
		select {
		case <-grown:
		case <-t.journal.Done():
			return t.journal.Err()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// fill is [Server.fillFromLog] from memory. It returns false if the page's next event
// is too old for that.
func (t *tail) fill(p *page) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if p.next < t.first {
		return false
	}
	if p.caller.Operator && p.next < t.next { // who sees every event, so the page's size is known
		n := min(p.limit, int(t.next-p.next))
		p.records, p.checksums = slices.Grow(p.records, n), slices.Grow(p.checksums, n)
	}
	for p.next < t.next && !p.full() {
		p.add(&t.recent[p.next%recentEvents], t.checksums[p.next%recentEvents])
	}
	return true
}

// event returns the event seq and the running checksum after it, if it is in memory.
func (t *tail) event(seq uint64) (_ exchange.Record, checksum uint32, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.recent[seq%recentEvents], t.checksums[seq%recentEvents], t.first <= seq && seq < t.next
}

func (t *tail) openIDs(account exchange.Name, from uint64, n int) []uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.orders.IDs(account, from, n)
}

func (t *tail) lastSymbolChange() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.symbolChange
}
