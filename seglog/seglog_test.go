package seglog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/tests/must"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func small() Options { return Options{SegmentSize: 4 << 10, Logger: slog.New(slog.DiscardHandler)} }

func open(t *testing.T, dir string, opts Options) *Log {
	l := must.Get(Open(dir, opts))
	t.Cleanup(func() { l.Close() })
	return l
}

func nth(seq uint64) []byte { return bytes.Repeat(fmt.Appendf(nil, "%07d ", seq), int(seq*37%150)) }

func appendThrough(l *Log, last uint64) {
	for seq := l.LastSeq() + 1; seq <= last; seq++ {
		must.Get(l.Append(nth(seq)))
	}
}

func wantRecords(t *testing.T, l *Log, from, last uint64) {
	t.Helper()
	for r, err := range l.Records(t.Context(), from) {
		if err != nil || r.Seq != from || !bytes.Equal(r.Data, nth(from)) {
			t.Fatalf("in the place of record %d stands %d, %v", from, r.Seq, err)
		}
		from++
	}
	if from != last+1 || l.LastSeq() != last {
		t.Fatalf("the records end at %d and LastSeq is %d, want %d", from-1, l.LastSeq(), last)
	}
}

func TestRecordsOutliveArchivingAndReopening(t *testing.T) {
	for _, c := range codec.All {
		dir, opts := filepath.Join(t.TempDir(), "new", "log"), small()
		opts.Codec = c.Name
		l := open(t, dir, opts)
		wantRecords(t, l, 1, 0)
		appendThrough(l, 50)
		left := must.Get(l.Archive(t.Context(), 30))
		next := uint64(1)
		for _, s := range must.Get(l.Segments(t.Context())) {
			if s.FirstSeq != next || s.Archived != (s.LastSeq <= 30) || s.Archived != strings.HasSuffix(s.File, c.Ext) {
				t.Fatalf("after seq %d comes %+v", next-1, s)
			}
			if next = s.LastSeq + 1; s.Archived {
				left--
			}
		}
		if next != 51 || left != 0 {
			t.Fatalf("the segments end before %d, and the count of archived ones is off by %d", next, left)
		}
		must.Do(l.Close())

		l = open(t, dir, Options{SegmentSize: 8 << 10})
		appendThrough(l, 60)
		for from := range uint64(61) {
			wantRecords(t, l, from+1, 60)
		}
		must.Do(l.Verify(t.Context()))
	}
}

func TestConcurrentAppendsReachAFollowerOnceAndInOrderBesideTheArchiver(t *testing.T) {
	const writers, each = 8, 20
	l := open(t, t.TempDir(), small())
	var mu sync.Mutex
	acknowledged, followed := map[uint64]string{}, []string{""}
	var writing, following sync.WaitGroup
	following.Go(func() {
		for r, err := range l.Follow(t.Context(), 0) {
			if err == nil && r.Seq == uint64(len(followed)) {
				followed = append(followed, string(r.Data))
			} else if !errors.Is(err, ErrClosed) {
				t.Errorf("the follower got record %d, %v", r.Seq, err)
			}
		}
	})
	for w := range writers {
		writing.Go(func() {
			for i := range each {
				a, b := fmt.Sprintf("%d %200d a", w, i), fmt.Sprintf("%d %d b", w, i)
				last := must.Get(l.Append([]byte(a), []byte(b)))
				mu.Lock()
				acknowledged[last-1], acknowledged[last] = a, b
				mu.Unlock()
				if w == 0 {
					must.Get(l.Archive(t.Context(), last))
					must.Do(l.Verify(t.Context()))
				}
			}
		})
	}
	writing.Wait()
	must.Do(l.Close())
	following.Wait()
	for seq := uint64(1); seq <= 2*writers*each; seq++ {
		if seq >= uint64(len(followed)) || followed[seq] != acknowledged[seq] {
			t.Fatalf("the follower has %d records, and not the one acknowledged as %d", len(followed)-1, seq)
		}
	}
}

func TestFollowerEndsWithItsContext(t *testing.T) {
	l := open(t, t.TempDir(), small())
	appendThrough(l, 1)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var last error
	for _, last = range l.Follow(ctx, 1) {
		cancel()
	}
	must.Fail(t, last, context.Canceled)
}

func TestOversizedRecordRefusesItsWholeCall(t *testing.T) {
	opts := small()
	opts.MaxRecordSize = 10_000
	l := open(t, t.TempDir(), opts)
	_, err := l.Append(nil, make([]byte, 10_001))
	must.Fail(t, err, ErrTooLarge)
	if last := must.Get(l.Append(nil, make([]byte, 10_000))); last != 2 || must.Get(l.Append()) != 2 {
		t.Fatalf("the last seq is %d", last)
	}
}

func TestOpenRefusesBadOptionsAndForeignFoldersAndLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	for _, opts := range []Options{{SegmentSize: 100}, {SegmentSize: 5 << 30}, {MaxRecordSize: -1}, {Codec: "zip"}} {
		if _, err := Open(dir, opts); err == nil {
			t.Fatalf("%+v were accepted", opts)
		}
	}
	must.Do(os.WriteFile(filepath.Join(dir, "thesis.txt"), nil, 0o600))
	_, err := Open(dir, small())
	must.Fail(t, err, ErrNotLog)
	if files := must.Get(os.ReadDir(dir)); len(files) != 1 {
		t.Fatalf("the folder holds %v", files)
	}
}

func TestLogHasOneOwnerUntilItIsClosed(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, small())
	_, err := Open(dir, small())
	must.Fail(t, err, ErrLocked)
	must.Do(l.Close())

	_, errAppend := l.Append(nil)
	_, errArchive := l.Archive(t.Context(), 1)
	for _, err := range []error{errAppend, errArchive, l.Close()} {
		must.Fail(t, err, ErrClosed)
	}
	open(t, dir, small())
}

func TestDamagedSegmentIsNamedAndLeftWhileOthersAreArchived(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, small())
	appendThrough(l, 30)
	segments := must.Get(l.Segments(t.Context()))
	name := segments[1].File
	b := must.Get(os.ReadFile(filepath.Join(dir, name)))
	b[len(b)/2] ^= 1
	must.Do(os.WriteFile(filepath.Join(dir, name), b, 0o600))

	archived, errArchive := l.Archive(t.Context(), 30)
	if archived != len(segments)-2 {
		t.Errorf("%d of %d segments were archived", archived, len(segments))
	}
	var errRead error
	for _, errRead = range l.Records(t.Context(), 1) { //nolint:revive // only the last error matters
	}
	for _, err := range []error{errArchive, errRead, l.Verify(t.Context())} {
		if damage, ok := errors.AsType[*DamageError](err); !ok || damage.File != name {
			t.Errorf("got the error %v, want damage in %s", err, name)
		}
	}
}
