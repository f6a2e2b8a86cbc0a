package codec

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/tests/corpus"
	"github.com/daybook/daybook/internal/tests/sweep"
)

// smallArchive has several blocks, and few enough bits to try them all.
func smallArchive(c *Codec) (original, stored []byte) {
	original = shopSegment(130, 30)
	return original, archive(withBlockSize(c, 2<<10), original)
}

// flips yields stored with each bit flipped in turn, in the same memory. The stride of a sample
// is odd, so that it meets every bit of a byte.
func flips(stored []byte) func(yield func(string, []byte) bool) {
	return func(yield func(string, []byte) bool) {
		damaged := slices.Clone(stored)
		for bit := range 8 * len(stored) {
			if !sweep.Picks(bit, 8*len(stored), 23) {
				continue
			}
			damaged[bit/8] ^= 1 << (bit % 8)
			if !yield(fmt.Sprintf("bit %d of byte %d of %d flipped", bit%8, bit/8, len(stored)), damaged) {
				return
			}
			damaged[bit/8] = stored[bit/8]
		}
	}
}

func isFault(err error) bool {
	_, ok := errors.AsType[*segment.Fault](err)
	return ok
}

func checkNoticed(t *testing.T, c *Codec, how string, damaged, original []byte) {
	t.Helper()
	got, indexErr, err := restore(c, damaged)
	switch {
	// What follows the seal is never read as records, and a gzip stream that has run
	// on into a damaged index may find bytes there.
	case !bytes.HasPrefix(original, got[:min(len(got), len(original))]), len(got) > len(original) && indexErr == nil:
		t.Fatalf("%s: wrong bytes", how)
	case err == nil && indexErr == nil:
		t.Fatalf("%s: unnoticed", how)
	case err == nil && len(got) < len(original) && c != Gzip:
		// gzip cannot tell a cut between members, but the missing seal does.
		t.Fatalf("%s: %d of %d bytes given as the whole", how, len(got), len(original))
	case err != nil && !isFault(err):
		t.Fatalf("%s: %v is not a fault", how, err)
	}
}

func TestEveryFlippedBitIsNoticed(t *testing.T) {
	eachCodec(t, func(t *testing.T, c *Codec) {
		original, stored := smallArchive(c)
		for how, damaged := range flips(stored) {
			checkNoticed(t, c, how, damaged, original)
		}
	})
}

func TestEveryTruncationIsNoticed(t *testing.T) {
	eachCodec(t, func(t *testing.T, c *Codec) {
		original, stored := smallArchive(c)
		for size := range stored {
			if !sweep.Picks(size, len(stored), 5) {
				continue
			}
			checkNoticed(t, c, fmt.Sprintf("cut to %d of %d bytes", size, len(stored)), stored[:size], original)
		}
		checkNoticed(t, c, "a byte added", append(stored, 0), original)
	})
}

// Without the index, its checksums do not stand between damage and a reader.
func TestDamageWithoutAnIndexGivesNoWrongBatch(t *testing.T) {
	eachCodec(t, func(t *testing.T, c *Codec) {
		original, stored := smallArchive(c)
		for how, damaged := range flips(stored[:len(stored)-c.wrappedSize(locatorSize)]) {
			r, err := c.Open(bytes.NewReader(damaged), int64(len(damaged)))
			if err == nil {
				err = eachBatch(segment.NewScanner(r, r.Header(), r.Header().Start()), func(b *segment.Batch) error {
					if !bytes.HasPrefix(original[b.Start.Offset:], b.Bytes) {
						t.Fatalf("%s: a wrong batch at seq %d", how, b.First)
					}
					return nil
				})
				r.Close()
			}
			if err != nil && !isFault(err) {
				t.Fatalf("%s: %v is not a fault", how, err)
			}
		}
	})
}

// reindex returns stored with a sound index that says something else.
func reindex(t *testing.T, c *Codec, stored []byte, change func(*locator, []entry)) []byte {
	l, err := c.readLocator(bytes.NewReader(stored), int64(len(stored)))
	if err != nil {
		t.Fatal(err)
	}
	entries, err := c.readEntries(bytes.NewReader(stored), l)
	if err != nil {
		t.Fatal(err)
	}
	change(&l, entries)
	var index []byte
	for _, e := range entries {
		index = e.append(index)
	}
	return c.appendIndex(slices.Clone(stored[:l.indexOffset]), l, index)
}

