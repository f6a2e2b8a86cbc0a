package server

import (
	"bufio"
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/daybook/daybook/internal/quota"
)

// An answer takes memory twice: while it is being made, and while a client is slow to take
// it. Turns bound the first and the sending quota bounds the second, so a request keeps
// its turn until its answer has a place in the quota.

// A draft is an answer that is ready to be written.
type draft struct {
	write func(http.ResponseWriter)
	// release gives back what it holds of the sending quota.
	release func()
}

var noContent = draft{release: func() {}, write: func(w http.ResponseWriter) {
	w.Header().Del("Content-Type")
	w.WriteHeader(http.StatusNoContent)
}}

// respond makes an answer within the work timeout, and then sends it. makers is nil for
// an answer that is always small.
func (s *Server) respond(ctx context.Context, w http.ResponseWriter, r *http.Request, c caller, makers *quota.Turns, prepare func(context.Context) (draft, error)) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeouts.work)
	defer cancel()
	d, err := inTurn(ctx, makers, c, prepare)
	if err != nil {
		return err
	}
	defer d.release()
	if err := s.checkNotRevoked(r, c); err != nil {
		return err
	}
	s.limitSending(w)
	w.Header()["Content-Type"] = jsonContent
	d.write(w)
	return nil
}

func inTurn(ctx context.Context, makers *quota.Turns, c caller, prepare func(context.Context) (draft, error)) (draft, error) {
	if makers != nil {
		if err := makers.Begin(ctx, c); err != nil {
			return draft{}, err
		}
		defer makers.End()
	}
	return prepare(ctx)
}

// draftOf takes a whole body, unless too much already waits in memory for slow clients.
func (s *Server) draftOf(c caller, body []byte) (draft, error) {
	release, err := s.reserve(c, len(body))
	return draft{release: release, write: func(w http.ResponseWriter) {
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		_, _ = w.Write(body) // a client that has gone needs no answer
	}}, err
}

// reserve takes a place in the sending quota for an answer that keeps so many bytes in memory.
func (s *Server) reserve(c caller, bytes int) (release func(), err error) {
	if bytes <= smallBytes {
		return func() {}, nil
	}
	// Large answers leave room for smaller ones, and one of any size can go alone.
	n := min(bytes, maxBuffered/4)
	if err := s.sending.TakeLeaving(c, n, 3*n); err != nil {
		return nil, err
	}
	return func() { s.sending.Give(c, n) }, nil
}

// writeList writes the items of a JSON array, without its brackets. It encodes each only
// when the client is ready for it. After an error it stops, and so does out.
func writeList[T any](out *bufio.Writer, items []T, appendItem func([]byte, *T) []byte) {
	var text []byte
	for i := range items {
		text = appendItem(comma(text[:0], i), &items[i])
		if _, err := out.Write(text); err != nil {
			return
		}
	}
}

// limitSending starts the time in which the client must take what is written next.
func (s *Server) limitSending(w http.ResponseWriter) { limitWrites(w, s.timeouts.send) }

func limitWrites(w http.ResponseWriter, timeout time.Duration) {
	// It fails only on a closed connection, and then so does the write.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(timeout))
}
