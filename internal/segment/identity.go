package segment

import (
	"fmt"
	"strconv"
	"strings"
)

// ArchiveDir is the folder, inside a log's own, that holds its archives.
const ArchiveDir = "archive"

// seqDigits pads a seq in a file's name, so that names sort as seqs do.
const seqDigits = 20

// An Identity says which log a file belongs to, and what all of that log's segments have in common.
type Identity struct {
	Journal ID
	// Name begins the name of each of the log's files.
	Name string
	// Prefix is the number of bytes before the data of each record.
	Prefix int
	// Origin is the seq of the log's first record.
	Origin uint64
}

// Header returns the header of the segment that begins at the seq first, where the
// running checksum is crc.
func (id Identity) Header(first uint64, crc uint32) Header {
	return Header{Journal: id.Journal, Log: id.Name, Prefix: id.Prefix, First: first, CRC: crc}
}

// FileName returns the name of the live segment that begins at first. An archive's name
// adds its codec's extension to this.
func (id Identity) FileName(first uint64) string { return id.Name + "-" + FormatSeq(first) + ".log" }

// FormatSeq writes a seq for a file's name.
func FormatSeq(seq uint64) string { return fmt.Sprintf("%0*d", seqDigits, seq) }

// ParseSeq reads the seq that stands between prefix and suffix in a file's name.
func ParseSeq(name, prefix, suffix string) (uint64, bool) {
	if len(name) != len(prefix)+seqDigits+len(suffix) || !strings.HasPrefix(name, prefix) || !strings.HasSuffix(name, suffix) {
		return 0, false
	}
	seq, err := strconv.ParseUint(name[len(prefix):][:seqDigits], 10, 64)
	return seq, err == nil
}
