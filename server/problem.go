package server

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/quota"
)

const problemType = "application/problem+json"

// What a failed request did with its inputs.
const (
	notApplied     = "not_applied"
	outcomeUnknown = "unknown"
)

// The codes of a 503 that is about this node only, so that another may take the request at once.
const (
	codeNoMajority = "no_majority"
	codeLeaderLost = "leader_lost"
	codeStarting   = "starting"
	codeStopping   = "stopping"
)

// A problem is an error as RFC 9457 writes it.
type problem struct {
	Type      string        `json:"type" doc:"Always about:blank: the status tells the kind."`
	Title     string        `json:"title"`
	Status    int           `json:"status"`
	Detail    string        `json:"detail" doc:"The cause, and what to do about it."`
	Retryable bool          `json:"retryable" doc:"Whether the same request can safely be sent again, and may then succeed."`
	Code      string        `json:"code,omitempty" enum:"invalid,too_large,key_reused,unknown_key,panicked,paused,low_disk,stopped,replaced,no_majority,leader_lost,starting,stopping,no_cluster,pruned,unproven,hashing" doc:"For some kinds of error."`
	Outcome   string        `json:"outcome,omitempty" enum:"not_applied,unknown" doc:"For inputs: whether they may be in the journal."`
	Fork      *fork         `json:"fork,omitempty" doc:"For a stream that cannot resume: where its history and this one part."`
	Start     *historyStart `json:"start,omitempty" doc:"For history that has been pruned: where it begins."`
	Panic     *panicked     `json:"panic,omitempty" doc:"For an operator whose input the machine has failed on."`

	// retryAfter is the wait in seconds, if it is more than one.
	retryAfter int
}

type panicked struct {
	Reason string `json:"reason"`
	Stack  string `json:"stack"`
	File   string `json:"file" doc:"Where the input is saved, from the journal's folder."`
	Repeat bool   `json:"repeat" doc:"The machine has failed on the same bytes before, so they were not tried again."`
}

type historyStart struct {
	FirstInput uint64 `json:"first_input"`
	FirstEvent uint64 `json:"first_event"`
}

type fork struct {
	Journal         string `json:"journal" doc:"The id of the journal that the server has now."`
	LastSharedEvent uint64 `json:"last_shared_event" doc:"The last event that is known to be in both histories, or 0."`
}

// Errorf makes an error that is sent to the caller as it is, with a status from 400 to 599.
func Errorf(status int, format string, args ...any) error {
	if status < 400 || status > 599 {
		status = http.StatusInternalServerError
	}
	return problemf(status, format, args...)
}

// Invalid is [Errorf] with the status 400.
func Invalid(format string, args ...any) error {
	return problemf(http.StatusBadRequest, format, args...)
}

// Forbidden is [Errorf] with the status 403.
func Forbidden(format string, args ...any) error {
	return problemf(http.StatusForbidden, format, args...)
}

// NotFound is [Errorf] with the status 404.
func NotFound(format string, args ...any) error {
	return problemf(http.StatusNotFound, format, args...)
}

func problemf(status int, format string, args ...any) *problem {
	p := &problem{Type: "about:blank", Title: http.StatusText(status), Status: status, Detail: fmt.Errorf(format, args...).Error()}
	switch status {
	case http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusServiceUnavailable:
		p.Retryable = true
	case http.StatusRequestEntityTooLarge:
		p.Code = "too_large"
	}
	return p
}

func (p *problem) coded(code string) *problem {
	p.Code = code
	return p
}

// withStatus makes a problem of an error from a Service, unless it is nil or is one already.
func withStatus(status int, err error) error {
	if _, ok := errors.AsType[*problem](err); ok || err == nil {
		return err
	}
	return problemf(status, "%.2000v", err)
}

func (p *problem) Error() string { return p.Detail }

// GetStatus and ContentType are how huma knows a problem.
func (p *problem) GetStatus() int            { return p.Status }
func (p *problem) ContentType(string) string { return problemType }

