package codec

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"github.com/daybook/daybook/internal/segment"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func eachCodec(t *testing.T, test func(t *testing.T, c *Codec)) {
	for _, c := range All {
		t.Run(c.Name, func(t *testing.T) { test(t, c) })
	}
}

// withBlockSize returns c with smaller blocks, so that small tests have many.
func withBlockSize(c *Codec, size int) *Codec {
	return &Codec{
		Name: c.Name, Ext: c.Ext, blockSize: size, blockRecords: c.blockRecords, pastSize: c.pastSize,
		newEncoder: c.newEncoder, newDecoder: c.newDecoder,
		wrap: c.wrap, wrapHead: c.wrapHead, wrapTail: c.wrapTail, stream: c.stream,
	}
}

// A builder makes a segment.
type builder struct {
	header segment.Header
	at     segment.Position
	bytes  []byte
}

func newBuilder(prefix int, first uint64) *builder {
	h := segment.Header{Journal: segment.ID{1, 2, 3}, Log: "test", Prefix: prefix, First: first, CRC: uint32(first) * 7}
	return &builder{header: h, at: h.Start(), bytes: h.Append(nil)}
}

// batch adds records, each of which is a prefix and data. No records make a mark.
func (b *builder) batch(durable uint64, records ...[]byte) {
	var body []byte
	for _, r := range records {
		body = append(segment.AppendLength(body, len(r)-b.header.Prefix), r...)
	}
	kind := segment.Records
	if len(records) == 0 {
		kind = segment.Mark
	}
	b.bytes = b.header.Framer().Append(b.bytes, &b.at, kind, durable, len(records), body)
}

func (b *builder) seal() []byte {
	return b.header.Framer().Append(b.bytes, &b.at, segment.Seal, b.at.Next, 0, nil)
}

// A shop makes up records that bring every column coding into play: parcels that are
// booked, then tracked and delivered, and notes in text.
type shop struct {
	rng      *rand.Rand
	prefix   int
	time, id uint64
	rates    [3]uint32
	underWay [][]byte
}

func newShop(seed uint64, prefix int) *shop {
	return &shop{rng: rand.New(rand.NewPCG(seed, 1)), prefix: prefix, time: 1e18, rates: [3]uint32{5e3, 9e5, 7e7}}
}

func (s *shop) record() []byte {
	s.time += s.rng.Uint64N(1 << s.rng.IntN(30))
	r := make([]byte, 0, s.prefix+40)
	for len(r) < s.prefix {
		r = le.AppendUint64(r, s.time>>(3*len(r)))
	}
	r = r[:s.prefix]
	switch kind := s.rng.IntN(20); {
	case kind == 0:
		return fmt.Appendf(r, `{"note":"left at door %d"}`, s.rng.IntN(2000))
	case kind < 10 || len(s.underWay) == 0:
		zone := s.rng.IntN(len(s.rates))
		s.id += 1 + s.rng.Uint64N(5000)
		s.rates[zone] += 25 * s.rng.Uint32N(4)
		parcel := le.AppendUint32(le.AppendUint64(nil, s.id), []uint32{250, 1000, 31337, 8e6}[s.rng.IntN(4)])
		s.underWay = append(s.underWay, parcel)
		r = le.AppendUint32(append(append(r, 1, byte(zone)), parcel...), s.rates[zone])
		r = le.AppendUint64(r, s.time+s.rng.Uint64N(9))
		return binary.BigEndian.AppendUint32(r, uint32(s.id/7))
	default:
		i := max(0, len(s.underWay)-1-s.rng.IntN(12))
		parcel := s.underWay[i]
		if kind < 13 {
			return append(append(r, 2), parcel[:8]...)
		}
		s.underWay = append(s.underWay[:i], s.underWay[i+1:]...)
		return append(append(r, 3), parcel...)
	}
}

// shopSegment returns n records in batches of up to perBatch.
func shopSegment(n, perBatch int) []byte {
	b, s := newBuilder(8, 1000), newShop(1, 8)
	for n > 0 {
		records := make([][]byte, min(n, 1+s.rng.IntN(perBatch)))
		for i := range records {
			records[i] = s.record()
		}
		b.batch(b.at.Next, records...)
		n -= len(records)
	}
	return b.seal()
}

// inMemory is a segment as a [segment.Source].
type inMemory []byte

func (m inMemory) Window(offset int64, _ int) ([]byte, error) { return m[offset:], nil }

// eachBatch scans up to the seal.
func eachBatch(s *segment.Scanner, do func(*segment.Batch) error) error {
	for {
		b, err := s.Next(0)
		if err == nil {
			err = do(b)
		}
		if err != nil || b.Kind == segment.Seal {
			return err
		}
	}
}

func archive(c *Codec, original []byte) []byte {
	var out bytes.Buffer
	h, err := segment.ParseHeader(original)
	if err == nil {
		err = eachBatch(segment.NewScanner(inMemory(original), h, h.Start()), c.NewWriter(&out, h).Add)
	}
	if err != nil {
		panic(err)
	}
	return out.Bytes()
}

// restore returns all that a reader hands out, and what it finds wrong.
func restore(c *Codec, archive []byte) (original []byte, indexErr, err error) {
	r, err := c.Open(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		return nil, nil, err
	}
	defer r.Close()
	for {
		b, err := r.Window(int64(len(original)), 1)
		if err != nil || len(b) == 0 {
			return original, r.IndexError(), err
		}
		original = append(original, b...)
	}
}

// A watchedFile counts its reads, and fails those that reach a bad byte.
type watchedFile struct {
	io.ReaderAt
	reads atomic.Int64
	// bad is an offset, if above zero.
	bad int64
}

var errDisk = errors.New("the disk failed")

func (f *watchedFile) ReadAt(p []byte, offset int64) (int, error) {
	f.reads.Add(1)
	if f.bad > 0 && offset <= f.bad && f.bad < offset+int64(len(p)) {
		return 0, errDisk
	}
	return f.ReaderAt.ReadAt(p, offset)
}
