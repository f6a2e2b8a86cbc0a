// Package segment knows the bytes of a segment: a header, batches of records,
// and a seal. It does no I/O of its own. docs/format.md gives the layout.
package segment

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/crc32"
)

const (
	// Version is the newest segment format. It is written only for a segment that has a
	// [Header.Branch], and any other is of version 1.
	Version = 2
	// Trunk is the branch of a log that has not forked, and holds records that format version 1
	// does not know. No fork has it.
	Trunk = 1<<32 - 1

	// HeaderSize is the size of a segment's header, and so the offset of its
	// first batch.
	HeaderSize = 64

	magic = "DAYBKSEG"
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Checksum continues the CRC-32C crc over p. Every checksum that Daybook
// defines is this one.
func Checksum(crc uint32, p []byte) uint32 { return crc32.Update(crc, castagnoli, p) }

// An ID tells the files of one journal from those of every other.
type ID [16]byte

func (id ID) String() string { return hex.EncodeToString(id[:]) }

// A Header begins a segment.
type Header struct {
	Journal ID
	// Log names the log, in at most 20 bytes.
	Log string
	// Prefix is the number of bytes that stand before the data of each record:
	// whole 8-byte words, whose meaning is up to the log's owner.
	Prefix int
	// First is the seq of the first record, and CRC the running checksum of all
	// the records before it.
	First uint64
	CRC   uint32
	// Branch is not 0 if the segment was begun after its journal had forked, and then tells
	// that fork from others. It takes the last 4 bytes of the room for Log.
	Branch uint32
}

// Unbranched returns the header without its Branch. Two copies of a segment may differ in that,
// since one that is rebuilt from its records has none.
func (h Header) Unbranched() Header {
	h.Branch = 0
	return h
}

// A Position is a place between two batches.
type Position struct {
	Offset int64
	// Next is the seq of the first record after this place, and CRC the running
	// checksum of all the records before it.
	Next uint64
	CRC  uint32
}

// Start is the position of the segment's first batch.
func (h Header) Start() Position { return Position{Offset: HeaderSize, Next: h.First, CRC: h.CRC} }

// Append appends the header's bytes to dst.
func (h Header) Append(dst []byte) []byte {
	dst = append(dst, make([]byte, HeaderSize)...)
	b := dst[len(dst)-HeaderSize:]
	copy(b, magic)
	le.PutUint16(b[8:], 1)
	le.PutUint16(b[10:], uint16(h.Prefix))
	le.PutUint32(b[12:], h.CRC)
	copy(b[16:32], h.Journal[:])
	le.PutUint64(b[32:], h.First)
	copy(b[40:60], h.Log)
	if h.Branch != 0 {
		le.PutUint16(b[8:], Version)
		le.PutUint32(b[56:], h.Branch)
	}
	le.PutUint32(b[60:], Checksum(0, b[:60]))
	return dst
}

// ParseHeader reads the header at the start of b. Its error is a [*Fault] or a
// [*VersionError].
func ParseHeader(b []byte) (Header, error) {
	if err := CheckPreamble(b, HeaderSize, "segment", magic, Version); err != nil {
		return Header{}, err
	}
	name, branch := b[40:60], uint32(0)
	if le.Uint16(b[8:]) == Version {
		if name, branch = b[40:56], le.Uint32(b[56:]); branch == 0 {
			return Header{}, &Fault{Reason: "the segment header is of format version 2, and has no branch"}
		}
	}
	return Header{
		Journal: ID(b[16:32]),
		Branch:  branch,
		Log:     string(bytes.TrimRight(name, "\x00")),
		Prefix:  int(le.Uint16(b[10:])),
		First:   le.Uint64(b[32:]),
		CRC:     le.Uint32(b[12:]),
	}, nil
}

// CheckPreamble checks the frame that every kind of Daybook file puts around its
// fixed fields: size bytes that begin with an 8-byte magic and a 2-byte version,
// and end in a checksum of the rest. Later versions keep that frame, which is
// how a newer file is told from a damaged one.
func CheckPreamble(b []byte, size int, kind, magic string, newest uint16) error {
	if len(b) < size {
		return &Fault{Reason: fmt.Sprintf("the %s header is cut short at %d of %d bytes", kind, len(b), size)}
	}
	version := le.Uint16(b[8:])
	switch {
	case string(b[:8]) != magic:
		return &Fault{Reason: fmt.Sprintf("the magic of a Daybook %s is missing", kind)}
	case le.Uint32(b[size-4:]) != Checksum(0, b[:size-4]), version == 0:
		return &Fault{Reason: fmt.Sprintf("the %s header, of format version %d, fails its checksum", kind, version)}
	case version > newest:
		return &VersionError{Kind: kind, Version: version, Newest: newest}
	}
	return nil
}