// Huma has only a global variable by which to shape the errors that it finds itself. Those of
// any other API in the program are left as they were.
func init() {
	others := huma.NewErrorWithContext
	huma.NewErrorWithContext = func(hc huma.Context, status int, message string, causes ...error) huma.StatusError {
		if hc == nil || hc.Context().Value(callerKey{}) == nil {
			return others(hc, status, message, causes...)
		}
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

var errStopping = problemf(http.StatusServiceUnavailable, "the server is shutting down: try again when it is back").coded(codeStopping)

// explain turns any error into a problem. The server's own failures name its files,
// which only an operator is told.
func (s *Server) explain(c caller, err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	own := func(status int, forAccounts string) *problem {
		if c.Operator {
			return problemf(status, "%v", err)
		}
		return problemf(status, "%s", forAccounts)
	}
	failure, hasPanicked := errors.AsType[*daybook.PanicError](err)
	pause, isPaused := errors.AsType[*daybook.PausedError](err)
	_, isBusy := errors.AsType[*quota.BusyError](err)
	gone, isPruned := errors.AsType[*daybook.PrunedError](err)
	switch {
	case isPruned:
		p := problemf(http.StatusGone, "%v", gone).coded("pruned")
		p.Start = &historyStart{FirstInput: gone.FirstInput, FirstEvent: gone.FirstEvent}
		return p
	case isBusy:
		return problemf(http.StatusTooManyRequests, "%v", err)
	case errors.Is(err, daybook.ErrNoMajority):
		p := own(http.StatusServiceUnavailable, daybook.ErrNoMajority.Error()).coded(codeNoMajority)
		if errors.Is(err, daybook.ErrUnknownOutcome) {
			p.Outcome = outcomeUnknown
		}
		return p
	case errors.Is(err, daybook.ErrUnknownOutcome):
		p := own(http.StatusInternalServerError, "outcome unknown: the wait for the disk or the bucket failed")
		p.Outcome = outcomeUnknown
		return p
	case errors.Is(err, daybook.ErrReplaced):
		return own(http.StatusServiceUnavailable, "another server has taken over the journal: send the request there").coded("replaced")
	case errors.Is(err, daybook.ErrStopped):
		return own(http.StatusServiceUnavailable, daybook.ErrStopped.Error()).coded("stopped")
	case hasPanicked:
		return explainPanic(c, failure)
	case isPaused:
		p := problemf(http.StatusTooManyRequests, "%v", err).coded("paused")
		p.retryAfter = int(math.Ceil(time.Until(pause.Until).Seconds()))
		return p
	case errors.Is(err, daybook.ErrKeyReused):
		return problemf(http.StatusUnprocessableEntity, "%v: give each request its own key", err).coded("key_reused")
	case errors.Is(err, daybook.ErrUnknownKey):
		return problemf(http.StatusNotFound, "%v", err).coded("unknown_key")
	case errors.Is(err, daybook.ErrInvalid):
		return problemf(http.StatusBadRequest, "%.2000v", err).coded("invalid")
	case errors.Is(err, daybook.ErrTooLarge):
		return problemf(http.StatusRequestEntityTooLarge, "%v", err)
	case errors.Is(err, daybook.ErrJournalChanged):
		return own(http.StatusServiceUnavailable, "the journal's folder has been removed or replaced")
	case errors.Is(err, daybook.ErrLowDisk):
		return own(http.StatusServiceUnavailable, daybook.ErrLowDisk.Error()+": try again shortly").coded("low_disk")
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
	if errors.Is(err, daybook.ErrEncryptionKey) {
		return own(http.StatusInternalServerError, "this part of history is encrypted, and the server lacks its key")
	}
	return own(http.StatusInternalServerError, "the server failed, and its log says why")
}

// explainPanic tells only an operator how the machine failed, since that may show its state.
func explainPanic(c caller, failure *daybook.PanicError) *problem {
	p := problemf(http.StatusInternalServerError, "the machine failed on an input, so the request was refused and nothing was applied").coded("panicked")
	if c.Operator {
		p.Detail += ": " + failure.Reason
		p.Panic = &panicked{Reason: failure.Reason, Stack: failure.Stack, File: failure.File, Repeat: failure.Repeat}
	}
	return p
}

// fail answers a request with an error.
func (s *Server) fail(w http.ResponseWriter, r *http.Request, c caller, err error) {
	p := *s.explain(c, err)
	if r.Method != http.MethodGet && s.inputRoutes[r.URL.Path] != nil {
		p.setOutcome(r)
	}
	h := w.Header()
	h.Set("Content-Type", problemType)
	switch p.Status {
	case http.StatusUnauthorized:
		h.Set("WWW-Authenticate", "Bearer")
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		if p.Retryable {
			h.Set("Retry-After", strconv.Itoa(max(p.retryAfter, 1)))
		}
	}
	if p.Code == codeNoMajority {
		h.Set("Connection", "close") // a balancer of connections can then choose another node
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
	text, err := encode(v)
	if err != nil {
		panic(err)
	}
	return text
}

func encode[T any](v T) (_ []byte, err error) {
	defer catchPanic(&err) // in a MarshalJSON
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err = encoder.Encode(v)
	return text.Bytes(), err
}
