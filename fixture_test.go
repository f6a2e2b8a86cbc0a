package daybook_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"io/fs"
	"iter"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	. "github.com/daybook/daybook"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// The files that say what a folder is for.
const primaryMarker, backupMarker = "ROLE.primary", "ROLE.backup"

const (
	// pollEvery is how often a writer looks for background work that has fallen due.
	pollEvery = 500 * time.Millisecond
	// closeGrace is how long Close waits for an upload that ignores its context.
	closeGrace = time.Second
)

var le = binary.LittleEndian

func isDamage(err error) bool {
	_, ok := errors.AsType[*DamageError](err)
	return ok
}

// A chain is the tests' machine. Its state is a hash of every input so far and each
// event shows it, so one lost, repeated or reordered input changes all later events.
//
// An input gives as many events as its first byte says, modulo 4. "echo" gives the
// whole input back, and "panic" panics.
type chain struct{ hash uint64 }

var chainDef = Definition{
	Name: "chain", Version: "1",
	New: func([]byte) (Machine, error) { return new(chain), nil },
	Validate: func(input []byte) error {
		if string(input) == "invalid" {
			return errors.New("not that one")
		}
		return nil
	},
}

func (c *chain) Apply(in Input, emit func([]byte)) {
	h := fnv.New64a()
	h.Write(binary.LittleEndian.AppendUint64(nil, c.hash))
	h.Write(in.Data)
	c.hash = h.Sum64()
	switch {
	case string(in.Data) == "panic":
		panic("told to")
	case bytes.HasPrefix(in.Data, []byte("echo")):
		emit(in.Data)
	case len(in.Data) > 0:
		for i := range in.Data[0] % 4 {
			emit(fmt.Appendf(nil, "%d.%d %016x", in.Seq, i, c.hash))
		}
	}
}

func (c *chain) Snapshot() (io.WriterTo, error) {
	return bytes.NewReader(binary.LittleEndian.AppendUint64(nil, c.hash)), nil
}

func (c *chain) Restore(r io.Reader) error { return binary.Read(r, binary.LittleEndian, &c.hash) }

// nthInput is the input that tests submit as seq n. It gives n%4 events.
func nthInput(n uint64) []byte {
	return fmt.Appendf(nil, "%d input %06d %s", n%4, n, strings.Repeat("x", int(n%60)))
}

// eventsThrough counts the events of the first n of those inputs.
func eventsThrough(n uint64) uint64 { return n/4*6 + n%4*(n%4+1)/2 }

// smallOptions make many segments, and leave snapshots and archiving to the test.
func smallOptions() Options {
	return Options{SegmentSize: 4 << 10, SnapshotEvery: -1, NoArchive: true, Logger: slog.New(slog.DiscardHandler)}
}

// must fails the test, by a panic that names the line, unless err is nil.
func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func wantError(t *testing.T, err, target error, words ...string) {
	t.Helper()
	if err == nil || target != nil && !errors.Is(err, target) {
		t.Fatalf("got the error %v, want %v", err, target)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Fatalf("the error %q does not say %q", err, word)
		}
	}
}

