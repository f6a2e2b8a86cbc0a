package s3_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/retry"
	"github.com/daybook/daybook/internal/s3test"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/s3"
)

var (
	echoDef = fixture.Echo.Define("echo")
	quiet   = slog.New(slog.DiscardHandler)
)

// nthInput takes a quarter of the smallest segment.
func nthInput(seq uint64) []byte {
	sum := sha256.Sum256(binary.AppendUvarint(nil, seq))
	return bytes.Repeat(sum[:], 30)
}

// A journal is closed, and has a server of its own.
type journal struct {
	t      *testing.T
	dir    string
	server *s3test.Server
	remote daybook.Remote
	inputs uint64
}

// newJournal has its history archived, and nothing uploaded.
func newJournal(t *testing.T, inputs uint64) *journal {
	j := &journal{t: t, dir: filepath.Join(t.TempDir(), "journal"), server: s3test.Start(), inputs: inputs}
	t.Cleanup(j.server.Close)
	j.remote = daybook.Remote{Location: daybook.Location{URL: bucketURL, Endpoint: j.server.URL}, Connect: s3.Connect, KeepLocal: new(int64(0))}
	w := j.open(daybook.Remote{})
	batch := make([]daybook.Input, inputs)
	for i := range batch {
		batch[i].Data = nthInput(uint64(i + 1))
	}
	_, err := w.SubmitBatch(t.Context(), batch)
	must.Succeed(t, errors.Join(err, w.Close()))
	_, err = daybook.Archive(t.Context(), j.dir, daybook.ArchiveOptions{})
	must.Succeed(t, err)
	return j
}

func (j *journal) open(remote daybook.Remote) *daybook.Journal {
	j.t.Helper()
	w, err := daybook.Open(j.t.Context(), j.dir, echoDef, daybook.Options{SegmentSize: 4 << 10, KeepSnapshots: 1, Remote: remote, Logger: quiet})
	must.Succeed(j.t, err)
	return w
}

// ctx waits out no failure, so a lasting one is given up after a few tries.
func (j *journal) ctx() context.Context { return retry.WithPatience(j.t.Context(), 0) }

func (j *journal) upload() error {
	_, err := daybook.Archive(j.ctx(), j.dir, daybook.ArchiveOptions{Remote: j.remote, Logger: quiet})
	return err
}

func (j *journal) reader() *daybook.Reader {
	j.t.Helper()
	r, err := daybook.OpenReader(j.dir, daybook.ReadOptions{Connect: s3.Connect})
	must.Succeed(j.t, err)
	return r
}

func (j *journal) status() daybook.Status {
	j.t.Helper()
	status, err := j.reader().Status(j.t.Context(), daybook.StatusOptions{Segments: true})
	must.Succeed(j.t, err)
	return status
}

// read fails the test if history is wrong, or ends early without an error.
func (j *journal) read() error {
	j.t.Helper()
	var seq uint64
	for event, err := range j.reader().Events(j.ctx(), 1) {
		if err != nil {
			return err
		}
		if seq++; event.Seq != seq || !bytes.Equal(event.Data, nthInput(seq)) {
			j.t.Fatalf("event %d is wrong", seq)
		}
	}
	if seq != j.inputs {
		j.t.Fatalf("history ends at event %d of %d", seq, j.inputs)
	}
	return nil
}

func (j *journal) archives() []string {
	j.t.Helper()
	paths, err := filepath.Glob(filepath.Join(j.dir, "archive", "*.log.*"))
	must.Succeed(j.t, err)
	return paths
}

func (j *journal) wantEvicted() {
	j.t.Helper()
	if s := j.status(); len(j.archives()) != 1 || s.Events.Remote.Segments == 0 || s.Bucket.Pending.Segments > 0 {
		j.t.Fatalf("only the first input segment should be left: %q, %+v", j.archives(), s.Bucket)
	}
}

// inParallel runs a test's cases side by side, since most of their time is pauses
// between tries.
func inParallel[T any](t *testing.T, cases map[string]T, run func(*testing.T, T)) {
	startServer(t)
	var running sync.WaitGroup
	for name, c := range cases {
		running.Go(func() { t.Run(name, func(t *testing.T) { run(t, c) }) })
	}
	running.Wait()
}

