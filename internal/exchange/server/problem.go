package server

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/daybook/daybook"
)

const problemType = "application/problem+json"

// What a failed request did with its commands.
const (
	notApplied     = "not_applied"
	outcomeUnknown = "unknown"
)

// A problem is an error as RFC 9457 writes it.
type problem struct {
	Type    string `json:"type" doc:"Always about:blank: the status tells the kind."`
	Title   string `json:"title"`
	Status  int    `json:"status"`
	Detail  string `json:"detail" doc:"The cause, and what to do about it."`
	Outcome string `json:"outcome,omitempty" enum:"not_applied,unknown" doc:"For commands: whether they may be in the journal."`
	Fork    *fork  `json:"fork,omitempty" doc:"For a stream that cannot resume: where its history and this one part."`
}

type fork struct {
	Journal         string `json:"journal" doc:"The id of the journal that the server has now."`
	LastSharedEvent uint64 `json:"last_shared_event" doc:"The last event that is known to be in both histories, or 0."`
}

func problemf(status int, format string, args ...any) *problem {
	return &problem{Type: "about:blank", Title: http.StatusText(status), Status: status, Detail: fmt.Sprintf(format, args...)}
}

func busy(cause string) *problem {
	return problemf(http.StatusTooManyRequests, "%s: try again shortly", cause)
}

func (p *problem) Error() string { return p.Detail }

// GetStatus and ContentType are how huma knows a problem.
func (p *problem) GetStatus() int            { return p.Status }
func (p *problem) ContentType(string) string { return problemType }

// Huma has only this variable by which to shape the errors that it finds itself.
func init() {
	huma.NewError = func(status int, message string, causes ...error) huma.StatusError {
		if status == http.StatusUnprocessableEntity {
			status = http.StatusBadRequest
		}
		var details []string
		for _, cause := range causes {
			if d, ok := errors.AsType[*huma.ErrorDetail](cause); ok {
				details = append(details, d.Location+": "+d.Message)
			} else if cause != nil {
				details = append(details, cause.Error())
			}
		}
		if len(details) > 0 {
			message = strings.Join(details, "; ")
		}
		return problemf(status, "%.500s", message)
	}
}

var errStopping = problemf(http.StatusServiceUnavailable, "the server is shutting down: try again when it is back")

// explain turns any error into a problem. The server's own failures name its files,
// which only an operator is told.
func (s *Server) explain(c caller, err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	own := func(status int, forTraders string) *problem {
		if c.Operator {
			return problemf(status, "%v", err)
		}
		return problemf(status, "%s", forTraders)
	}
	switch {
	case errors.Is(err, daybook.ErrUnknownOutcome):
		p := own(http.StatusInternalServerError, "outcome unknown: the wait for the disk or the bucket failed")
		p.Detail += ": look in the events, or send an order again under the same id"
		p.Outcome = outcomeUnknown
		return p
	case errors.Is(err, daybook.ErrReplaced):
		return own(http.StatusServiceUnavailable, "another server has taken over the journal: send the request there")
	case errors.Is(err, daybook.ErrStopped):
		return own(http.StatusServiceUnavailable, daybook.ErrStopped.Error())
	case errors.Is(err, daybook.ErrJournalChanged):
		return own(http.StatusServiceUnavailable, "the journal's folder has been removed or replaced")
	case errors.Is(err, daybook.ErrLowDisk):
		return own(http.StatusServiceUnavailable, daybook.ErrLowDisk.Error()+": try again shortly")
	case errors.Is(err, daybook.ErrClosed), errors.Is(err, context.Canceled):
		return errStopping // or else the client has gone, and hears nothing
	case errors.Is(err, context.DeadlineExceeded):
		return problemf(http.StatusServiceUnavailable, "the server could not do this within %v: try again", s.timeouts.work)
	case errors.Is(err, daybook.ErrNoCursor):
		return own(http.StatusNotFound, daybook.ErrNoCursor.Error())
	case errors.Is(err, daybook.ErrCursorName), errors.Is(err, daybook.ErrPastEnd):
		return problemf(http.StatusBadRequest, "%v", err)
	}
	s.log.Error("a request failed", "error", err)
	if _, damaged := errors.AsType[*daybook.DamageError](err); !damaged && errors.Is(err, daybook.ErrBucket) {
		return own(http.StatusServiceUnavailable, "this part of history cannot be reached: try again later")
	}
	return own(http.StatusInternalServerError, "the server failed, and its log says why")
}

// fail answers a request with an error.
func (s *Server) fail(w http.ResponseWriter, r *http.Request, c caller, err error) {
	p := *s.explain(c, err)
	if p.Outcome == "" && r.URL.Path == commandsPath {
		p.Outcome = notApplied
	}
	h := w.Header()
	h.Set("Content-Type", problemType)
	switch p.Status {
	case http.StatusUnauthorized:
		h.Set("WWW-Authenticate", "Bearer")
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		h.Set("Retry-After", "1")
	}
	// net/http would wait for the rest of the body before it answers. That is too long for
	// a large one, and lets a client without a token keep its connection busy.
	unread := r.ProtoMajor == 1 && r.ContentLength != 0 && (r.ContentLength < 0 || r.ContentLength > smallBytes || c == caller{})
	if unread {
		h.Set("Connection", "close")
	}
	body := marshal(p)
	h.Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(p.Status)
	if _, err := w.Write(body); err == nil && unread {
		s.discardBody(w, r)
	}
}

// discardBody lets a refused client finish sending, for a while. Many read no answer
// until they have, and would see only a broken connection.
func (s *Server) discardBody(w http.ResponseWriter, r *http.Request) {
	control := http.NewResponseController(w)
	if control.Flush() == nil && control.SetReadDeadline(time.Now().Add(s.timeouts.discard)) == nil {
		_, _ = io.Copy(io.Discard, r.Body) // the connection is closed either way
	}
}

// marshal is for values of this package, all of which can be encoded.
func marshal[T any](v T) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		panic(err)
	}
	return text.Bytes()
}
