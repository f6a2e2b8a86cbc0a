package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/daybook/daybook"
)

// Errors of access, to match with [errors.Is].
var (
	// ErrUnauthorized means that the token is missing, unknown or revoked.
	ErrUnauthorized = errors.New("the token is not accepted")
	// ErrForbidden means that the token's owner may not do that.
	ErrForbidden = errors.New("not allowed")
)

// A StatusError is an error that the service, or a proxy before it, answered with. Where one
// applies, it also matches [ErrUnauthorized], [ErrForbidden], [daybook.ErrInvalid],
// [daybook.ErrTooLarge], [daybook.ErrKeyReused], [daybook.ErrUnknownKey], [daybook.ErrLowDisk],
// [daybook.ErrStopped], [daybook.ErrNoMajority], [daybook.ErrHashing], [*daybook.PrunedError],
// [*daybook.PausedError] or [*daybook.PanicError].
// A PanicError has no Input, and has its other fields only for an operator.
type StatusError struct {
	// Status is the HTTP status code.
	Status int
	// Detail is the service's own explanation.
	Detail string

	kind error
}

func (e *StatusError) Error() string {
	return fmt.Sprintf("%s (HTTP %d)", cmp.Or(e.Detail, http.StatusText(e.Status)), e.Status)
}

// Unwrap returns the error that the answer stands for, if there is one.
func (e *StatusError) Unwrap() error { return e.kind }

// An UnknownOutcomeError says that a call's inputs may or may not have been applied. To settle
// that, submit the same inputs with Key. It matches [daybook.ErrUnknownOutcome], and the
// context's error if that ended the call.
type UnknownOutcomeError struct {
	// Key is the call's idempotency key, whether the caller or the client chose it.
	Key string
	// Cause is what ended the call. It is not unwrapped, because a refusal of the last attempt
	// would then pass for a refusal of the whole call.
	Cause error
}

func (e *UnknownOutcomeError) Error() string {
	return fmt.Sprintf("%v, for the key %q: %v", daybook.ErrUnknownOutcome, e.Key, e.Cause)
}

// Is reports whether the error matches target, for [errors.Is].
func (e *UnknownOutcomeError) Is(target error) bool {
	if target == context.Canceled || target == context.DeadlineExceeded {
		return errors.Is(e.Cause, target)
	}
	return target == daybook.ErrUnknownOutcome
}

// maxProblemSize leaves room for the stack of a panic.
const maxProblemSize = 1 << 20

// A problem is the document that a service sends with an error.
type problem struct {
	Status  int    `json:"status"`
	Detail  string `json:"detail"`
	Code    string `json:"code"`
	Outcome string `json:"outcome"`
	// Retryable is nil if the answer is not from a Daybook service.
	Retryable *bool `json:"retryable"`
	Fork      *struct {
		LastShared uint64 `json:"last_shared_event"`
	} `json:"fork"`
	Start *struct {
		FirstInput uint64 `json:"first_input"`
		FirstEvent uint64 `json:"first_event"`
	} `json:"start"`
	Panic struct {
		Reason string `json:"reason"`
		Stack  string `json:"stack"`
		File   string `json:"file"`
		Repeat bool   `json:"repeat"`
	} `json:"panic"`
}

// refusal reads an answer whose status is not 200.
func refusal(resp *http.Response, from daybook.Checkpoint) *failure {
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxProblemSize))
	if err != nil {
		return broken(err)
	}
	var p problem
	if json.Unmarshal(body, &p) != nil || p.Retryable == nil {
		p = problem{Detail: fmt.Sprintf("the answer is not from a Daybook service: %.200q", body)}
		if to := resp.Header.Get("Location"); to != "" {
			p.Detail = fmt.Sprintf("the client follows no redirect, and was sent to %.200q", to)
		}
	}
	p.Status = resp.StatusCode
	return p.failure(retryAfter(resp.Header.Get("Retry-After")), from)
}

// failure judges a problem. from is where a stream was to resume, for the sake of a fork.
func (p problem) failure(wait time.Duration, from daybook.Checkpoint) *failure {
	if p.Fork != nil {
		return &failure{err: &daybook.ForkError{Checkpoint: from, LastShared: p.Fork.LastShared}}
	}
	f := &failure{err: &StatusError{Status: p.Status, Detail: p.Detail, kind: p.kind(wait)}, wait: wait}
	if p.Retryable != nil {
		f.retry = *p.Retryable
		f.unavailable = f.retry && p.Status/100 == 5
		f.elsewhere = slices.Contains([]string{"no_majority", "leader_lost", "starting", "stopping", "stopped"}, p.Code)
		// A 401 says "unknown" only because the server cannot see earlier attempts. The client can.
		f.notApplied = p.Outcome == "not_applied" || p.Outcome == "" && p.Status/100 == 4 || p.Status == http.StatusUnauthorized
		return f
	}
	// A proxy's 5xx or timeout may come after it has passed the request on.
	timedOut := p.Status == http.StatusRequestTimeout
	f.retry = timedOut || p.Status == http.StatusTooManyRequests || p.Status/100 == 5 && p.Status != http.StatusNotImplemented
	f.unavailable = f.retry && p.Status/100 == 5
	f.elsewhere = f.unavailable && wait == 0
	f.notApplied = p.Status/100 == 4 && !timedOut || p.Status/100 == 3 && p.Status != http.StatusSeeOther
	return f
}

var (
	errorsByCode = map[string]error{
		"key_reused": daybook.ErrKeyReused, "unknown_key": daybook.ErrUnknownKey,
		"low_disk": daybook.ErrLowDisk, "stopped": daybook.ErrStopped, "replaced": daybook.ErrReplaced, "no_majority": daybook.ErrNoMajority,
		"hashing": daybook.ErrHashing,
	}
	errorsByStatus = map[int]error{
		http.StatusBadRequest: daybook.ErrInvalid, http.StatusRequestEntityTooLarge: daybook.ErrTooLarge,
		http.StatusUnauthorized: ErrUnauthorized, http.StatusForbidden: ErrForbidden,
	}
)

func (p problem) kind(wait time.Duration) error {
	if p.Start != nil {
		return &daybook.PrunedError{Asked: "what was asked for", FirstInput: p.Start.FirstInput, FirstEvent: p.Start.FirstEvent}
	}
	switch p.Code {
	case "panicked":
		return &daybook.PanicError{Reason: p.Panic.Reason, Stack: p.Panic.Stack, File: p.Panic.File, Repeat: p.Panic.Repeat}
	case "paused":
		return &daybook.PausedError{Until: time.Now().Add(wait)}
	}
	return cmp.Or(errorsByCode[p.Code], errorsByStatus[p.Status])
}

// maxRetryAfter keeps one wrong header from stopping a follower for good.
const maxRetryAfter = time.Hour

// retryAfter reads the header of that name, which has seconds or a date.
func retryAfter(header string) time.Duration {
	var wait time.Duration
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		wait = time.Duration(seconds) * time.Second
	} else if date, err := http.ParseTime(header); err == nil {
		wait = time.Until(date)
	}
	return min(max(wait, 0), maxRetryAfter)
}
