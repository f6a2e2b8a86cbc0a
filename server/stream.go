package server

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/daybook/daybook/internal/tail"
)

const (
	streamType = "text/event-stream"
	// A stream sends streamPiece events at once, or fewer once their data has pieceBytes.
	streamPiece, pieceBytes = 128, 32 << 10
	// largePiece is the size from which a piece counts among the answers that are being sent.
	largePiece = 256 << 10
	// streamPace is the least time between a stream's looks at the tail once it has caught
	// up. Without it every commit would cost a system call for each stream.
	streamPace = 10 * time.Millisecond
)

type streamRequest struct {
	From        string `query:"from" doc:"The seq to begin at, or the id to resume after. Without it, only new events are sent."`
	LastEventID string `header:"Last-Event-ID" doc:"Resumes after this id, whatever from says."`
	Form        form   `query:"form" enum:"raw" doc:"raw gives each event as a RawEvent."`
}

func (s *Server) addStream() {
	responses := s.responses(streamType, &huma.Schema{Type: huma.TypeString})
	responses["409"] = &huma.Response{Description: "The place to begin is not in this history", Content: responses["default"].Content}
	rawRoute(s, s.watchers(), huma.Operation{
		OperationID: "stream-events", Method: http.MethodGet, Path: "/v1/events/stream",
		Summary: "Follow events as server-sent events",
		Description: "Each message has JOURNAL:SEQ:CHECKSUM as its id and an Event as its data. An account gets only those that it may see. " +
			"The stream opens with an id alone, from which it can be resumed before any event has come.",
		Responses: responses,
	}, s.streamEvents)
}

func (s *Server) streamEvents(ctx context.Context, w http.ResponseWriter, r *http.Request, c caller, in *streamRequest) error {
	start, err := s.streamStart(ctx, c, in)
	if err != nil {
		return err
	}
	if err := s.streams.Take(c, 1); err != nil {
		return err
	}
	defer s.streams.Give(c, 1)
	w.Header().Set("Content-Type", streamType)
	w.Header().Set("X-Accel-Buffering", "no") // or nginx holds events back
	if r.Method == http.MethodHead {
		return nil
	}

	defer s.limitSending(w) // for the end of the body
	st := stream{server: s, w: w, request: r, caller: c, form: in.Form, next: start.Seq + 1}
	inCluster, cancel := s.whileInCluster(ctx)
	defer cancel()
	if err := st.run(inCluster, start); ctx.Err() == nil && !errors.Is(err, errHungUp) {
		err = cmp.Or(context.Cause(inCluster), err)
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
	form    form

	// next is the first event that has not been sent or passed over.
	next uint64
	// entries, data and text are the memory of the last piece, kept for the next.
	entries []tail.Entry
	data    []byte
	text    []byte
	flushed time.Time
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
		if err := st.beatAfter(st.server.timeouts.heartbeat); err != nil {
			return err
		}
	}
}

// beatAfter sends a comment if the stream has been silent for so long.
func (st *stream) beatAfter(silence time.Duration) error {
	if time.Since(st.flushed) < silence {
		return nil
	}
	st.text = append(st.text, ": still here\n\n"...)
	return st.send()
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
	if grown := s.tail.Reached(st.next); grown != nil {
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
	p := page{server: s, caller: st.caller, form: st.form, limit: streamPiece, maxBytes: pieceBytes, next: st.next, entries: st.entries[:0], data: st.data[:0]}
	if !s.fillFromTail(&p) {
		return st.catchUp(ctx)
	}
	st.entries, st.data, st.next = p.entries, p.data, p.next
	if len(p.entries) > 0 {
		st.format(&p, 0)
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
	// Reading may take as long as the work timeout, on top of the silence before it.
	if err := st.beatAfter(s.timeouts.heartbeat / 3); err != nil {
		return err
	}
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

	leased.Store(&page{server: s, caller: st.caller, form: st.form, limit: maxPage, maxBytes: maxPageBytes, next: st.next})
	ctx, cancel := context.WithTimeout(ctx, s.timeouts.work)
	defer cancel()
	if err := s.decoders.Begin(ctx, st.caller); err != nil {
		return err
	}
	// What comes before damage is sent before the error.
	failure := s.fillWithChecksums(ctx, leased.Load())
	s.decoders.End()
	for p, sent := leased.Load(), 0; p != nil; p = leased.Load() {
		if sent == len(p.entries) {
			st.next = p.next
			return failure
		}
		if sent == 0 {
			defer time.AfterFunc(s.timeouts.lease, release).Stop()
		}
		sent = st.format(p, sent)
		st.next = p.entries[sent-1].Seq + 1
		if err := st.send(); err != nil {
			return err
		}
	}
	return nil
}

// format adds a piece of a page, from the index first on, and returns the index after it.
func (st *stream) format(p *page, first int) (end int) {
	bytes := 0
	for end = first; end < min(first+streamPiece, len(p.entries)) && bytes < pieceBytes; end++ {
		e := &p.entries[end]
		text := append(appendID(st.text, st.server.idOf(st.caller, e)), "data: "...)
		st.text, bytes = append(p.appendEvent(text, e), "\n\n"...), bytes+len(e.Data)
	}
	return end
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
	if len(st.text) < largePiece {
		return st.flush()
	}
	release, err := st.server.reserve(st.caller, len(st.text))
	if err != nil {
		return err
	}
	defer release()
	defer func() { st.entries, st.data, st.text = nil, nil, nil }()
	return st.flush()
}

func (st *stream) flush() error {
	control := http.NewResponseController(st.w)
	st.server.limitSending(st.w)
	_, err := st.w.Write(st.text)
	if err == nil {
		err = control.Flush()
	}
	if errors.Is(err, http.ErrNotSupported) {
		return errors.New("the stream cannot be flushed: a ResponseWriter that wraps another needs an Unwrap method")
	} else if err != nil {
		return errHungUp
	}
	// Under HTTP/2 a deadline ends the stream even if no write is waiting. If this fails, so does the next write.
	_ = control.SetWriteDeadline(time.Time{})
	st.text, st.flushed = st.text[:0], time.Now()
	return nil
}
