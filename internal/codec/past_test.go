package codec

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/tests/must"
)

// driftingSegment has n records of noise, each nearly the same as the one before.
func driftingSegment(n, size int) []byte {
	b, random, record := newBuilder(0, 1), rand.NewChaCha8([32]byte{}), make([]byte, size)
	_, _ = random.Read(record)
	for range n {
		record[random.Uint64()%uint64(size)]++
		b.batch(b.at.Next, record)
	}
	return b.seal()
}

// readRecord returns the batch of a seq, and how many reads it took once the archive was open.
func readRecord(t *testing.T, stored []byte, seq uint64) (batch segment.Batch, reads int64, err error) {
	file := &watchedFile{ReaderAt: bytes.NewReader(stored)}
	r, err := Packed.Open(file, int64(len(stored)))
	must.Succeed(t, err)
	defer r.Close()
	file.reads.Store(0)
	for s := segment.NewScanner(r, r.Header(), r.Seek(seq)); s.Position().Next <= seq; {
		b, err := s.Next(seq)
		if err != nil {
			return batch, 0, err
		}
		batch = *b
	}
	batch.Bytes = bytes.Clone(batch.Bytes)
	return batch, file.reads.Load(), nil
}

func TestBlocksThatCopyFromTheOneBefore(t *testing.T) {
	const records, size = 350, 30_000
	original := driftingSegment(records, size)
	stored := archive(Packed, original)
	if len(stored) > 5*size/2 {
		t.Errorf("10 MiB take %d bytes: want a record in full for each 8 MiB, and little else", len(stored))
	}

	t.Run("a scan restores them, with the index and without", func(t *testing.T) {
		for _, file := range [][]byte{stored, stored[:len(stored)-1]} {
			restored, _, err := restore(Packed, file)
			must.Succeed(t, err)
			must.Equal(t, "whether it is restored", bytes.Equal(restored, original), true)
		}
	})
	t.Run("a seek goes back no further than 8 MiB", func(t *testing.T) {
		for seq, mostReads := range map[uint64]int64{1: 1, 20: 3, 270: 31, 300: 3, records: 9} {
			b, reads, err := readRecord(t, stored, seq)
			must.Succeed(t, err)
			if b.First != seq || len(b.Bytes) < size || !bytes.HasPrefix(original[b.Start.Offset:], b.Bytes) || reads > mostReads {
				t.Errorf("seq %d gave the batch at %d in %d reads", seq, b.First, reads)
			}
		}
	})
	t.Run("damage reaches no further than that", func(t *testing.T) {
		damaged := bytes.Clone(stored)
		damaged[size/2]++
		if _, _, err := readRecord(t, damaged, 100); !isFault(err) {
			t.Errorf("a block that copies from a damaged one gave %v", err)
		}
		r := must.Get(Packed.Open(bytes.NewReader(damaged), int64(len(damaged))))
		defer r.Close()
		seq, ok := r.AfterDamage(t.Context())
		if _, _, err := readRecord(t, damaged, seq-1); !ok || seq > 300 || !isFault(err) {
			t.Errorf("the damage is said to end before seq %d, and the one before gives %v", seq, err)
		}
		_, _, err := readRecord(t, damaged, seq)
		must.Succeed(t, err)
	})
	t.Run("a first block has nothing to copy from", func(t *testing.T) {
		r, err := Packed.Open(bytes.NewReader(stored), int64(len(stored)))
		must.Succeed(t, err)
		defer r.Close()
		r.blocks.entries = r.blocks.entries[1:]
		if _, err := r.blocks.next(); !isFault(err) {
			t.Errorf("got %v, want a fault", err)
		}
	})
}
