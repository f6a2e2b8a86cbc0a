package server

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/dustin/go-humanize"

	"github.com/daybook/daybook"
)

// A submission is the memory of one request, kept for the next.
type submission struct {
	// text is the body, and later the answer.
	text    bytes.Buffer
	encoded []byte
	inputs  []daybook.Input
	isArray bool
	form    form
	key     string
	// keyIsNew is set once the journal has said that it does not know the key.
	keyIsNew bool
	// room and bytes are what it has taken of the quotas of waiting inputs and of large bodies.
	room, bytes int
}

// A submission that has grown beyond these is not kept.
const keptBytes, keptInputs = 4 * smallBytes, 1024

// inputBytes is the memory of an input that the quota of waiting inputs stands for.
const inputBytes = 128

var submissions = sync.Pool{New: func() any { return new(submission) }}

func (s *Server) release(c caller, b *submission) {
	s.waiting.Give(c, b.room)
	s.receiving.Give(c, b.bytes)
	if b.text.Cap() <= keptBytes && cap(b.encoded) <= keptInputs*inputBytes && cap(b.inputs) <= keptInputs {
		b.text.Reset()
		clear(b.inputs)
		*b = submission{text: b.text, encoded: b.encoded[:0], inputs: b.inputs[:0]}
		submissions.Put(b)
	}
}

func (s *Server) postInputs(w http.ResponseWriter, r *http.Request, c caller, route *inputRoute) {
	b := submissions.Get().(*submission)
	results, err := s.accept(r, c, route, b)
	if err == nil {
		defer s.release(c, b)
		if len(results) > 0 && results[0].Repeat {
			w.Header().Set(repeatHeader, "true")
		}
		s.answer(w, c, b, results)
		return
	}
	p := *s.explain(c, err)
	if b.keyIsNew && p.Outcome == "" {
		p.Outcome = notApplied
	}
	s.release(c, b) // before the wait for the client
	s.fail(w, r, c, &p)
}

// accept takes a request as far as the journal.
func (s *Server) accept(r *http.Request, c caller, route *inputRoute, b *submission) (_ []daybook.Result, err error) {
	if !s.submitters().admits(c) {
		return nil, errOperatorOnly
	}
	if b.key, err = keyOf(r); err != nil {
		return nil, err
	}
	if b.form, err = formOf(r); err != nil {
		return nil, err
	}
	if err := s.receive(r, c, route, b); err != nil {
		return nil, err
	}
	if err := s.admit(c, route, b); err != nil {
		return nil, err
	}
	if err := s.checkNotRevoked(r, c); err != nil {
		return nil, err
	}
	return s.submit(c, b)
}

func (route *inputRoute) tooLarge() error {
	p := problemf(http.StatusRequestEntityTooLarge, "the body is over the limit of %s", humanize.IBytes(uint64(route.maxBody)))
	p.Detail = strings.Replace(p.Detail, ".0 ", " ", 1)
	if route.many {
		p.Detail += ": send fewer " + route.Noun + "s at once"
	}
	return p
}

// receive reads the body into b.text.
func (s *Server) receive(r *http.Request, c caller, route *inputRoute, b *submission) error {
	if r.ContentLength > int64(route.maxBody) {
		return route.tooLarge()
	}
	if coding := r.Header.Get("Content-Encoding"); coding != "" && coding != "identity" {
		return problemf(http.StatusUnsupportedMediaType, "the body is encoded as %.40q: send it plain", coding)
	}
	if r.Body == nil { // in a request that the program itself has made
		return nil
	}
	body := io.LimitedReader{R: r.Body, N: smallBytes}
	_, err := b.text.ReadFrom(&body)
	if err == nil && body.N == 0 {
		size := int(r.ContentLength)
		if size < 0 {
			size = route.maxBody
		}
		size = min(size, maxBuffered/2) // so that an account can send a body of any size that is allowed
		if err := s.receiving.Take(c, size); err != nil {
			return err
		}
		b.bytes = size
		b.text.Grow(max(int(r.ContentLength)-smallBytes, 0) + bytes.MinRead)
		body.N = int64(route.maxBody) + 1 - smallBytes
		_, err = b.text.ReadFrom(&body)
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return problemf(http.StatusRequestTimeout, "the body did not arrive within %v", s.timeouts.request)
	case err != nil:
		return problemf(http.StatusBadRequest, "cannot read the body: %v", err)
	case b.text.Len() > route.maxBody:
		return route.tooLarge()
	}
	return nil
}

// admit turns the body into b.inputs. It takes room for them before it parses them, which needs
// several times the body's memory. Each is usually an object, so it counts the opening braces.
func (s *Server) admit(c caller, route *inputRoute, b *submission) error {
	expected := 1
	if route.many {
		expected = min(max(bytes.Count(b.text.Bytes(), []byte("{")), 1), maxBatch)
	}
	if err := s.setRoom(c, b, expected); err != nil {
		return err
	}
	b.inputs, b.encoded = slices.Grow(b.inputs, expected), slices.Grow(b.encoded, min(b.text.Len(), expected*inputBytes))
	if err := s.parse(c, route, b); err != nil {
		return err
	}
	if b.text.Cap() > keptBytes {
		b.text = bytes.Buffer{}
	}
	// From here on, the quota of large bodies counts only what large inputs hold beyond their room.
	held := min(b.bytes, max(len(b.encoded)-len(b.inputs)*inputBytes, 0))
	s.receiving.Give(c, b.bytes-held)
	b.bytes = held
	return s.setRoom(c, b, max(len(b.inputs), 1))
}

// setRoom changes a submission's share of the quota of waiting inputs. Arrays leave room for
// single inputs, however slowly their answers are read.
func (s *Server) setRoom(c caller, b *submission, room int) error {
	if room <= b.room {
		s.waiting.Give(c, b.room-room)
	} else if err := s.waiting.TakeLeaving(c, room-b.room, min(room-1, 1024)); err != nil {
		return err
	}
	b.room = room
	return nil
}

var errBatchSize = errors.New("the array has too many inputs")

func (s *Server) parse(c caller, route *inputRoute, b *submission) (err error) {
	defer catchPanic(&err)
	b.isArray, err = route.Parse(b.text.Bytes(), func(input []byte) error {
		if len(b.inputs) == maxBatch {
			return errBatchSize
		}
		if err := s.checkMaySubmit(c, input); err != nil {
			return err
		}
		// If this has to grow, the inputs before it keep the old memory.
		start := len(b.encoded)
		b.encoded = append(b.encoded, input...)
		b.inputs = append(b.inputs, daybook.Input{Data: slices.Clip(b.encoded[start:])})
		return nil
	})
	switch {
	case err == nil && !b.isArray && len(b.inputs) != 1:
		return fmt.Errorf("the route's Parse gave %d inputs, and said that they are no array", len(b.inputs))
	case err == nil:
		return nil
	case errors.Is(err, errBatchSize):
		return problemf(http.StatusRequestEntityTooLarge, "the array is over the limit of %d %ss: send fewer at once", maxBatch, route.Noun)
	}
	p := *s.explain(c, withStatus(http.StatusBadRequest, err))
	if p.Status == http.StatusBadRequest {
		p.Code = "invalid"
	}
	if _, whole := errors.AsType[arrayError](err); b.isArray && !whole {
		p.Detail = fmt.Sprintf("%s %d of the array: %s", route.Noun, len(b.inputs)+1, p.Detail)
	}
	return &p
}
