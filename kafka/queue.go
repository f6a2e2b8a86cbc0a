package kafka

import (
	"context"
	"sync"
	"time"

	"github.com/daybook/daybook"
)

const (
	// roundSize bounds a round, unless it is one larger record. It is well within the
	// 1 MiB that a broker takes in a batch unless it is set otherwise.
	roundSize = 768 << 10
	// recordOverhead covers a record's place in a round, and its framing and headers in
	// a batch.
	recordOverhead = 128
)

// A record is an event as Kafka gets it.
type record struct {
	daybook.Checkpoint
	key, value []byte
}

func (r record) size() int { return len(r.key) + len(r.value) + recordOverhead }

// A round is consecutive events that are sent together.
type round struct {
	records []record
	size    int
	// data holds the keys and values.
	data []byte
}

// A queue is the round that fills while the one before is sent. One goroutine puts, and
// one takes.
type queue struct {
	// filled and emptied wake the taker and the putter.
	filled, emptied chan struct{}

	mu   sync.Mutex
	open round
	// end is why nothing more will be put.
	end error
}

func newQueue() *queue {
	return &queue{filled: make(chan struct{}, 1), emptied: make(chan struct{}, 1)}
}

// put copies a record into the open round, and waits while that has no room.
func (q *queue) put(ctx context.Context, at daybook.Checkpoint, key, value []byte) error {
	for !q.tryPut(record{at, key, value}) {
		select {
		case <-q.emptied:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (q *queue) tryPut(r record) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	o := &q.open
	if len(o.records) == 0 {
		defer wake(q.filled)
	} else if o.size+r.size() > roundSize {
		return false
	}
	if o.data == nil {
		o.data = make([]byte, 0, roundSize)
	}
	key, value := len(o.data), len(o.data)+len(r.key)
	o.data = append(append(o.data, r.key...), r.value...)
	o.records = append(o.records, record{r.Checkpoint, o.data[key:value], o.data[value:]})
	o.size += r.size()
	return true
}

func (q *queue) close(end error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.end = end
	wake(q.filled)
}

// take waits for a round, and leaves the memory of spent in its place. If none fills
// within idle, it returns an empty one. After the last round it returns what the queue
// was closed with.
func (q *queue) take(ctx context.Context, spent round, idle time.Duration) (round, error) {
	clear(spent.records)
	spent = round{records: spent.records[:0], data: reuse(spent.data)}
	for {
		q.mu.Lock()
		taken, end := q.open, q.end
		if len(taken.records) > 0 {
			q.open = spent
			q.mu.Unlock()
			wake(q.emptied)
			return taken, nil
		}
		q.mu.Unlock()
		if end != nil {
			return round{}, end
		}
		select {
		case <-q.filled:
		case <-time.After(idle):
			return spent, nil
		case <-ctx.Done():
			return round{}, ctx.Err()
		}
	}
}

func wake(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// reuse empties a buffer, and lets go of one that a large record has stretched.
func reuse(b []byte) []byte {
	if cap(b) > 2*roundSize {
		return nil
	}
	return b[:0]
}
