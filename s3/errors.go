package s3

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"syscall"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/daybook/daybook"
)

// A failure does not wrap its cause. A caller could take a connection's EOF or broken
// pipe, or a missing file of credentials, for one of its own.
type failure struct {
	text string
	// kind is one of the errors that [daybook.Bucket] names, or nil.
	kind error
}

func (f *failure) Error() string { return f.text }

func (f *failure) Unwrap() error { return f.kind }

// failf does not name the bucket or the request, since the journal does.
func failf(kind error, format string, args ...any) error {
	return &failure{"the bucket " + fmt.Sprintf(format, args...), kind}
}

// explain puts what the SDK returned into words. action is what a policy calls the request.
func (b *bucket) explain(ctx context.Context, action, key string, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if lack, ok := errors.AsType[credentialsError](err); ok {
		return failf(b.keys.kindOf(lack.error), "needs credentials: %s", b.keys.redact(lack.Error()))
	}

	answer, answered := errors.AsType[refusal](err)
	status, said := answer.status, answer.Error()
	if answer.Code != "" {
		said = fmt.Sprintf("%.300q", b.keys.redact(strings.TrimSuffix(answer.Code+": "+answer.Message, ": ")))
	}
	switch {
	case !answered && wasCut(err):
		return failf(daybook.ErrBucketBusy, "is unreachable: the connection was cut")
	case !answered:
		return failf(nil, "is unreachable: %s", b.keys.redact(networkCause(err).Error()))
	case answer.Code == "NoSuchKey" && action == actionGet:
		return failf(daybook.ErrNoObject, "has no object %s", key)
	case answer.Code == "NoSuchBucket":
		return failf(daybook.ErrBucketRefuses, "is missing: the server has none named %s", b.name)
	case answer.Code == "InvalidObjectState":
		return failf(daybook.ErrBucketRefuses, "has moved %s to cold storage, from which it must be restored first: %s", key, said)
	case status == http.StatusForbidden, status == http.StatusUnauthorized, strings.HasSuffix(answer.Code, "Token"):
		b.credentials.Invalidate() // their file may have been renewed
		return failf(fs.ErrPermission, "denies access to %s: %s", action, said)
	case status == http.StatusTooManyRequests, strings.HasPrefix(answer.Code, "SlowDown"), strings.Contains(answer.Code, "Throttl"):
		return failf(daybook.ErrBucketBusy, "is throttling requests: %s", said)
	case status == http.StatusNotImplemented:
	// This server will never do it, unlike one with any other status from 500 on.
	case status >= http.StatusInternalServerError, status == http.StatusRequestTimeout, answer.Code == "RequestTimeout":
		return failf(daybook.ErrBucketBusy, "is unavailable: %s", said)
	case answer.Code == "":
		return failf(nil, "is unreachable: what answers there is not an S3 server (%s)", said)
	}
	return failf(daybook.ErrBucketRefuses, "refuses %s: %s", action, said)
}

// explainConditional is explain for a write with If-None-Match, which has answers of its own.
func (b *bucket) explainConditional(ctx context.Context, key string, err error) error {
	answer, _ := errors.AsType[refusal](err)
	switch {
	case answer.status == http.StatusPreconditionFailed:
		return failf(daybook.ErrObjectExists, "already has an object %s", key)
	case answer.Code == "ConditionalRequestConflict":
		// The other request may yet fail, so only another attempt can tell who has the key.
		return failf(daybook.ErrBucketBusy, "is handling another request for %s", key)
	case answer.status == http.StatusNotImplemented, answer.Code == "NotImplemented":
		return failf(errors.ErrUnsupported, "does not support conditional writes (If-None-Match)")
	}
	return b.explain(ctx, actionPut, key, err)
}

// kindOf judges a failure to get credentials. It counts as a denial, unless their service
// is busy, or has given some before and now cannot be reached.
func (k *keyring) kindOf(err error) error {
	if resp, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		api, named := errors.AsType[smithy.APIError](err)
		status := resp.HTTPStatusCode()
		if status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || named && strings.HasPrefix(api.ErrorCode(), "Throttl") {
			return daybook.ErrBucketBusy
		}
	}
	if _, unsent := errors.AsType[*smithyhttp.RequestSendError](err); unsent && k.last.Load() != nil {
		return nil
	}
	return fs.ErrPermission
}

// networkCause leaves out the SDK's account of the request, which says nothing new.
func networkCause(err error) error {
	if wrapped, ok := errors.AsType[*smithyhttp.RequestSendError](err); ok {
		return wrapped.Err
	}
	return err
}

// wasCut reports whether a server took the connection and then dropped it.
func wasCut(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) ||
		errors.Is(err, syscall.EPIPE) || strings.Contains(err.Error(), "server closed idle connection")
}
