package replica

import (
	"cmp"
	"context"
	"fmt"

	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/segment"
)

// entryBytes is how many bytes of new records an entry takes before the next one is begun.
const entryBytes = 8 << 20

// cut gives an encoder the records from a position on, up to the seqs in end or until they fill
// budget. No event comes before its input, and no input's events are parted.
func cut(ctx context.Context, f *journal.Folder, enc *encoder, from, end position, budget int) error {
	enc.begin(from)
	in := feed{it: f.Inputs.Read(ctx, from[inputs].Next), to: enc, log: inputs, next: from[inputs].Next, end: end[inputs].Next}
	ev := feed{it: f.Events.Read(ctx, from[events].Next), to: enc, log: events, next: from[events].Next, end: end[events].Next}
	defer in.it.Close()
	defer ev.it.Close()
	for cause, size := uint64(0), 0; ; {
		for ev.ready() && ev.cause() < in.next {
			// The events of a first entry may begin long before its inputs.
			if size >= budget && ev.cause() != cause && ev.cause() < from[inputs].Next {
				break
			}
			cause = ev.cause()
			size += ev.take(record.EventPrefix)
		}
		if size >= budget || !in.ready() {
			break
		}
		size += in.take(record.InputPrefix)
	}
	in.flush()
	ev.flush()
	return cmp.Or(in.err, ev.err)
}

// A feed takes a log's records one by one, and hands them to an encoder a batch at a time.
type feed struct {
	it        *history.Iterator
	to        *encoder
	log       int
	next, end uint64
	// Of batch, the first taken bytes have been taken.
	batch []byte
	taken int
	err   error
}

// ready reports whether there is a next record.
func (f *feed) ready() bool { return f.next < f.end && (f.taken < len(f.batch) || f.refill()) }

func (f *feed) refill() bool {
	f.flush()
	if _, f.batch = f.it.NextRun(); len(f.batch) == 0 {
		f.err, f.end = cmp.Or(f.it.Err(), fmt.Errorf("read seq %d for the bucket: %w", f.next, history.ErrShort)), 0
	}
	return f.err == nil
}

// cause returns the input of the next record, which must be an event.
func (f *feed) cause() uint64 { return record.Cause(f.batch[f.taken+segment.LengthSize:]) }

func (f *feed) take(prefix int) (size int) {
	size = segment.RecordSize(f.batch[f.taken:], prefix)
	f.taken += size
	f.next++
	return size
}

func (f *feed) flush() {
	f.to.add(f.log, f.batch[:f.taken], f.next-f.to.to[f.log].Next)
	f.batch, f.taken = nil, 0
}