func TestShutdownDoesNotWaitForAnUploadThatHangs(t *testing.T) {
	startServer(t)
	j := newJournal(t, 20)
	hanging, hang := context.WithCancel(t.Context())
	j.server.Set(func(w http.ResponseWriter, r *http.Request, sound http.Handler) {
		if r.Method != http.MethodPut {
			sound.ServeHTTP(w, r)
			return
		}
		hang()
		s3test.Hang(w, r, sound)
	})
	w, before := j.open(j.remote), j.archives()
	<-hanging.Done()
	began := time.Now()
	j.inputs++
	_, err := w.Submit(t.Context(), nthInput(j.inputs))
	must.Succeed(t, errors.Join(err, w.Close()))
	if took := time.Since(began); took > 25*time.Second {
		t.Errorf("it took %v, which is long enough for the upload to time out", took)
	}
	if s := j.status(); s.Snapshots[0].InputSeq != j.inputs || !slices.Equal(j.archives(), before) {
		t.Fatalf("after the shutdown: %+v, %q", s.Snapshots, j.archives())
	}
	j.server.Set(nil)
	must.Succeed(t, j.upload())
	j.wantEvicted()
	must.Succeed(t, j.read())
}

func TestFailedUploadKeepsEveryArchive(t *testing.T) {
	inParallel(t, map[string]s3test.Fault{
		"empty object":   s3test.Spoil(func([]byte) []byte { return nil }),
		"short object":   s3test.Spoil(func(b []byte) []byte { return b[:len(b)-1] }),
		"long object":    s3test.Spoil(func(b []byte) []byte { return append(b, 0) }),
		"changed object": s3test.Spoil(func(b []byte) []byte { b[len(b)/2]++; return b }),
		"no object": func(w http.ResponseWriter, r *http.Request, sound http.Handler) {
			if _, _ = io.Copy(io.Discard, r.Body); r.Method != http.MethodPut {
				sound.ServeHTTP(w, r)
			}
		},
		"denied":    s3test.Deny,
		"throttled": s3test.Throttle,
		"hung up":   s3test.HangUp,
	}, func(t *testing.T, fault s3test.Fault) {
		j := newJournal(t, 20)
		before := j.archives()
		j.server.Set(fault)
		if err := j.upload(); !errors.Is(err, daybook.ErrBucket) || !slices.Equal(j.archives(), before) {
			t.Fatalf("got %v, and %d of %d archives are left", err, len(j.archives()), len(before))
		}
		if s := j.status().Bucket; s != nil && (s.InputSeq > 0 || s.Pending.Segments != len(before)) {
			t.Errorf("the status trusts the bucket: %+v", s)
		}
		if requests := j.server.Requests.Load(); requests > 40 {
			t.Errorf("it took %d requests to give up", requests)
		}
		j.server.Set(nil)
		must.Succeed(t, j.upload())
		j.wantEvicted()
		must.Succeed(t, j.read())
	})
}

func TestBucketThatFailsIsNeverTakenForLostHistory(t *testing.T) {
	inParallel(t, map[string]s3test.Fault{
		"denies access":    s3test.Deny,
		"is missing":       s3test.Refuse(http.StatusNotFound, "NoSuchBucket"),
		"is throttling":    s3test.Throttle,
		"not an S3 server": page(http.StatusNotFound),
		"unreachable":      s3test.HangUp,
	}, func(t *testing.T, fault s3test.Fault) {
		j := newJournal(t, 20)
		ctx := j.ctx()
		must.Succeed(t, j.upload())
		j.server.Set(fault)

		// A start asks the bucket, and goes on without an answer.
		must.Succeed(t, j.open(daybook.Remote{Connect: s3.Connect}).Close())
		requests := j.server.Requests.Load()
		report, err := j.reader().Verify(ctx, daybook.VerifyOptions{Local: true})
		if s := j.status(); err != nil || !report.OK || len(s.Problems) > 0 || j.server.Requests.Load() != requests {
			t.Fatalf("the status or a local verify needs the bucket: %v, %+v, %+v", err, report, s.Problems)
		}

		words := strings.ReplaceAll(path.Base(t.Name()), "_", " ")
		r, to := j.reader(), t.TempDir()
		var running sync.WaitGroup
		for name, call := range map[string]func() error{
			"read":    j.read,
			"check":   func() error { return errOf(r.Check(ctx, echoDef, daybook.CheckOptions{})) },
			"verify":  func() error { return errOf(r.Verify(ctx, daybook.VerifyOptions{})) },
			"backup":  func() error { return errOf(r.Backup(ctx, filepath.Join(to, "1"), daybook.BackupOptions{})) },
			"restore": func() error { return errOf(r.Restore(ctx, filepath.Join(to, "2"), echoDef, daybook.RestoreOptions{})) },
			"salvage": func() error {
				return errOf(daybook.RestoreFromBucket(ctx, j.remote, "", filepath.Join(to, "3"), echoDef, daybook.RestoreOptions{}))
			},
			"repair": func() error {
				return errOf(daybook.Repair(ctx, j.dir, echoDef, daybook.RepairOptions{Apply: true, Remote: daybook.Remote{Connect: s3.Connect}}))
			},
		} {
			running.Go(func() {
				err := call()
				if _, damaged := errors.AsType[*daybook.DamageError](err); damaged || !errors.Is(err, daybook.ErrBucket) || !strings.Contains(err.Error(), words) {
					t.Errorf("%s gives %v", name, err)
				}
			})
		}
		running.Wait()
		j.server.Set(nil)
		must.Succeed(t, j.read())
	})
}

