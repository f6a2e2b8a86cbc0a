package s3_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/s3test"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/s3"
)

const bucketURL = "s3://" + s3test.Bucket + "/p"

// startServer also points the AWS variables at the server.
func startServer(t *testing.T) *s3test.Server {
	server := s3test.Start()
	t.Cleanup(server.Close)
	for name, value := range server.Env() {
		t.Setenv(name, value)
	}
	return server
}

func connect(t *testing.T, url string) daybook.Bucket {
	t.Helper()
	b, err := s3.Connect(daybook.Location{URL: url})
	must.Succeed(t, err)
	return b
}

func get(ctx context.Context, b daybook.Bucket, key string, offset, length int64) ([]byte, error) {
	body, err := b.Get(ctx, key, offset, length)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}

func put(ctx context.Context, b daybook.Bucket, key string, content []byte) error {
	return b.Put(ctx, key, bytes.NewReader(content), int64(len(content)))
}

func list(ctx context.Context, b daybook.Bucket, prefix string) (found []string, err error) {
	err = b.List(ctx, prefix, func(key string, size int64) { found = append(found, fmt.Sprint(key, " ", size)) })
	return found, err
}

func wantError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("want an error with %q, got %v", words, err)
	}
	for _, secret := range []string{s3test.Secret, s3test.Token} {
		if strings.Contains(err.Error(), secret) {
			t.Errorf("the error gives a secret away: %v", err)
		}
	}
}

func TestEachRangeIsOneRequest(t *testing.T) {
	server := startServer(t)
	b := connect(t, "s3://"+s3test.Bucket+"/a b/é+%2F#&/")
	must.Succeed(t, put(t.Context(), b, "j/k", []byte("0123456789")))
	if keys := server.Keys(); !slices.Equal(keys, []string{"a b/é+%2F#&/j/k"}) {
		t.Fatalf("the bucket has %q", keys)
	}
	for _, test := range []struct {
		offset, length int64
		want           string
	}{
		{0, 1, "0"}, {0, 10, "0123456789"}, {3, 4, "3456"}, {9, 1, "9"}, {7, 1 << 62, "789"}, {10, 5, ""}, {99, 5, ""},
	} {
		before := server.Requests.Load()
		got, err := get(t.Context(), b, "j/k", test.offset, test.length)
		if requests := server.Requests.Load() - before; err != nil || string(got) != test.want || requests != 1 {
			t.Errorf("%+v: got %q and %v in %d requests", test, got, err, requests)
		}
	}
	if _, err := get(t.Context(), b, "j/other", 0, 1); !errors.Is(err, daybook.ErrNoObject) {
		t.Errorf("a missing key gives %v", err)
	}
}

func TestServerThatIgnoresRangesIsNotBelieved(t *testing.T) {
	server := startServer(t)
	server.Write("p/k", []byte("0123456789"))
	server.Set(func(w http.ResponseWriter, r *http.Request, sound http.Handler) {
		r.Header.Del("Range")
		sound.ServeHTTP(w, r)
	})
	b := connect(t, bucketURL)
	if got, err := get(t.Context(), b, "k", 0, 4); err != nil || string(got) != "0123" {
		t.Errorf("the start: got %q and %v", got, err)
	}
	_, err := get(t.Context(), b, "k", 3, 4)
	wantError(t, err, "does not answer with the range")
}

func TestListingHasEveryPageAndOnlyItsPrefix(t *testing.T) {
	server := startServer(t)
	var want []string
	for i := range 2100 {
		server.Write(fmt.Sprintf("p/j/%04d", i), make([]byte, i%7))
		want = append(want, fmt.Sprintf("j/%04d %d", i, i%7))
	}
	server.Write("p2/j/0", nil)
	server.Write("p/k/0", nil)
	b := connect(t, bucketURL)
	got, err := list(t.Context(), b, "j/")
	if requests := server.Requests.Load(); err != nil || !slices.Equal(got, want) || requests != 3 {
		t.Fatalf("got %d of %d objects and %v, in %d requests", len(got), len(want), err, requests)
	}

	// Neither a cancellation nor a failure between two pages may pass for the end.
	ctx, cancel := context.WithCancel(t.Context())
	if err := b.List(ctx, "j/", func(string, int64) { cancel() }); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled listing gives %v", err)
	}
	wantError(t, b.List(t.Context(), "j/", func(string, int64) { server.Set(s3test.Cut) }), "unreachable")
}

func page(status int) s3test.Fault {
	return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		w.WriteHeader(status)
		fmt.Fprintf(w, "<html><body>%s</body></html>", r.Header)
	}
}

