package codec_test

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/tests/corpus"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
)

const (
	smallSegment, fullSegment = 256 << 10, 64 << 20
	bigBatch                  = 250
)

// sizeBy returns the size of a segment once a program has compressed it.
func sizeBy(t *testing.T, segment []byte, program string, args ...string) int {
	if _, err := exec.LookPath(program); err != nil {
		t.Skipf("there is no %s program to compare with", program)
	}
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stdin = bytes.NewReader(segment)
	out, err := cmd.Output()
	must.Succeed(t, err)
	return len(out)
}

func gzipSize(t *testing.T, segment []byte) int {
	if _, err := exec.LookPath("gzip"); err == nil {
		return sizeBy(t, segment, "gzip", "-6")
	}
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err := w.Write(segment)
	must.Succeed(t, err)
	must.Succeed(t, w.Close())
	return out.Len()
}

// archiveSize counts only for an archive that gives its segment back.
func archiveSize(t *testing.T, c *codec.Codec, segment []byte) int {
	stored := codec.Archive(c, segment)
	if got, indexErr, err := codec.Restore(c, stored); err != nil || indexErr != nil || !bytes.Equal(got, segment) {
		t.Fatalf("%s does not restore a segment: %v, %v", c.Name, err, indexErr)
	}
	return len(stored)
}

func checkSmaller(t *testing.T, size, other int, name string, want float64) {
	t.Helper()
	ratio := float64(other) / float64(size)
	t.Logf("packed takes %d bytes: %.2f times less than %s", size, ratio, name)
	if ratio < want {
		t.Errorf("want %.2f times less than %s", want, name)
	}
}

func TestSizeOfOrderFlow(t *testing.T) {
	if testing.Short() {
		t.Skip("it compresses whole markets many times")
	}
	for m, market := range []string{"AAPL", "AMZN", simulated} {
		for l, layout := range []struct {
			name           string
			size, perBatch int
			thanGzip       float64
		}{
			{"full segments", fullSegment, bigBatch, 2.2},
			{"small segments", smallSegment, bigBatch, 2.2},
			{"one record a batch", fullSegment, 1, 3.5},
		} {
			if !sweep.Full() && uint64(l) != (uint64(m)+sweep.Seed())%3 {
				continue // a sample has each market once, and each layout once
			}
			t.Run(market+"/"+layout.name, func(t *testing.T) {
				all := segments(marketLogs(t, market), layout.size, layout.perBatch)
				t.Parallel()
				var packed, plain int
				var worst float64
				for _, s := range all {
					n := gzipSize(t, s)
					packed, plain = packed+archiveSize(t, codec.Packed, s), plain+n
					if len(s) >= smallSegment {
						worst = max(worst, float64(archiveSize(t, codec.Gzip, s))/float64(n))
					}
				}
				if t.Logf("the worst gzip archive is %.3f times the size from gzip -6", worst); worst > 1.03 {
					t.Error("want at most 1.03")
				}
				checkSmaller(t, packed, plain, "gzip -6", layout.thanGzip)
			})
		}
	}
}

// zstd -19 takes longer still, and makes these logs larger than xz does.
func TestSizeAgainstXz(t *testing.T) {
	sweep.OnlyInFull(t)
	// Whole logs give much the same ratio, and take xz half a minute.
	const firstRecords = 20_000
	for _, market := range []string{"AAPL", "AMZN"} {
		t.Run(market, func(t *testing.T) {
			logs := slices.Clone(marketLogs(t, market))
			for i := range logs {
				logs[i].records = logs[i].records[:firstRecords]
			}
			all := segments(logs, fullSegment, bigBatch)
			t.Parallel()
			var packed, xz int
			for _, s := range all {
				packed, xz = packed+archiveSize(t, codec.Packed, s), xz+sizeBy(t, s, "xz", "-6")
			}
			checkSmaller(t, packed, xz, "xz -6", 1.6)
		})
	}
}

// asLog returns one segment of records, in batches as large as a writer makes them.
func asLog(records [][]byte) []byte {
	perBatch := segment.BatchBytes * len(records) / (len(slices.Concat(records...)) + 4*len(records))
	return segments([]log{{records: records}}, fullSegment, min(max(perBatch, 1), bigBatch))[0]
}

func TestSizeOfTextAndProtobuf(t *testing.T) {
	for i, k := range corpus.Kinds {
		if !sweep.Full() && uint64(i)%4 != sweep.Seed()%4 {
			continue
		}
		t.Run(k.Name, func(t *testing.T) {
			t.Parallel()
			records := k.Records(1, 250_000)
			if len(records) < 50 {
				records = k.Records(1, 900_000)
			}
			s := asLog(records)
			checkSmaller(t, archiveSize(t, codec.Packed, s), gzipSize(t, s), "gzip -6", k.ThanGzip)
		})
	}
}

