package codec

import (
	"bytes"
	"io"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/daybook/daybook/internal/segment"
)

// drawSegment mixes marks and batches of every kind of record. Some are larger than
// a small block.
func drawSegment(t *rapid.T) []byte {
	prefix := rapid.SampledFrom([]int{0, 8, 16, 24, 32, 40, 3, 13, 1200}).Draw(t, "prefix")
	b := newBuilder(prefix, rapid.Uint64Range(0, 1<<62).Draw(t, "first"))
	s := newShop(rapid.Uint64().Draw(t, "seed"), prefix)
	noise := func(n int) []byte {
		r := make([]byte, prefix+n)
		for i := range r {
			r[i] = byte(s.rng.Uint32() >> s.rng.IntN(40))
		}
		return r
	}
	for range rapid.IntRange(0, 12).Draw(t, "runs") {
		record, most := s.record, 200
		switch rapid.SampledFrom([]string{"shop", "shop", "empty", "short", "any length", "large"}).Draw(t, "records") {
		case "empty":
			record = func() []byte { return noise(0) }
		case "short":
			record = func() []byte { return noise(1 + s.rng.IntN(3)) }
		case "any length":
			record = func() []byte { return noise(s.rng.IntN(100)) }
		case "large":
			record, most = func() []byte { return noise(s.rng.IntN(10_000)) }, 2
		}
		perBatch := rapid.IntRange(0, most/(1+prefix/100)).Draw(t, "records in a batch")
		for range rapid.IntRange(1, 1+most/(1+perBatch)/(1+prefix/100)).Draw(t, "batches") {
			records := make([][]byte, perBatch)
			for i := range records {
				records[i] = record()
			}
			b.batch(b.at.Next-min(b.at.Next, s.rng.Uint64N(3)), records...)
		}
	}
	return b.seal()
}

func blockSizes(c *Codec) []*Codec {
	return []*Codec{c, withBlockSize(c, 4<<10), withBlockSize(c, 700)}
}

func TestAnySegmentIsRestored(t *testing.T) {
	eachCodec(t, func(t *testing.T, c *Codec) {
		codecs := blockSizes(c)
		rapid.Check(t, func(t *rapid.T) {
			original := drawSegment(t)
			stored := archive(codecs[rapid.IntRange(0, len(codecs)-1).Draw(t, "block size")], original)
			if got, indexErr, err := restore(c, stored); err != nil || indexErr != nil || !bytes.Equal(got, original) {
				t.Fatalf("restored %d of %d bytes, or others: %v, %v", len(got), len(original), err, indexErr)
			}
			got, indexErr, _ := restore(c, stored[:len(stored)-1])
			if indexErr == nil || !bytes.Equal(got, original) {
				t.Fatalf("without its index, restored %d of %d bytes, or others: %v", len(got), len(original), indexErr)
			}
		})
	})
}

func TestFullBlocksAreRestored(t *testing.T) {
	rng := rand.NewChaCha8([32]byte{})
	fill := func(prefix, batches, perBatch int, size func(i int) int) []byte {
		b := newBuilder(prefix, 1)
		for range batches {
			records := make([][]byte, perBatch)
			for i := range records {
				records[i] = make([]byte, prefix+size(i))
				_, _ = rng.Read(records[i])
				for j := range records[i] {
					records[i][j] &= byte(j % 2 * 3)
				}
			}
			b.batch(0, records...)
		}
		return b.seal()
	}
	for name, original := range map[string][]byte{
		"empty records":               fill(0, 10, segment.BatchBytes/segment.LengthSize, func(int) int { return 0 }),
		"a batch of too many records": fill(0, 2, 60_000, func(int) int { return 1 }),
		"marks":                       fill(8, 40_000, 0, nil),
		"records larger than a block": fill(16, 2, 1, func(int) int { return maxBlockSize + 1000 }),
		"wide records":                fill(8, 12, 60, func(int) int { return 1024 }),
		"many shapes":                 fill(8, 12, 300, func(i int) int { return i }),
		"parcels":                     shopSegment(50_000, 1000),
	} {
		t.Run(name, func(t *testing.T) {
			eachCodec(t, func(t *testing.T, c *Codec) {
				if got, indexErr, err := restore(c, archive(c, original)); err != nil || indexErr != nil || !bytes.Equal(got, original) {
					t.Fatalf("restored %d of %d bytes, or others: %v, %v", len(got), len(original), err, indexErr)
				}
			})
		})
	}
}