func wantDamage(t *testing.T, err error, words ...string) {
	t.Helper()
	if _, ok := errors.AsType[*DamageError](err); !ok {
		t.Fatalf("got the error %v, want damage", err)
	}
	wantError(t, err, nil, words...)
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

// openChain opens a journal that is closed when the test ends, if not sooner.
func openChain(t *testing.T, dir string, opts Options) *Journal {
	t.Helper()
	j := must(Open(t.Context(), dir, chainDef, opts))
	t.Cleanup(func() { j.Close() })
	return j
}

// submitThrough submits nthInput for each seq up to last, a few to a batch.
func submitThrough(j *Journal, last uint64) {
	ctx := context.Background()
	for next := j.Durable().Input + 1; next <= last; {
		var batch []Input
		for ; next <= last && len(batch) < 7; next++ {
			batch = append(batch, Input{Data: nthInput(next)})
		}
		must(j.SubmitBatch(ctx, batch))
	}
}

// history makes a closed journal with a snapshot after each of the given inputs.
func history(t *testing.T, opts Options, snapshots ...uint64) string {
	t.Helper()
	dir := t.TempDir()
	j := openChain(t, dir, opts)
	for _, at := range snapshots {
		submitThrough(j, at)
		must(j.Snapshot(t.Context()))
	}
	check(j.Close())
	return dir
}

// cloneDir copies a folder. Taken of an idle open journal, the copy is what killing
// the writer would leave.
func cloneDir(t *testing.T, dir string) string {
	t.Helper()
	clone := t.TempDir()
	check(os.CopyFS(clone, os.DirFS(dir)))
	return clone
}

// contents maps each file under dir to its bytes.
func contents(dir string) map[string]string {
	files := map[string]string{}
	check(fs.WalkDir(os.DirFS(dir), ".", func(name string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			files[name] = string(must(os.ReadFile(filepath.Join(dir, name))))
		}
		return err
	}))
	return files
}

func glob(dir, pattern string) []string { return must(filepath.Glob(filepath.Join(dir, pattern))) }

func flipBit(path string, offset int) {
	b := must(os.ReadFile(path))
	b[(offset+len(b))%len(b)] ^= 0x10
	check(os.WriteFile(path, b, 0o600))
}

func readerOf(dir string) *Reader { return must(OpenReader(dir, ReadOptions{})) }

func statusOf(r *Reader) Status {
	return must(r.Status(context.Background(), StatusOptions{Segments: true}))
}

// collect gathers records as text, up to the first error.
func collect[T Input | Event](records iter.Seq2[T, error]) (lines []string, _ error) {
	for record, err := range records {
		if err != nil {
			return lines, err
		}
		lines = append(lines, lineOf(record))
	}
	return lines, nil
}

// lineOf avoids fmt, which would take most of the time of the tests that read most.
func lineOf[T Input | Event](record T) string {
	var e Event
	switch r := any(record).(type) {
	case Input:
		e = Event{Seq: r.Seq, Time: r.Time, Data: r.Data}
	case Event:
		e = r
	}
	line := make([]byte, 0, 128)
	for _, n := range []int64{int64(e.Seq), int64(e.Input), e.Time.UnixNano()} {
		line = append(strconv.AppendInt(line, n, 10), ' ')
	}
	return string(append(append(strconv.AppendBool(line, e.Last), ' '), e.Data...))
}

// wantWhole checks that a journal holds exactly nthInput up to last, verifies, and
// passes the replay check.
func wantWhole(t *testing.T, r *Reader, last uint64) CheckReport {
	t.Helper()
	var n uint64
	for in, err := range r.Inputs(t.Context(), 1) {
		if n++; err != nil || in.Seq != n || !bytes.Equal(in.Data, nthInput(n)) {
			t.Fatalf("input %d is %d %q, %v", n, in.Seq, in.Data, err)
		}
	}
	wantEqual(t, "the last input", n, last)
	if v := must(r.Verify(t.Context(), VerifyOptions{})); !v.OK {
		t.Fatalf("verify found %v", v.Problems)
	}
	report := must(r.Check(t.Context(), chainDef, CheckOptions{}))
	wantEqual(t, "the inputs checked", report.Inputs, last)
	wantEqual(t, "the events checked", report.Events, eventsThrough(last))
	return report
}

// eventually waits for a condition that background work brings about.
func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// A logBook keeps what a journal logs.
type logBook struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBook) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBook) has(words string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Contains(b.text.String(), words)
}

func (b *logBook) logger() *slog.Logger { return slog.New(slog.NewTextHandler(b, nil)) }

func writeFile(dir, name, content string) {
	path := filepath.Join(dir, name)
	check(os.MkdirAll(filepath.Dir(path), 0o700))
	check(os.WriteFile(path, []byte(content), 0o600))
}
