package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"mime"
	"net/http"
	"net/url"
	"time"

	"github.com/tmaxmax/go-sse"

	"github.com/daybook/daybook"
)

// An Event is an event of the journal, with the place to resume after it. It is the caller's to keep.
type Event struct {
	daybook.Event
	// Checkpoint is to be stored with whatever was made of the event, in the same transaction.
	// An account's checkpoint is good only for that account.
	Checkpoint daybook.Checkpoint
}

// Follow gives the events after a checkpoint in order, each once, and waits for new ones until
// ctx ends. The zero checkpoint is the start of history. An account gets only the events that
// the machine shows it, so its seqs have gaps, and Last marks the last of an input's events that it sees.
//
// Follow reconnects by itself when the connection breaks or falls silent, or the service
// restarts. It reads at the pace of the loop, and queues nothing.
//
// The sequence ends with one error: that of ctx, a [*daybook.ForkError] if the journal no
// longer has the last event that was given, or one that a retry cannot cure, such as a revoked
// token or damaged history.
func (c *Client) Follow(ctx context.Context, from daybook.Checkpoint) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		f := follower{at: from, maxEventSize: c.opts.MaxEventSize, yield: yield}
		err := c.retry(ctx, func() *failure {
			start := "1"
			if f.at != (daybook.Checkpoint{}) {
				start = f.at.String()
			}
			stream := request{path: "v1/events/stream", query: url.Values{"from": {start}}, from: f.at}
			return c.send(ctx, stream, func(resp *http.Response) *failure {
				began := time.Now()
				end := f.read(ctx, resp)
				if end != nil {
					end.progressed = f.at != stream.from || time.Since(began) > pauses.Max
				}
				return end
			})
		})
		if err != nil {
			yield(Event{}, err)
		}
	}
}

// A follower is one run of Follow, which outlives its connections.
type follower struct {
	// at is the place after the last event that was given.
	at           daybook.Checkpoint
	maxEventSize int
	yield        func(Event, error) bool
}

// read gives the events of one connection. It returns nil if the caller's loop has ended.
func (f *follower) read(ctx context.Context, resp *http.Response) *failure {
	kind, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type"))
	if kind != "text/event-stream" {
		return malformed(fmt.Errorf("it has the type %.80q, and is no event stream", kind))
	}
	const framing = 64 << 10 // also room for a problem
	limit := &sse.ReadConfig{MaxEventSize: base64.StdEncoding.EncodedLen(f.maxEventSize) + framing}
	for message, err := range sse.Read(toLineEnds(resp.Body), limit) {
		switch {
		case errors.Is(err, bufio.ErrTooLong):
			return &failure{err: fmt.Errorf("the event after %d is %w: Options.MaxEventSize is %d bytes", f.at.Seq, daybook.ErrTooLarge, f.maxEventSize)}
		case err != nil:
			return broken(err)
		case ctx.Err() != nil:
			return broken(ctx.Err())
		case message.Type == "problem":
			var p problem
			if err := json.Unmarshal([]byte(message.Data), &p); err != nil {
				return malformed(err)
			}
			return p.failure(0, f.at)
		case message.Type != "" || message.Data == "":
			continue // the id that opens a stream, or a kind of message that a later release adds
		}
		event, err := f.parse(message)
		if err != nil {
			return malformed(err)
		}
		f.at = event.Checkpoint
		if !f.yield(event, nil) {
			return nil
		}
	}
	return broken(io.EOF)
}

func (f *follower) parse(message sse.Event) (Event, error) {
	var raw rawEvent
	errEvent := json.Unmarshal([]byte(message.Data), &raw)
	checkpoint, errID := daybook.ParseCheckpoint(message.LastEventID)
	switch {
	case errEvent != nil:
		return Event{}, fmt.Errorf("the event after %d: %w", f.at.Seq, errEvent)
	case errID != nil || checkpoint.Seq != raw.Seq:
		return Event{}, fmt.Errorf("event %d has the id %.80q", raw.Seq, message.LastEventID)
	case raw.Seq <= f.at.Seq:
		return Event{}, fmt.Errorf("event %d comes after event %d", raw.Seq, f.at.Seq)
	}
	return Event{Event: daybook.Event(raw), Checkpoint: checkpoint}, nil
}

// toLineEnds makes each read go on until it has the end of a line, or is full. The parser scans
// a message from its start after every read, which would take quadratic time for a large one.
func toLineEnds(r io.Reader) io.Reader {
	return readerFunc(func(p []byte) (n int, err error) {
		for got := 0; n < len(p) && err == nil && bytes.IndexByte(p[n-got:n], '\n') < 0; n += got {
			got, err = r.Read(p[n:])
		}
		return n, err
	})
}