func TestAFalseIndexIsNoticed(t *testing.T) {
	eachCodec(t, func(t *testing.T, c *Codec) {
		original, stored := smallArchive(c)
		for how, change := range map[string]func(*locator, []entry){
			"a huge block":        func(l *locator, e []entry) { e[1].size += 1 << 30; l.end.Offset += 1 << 30 },
			"a huge stored block": func(_ *locator, e []entry) { e[1].storedSize = 1 << 30 },
			"a longer block":      func(l *locator, e []entry) { e[1].size++; l.end.Offset++ },
			"a tiny first block":  func(_ *locator, e []entry) { e[0].size, e[1].size = 1, e[0].size+e[1].size-1 },
			"another checksum":    func(_ *locator, e []entry) { e[1].checksum++ },
			"seqs that go back":   func(_ *locator, e []entry) { e[1].start.Next = 0 },
		} {
			damaged := reindex(t, c, stored, change)
			if n := allocatedBy(func() { checkNoticed(t, c, how, damaged, original) }); n > 8<<20 {
				t.Errorf("%s: allocated %d bytes", how, n)
			}
		}
	})
}

func TestAFalseFrameAllocatesLittle(t *testing.T) {
	original, stored := smallArchive(Packed)
	for field := range 2 {
		damaged := slices.Clone(stored[:len(stored)-1])
		le.PutUint32(damaged[preambleSize+4*field:], 1<<30)
		if n := allocatedBy(func() { checkNoticed(t, Packed, "a false size", damaged, original) }); n > 8<<20 {
			t.Errorf("field %d: allocated %d bytes", field, n)
		}
	}
}

func TestAFailingDiskIsNotCalledDamage(t *testing.T) {
	eachCodec(t, func(t *testing.T, c *Codec) {
		_, stored := smallArchive(c)
		for _, stored := range [][]byte{stored, stored[:len(stored)-1]} {
			for _, bad := range []int{1, len(stored) / 2, len(stored) - 1} {
				r, err := c.Open(&watchedFile{ReaderAt: bytes.NewReader(stored), bad: int64(bad)}, int64(len(stored)))
				if err == nil {
					err = eachBatch(segment.NewScanner(r, r.Header(), r.Header().Start()), func(*segment.Batch) error { return nil })
					r.Close()
				}
				if !errors.Is(err, errDisk) || isFault(err) {
					t.Errorf("byte %d of %d unreadable: %v", bad, len(stored), err)
				}
			}
		}
	})
}

func TestANewerVersionIsRefusedByName(t *testing.T) {
	bump := func(preamble []byte) {
		preamble[8] = newestVersion + 1
		le.PutUint32(preamble[len(preamble)-4:], segment.Checksum(0, preamble[:len(preamble)-4]))
	}
	check := func(t *testing.T, c *Codec, stored []byte) {
		t.Helper()
		_, _, err := restore(c, stored)
		if _, ok := errors.AsType[*segment.VersionError](err); !ok || isFault(err) {
			t.Errorf("got %v", err)
		}
	}
	eachCodec(t, func(t *testing.T, c *Codec) {
		_, stored := smallArchive(c)
		bump(stored[len(stored)-c.wrapTail-locatorSize:][:locatorSize])
		check(t, c, stored)
	})
	t.Run("packed preamble", func(t *testing.T) {
		_, stored := smallArchive(Packed)
		bump(stored[:preambleSize])
		check(t, Packed, stored[:len(stored)-1])
	})
}

// Release 1 reads version 1, and must take a block that it cannot decode for newer, not for damage.
func TestAnArchiveHasTheOldestVersionThatDescribesIt(t *testing.T) {
	binary, text := slices.Repeat([][]byte{make([]byte, 24)}, 1000), corpus.Kinds[0].Records(1, 25_000)
	for _, c := range []struct {
		name              string
		batches           [][][]byte
		preamble, locator uint16
	}{
		{"binary records", [][][]byte{binary, binary}, 1, 1},
		{"JSON first", [][][]byte{text, binary}, 2, 2},
		{"JSON later", [][][]byte{binary, text, binary}, 1, 2},
	} {
		b := newBuilder(0, 1)
		for _, records := range c.batches {
			b.batch(b.at.Next, records...)
		}
		stored := archive(withBlockSize(Packed, 32<<10), b.seal())
		if preamble, locator := le.Uint16(stored[8:]), le.Uint16(stored[len(stored)-locatorSize+8:]); preamble != c.preamble || locator != c.locator {
			t.Errorf("%s: the preamble has version %d, and the locator %d", c.name, preamble, locator)
		}
	}
}