func TestSeekFindsAnySeq(t *testing.T) {
	eachCodec(t, func(t *testing.T, c *Codec) {
		codecs := blockSizes(c)[1:]
		rapid.Check(t, func(t *rapid.T) {
			original := drawSegment(t)
			stored := archive(codecs[rapid.IntRange(0, 1).Draw(t, "block size")], original)
			r, err := c.Open(bytes.NewReader(stored), int64(len(stored)))
			if err != nil {
				t.Fatal(err)
			}
			defer r.Close()
			end, _ := r.End()
			seq := rapid.Uint64Range(r.Header().First, end.Next+1).Draw(t, "seq")
			at := r.Seek(seq)
			if at.Next > seq {
				t.Fatalf("Seek(%d) went past it, to %d", seq, at.Next)
			}
			scanner, rest := segment.NewScanner(r, r.Header(), at), []byte(nil)
			err = eachBatch(scanner, func(b *segment.Batch) error { rest = append(rest, b.Bytes...); return nil })
			if err != nil || !bytes.Equal(rest, original[at.Offset:]) || scanner.Position() != end {
				t.Fatalf("from %+v, read %d bytes of %d, or others: %v", at, len(rest), len(original), err)
			}
		})
	})
}

func TestOneRecordTakesOneBlock(t *testing.T) {
	const first, records = 1000, 2000
	original := shopSegment(records, 20)
	eachCodec(t, func(t *testing.T, c *Codec) {
		stored := archive(withBlockSize(c, 4<<10), original)
		for seq := uint64(first); seq < first+records; seq++ {
			file := &watchedFile{ReaderAt: bytes.NewReader(stored)}
			r, err := c.Open(file, int64(len(stored)))
			if err != nil {
				t.Fatal(err)
			}
			file.reads.Store(0)
			for s := segment.NewScanner(r, r.Header(), r.Seek(seq)); s.Position().Next <= seq; {
				if _, err := s.Next(seq); err != nil {
					t.Fatal(err)
				}
			}
			if r.Close(); file.reads.Load() != 1 {
				t.Fatalf("seq %d took %d blocks", seq, file.reads.Load())
			}
		}
	})
}

// Two archives of one segment can then be compared as files.
func TestEqualSegmentsGiveEqualArchives(t *testing.T) {
	eachCodec(t, func(t *testing.T, c *Codec) {
		original, used := shopSegment(20_000, 100), withBlockSize(c, c.blockSize)
		defer debug.SetGCPercent(debug.SetGCPercent(-1)) // or the used encoder might go
		archive(used, shopSegment(30_000, 1))
		if !bytes.Equal(archive(used, original), archive(withBlockSize(c, c.blockSize), original)) {
			t.Error("an archive depends on what its encoder did before")
		}
	})
}

func allocatedBy(do func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	do()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestMemoryIsBoundedOnManyCores(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a long segment")
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(32))
	original := shopSegment(400_000, 1000)
	h, _ := segment.ParseHeader(original)
	eachCodec(t, func(t *testing.T, c *Codec) {
		stored := archive(c, original)
		var errWrite, errRead error
		c = withBlockSize(c, c.blockSize) // with no spares
		writer := allocatedBy(func() {
			errWrite = eachBatch(segment.NewScanner(inMemory(original), h, h.Start()), c.NewWriter(io.Discard, h).Add)
		})
		reader := allocatedBy(func() {
			var r *Reader
			if r, errRead = c.Open(bytes.NewReader(stored), int64(len(stored))); errRead == nil {
				errRead = eachBatch(segment.NewScanner(r, h, h.Start()), func(*segment.Batch) error { return nil })
				r.Close()
			}
		})
		if errWrite != nil || errRead != nil {
			t.Fatal(errWrite, errRead)
		}
		t.Logf("for %d KiB, a writer allocated %d KiB and a reader %d KiB", len(original)>>10, writer>>10, reader>>10)
		if writer > 20<<20 || reader > 12<<20 {
			t.Error("that is more than 20 MiB or 12 MiB")
		}
	})
}

func TestAnArchiveIsTheSameOnOneCoreOrTwo(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	original := shopSegment(5000, 50)
	h, _ := segment.ParseHeader(original)
	eachCodec(t, func(t *testing.T, c *Codec) {
		c = withBlockSize(c, 8<<10)
		want := archive(c, original)
		for period := 1; period <= 3; period++ {
			var got bytes.Buffer
			w, asked := c.NewWriter(&got, h), 0
			w.spareCore = func() bool { asked++; return asked%period != 0 }
			if err := eachBatch(segment.NewScanner(inMemory(original), h, h.Start()), w.Add); err != nil || !bytes.Equal(got.Bytes(), want) {
				t.Errorf("busy once in %d times: %d bytes and error %v, want the same %d bytes", period, got.Len(), err, len(want))
			}
		}
	})
}

func TestNamed(t *testing.T) {
	if c, err := Named(""); c != Gzip || err != nil {
		t.Errorf("the default is %v, %v", c, err)
	}
	if c, err := Named("packed"); c != Packed || err != nil {
		t.Errorf("packed is %v, %v", c, err)
	}
	_, err := Named("zip")
	if err == nil || slices.ContainsFunc(All, func(c *Codec) bool { return !strings.Contains(err.Error(), c.Name) }) {
		t.Errorf("an unknown name gave %v, which does not list every codec", err)
	}
}
