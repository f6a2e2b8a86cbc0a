// Package s3test is an S3 server on loopback that counts its requests, and misbehaves
// when it is told to.
package s3test

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"github.com/daybook/daybook/internal/tests/must"
)

// The server has one bucket, and does not check the keys.
const (
	Bucket = "history"
	KeyID  = "dummy-key-id"
	Secret = "dummy-secret-key"
	Token  = "dummy-session-token"
)

// Env returns the variables that give a client dummy keys and hide the user's own. A
// client that loses its endpoint goes to s, and never to Amazon.
func (s *Server) Env() map[string]string {
	return map[string]string{
		"AWS_ACCESS_KEY_ID": KeyID, "AWS_SECRET_ACCESS_KEY": Secret, "AWS_SESSION_TOKEN": Token,
		"AWS_ACCESS_KEY": "", "AWS_SECRET_KEY": "", "AWS_PROFILE": "", "AWS_CA_BUNDLE": "",
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
		"AWS_REGION": "", "AWS_DEFAULT_REGION": "", "AWS_ENDPOINT_URL": s.URL, "AWS_ENDPOINT_URL_S3": "",
		"AWS_DEFAULT_PROFILE": "", "AWS_ENDPOINT_URL_STS": "", "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "",
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_EC2_METADATA_SERVICE_ENDPOINT": s.URL, "AWS_WEB_IDENTITY_TOKEN_FILE": "",
		"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI": "", "AWS_CONTAINER_CREDENTIALS_FULL_URI": "",
		"DAYBOOK_S3_INSTANCE_ROLE": "",
	}
}

// A Fault handles a request in place of the sound server, to which it may pass it on.
type Fault func(w http.ResponseWriter, r *http.Request, sound http.Handler)

// A Server keeps its objects in memory. Of several conditional writes to one key, exactly
// one succeeds.
type Server struct {
	*httptest.Server
	Requests atomic.Int64

	objects *s3mem.Backend
	fault   atomic.Pointer[Fault]
}

// Start returns a server that the caller must close.
func Start() *Server {
	s := &Server{objects: s3mem.New()}
	must.Do(s.objects.CreateBucket(Bucket))
	sound := gofakes3.New(s.objects).Server()
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.Requests.Add(1)
		if fault := s.fault.Load(); fault != nil && *fault != nil {
			(*fault)(w, r, sound)
		} else {
			sound.ServeHTTP(w, r)
		}
	}))
	return s
}

// Close does not wait for requests that hang.
func (s *Server) Close() {
	s.CloseClientConnections()
	s.Server.Close()
}

// Set gives all further requests to fault, or with nil to the sound server.
func (s *Server) Set(fault Fault) { s.fault.Store(&fault) }

// Keys lists the bucket, in order.
func (s *Server) Keys() (keys []string) {
	list, err := s.objects.ListBucket(Bucket, nil, gofakes3.ListBucketPage{})
	must.Do(err)
	for _, object := range list.Contents {
		keys = append(keys, object.Key)
	}
	return keys
}

// Read returns an object that must exist.
func (s *Server) Read(key string) []byte {
	object, err := s.objects.GetObject(Bucket, key, nil)
	must.Do(err)
	content, err := io.ReadAll(object.Contents)
	must.Do(err)
	return content
}

// Write stores an object.
func (s *Server) Write(key string, content []byte) {
	meta := map[string]string{"Last-Modified": "Thu, 21 Jun 2012 13:30:00 GMT"}
	_, err := s.objects.PutObject(Bucket, key, meta, bytes.NewReader(content), int64(len(content)), nil)
	must.Do(err)
}

// Delete removes an object.
func (s *Server) Delete(key string) {
	_, err := s.objects.DeleteObject(Bucket, key)
	must.Do(err)
}

// Refuse answers with one of S3's errors.
func Refuse(status int, code string) Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.WriteHeader(status)
		fmt.Fprintf(w, "<Error><Code>%s</Code><Message>as the test asked</Message></Error>", code)
	}
}

// The refusals that are most often wanted.
var (
	Deny     = Refuse(http.StatusForbidden, "AccessDenied")
	Throttle = Refuse(http.StatusServiceUnavailable, "SlowDown")
)

// DenyDeletes is a policy that allows everything but s3:DeleteObject.
func DenyDeletes(w http.ResponseWriter, r *http.Request, sound http.Handler) {
	if r.Method == http.MethodDelete {
		Deny(w, r, sound)
	} else {
		sound.ServeHTTP(w, r)
	}
}

// ReadOnly is a reader's policy, which allows only getting and listing.
func ReadOnly(w http.ResponseWriter, r *http.Request, sound http.Handler) {
	if r.Method == http.MethodGet {
		sound.ServeHTTP(w, r)
	} else {
		Deny(w, r, sound)
	}
}

// IgnoreConditions accepts a conditional write and overwrites the object, as some servers do.
func IgnoreConditions(w http.ResponseWriter, r *http.Request, sound http.Handler) {
	r.Header.Del("If-None-Match")
	sound.ServeHTTP(w, r)
}

// RefuseConditions is a server that says that it has no conditional writes.
func RefuseConditions(w http.ResponseWriter, r *http.Request, sound http.Handler) {
	if r.Header.Get("If-None-Match") == "" {
		sound.ServeHTTP(w, r)
	} else {
		Refuse(http.StatusNotImplemented, "NotImplemented")(w, r, sound)
	}
}

// HangUp closes the connection without an answer.
func HangUp(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }

// Hang gives no answer for as long as the client waits.
func Hang(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
	_, _ = io.Copy(io.Discard, r.Body) // or the server would not see the client leave
	<-r.Context().Done()
}

// Cut closes the connection halfway through the body of an answer.
func Cut(w http.ResponseWriter, r *http.Request, sound http.Handler) {
	whole := httptest.NewRecorder()
	sound.ServeHTTP(whole, r)
	maps.Copy(w.Header(), whole.Header())
	w.Header().Set("Content-Length", strconv.Itoa(whole.Body.Len()))
	w.WriteHeader(whole.Code)
	_, _ = w.Write(whole.Body.Next(whole.Body.Len() / 2)) // the client may have left
	_ = http.NewResponseController(w).Flush()
	panic(http.ErrAbortHandler)
}

// Spoil acknowledges each upload, and stores what change makes of it.
func Spoil(change func(content []byte) []byte) Fault {
	return func(w http.ResponseWriter, r *http.Request, sound http.Handler) {
		if r.Method == http.MethodPut {
			content, err := io.ReadAll(r.Body)
			if err != nil {
				panic(http.ErrAbortHandler)
			}
			content = change(content)
			r.Body = io.NopCloser(bytes.NewReader(content))
			r.Header.Set("Content-Length", strconv.Itoa(len(content)))
			r.Header.Del("Content-Md5")
		}
		sound.ServeHTTP(w, r)
	}
}

// Once applies a fault to the first request of each method and URL, so that whoever
// tries again gets through.
func Once(fault Fault) Fault {
	var seen sync.Map
	return func(w http.ResponseWriter, r *http.Request, sound http.Handler) {
		if _, again := seen.LoadOrStore(r.Method+r.RequestURI, true); again {
			sound.ServeHTTP(w, r)
		} else {
			fault(w, r, sound)
		}
	}
}

// Times applies a fault to the first n requests.
func Times(n int64, fault Fault) Fault {
	var seen atomic.Int64
	return func(w http.ResponseWriter, r *http.Request, sound http.Handler) {
		if seen.Add(1) > n {
			sound.ServeHTTP(w, r)
		} else {
			fault(w, r, sound)
		}
	}
}
