package codec_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"slices"
	"testing"

	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/tests/must"
)

// Each benchmark has compress/gzip beside the codecs, as "stdlib".

func benchLogs(b *testing.B) []log {
	if os.Getenv("DAYBOOK_DATA") == "" {
		return marketLogs(b, simulated)
	}
	return marketLogs(b, "AAPL")
}

// overSegments times one pass over both logs, each as prepare leaves it.
func overSegments(b *testing.B, name string, prepare func([]byte) []byte, pass func([]byte)) {
	b.Run(name, func(b *testing.B) {
		var prepared [][]byte
		size := 0
		for _, s := range segments(benchLogs(b), fullSegment, bigBatch) {
			prepared, size = append(prepared, prepare(s)), size+len(s)
		}
		b.SetBytes(int64(size))
		b.ReportAllocs()
		for b.Loop() {
			for _, p := range prepared {
				pass(p)
			}
		}
	})
}

func stdlibGzip(b *testing.B, original []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err := w.Write(original)
	must.Succeed(b, err)
	must.Succeed(b, w.Close())
	return out.Bytes()
}

func stdlibGunzip(b *testing.B, stored []byte) {
	r, err := gzip.NewReader(bytes.NewReader(stored))
	must.Succeed(b, err)
	_, err = io.Copy(io.Discard, r)
	must.Succeed(b, err)
}

func open(b *testing.B, c *codec.Codec, stored []byte) *codec.Reader {
	r, err := c.Open(bytes.NewReader(stored), int64(len(stored)))
	must.Succeed(b, err)
	return r
}

func scan(b *testing.B, c *codec.Codec, stored []byte) {
	r := open(b, c, stored)
	defer r.Close()
	must.Succeed(b, codec.EachBatch(segment.NewScanner(r, r.Header(), r.Header().Start()), func(*segment.Batch) error { return nil }))
}

func BenchmarkArchiveAndReadBack(b *testing.B) {
	overSegments(b, "stdlib", slices.Clone, func(s []byte) { stdlibGunzip(b, stdlibGzip(b, s)) })
	for _, c := range codec.All {
		overSegments(b, c.Name, slices.Clone, func(s []byte) { scan(b, c, codec.Archive(c, s)) })
	}
}

func BenchmarkScan(b *testing.B) {
	overSegments(b, "stdlib", func(s []byte) []byte { return stdlibGzip(b, s) }, func(s []byte) { stdlibGunzip(b, s) })
	for _, c := range codec.All {
		overSegments(b, c.Name, func(s []byte) []byte { return codec.Archive(c, s) }, func(s []byte) { scan(b, c, s) })
	}
}

func BenchmarkOneRecord(b *testing.B) {
	events := benchLogs(b)[0]
	events.records = slices.Repeat(events.records, 1+fullSegment/64/len(events.records))
	original := segments([]log{events}, fullSegment, bigBatch)[0]
	b.Run("stdlib", func(b *testing.B) {
		stored := stdlibGzip(b, original)
		for b.Loop() {
			stdlibGunzip(b, stored)
		}
	})
	for _, c := range codec.All {
		b.Run(c.Name, func(b *testing.B) {
			stored := codec.Archive(c, original)
			for seq := uint64(1); b.Loop(); seq = 1 + (seq+100_003)%700_000 {
				r := open(b, c, stored)
				for s := segment.NewScanner(r, r.Header(), r.Seek(seq)); s.Position().Next <= seq; {
					_, err := s.Next(seq)
					must.Succeed(b, err)
				}
				r.Close()
			}
		})
	}
}
