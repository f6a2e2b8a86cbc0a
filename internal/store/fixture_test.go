package store_test

import (
	"bytes"
	"context"
	"log/slog"
	"math"
	"math/rand/v2"
	"testing"

	"go.uber.org/goleak"

	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/store"
	"github.com/daybook/daybook/internal/vfs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var quiet = slog.New(slog.DiscardHandler)

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func logIn(fsys vfs.FS, dir string) *store.Log {
	return &store.Log{Segments: store.Segments{FS: fsys, Dir: dir, Name: "test"}, Journal: segment.ID{1}, Origin: 1}
}

func openWriter(l *store.Log, segmentSize int64) *store.Writer {
	return must(must(l.Tail(context.Background())).OpenWriter(store.WriterOptions{SegmentSize: segmentSize, Logger: quiet}))
}

// dataOf returns bytes that differ from seq to seq, and compress to about a half.
func dataOf(seq uint64, size int) []byte {
	data := make([]byte, size)
	random := rand.NewPCG(seq, 0)
	for i := 0; i < size; i += 8 {
		word := random.Uint64()
		copy(data[i:], []byte{byte(word), byte(word >> 8), byte(word >> 16), byte(word >> 24)})
	}
	return data
}

// appendSized appends count records of dataOf in one call.
func appendSized(w *store.Writer, count, size int) {
	var records []byte
	next, _ := w.Position()
	for i := range uint64(count) {
		records = append(segment.AppendLength(records, size), dataOf(next+i, size)...)
	}
	check(w.Append(records))
}

func readFrom(l *store.Log, from uint64) (records [][]byte, _ error) {
	it := l.Read(context.Background(), from)
	defer it.Close()
	for it.Next() {
		records = append(records, bytes.Clone(it.Record()))
	}
	return records, it.Err()
}

func archiveThrough(l *store.Log, c *codec.Codec, safePoint uint64) (archived int) {
	a := store.Archiver{Log: l, Codec: c, Rewrite: true, Logger: quiet}
	plan := must(a.Plan(safePoint))
	for _, s := range plan {
		check(a.Archive(context.Background(), s))
	}
	return len(plan)
}

func archiveAll(l *store.Log, c *codec.Codec) int { return archiveThrough(l, c, math.MaxUint64) }

// damageIn gathers what verifying and surveying report.
func damageIn(l *store.Log) (verified, surveyed []*store.DamageError) {
	check(l.Verify(context.Background(), func(f store.Finding) { verified = append(verified, f.Damage...) }))
	check(l.Survey(context.Background(), func(i store.Info) {
		if i.Damage != nil {
			surveyed = append(surveyed, i.Damage)
		}
	}))
	return verified, surveyed
}