func errOf[T any](_ T, err error) error { return err }

func TestPassingFaultsGoUnnoticed(t *testing.T) {
	inParallel(t, map[string]s3test.Fault{
		"throttled": s3test.Throttle,
		"failed":    s3test.Refuse(http.StatusInternalServerError, "InternalError"),
		"hung up":   s3test.HangUp,
		"cut":       s3test.Cut,
	}, func(t *testing.T, fault s3test.Fault) {
		j := newJournal(t, 13)
		j.server.Set(s3test.Once(fault))
		must.Succeed(t, j.upload())
		j.wantEvicted()
		j.server.Set(s3test.Once(fault))
		must.Succeed(t, j.read())
	})
}

func TestBadObjectIsDamage(t *testing.T) {
	inParallel(t, map[string]func(s *s3test.Server, key string){
		"deleted": (*s3test.Server).Delete,
		"emptied": func(s *s3test.Server, key string) { s.Write(key, nil) },
		"halved":  func(s *s3test.Server, key string) { b := s.Read(key); s.Write(key, b[:len(b)/2]) },
		"changed": func(s *s3test.Server, key string) { b := s.Read(key); b[len(b)/3]++; s.Write(key, b) },
		"swapped": func(s *s3test.Server, key string) { s.Write(key, s.Read(s.Keys()[0])) },
	}, func(t *testing.T, spoil func(*s3test.Server, string)) {
		j := newJournal(t, 20)
		must.Succeed(t, j.upload())
		file := j.status().Events.Segments[1].File
		spoil(j.server, "p/"+file)
		if damage, ok := errors.AsType[*daybook.DamageError](j.read()); !ok || damage.File != file {
			t.Fatalf("got %v, want damage in %s", j.read(), file)
		}
		report, err := daybook.Repair(t.Context(), j.dir, echoDef, daybook.RepairOptions{Apply: true, Remote: daybook.Remote{Connect: s3.Connect}})
		if err != nil || !report.OK {
			t.Fatalf("repair gives %+v and %v", report, err)
		}
		must.Succeed(t, j.read())
	})
}

func TestCatalogAndJournalComeBackFromALongListing(t *testing.T) {
	startServer(t)
	j := newJournal(t, 60)
	must.Succeed(t, j.upload())
	// Strangers' objects come first, so that the end of a page falls among each log's own.
	status := j.status()
	for i := range 995 {
		j.server.Write(fmt.Sprintf("p/%s/input/.%d", status.Journal, i), nil)
		j.server.Write(fmt.Sprintf("p/%s/events/.%d", status.Journal, i), nil)
	}

	must.Succeed(t, os.RemoveAll(filepath.Join(j.dir, "remote")))
	report, err := daybook.Repair(t.Context(), j.dir, echoDef, daybook.RepairOptions{Apply: true, Remote: j.remote})
	got := j.status()
	if err != nil || !report.OK || got.Bucket == nil || got.Bucket.Pending.Segments > 0 || got.Input.Remote != status.Input.Remote || got.Events.Remote != status.Events.Remote {
		t.Fatalf("repair gives %v and %+v, and the status %+v, want %+v", err, report.Problems, got, status)
	}
	must.Succeed(t, j.read())

	must.Succeed(t, os.RemoveAll(j.dir))
	restored, err := daybook.RestoreFromBucket(t.Context(), j.remote, "", j.dir, echoDef, daybook.RestoreOptions{})
	if err != nil || restored.Inputs != j.inputs {
		t.Fatalf("got %+v and %v, want %d inputs", restored, err, j.inputs)
	}
	must.Succeed(t, j.read())
}
