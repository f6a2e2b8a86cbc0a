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

// A cutter reads the records for an entry. It keeps its buffers while they are well used.
type cutter struct{ buffers [2][]byte }

// cut returns the records from a position on, up to the seqs in end or until they fill budget. No
// event comes before its input, and no input's events are parted.
func (c *cutter) cut(ctx context.Context, f *journal.Folder, from, end position, budget int) (*entry, error) {
	in := feed{it: f.Inputs.Read(ctx, from[inputs].Next), prefix: record.InputPrefix, next: from[inputs].Next, end: end[inputs].Next, taken: c.buffers[inputs][:0]}
	ev := feed{it: f.Events.Read(ctx, from[events].Next), prefix: record.EventPrefix, next: from[events].Next, end: end[events].Next, taken: c.buffers[events][:0]}
	defer in.it.Close()
	defer ev.it.Close()
	for cause := uint64(0); ; {
		full := len(in.taken)+len(ev.taken) >= budget
		// The events of a first entry may begin long before its inputs.
		if event := ev.peek(); event != nil && record.Cause(event) < in.next {
			if full && record.Cause(event) != cause && record.Cause(event) < from[inputs].Next {
				break
			}
			cause = record.Cause(event)
			ev.take()
		} else if !full && in.peek() != nil {
			in.take()
		} else {
			break
		}
	}
	if err := cmp.Or(in.err, ev.err); err != nil {
		return nil, err
	}
	e := &entry{header: header{From: from}, records: [2][]byte{in.taken, ev.taken}}
	for log, records := range e.records {
		if c.buffers[log] = records; len(records) < cap(records)/8 {
			c.buffers[log] = nil
		}
	}
	e.To = position{{in.next, segment.Checksum(from[inputs].CRC, in.taken)}, {ev.next, segment.Checksum(from[events].CRC, ev.taken)}}
	return e, nil
}

// A feed takes a log's records one by one, and copies them a batch at a time.
type feed struct {
	it        *history.Iterator
	prefix    int
	next, end uint64
	// batch is the records that have been read and not taken. They lie just beyond the end of taken.
	taken, batch []byte
	err          error
}

// peek returns the next record, or nil at the end.
func (f *feed) peek() []byte {
	if f.next >= f.end || f.err != nil {
		return nil
	}
	if len(f.batch) == 0 {
		_, run := f.it.NextRun()
		if len(run) == 0 {
			f.err = cmp.Or(f.it.Err(), fmt.Errorf("read seq %d for the bucket: %w", f.next, history.ErrShort))
			return nil
		}
		n := len(f.taken)
		f.taken = append(f.taken, run...)
		f.taken, f.batch = f.taken[:n], f.taken[n:]
	}
	record, _ := segment.Cut(f.batch, f.prefix)
	return record
}

func (f *feed) take() {
	size := segment.RecordSize(f.batch, f.prefix)
	f.taken, f.batch = f.taken[:len(f.taken)+size], f.batch[size:]
	f.next++
}
