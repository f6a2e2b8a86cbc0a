package server

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/daybook/daybook/internal/exchange"
)

const (
	streamType = "text/event-stream"
	// streamPiece is how many events a stream sends at once.
	streamPiece = 128
	// streamPace is the least time between a stream's looks at the tail once it has caught
	// up. Without it every commit would cost a system call for each stream.
	streamPace = 10 * time.Millisecond
)

type streamRequest struct {
	From        string `query:"from" doc:"The seq to begin at, or the id to resume after. Without it, only new events are sent."`
	LastEventID string `header:"Last-Event-ID" doc:"Resumes after this id, whatever from says."`
}

func (s *Server) addStream() {
	responses := s.responses(streamType, &huma.Schema{Type: huma.TypeString})
	responses["409"] = &huma.Response{Description: "The place to begin is not in this history", Content: responses["default"].Content}
	rawRoute(s, traders, huma.Operation{
		OperationID: "stream-events", Method: http.MethodGet, Path: "/v1/events/stream",
		Summary: "Follow events as server-sent events",
		Description: "Each message has JOURNAL:SEQ:CHECKSUM as its id and an Event as its data. A trader gets only its own. " +
			"The stream opens with an id alone, from which it can be resumed before any event has come.",
		Responses: responses,
	}, s.streamEvents)
}

func (s *Server) streamEvents(ctx context.Context, w http.ResponseWriter, r *http.Request, c caller, in *streamRequest) error {
	start, err := s.streamStart(ctx, c, in)
	if err != nil {
		return err
	}
	if err := s.streams.take(c, 1); err != nil {
		return err
	}
	defer s.streams.give(c, 1)
	w.Header().Set("Content-Type", streamType)
	w.Header().Set("X-Accel-Buffering", "no") // or nginx holds events back
	if r.Method == http.MethodHead {
		return nil
	}

	defer s.limitSending(w) // for the end of the body
	st := stream{server: s, w: w, request: r, caller: c, next: start.Seq + 1}
	if err := st.run(ctx, start); ctx.Err() == nil && !errors.Is(err, errHungUp) {
		// It is too late for a status.
		st.text = append(append(append(st.text[:0], "event: problem\ndata: "...), marshal(s.explain(c, err))...), '\n')
		_ = st.flush() // the stream ends either way
	}
	return nil
}

// A stream pulls events at its client's pace. Nothing is ever queued for it.
type stream struct {
	server  *Server
	w       http.ResponseWriter
	request *http.Request
	// keyring is the one that the caller was last checked against.
	keyring *keyring
	caller  caller

	// next is the first event that has not been sent or passed over.
	next      uint64
	records   []exchange.Record
	checksums []uint32
	text      []byte
	flushed   time.Time
}

var errHungUp = errors.New("the client has gone, or has stopped reading")

func (st *stream) run(ctx context.Context, start eventID) error {
	// An id without data is no event to a client. It gives one that is cut off before the
	// first event a place to resume from.
	st.text = append(appendID(st.text, start), '\n')
	for err := st.send(); ; err = st.step(ctx) {
		if err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := st.checkKey(); err != nil {
			return err
		}
		if time.Since(st.flushed) >= st.server.timeouts.heartbeat {
			st.text = append(st.text, ": still here\n\n"...)
			if err := st.send(); err != nil {
				return err
			}
		}
	}
}

// checkKey fails once the caller's key has been revoked.
func (st *stream) checkKey() error {
	current := st.server.keyring.Load()
	if current == st.keyring {
		return nil
	}
	st.keyring = current
	return st.server.checkNotRevoked(st.request, st.caller)
}

// step sends some events, or waits a while for some.
func (st *stream) step(ctx context.Context) error {
	s := st.server
	if grown := s.tail.reached(st.next); grown != nil {
		select {
		case <-grown:
		case <-st.keyring.replaced:
		case <-ctx.Done():
		case <-time.After(s.timeouts.heartbeat - time.Since(st.flushed)):
		case <-s.journal.Done():
			return s.journal.Err()
		}
		return nil
	}
	p := page{caller: st.caller, limit: streamPiece, next: st.next, records: st.records[:0], checksums: st.checksums[:0]}
	if !s.tail.fill(&p) {
		return st.catchUp(ctx)
	}
	st.records, st.checksums, st.next = p.records, p.checksums, p.next
	if st.format(&p, 0, len(p.records)); len(st.text) > 0 {
		if err := st.send(); err != nil {
			return err
		}
	}
	if !p.full() {
		time.Sleep(streamPace)
	}
	return nil
}

// catchUp sends a page of history. The page is on lease: if the client is slow to take
// it, the rest is dropped, even in the middle of a write, and read again later.
func (st *stream) catchUp(ctx context.Context) error {
	s := st.server
	select {
	case s.catchingUp <- struct{}{}:
	case <-time.After(s.timeouts.heartbeat - time.Since(st.flushed)):
		return nil
	case <-st.keyring.replaced:
		return nil
	case <-ctx.Done():
		return nil
	}
	var leased atomic.Pointer[page]
	release := sync.OnceFunc(func() {
		leased.Store(nil)
		<-s.catchingUp
	})
	defer release()

	leased.Store(&page{caller: st.caller, limit: maxPage, next: st.next})
	ctx, cancel := context.WithTimeout(ctx, s.timeouts.work)
	defer cancel()
	if err := s.decoders.begin(ctx, st.caller); err != nil {
		return err
	}
	// What comes before damage is sent before the error.
	failure := s.fillWithChecksums(ctx, leased.Load())
	s.decoders.end()
	for p, sent := leased.Load(), 0; p != nil; p = leased.Load() {
		if sent == len(p.records) {
			st.next = p.next
			return failure
		}
		if sent == 0 {
			defer time.AfterFunc(s.timeouts.lease, release).Stop()
		}
		end := min(sent+streamPiece, len(p.records))
		st.format(p, sent, end)
		sent, st.next = end, p.records[end-1].Seq+1
		if err := st.send(); err != nil {
			return err
		}
	}
	return nil
}

// format adds the events of a page from the index first up to end.
func (st *stream) format(p *page, first, end int) {
	for i := first; i < end; i++ {
		record := &p.records[i]
		text := append(appendID(st.text, st.server.idOf(st.caller, record, p.checksums[i])), "data: "...)
		st.text = append(record.AppendJSON(text), "\n\n"...)
	}
}

// appendID appends the line with which a client resumes.
func appendID(text []byte, id eventID) []byte {
	return append(id.appendText(append(text, "id: "...)), '\n')
}

// send is flush, for as long as the caller's key is in force.
func (st *stream) send() error {
	if err := st.checkKey(); err != nil {
		return err
	}
	return st.flush()
}

func (st *stream) flush() error {
	control := http.NewResponseController(st.w)
	st.server.limitSending(st.w)
	_, err := st.w.Write(st.text)
	// Under HTTP/2 a deadline ends the stream even if no write is waiting.
	if err != nil || control.Flush() != nil || control.SetWriteDeadline(time.Time{}) != nil {
		return errHungUp
	}
	st.text, st.flushed = st.text[:0], time.Now()
	return nil
}
