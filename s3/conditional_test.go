package s3_test

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/s3test"
	"github.com/daybook/daybook/internal/tests/must"
)

func putNew(t *testing.T, b daybook.Bucket, key, content string) error {
	return b.(daybook.ConditionalBucket).PutNew(t.Context(), key, strings.NewReader(content), int64(len(content)))
}

func TestOneOfSeveralConditionalWritesWins(t *testing.T) {
	server := startServer(t)
	b := connect(t, bucketURL)
	for _, size := range []int{1, 300_000} { // a large body waits for the server's consent
		key := fmt.Sprint(size)
		content := func(writer int) string { return strings.Repeat(fmt.Sprint(writer), size) }
		var errs [8]error
		var writers sync.WaitGroup
		for i := range errs {
			writers.Go(func() { errs[i] = putNew(t, b, key, content(i)) })
		}
		writers.Wait()
		stored := string(server.Read("p/" + key))
		for i, err := range errs {
			won := stored == content(i)
			if won && err != nil || !won && !errors.Is(err, daybook.ErrObjectExists) {
				t.Errorf("the object has %.1s, and writer %d got %v", stored, i, err)
			}
		}
	}
}

func TestFailuresOfAConditionalWriteAreToldApart(t *testing.T) {
	server := startServer(t)
	b := connect(t, bucketURL)
	for _, test := range []struct {
		fault s3test.Fault
		want  error
	}{
		{s3test.Refuse(http.StatusConflict, "ConditionalRequestConflict"), daybook.ErrBucketBusy},
		{s3test.RefuseConditions, errors.ErrUnsupported},
		{s3test.ReadOnly, fs.ErrPermission},
		{s3test.HangUp, daybook.ErrBucketBusy},
	} {
		server.Set(test.fault)
		if err := putNew(t, b, "k", "content"); !errors.Is(err, test.want) || errors.Is(err, daybook.ErrObjectExists) {
			t.Errorf("want %v, got %v", test.want, err)
		}
	}

	server.Set(s3test.RefuseConditions)
	must.Succeed(t, put(t.Context(), b, "k", []byte("a plain write has no condition")))
	server.Set(s3test.IgnoreConditions)
	must.Succeed(t, putNew(t, b, "k", "overwritten"))
}

func TestDeleteSucceedsOnceTheObjectIsGone(t *testing.T) {
	server := startServer(t)
	server.Write("p/k", []byte("content"))
	b := connect(t, bucketURL).(daybook.DeletingBucket)

	server.Set(s3test.DenyDeletes)
	err := b.Delete(t.Context(), "k")
	wantError(t, err, "denies access to s3:DeleteObject")
	if !errors.Is(err, fs.ErrPermission) {
		t.Errorf("%v is not a denial", err)
	}
	server.Set(s3test.Refuse(http.StatusNotFound, "NoSuchBucket"))
	wantError(t, b.Delete(t.Context(), "k"), "is missing")

	for _, fault := range []s3test.Fault{nil, nil, s3test.Refuse(http.StatusNotFound, "NoSuchKey")} {
		server.Set(fault)
		must.Succeed(t, b.Delete(t.Context(), "k"))
	}
	if keys := server.Keys(); len(keys) > 0 {
		t.Errorf("the bucket still has %q", keys)
	}
}
