package s3

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"strings"
	"syscall"

	"github.com/minio/minio-go/v7"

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

// explain puts what minio-go returned into words. action is what a policy calls the request.
func (b *bucket) explain(ctx context.Context, action, key string, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if _, ok := errors.AsType[credentialsError](err); ok {
		return failf(fs.ErrPermission, "needs credentials: %v", err)
	}

	answer, inS3Words := errors.AsType[minio.ErrorResponse](err)
	foreign, isForeign := errors.AsType[foreignAnswer](err)
	status, said := foreign.status, foreign.Error()
	if inS3Words {
		status, said = answer.StatusCode, fmt.Sprintf("%.300q", b.keys.redact(strings.TrimSuffix(answer.Code+": "+answer.Message, ": ")))
	} else if !isForeign {
		if wasCut(err) {
			return failf(daybook.ErrBucketBusy, "is unreachable: the connection was cut")
		}
		return failf(nil, "is unreachable: %s", b.keys.redact(networkCause(err)))
	}

	switch {
	case answer.Code == minio.NoSuchKey && action == actionGet:
		return failf(daybook.ErrNoObject, "has no object %s", key)
	case answer.Code == minio.NoSuchBucket:
		return failf(daybook.ErrBucketRefuses, "is missing: the server has none named %s", b.name)
	case answer.Code == "InvalidObjectState":
		return failf(daybook.ErrBucketRefuses, "has moved %s to cold storage, from which it must be restored first: %s", key, said)
	case status == http.StatusForbidden, status == http.StatusUnauthorized, strings.HasSuffix(answer.Code, "Token"):
		b.credentials.Expire() // their file may have been renewed
		return failf(fs.ErrPermission, "denies access to %s: %s", action, said)
	case status == http.StatusTooManyRequests, strings.HasPrefix(answer.Code, "SlowDown"):
		return failf(daybook.ErrBucketBusy, "is throttling requests: %s", said)
	case status >= http.StatusInternalServerError:
		return failf(daybook.ErrBucketBusy, "is unavailable: %s", said)
	case isForeign:
		return failf(nil, "is unreachable: what answers there is no S3 server (%s)", said)
	}
	return failf(daybook.ErrBucketRefuses, "refuses %s: %s", action, said)
}

// networkCause leaves out the request's URL, which is long and says nothing new.
func networkCause(err error) string {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	return err.Error()
}

// wasCut reports whether a server took the connection and then dropped it.
func wasCut(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) ||
		errors.Is(err, syscall.EPIPE) || strings.Contains(err.Error(), "Connection closed")
}
