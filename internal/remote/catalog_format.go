package remote

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"sort"

	"github.com/daybook/daybook/internal/segment"
)

const (
	catalogMagic   = "DAYBKCAT"
	catalogVersion = 1
	// slotSize is that of the header and of each entry, so none straddles a sector.
	slotSize = 64
	// A catalog is read this many entries at a time.
	pageSlots = 256

	catalogAdvice = "repair rebuilds the catalog from the bucket"
)

// A CatalogReader reads the entries of a catalog, which are in order of seq. They all have one
// size, so the file is searched in place and never held in memory. It must be closed.
//
// Damage hides the entries that it touches, and their segments then count as missing.
type CatalogReader struct {
	id segment.Identity
	// file is nil if the log has no catalog, which reads as an empty one.
	file    catalogBytes
	edition uint64
	count   int
	// begin is the index of the first entry that counts.
	begin int
	// damage is the first that has been met, and err any other failure to read.
	damage *segment.DamageError
	err    error

	page      []byte
	pageStart int
}

// catalogBytes is a catalog's file, or one that was made in memory.
type catalogBytes interface {
	io.ReaderAt
	io.Closer
	Size() (int64, error)
}

var blankSlot [slotSize]byte

// readCatalog takes charge of file. A damaged header gives a reader with no entries.
func readCatalog(log segment.Identity, file catalogBytes) (*CatalogReader, error) {
	c := &CatalogReader{id: log, file: file}
	err := segment.Blame(CatalogFile(log.Name), log.Origin, c.readHeader())
	if damage, ok := errors.AsType[*segment.DamageError](err); ok {
		damage.Reason += ": " + catalogAdvice
		c.damage = damage
	} else if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Count returns the number of entries, including damaged ones.
func (c *CatalogReader) Count() int { return c.count }

// Edition returns a number that changes whenever anything but the catalog's end does.
func (c *CatalogReader) Edition() uint64 { return c.edition }

// Err returns the I/O error that has cut the reading short, if there was one. It is never damage.
func (c *CatalogReader) Err() error { return c.err }

func (c *CatalogReader) readHeader() error {
	size, err := c.file.Size()
	if err != nil {
		return err
	}
	b := make([]byte, min(size, slotSize))
	if _, err := c.file.ReadAt(b, 0); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if err := segment.CheckPreamble(b, slotSize, "catalog", catalogMagic, catalogVersion); err != nil {
		return err
	}
	c.edition = le.Uint64(b[32:])
	if !bytes.Equal(b, catalogHeader(c.id, c.edition)) {
		return &segment.Fault{Reason: fmt.Sprintf("the catalog is foreign: it is of the %q log of journal %s",
			bytes.TrimRight(b[40:60], "\x00"), segment.ID(b[16:32]))}
	}
	// An append that was interrupted leaves a part of an entry, or zeros.
	c.count = int(size/slotSize) - 1
	if c.count > 0 && bytes.Equal(c.slot(c.count-1), blankSlot[:]) {
		c.count--
	}
	return c.err
}

func catalogHeader(l segment.Identity, edition uint64) []byte {
	b := make([]byte, slotSize)
	copy(b, catalogMagic)
	le.PutUint16(b[8:], catalogVersion)
	copy(b[16:32], l.Journal[:])
	le.PutUint64(b[32:], edition)
	copy(b[40:60], l.Name)
	le.PutUint32(b[60:], segment.Checksum(0, b[:60]))
	return b
}

// Close releases the file.
func (c *CatalogReader) Close() {
	if c.file != nil {
		c.file.Close()
	}
}

// slot returns the bytes of the ith entry, or nil if they cannot be read.
func (c *CatalogReader) slot(i int) []byte {
	if start := i - i%pageSlots; c.page == nil || start != c.pageStart {
		c.page, c.pageStart = append(c.page[:0], make([]byte, min(pageSlots, c.count-start)*slotSize)...), start
		if _, err := c.file.ReadAt(c.page, slotOffset(start)); err != nil && !errors.Is(err, io.EOF) {
			c.err = err
		}
	}
	if c.err != nil {
		return nil
	}
	return c.page[(i-c.pageStart)*slotSize:][:slotSize]
}

func slotOffset(i int) int64 { return int64(i+1) * slotSize }

// slotChecksum depends on the edition and the index, so an entry is valid only where it was
// written.
func slotChecksum(b []byte, edition uint64, i int) uint32 {
	return segment.Checksum(uint32(edition)^uint32(i), b[:slotSize-4])
}

func (e Entry) slot(edition uint64, i int) []byte {
	b := make([]byte, slotSize)
	le.PutUint64(b, e.First)
	le.PutUint64(b[8:], e.End.Next)
	le.PutUint64(b[16:], uint64(e.End.Offset))
	le.PutUint64(b[24:], uint64(e.Stored))
	copy(b[32:48], e.Digest[:])
	le.PutUint32(b[48:], e.CRC)
	le.PutUint32(b[52:], e.End.CRC)
	copy(b[56:60], e.Codec.Ext[1:])
	le.PutUint32(b[60:], slotChecksum(b, edition, i))
	return b
}

// Next returns the first sound entry from the ith on, and its index, which is count if
// there is none.
func (c *CatalogReader) Next(i int) (Entry, int) {
	for i = max(i, c.begin); i < c.count; i++ {
		b := c.slot(i)
		if b == nil {
			break
		}
		format := codecOf("." + string(bytes.TrimRight(b[56:60], "\x00")))
		if le.Uint32(b[60:]) == slotChecksum(b, c.edition, i) && format != nil {
			return Entry{
				Object: Object{
					Journal: c.id.Journal, Log: c.id.Name, First: le.Uint64(b),
					Digest: Digest(b[32:48]), Codec: format, Stored: int64(le.Uint64(b[24:])),
				},
				CRC: le.Uint32(b[48:]),
				End: segment.Position{Offset: int64(le.Uint64(b[16:])), Next: le.Uint64(b[8:]), CRC: le.Uint32(b[52:])},
			}, i
		}
		if c.damage == nil {
			c.damage = &segment.DamageError{File: CatalogFile(c.id.Name), Offset: slotOffset(i), Seq: c.id.Origin,
				Reason: "an entry fails its checksum: " + catalogAdvice}
		}
	}
	return Entry{}, c.count
}

// BeginAt passes over the entries before a seq from now on, as it does over damaged ones.
func (c *CatalogReader) BeginAt(seq uint64) {
	if seq > c.id.Origin {
		c.begin = sort.Search(c.count, func(i int) bool {
			e, i := c.Next(i)
			return i == c.count || e.First >= seq
		})
	}
}

// Search returns the index of the last sound entry that begins at or before seq, or 0.
func (c *CatalogReader) Search(seq uint64) int {
	above := sort.Search(c.count, func(i int) bool {
		e, i := c.Next(i)
		return i == c.count || e.First > seq
	})
	return max(above-1, 0)
}

// From yields the sound entries from the ith on.
func (c *CatalogReader) From(i int) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		for e, at := c.Next(i); at < c.count && yield(e); {
			e, at = c.Next(at + 1)
		}
	}
}

// encodeCatalog writes a new edition.
func encodeCatalog(l segment.Identity, to io.Writer, entries iter.Seq[Entry]) error {
	out, edition, i := bufio.NewWriterSize(to, 64<<10), rand.Uint64(), 0
	out.Write(catalogHeader(l, edition)) //nolint:errcheck // Flush reports it
	for e := range entries {
		out.Write(e.slot(edition, i)) //nolint:errcheck // Flush reports it
		i++
	}
	return out.Flush()
}

type memoryFile struct{ *bytes.Reader }

func (m memoryFile) Size() (int64, error) { return m.Reader.Size(), nil }

func (memoryFile) Close() error { return nil }

// Through returns the start of the catalog's file, as far as its entries lead from the seq from
// without a gap, and where they end. ok is false if no entry reaches from.
func (c *CatalogReader) Through(from uint64) (file *io.SectionReader, end segment.Position, ok bool) {
	count := 0
	for e, i := c.Next(c.Search(max(from, 1) - 1)); i < c.count && e.First <= max(from, end.Next); e, i = c.Next(i + 1) {
		end, count = e.End, i+1
	}
	return io.NewSectionReader(c.file, 0, slotOffset(count)), end, count > 0 && end.Next >= from
}
