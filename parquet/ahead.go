package parquet

import (
	"context"
	"sync"
)

const (
	batchBytes = 256 << 10
	batchCount = 3
)

// A batch holds copies of some records, and their JSON.
type batch struct {
	records []record
	bytes   []byte
}

// scanAhead is [export.scan] with the reading and the machine's decoder on a second core, since
// that decoder takes about as long as all the rest. It is never called twice at once.
func (x *export) scanAhead(ctx context.Context, from uint64, take func(*record) error) error {
	ctx, cancel := context.WithCancel(ctx)
	full, free := make(chan *batch, batchCount), make(chan *batch, batchCount)
	for range batchCount {
		free <- new(batch)
	}
	var reading sync.WaitGroup
	var errRead error
	reading.Go(func() {
		defer close(full)
		errRead = x.fillBatches(ctx, from, full, free)
	})
	defer func() {
		cancel()
		close(free)
		reading.Wait()
	}()
	for b := range full {
		for i := range b.records {
			if err := take(&b.records[i]); err != nil {
				return err
			}
		}
		clear(b.records)
		b.records, b.bytes = b.records[:0], b.bytes[:0]
		if cap(b.bytes) > 4*batchBytes {
			b.bytes = nil
		}
		free <- b
	}
	return errRead
}

// fillBatches ends early once free is closed.
func (x *export) fillBatches(ctx context.Context, from uint64, full chan<- *batch, free <-chan *batch) error {
	b, idle := <-free, []*batch(nil)
	// send hands b over, and waits until it has this many empty batches.
	send := func(empty int) error {
		full <- b
		b = nil
		for len(idle) < empty {
			next, ok := <-free
			if !ok {
				return context.Canceled
			}
			idle = append(idle, next)
		}
		b, idle = idle[len(idle)-1], idle[:len(idle)-1]
		return nil
	}
	err := x.scan(ctx, from, func(r *record) error {
		b.records = append(b.records, *r)
		kept := &b.records[len(b.records)-1]
		switch {
		case !x.wanted.Has(r.seq, r.nanos):
			kept.data = nil
		case len(r.data) > largeRecord:
			return send(batchCount) // it stays in the reader's buffer, and is decoded where it is used
		default:
			kept.data = b.keep(r.data)
			object, err := x.converter.callDecode(b.bytes[len(b.bytes):], r.data)
			kept.decoded, kept.object, kept.errDecode = true, b.keep(object), err
		}
		if len(b.bytes)+recordCost*len(b.records) < batchBytes {
			return nil
		}
		return send(1)
	})
	if b != nil {
		full <- b
	}
	return err
}

func (b *batch) keep(data []byte) []byte {
	start := len(b.bytes)
	b.bytes = append(b.bytes, data...)
	return b.bytes[start:len(b.bytes):len(b.bytes)]
}