func TestSizeOfRealJSON(t *testing.T) {
	if testing.Short() {
		t.Skip("it loads a whole market")
	}
	var lines, messages [][]byte
	for i, event := range marketLogs(t, "AAPL")[0].records[:20_000] {
		e := record.DecodeEvent(uint64(i+1), event)
		body, err := exchange.Definition().EventJSON(nil, e.Data)
		must.Succeed(t, err)
		line := fmt.Appendf(nil, `{"seq":%d,"input":%d,"time":%q,%s`, e.Seq, e.Input, e.Time.Format(time.RFC3339Nano), body[1:])
		message, err := corpus.EventAsProtobuf(line)
		must.Succeed(t, err)
		lines, messages = append(lines, line), append(messages, message)
	}
	packed, err := os.ReadFile(filepath.Join(os.Getenv("DAYBOOK_DATA"), "bitstamp-2015-05-01.jsonl.gz"))
	must.Succeed(t, err)
	r, err := gzip.NewReader(bytes.NewReader(packed))
	must.Succeed(t, err)
	bitstamp, err := io.ReadAll(r)
	must.Succeed(t, err)
	for want, records := range map[float64][][]byte{2.5: lines, 2: messages, 1.5: bytes.Split(bitstamp, []byte("\n"))} {
		s := asLog(records)
		checkSmaller(t, archiveSize(t, codec.Packed, s), gzipSize(t, s), "gzip -6", want)
	}
}

func TestSizeOfOtherRecords(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	noise := func(r []byte, n int) []byte {
		for range n {
			r = append(r, byte(rng.Uint32()))
		}
		return r
	}
	transfer := func(r []byte, i int) []byte {
		return fmt.Appendf(r, `{"key":"t%d","from":"a%d","to":"a%d","cents":%d}`, i, rng.IntN(300), rng.IntN(300), rng.IntN(20_000))
	}
	le, cents := binary.LittleEndian, 10_000
	var visits [16][2]uint64
	const noLarger = 1 / 1.03
	for _, c := range []struct {
		name       string
		prefix, n  int
		appendData func(r []byte, i int) []byte
		thanZstd   float64
	}{
		{"random bytes", 0, 20_000, func(r []byte, _ int) []byte { return noise(r, 64) }, noLarger},
		{"large random records", 8, 2, func(r []byte, _ int) []byte { return noise(r, 700_000) }, noLarger},
		{"JSON", 0, 20_000, transfer, noLarger},
		{"JSON with times", 8, 20_000, transfer, 1.2},
		{"large JSON records", 8, 40, func(r []byte, i int) []byte {
			for j := range 600 {
				r = transfer(r, 600*i+j)
			}
			return r
		}, noLarger},
		{"a counter first, and prices in floating point", 0, 30_000, func(r []byte, i int) []byte {
			cents += rng.IntN(5) - 2
			return le.AppendUint64(le.AppendUint64(r, uint64(i)), math.Float64bits(float64(cents)/100))
		}, 5},
		{"one shape whose ids come again", 0, 30_000, func(r []byte, i int) []byte {
			visit := &visits[rng.IntN(len(visits))]
			if i < 200 || rng.IntN(3) == 0 {
				*visit = [2]uint64{uint64(i), rng.Uint64N(1 << 10)}
			}
			return le.AppendUint64(le.AppendUint64(le.AppendUint64(r, 1), visit[0]), visit[1])
		}, 1.8},
		{"big-endian fields of odd widths", 8, 30_000, func(r []byte, i int) []byte {
			sensor := rng.IntN(20)
			reading, count := 3000*sensor+i/50+rng.IntN(4), 7*i+rng.IntN(7)
			r = append(r, byte(i%3), byte(reading>>8), byte(reading), 0xee, byte(sensor))
			return append(r, 0, byte(count>>16), byte(count>>8), byte(count), 0xee)[:8+10-i%3/2]
		}, 2},
	} {
		t.Run(c.name, func(t *testing.T) {
			l, now := log{prefix: c.prefix}, uint64(1e18)
			for i := range c.n {
				now += rng.Uint64N(1 << 12)
				l.records = append(l.records, c.appendData(le.AppendUint64(nil, now)[:c.prefix], i))
			}
			s := segments([]log{l}, fullSegment, max(1, c.n/100))[0]
			plain, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
			must.Succeed(t, err)
			checkSmaller(t, archiveSize(t, codec.Packed, s), len(plain.EncodeAll(s, nil)), "zstd", c.thanZstd)
		})
	}
}
