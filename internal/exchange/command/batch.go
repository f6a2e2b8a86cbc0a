package command

import (
	"time"

	"github.com/daybook/daybook"
)

// maxBatch bounds the commands in a batch. It is large enough that handing one over
// costs nothing beside applying it.
const maxBatch = 1024

// A batch is commands on their way from the goroutine that makes them to the journal.
type batch struct {
	inputs []daybook.Input
	// data holds the inputs' bytes, so that a batch that is used again allocates nothing.
	data []byte
}

// A batcher gathers commands into batches. Its few batches go round between full and
// empty, which bounds how far it can run ahead of the journal.
type batcher struct {
	full, empty chan *batch
	stop        <-chan struct{}
	current     *batch
}

func newBatcher(stop <-chan struct{}) *batcher {
	const batches = 8
	b := &batcher{full: make(chan *batch, batches), empty: make(chan *batch, batches), stop: stop}
	for range batches {
		b.empty <- new(batch)
	}
	return b
}

// add copies one command, and reports whether more are wanted.
func (b *batcher) add(data []byte, at time.Time) bool {
	if b.current == nil {
		select {
		case b.current = <-b.empty:
			b.current.inputs, b.current.data = b.current.inputs[:0], b.current.data[:0]
		case <-b.stop:
			return false
		}
	}
	c := b.current
	c.data = append(c.data, data...)
	c.inputs = append(c.inputs, daybook.Input{Time: at, Data: c.data[len(c.data)-len(data):]})
	if len(c.inputs) == maxBatch {
		b.flush()
	}
	return true
}

// flush hands over what has been added, without waiting for a batch to fill.
func (b *batcher) flush() {
	if b.current != nil {
		b.full <- b.current
		b.current = nil
	}
}
