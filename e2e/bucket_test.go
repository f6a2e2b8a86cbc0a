package e2e

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestBucket(t *testing.T) {
	w := startSeaweed(t)
	t.Run("AAPL", func(t *testing.T) { loadIntoBucket(t, w) })
	outlastOutage(t, w)
}

// loadIntoBucket keeps real order flow in the bucket, loses the folder, and gets it back.
func loadIntoBucket(t *testing.T, w *seaweed) {
	if os.Getenv("DAYBOOK_DATA") == "" {
		t.Skip("DAYBOOK_DATA does not name the folder with LOBSTER's AAPL message file")
	}
	files, err := filepath.Glob(filepath.Join(os.Getenv("DAYBOOK_DATA"), "AAPL_*.csv"))
	if err != nil || len(files) != 1 {
		t.Fatalf("want one AAPL file in DAYBOOK_DATA, got %q and %v", files, err)
	}
	load := []string{"load", files[0], "--segment-size", "256KiB", "--snapshot-every", "10000"}
	local := newJournal(t)
	local.run(load...)
	want := local.sound()

	for _, codec := range []string{"gzip", "packed"} {
		j := newJournal(t, w.env...)
		j.run(slices.Concat(load, w.flags(codec, "--codec", codec))...)
		s := j.status()
		if s.Input.Archive.Segments != 1 || s.Events.Archive.Segments != 0 || s.Input.Remote.Segments < 5 || s.Events.Remote.Segments < 5 {
			t.Fatalf("%s: of the archives, only the first of inputs should be local: %+v", codec, s)
		}
		if got := j.sound(); got != want {
			t.Fatalf("%s: the check gives %+v, and without a bucket %+v", codec, got, want)
		}
		t.Logf("%s: %d segments are remote, and the check gives %s", codec, s.Input.Remote.Segments+s.Events.Remote.Segments, want.SHA256)

		elsewhere := j
		elsewhere.dir, elsewhere.env = bucketURL(codec), append(slices.Clone(j.env), "DAYBOOK_S3_ENDPOINT="+w.url)
		if got := elsewhere.sound(); got != want {
			t.Fatalf("%s: the check of the bucket alone gives %+v, and of a folder %+v", codec, got, want)
		}

		restored, last := loseAndRestore(j, w, codec)
		if got := restored.sound(); last != want.Inputs || got != want {
			t.Fatalf("%s: the bucket had %d inputs, the restored journal has %+v, and the local one %+v", codec, last, got, want)
		}
	}
}

// loseAndRestore deletes a journal's folder. It returns what the bucket gives back, and
// the last input that the journal had said was there.
func loseAndRestore(j journal, w *seaweed, prefix string) (restored journal, last uint64) {
	j.t.Helper()
	last = bucketOf(j).InputSeq
	must(j.t, os.RemoveAll(j.dir))
	restored = newJournal(j.t, j.env...)
	out := j.run("restore", "--from", bucketURL(prefix), "--s3-endpoint", w.url, "--to", restored.dir)
	if !strings.Contains(out, "only on the lost disk") {
		j.t.Errorf("restore does not say what is lost:\n%s", out)
	}
	return restored, last
}

type bucketStatus struct {
	InputSeq uint64 `json:"input_seq"`
	Pending  struct{ Segments int }
}

func bucketOf(j journal) bucketStatus {
	j.t.Helper()
	return result[status](j, "status").Bucket
}

// outlastOutage kills the server under load, and starts it again.
func outlastOutage(t *testing.T, w *seaweed) {
	j, l := newJournal(t, w.env...), newLoad(t)
	s := j.serve(w.flags("served", "--segment-size", "1MiB", "--snapshot-every", "20000", "--keep-snapshots", "1")...)
	l.start(s)
	l.await("history to leave the disk", func() error {
		if n := s.status().Input.Remote.Segments; n < 3 {
			return fmt.Errorf("%d input segments are remote", n)
		}
		return nil
	})

	w.kill()
	l.awaitMore(100_000)
	l.await("archives to pile up", func() error {
		if n := bucketOf(j).Pending.Segments; n < 4 {
			return fmt.Errorf("%d are pending", n)
		}
		return nil
	})
	l.stop()
	check := j.start("check")
	if check.wait(1); !strings.Contains(check.stderr.String(), "unreachable") {
		t.Errorf("without its server, check says: %s", check.stderr.String())
	}
	j.run("verify", "--local")

	w.start()
	l.start(s)
	l.awaitMore(50_000)
	l.stop()
	s.await("the bucket to catch up", func() error {
		if s := s.status(); s.Input.Archivable+s.Events.Archivable > 0 || s.Input.Archive.Segments > 1 || s.Events.Archive.Segments > 0 {
			return fmt.Errorf("some segments have yet to leave the disk: %+v", s)
		}
		return nil
	})
	s.stop()
	l.wantJournaled(j)
	t.Logf("%d inputs outlasted the outage", j.sound().Inputs)
	wantNoSecret(t, j.dir, s.stderr.String())

	// The wrong key is refused by a server that really checks signatures.
	stranger := j
	stranger.env = append(slices.Clone(j.env), "AWS_SECRET_ACCESS_KEY=wrong")
	check = stranger.start("check")
	if check.wait(1); !strings.Contains(check.stderr.String(), "denies access") {
		t.Errorf("with the wrong key, check says: %s", check.stderr.String())
	}

	inputs := func(j journal, last uint64) (sum [sha256.Size]byte) {
		hash := sha256.New()
		j.cat(func(line []byte) { hash.Write(line) }, "input", "--from", "1", "--to", fmt.Sprint(last))
		return [sha256.Size]byte(hash.Sum(nil))
	}
	if s := j.status(); s.Bucket.InputSeq != s.Input.LastSeq {
		t.Errorf("after a clean stop the bucket has %d of %d inputs", s.Bucket.InputSeq, s.Input.LastSeq)
	}
	want := inputs(j, bucketOf(j).InputSeq)
	restored, last := loseAndRestore(j, w, "served")
	if got := restored.status().Input.LastSeq; got != last || inputs(restored, last) != want {
		t.Errorf("the restored journal's %d inputs are not the %d that the bucket had", got, last)
	}
}

func wantNoSecret(t *testing.T, dir, printed string) {
	t.Helper()
	if strings.Contains(printed, bucketSecret) {
		t.Error("the secret key was printed")
	}
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		if bytes.Contains(content, []byte(bucketSecret)) || bytes.Contains(content, []byte(bucketKeyID)) {
			t.Errorf("%s holds a key", path)
		}
		return err
	}))
}