func TestEachFailureIsNamedAndCostsOneRequest(t *testing.T) {
	server := startServer(t)
	server.Write("p/k", []byte("content"))
	echo := func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(w, "<Error><Code>Odd</Code><Message>\n%s</Message></Error>", r.Header.Get("X-Amz-Security-Token"))
	}
	for _, test := range []struct {
		fault  s3test.Fault
		words  string
		denied bool
	}{
		{s3test.Deny, "denies access to s3:", true},
		{s3test.Refuse(400, "ExpiredToken"), "denies access", true},
		{page(403), "denies access", true},
		{s3test.Refuse(404, "NoSuchBucket"), "is missing", false},
		{s3test.Refuse(403, "InvalidObjectState"), "cold storage", false},
		{s3test.Throttle, "is throttling", false},
		{page(429), "is throttling", false},
		{s3test.Refuse(500, "InternalError"), "is unavailable", false},
		{page(502), "is unavailable", false},
		{page(404), "not an S3 server", false},
		{page(302), "not an S3 server", false},
		{s3test.HangUp, "is unreachable: the connection was cut", false},
		{echo, `"Odd: \n[secret]"`, false},
	} {
		server.Set(test.fault)
		b, before := connect(t, bucketURL), server.Requests.Load()
		_, errGet := get(t.Context(), b, "k", 0, 7)
		_, errList := list(t.Context(), b, "")
		for _, err := range []error{errGet, errList, put(t.Context(), b, "k", []byte("content"))} {
			wantError(t, err, test.words)
			if errors.Is(err, daybook.ErrNoObject) || errors.Is(err, io.EOF) || errors.Is(err, fs.ErrPermission) != test.denied {
				t.Errorf("%q matches the wrong errors", err)
			}
		}
		if requests := server.Requests.Load() - before; requests != 3 {
			t.Errorf("%s: three calls made %d requests", test.words, requests)
		}
	}

	b := connect(t, bucketURL)
	server.Set(page(200))
	_, err := list(t.Context(), b, "")
	wantError(t, err, "not an S3 server")
	server.Set(s3test.Cut)
	_, err = get(t.Context(), b, "k", 0, 7)
	wantError(t, err, "the connection was cut")
	server.Set(s3test.Deny)
	wantError(t, put(t.Context(), b, "large", make([]byte, 8<<20)), "denies access")
	server.Close()
	_, err = get(t.Context(), b, "k", 0, 7)
	wantError(t, err, "is unreachable")
}

func TestCancellingEndsARequestThatHangs(t *testing.T) {
	server, errStalled := startServer(t), errors.New("stalled")
	b := connect(t, bucketURL)
	for _, call := range []func(context.Context) error{
		func(ctx context.Context) error { return put(ctx, b, "k", []byte("content")) },
		func(ctx context.Context) error { _, err := get(ctx, b, "k", 0, 1); return err },
		func(ctx context.Context) error { _, err := list(ctx, b, ""); return err },
	} {
		ctx, cancel := context.WithCancelCause(t.Context())
		server.Set(func(w http.ResponseWriter, r *http.Request, sound http.Handler) {
			cancel(errStalled)
			s3test.Hang(w, r, sound)
		})
		if err := call(ctx); !errors.Is(err, errStalled) {
			t.Errorf("got %v", err)
		}
	}
}

func TestUploadIsCheckedOnArrival(t *testing.T) {
	server := startServer(t)
	server.Set(func(w http.ResponseWriter, r *http.Request, sound http.Handler) {
		r.Body = io.NopCloser(strings.NewReader("changed"))
		sound.ServeHTTP(w, r)
	})
	wantError(t, put(t.Context(), connect(t, bucketURL), "k", []byte("content")), "BadDigest")
}

func TestBadSourceIsNoFaultOfTheBucket(t *testing.T) {
	server, errDisk := startServer(t), errors.New("bad disk")
	b := connect(t, bucketURL)
	bad := struct {
		io.Reader
		io.Seeker
	}{iotest.ErrReader(errDisk), strings.NewReader("")}
	if err := b.Put(t.Context(), "k", bad, 7); !errors.Is(err, errDisk) {
		t.Errorf("got %v", err)
	}
	wantError(t, b.Put(t.Context(), "k", strings.NewReader("short"), 7), "2 bytes short")
	wantError(t, b.Put(t.Context(), "k", bad, 5<<30+1), "may have 5 GiB")
	if requests := server.Requests.Load(); requests != 0 {
		t.Errorf("it made %d requests", requests)
	}
}

// zeros is a file of any length that takes no memory.
type zeros struct{}

func (zeros) ReadAt(p []byte, _ int64) (int, error) {
	clear(p)
	return len(p), nil
}

func TestLargeObjectsStream(t *testing.T) {
	const size = 96 << 20
	server := startServer(t)
	var received atomic.Int64
	server.Set(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		n, _ := io.Copy(io.Discard, r.Body)
		if received.Add(n); r.Method == http.MethodGet {
			w.Header().Set("Last-Modified", "Thu, 21 Jun 2012 13:30:00 GMT")
			w.Header().Set("Content-Length", fmt.Sprint(size))
			_, _ = io.Copy(w, io.NewSectionReader(zeros{}, 0, size))
		}
	})
	b := connect(t, bucketURL)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	must.Succeed(t, b.Put(t.Context(), "k", io.NewSectionReader(zeros{}, 0, size), size))
	body, err := b.Get(t.Context(), "k", 0, size)
	must.Succeed(t, err)
	defer body.Close()
	read, err := io.Copy(io.Discard, body)
	must.Succeed(t, err)
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; received.Load() != size || read != size || allocated > 4<<20 {
		t.Errorf("sent %d bytes and read %d, and allocated %d", received.Load(), read, allocated)
	}
}

func TestRegionFollowsTheServer(t *testing.T) {
	server := startServer(t)
	server.Set(func(w http.ResponseWriter, r *http.Request, sound http.Handler) {
		if strings.Contains(r.Header.Get("Authorization"), "/eu-north-1/") {
			sound.ServeHTTP(w, r)
			return
		}
		w.Header().Set("X-Amz-Bucket-Region", "eu-north-1")
		s3test.Refuse(http.StatusMovedPermanently, "PermanentRedirect")(w, r, sound)
	})
	for region, want := range map[string]int64{"": 3, "eu-north-1": 2} {
		t.Setenv("AWS_REGION", region)
		b, before := connect(t, bucketURL), server.Requests.Load()
		must.Succeed(t, put(t.Context(), b, "k", []byte("content")))
		got, err := get(t.Context(), b, "k", 0, 7)
		if requests := server.Requests.Load() - before; err != nil || string(got) != "content" || requests != want {
			t.Errorf("from %q: got %q and %v in %d requests", region, got, err, requests)
		}
	}
}
