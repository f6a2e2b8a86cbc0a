package commit

import (
	"cmp"
	"context"
	"fmt"

	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/record"
)

// A Call is what the logs hold of a call that had a key.
type Call struct {
	Applied
	// Tag is its first input's. Logged counts its own inputs, which a crash may have left short of the
	// tag's count.
	Tag    record.Tag
	Logged int
}

// maxAnswerReads bounds the reads at once, each of which holds files and some MiB of buffers.
const maxAnswerReads = 8

// An AnswerReader reads the first answers of calls back from the logs. Reads that need the bucket have
// places of their own, so that a bucket which is down holds up no other repeat.
type AnswerReader struct{ local, remote chan struct{} }

// NewAnswerReader returns one that many goroutines may use.
func NewAnswerReader() *AnswerReader {
	return &AnswerReader{local: make(chan struct{}, maxAnswerReads), remote: make(chan struct{}, maxAnswerReads)}
}

// Read returns the records of a durable call with a key, which follow the position before.
func (a *AnswerReader) Read(ctx context.Context, h journal.History, key record.Digest, before Position) (Call, error) {
	read := func(places chan struct{}, h journal.History) (Call, error) {
		select {
		case places <- struct{}{}:
			defer func() { <-places }()
			return readCall(ctx, h, key, before)
		case <-ctx.Done():
			return Call{}, ctx.Err()
		}
	}
	call, err := read(a.local, h.Offline())
	if err != nil && ctx.Err() == nil {
		return read(a.remote, h) // the bucket may also have a sound copy of a damaged file
	}
	return call, err
}

func readCall(ctx context.Context, h journal.History, key record.Digest, before Position) (Call, error) {
	var call Call
	inputs := h.Inputs.Read(ctx, before.Input+1)
	defer inputs.Close()
	// Timers that no input of the call follows are not part of it.
	last, size, timers := before.Input, 0, 0
	for call.Logged < max(int(call.Tag.Count), 1) && inputs.Next() {
		tag := record.TagOf(inputs.Record())
		if call.Logged == 0 {
			if call.Tag = tag; !tag.Begins() || tag.Digest != key {
				break
			}
		} else if tag.Role != record.Next && tag.Role != record.Between {
			break
		}
		if call.Inputs = record.AppendCopy(call.Inputs, inputs.Record()); tag.Role == record.Between {
			call.Timers = append(call.Timers, inputs.Seq())
			continue
		}
		call.Logged++
		last, size, timers = inputs.Seq(), len(call.Inputs), len(call.Timers)
	}
	if err := inputs.Err(); err != nil || call.Logged == 0 {
		return Call{}, cmp.Or(err, fmt.Errorf("input %d does not have the key that a snapshot says", before.Input+1))
	}
	call.Inputs, call.Timers = call.Inputs[:size], call.Timers[:timers]

	events := h.Events.Read(ctx, before.Event+1)
	defer events.Close()
	for events.Next() {
		event := record.DecodeEvent(events.Seq(), events.Record())
		if event.Input > last {
			break
		}
		start := len(call.Events)
		if call.Events = record.AppendEvent(call.Events, event.Time.UnixNano(), event.Input, event.Data); event.Last {
			record.MarkLast(call.Events[start:])
			if event.Input == last {
				break
			}
		}
	}
	return call, events.Err()
}
