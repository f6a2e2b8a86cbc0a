package segment_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"testing"

	"github.com/daybook/daybook/internal/segment"
)

var le = binary.LittleEndian

type memory []byte

func (m memory) Window(offset int64, _ int) ([]byte, error) {
	return m[min(offset, int64(len(m))):], nil
}

func soundSegment(prefix int) []byte {
	h := segment.Header{Journal: segment.ID{7}, Log: "input", Prefix: prefix, First: 41, CRC: 9, Branch: uint32(prefix)} // of either version
	at, b := h.Start(), h.Append(nil)
	var records []byte
	for count, data := range []string{"one", "", "three"} {
		records = append(append(segment.AppendLength(records, len(data)), make([]byte, prefix)...), data...)
		b = h.Framer().Append(b, &at, segment.Records, at.Next, count+1, records)
	}
	b = h.Framer().Append(b, &at, segment.Mark, at.Next, 0, nil)
	return h.Framer().Append(b, &at, segment.Seal, at.Next, 0, nil)
}

// forge makes each checksum in b right, so that fuzzing reaches the checks behind them.
func forge(b []byte) {
	if len(b) < segment.HeaderSize {
		return
	}
	le.PutUint32(b[60:], segment.Checksum(0, b[:60]))
	h, err := segment.ParseHeader(b)
	for at := h.Start(); err == nil && at.Offset+segment.BatchHeaderSize <= int64(len(b)); {
		head, rest := b[at.Offset:], b[at.Offset+segment.BatchHeaderSize:]
		at.Next = le.Uint64(head[8:])
		records := rest[:min(int64(le.Uint32(head)), int64(len(rest)))]
		h.Framer().Put(head, &at, segment.Kind(le.Uint16(head[6:])), le.Uint64(head[16:]), int(le.Uint16(head[4:])), records)
	}
}

// FuzzScanner checks that whatever is accepted can be walked, and would be written back
// byte for byte.
func FuzzScanner(f *testing.F) {
	for _, prefix := range []int{0, 16} {
		sound := soundSegment(prefix)
		f.Add(sound, false)
		f.Add(sound[:len(sound)-40], false)
		for _, offset := range []int{8, 10, 32, 64, 68, 70, 72, 96, 99} {
			changed := bytes.Clone(sound)
			changed[offset]++
			f.Add(changed, false)
			f.Add(changed, true)
		}
	}
	f.Fuzz(func(t *testing.T, b []byte, forged bool) {
		if b = bytes.Clone(b); forged {
			forge(b)
		}
		h, err := segment.ParseHeader(b)
		if err != nil {
			return
		}
		again, s := h.Append(nil), segment.NewScanner(memory(b), h, h.Start())
		for {
			at := s.Position()
			batch, err := s.Next(0)
			if err != nil {
				if fault, ok := errors.AsType[*segment.Fault](err); !ok || fault.Offset != at.Offset || s.Position() != at {
					t.Fatalf("the scanner stopped at %d with %v", at.Offset, err)
				}
				break
			}
			if batch.Kind == segment.Records && s.Position().Next <= at.Next {
				t.Fatalf("seq %d follows %d", s.Position().Next, at.Next)
			}
			rest := batch.Records()
			for range batch.Count {
				rest = rest[segment.RecordSize(rest, h.Prefix):]
			}
			if len(rest) > 0 {
				t.Fatalf("%d bytes follow a batch's records", len(rest))
			}
			again = h.Framer().Append(again, &at, batch.Kind, batch.Durable, batch.Count, batch.Records())
		}
		if !bytes.HasPrefix(b, again) {
			t.Fatal("what was accepted is not what would be written")
		}
		if remains, err := h.Framer().ScanOn(memory(b), s.Position()); err != nil || remains.End > int64(len(b)) {
			t.Fatalf("the remains are %+v, %v", remains, err)
		}
	})
}

func TestSeqsCannotWrapAround(t *testing.T) {
	h := segment.Header{First: 1<<64 - 1}
	at := h.Start()
	b := h.Framer().Append(h.Append(nil), &at, segment.Records, 0, 2, make([]byte, 2*segment.LengthSize))
	if batch, err := segment.NewScanner(memory(b), h, h.Start()).Next(0); err == nil {
		t.Fatalf("the batch %+v was accepted", batch.BatchHeader)
	}
}
