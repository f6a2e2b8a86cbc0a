package replica

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"io"
	"slices"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/daybook/daybook/internal/cursor"
	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/segment"
)

const (
	formatVersion = 2

	entryMagic   = "DAYBKENT"
	preambleSize = 24
	// A claim is shorter than any entry, so a listing tells them apart.
	claimMagic  = "DAYBKCLM"
	claimSize   = 32
	nonceOffset = 12
)

var le = binary.LittleEndian

// These index whatever there is one of for each log.
const (
	inputs = iota
	events
)

var prefixes = [2]int{inputs: record.InputPrefix, events: record.EventPrefix}

// A place is the seq of a record, and the running checksum of those before it.
type place struct {
	Next uint64 `json:"next"`
	CRC  uint32 `json:"crc"`
}

// A position is a place in each log.
type position [2]place

// reaches reports whether p is at or after q in both logs.
func (p position) reaches(q position) bool {
	return p[inputs].Next >= q[inputs].Next && p[events].Next >= q[events].Next
}

// after returns the position after some records of each log. ok is false if they are not whole.
func (p position) after(records [2][]byte) (_ position, ok bool) {
	for log, all := range records {
		count, whole := countRecords(all, prefixes[log])
		if !whole {
			return p, false
		}
		p[log] = place{p[log].Next + count, segment.Checksum(p[log].CRC, all)}
	}
	return p, true
}

func countRecords(records []byte, prefix int) (count uint64, whole bool) {
	for ; len(records) > 0; count++ {
		if len(records) < segment.LengthSize || segment.RecordSize(records, prefix) > len(records) {
			return count, false
		}
		_, records = segment.Cut(records, prefix)
	}
	return count, true
}

// A header describes an entry.
type header struct {
	Slot uint64 `json:"slot"`
	// Journal is the id under which its writer ran.
	Journal string    `json:"journal"`
	Time    time.Time `json:"time"`
	// The entry holds the records from From up to To, which take Bytes in each log.
	From  position `json:"from"`
	To    position `json:"to"`
	Bytes [2]int64 `json:"bytes"`
	// Needs is a number of entries that the tail cannot do without, counting this one.
	Needs int `json:"needs"`
	// Early says that the entry was sent before its records were on the writer's disk.
	Early    bool          `json:"early,omitempty"`
	Manifest page          `json:"manifest"`
	Cursors  []savedCursor `json:"cursors,omitempty"`
}

type savedCursor struct {
	Name   string `json:"name"`
	Seq    uint64 `json:"seq"`
	Note   []byte `json:"note,omitempty"`
	Manual bool   `json:"manual,omitempty"`
}

func (c savedCursor) equal(d savedCursor) bool {
	return c.Name == d.Name && c.Seq == d.Seq && bytes.Equal(c.Note, d.Note) && c.Manual == d.Manual
}

// saveCursors moves none beyond the last event, where it would pass for evidence of lost inputs.
func saveCursors(cursors []cursor.Cursor, end position) (saved []savedCursor) {
	for _, c := range cursors {
		saved = append(saved, savedCursor{Name: c.Name, Seq: min(c.Seq, end[events].Next-1), Note: []byte(c.Note), Manual: c.Manual})
	}
	return saved
}

func (h header) cursors() (cursors []cursor.Cursor) {
	for _, c := range h.Cursors {
		cursors = append(cursors, cursor.Cursor{Name: c.Name, Seq: c.Seq, Annotation: cursor.Annotation{Note: string(c.Note), Manual: c.Manual}})
	}
	return cursors
}

// An entry is one piece of the tail.
type entry struct {
	header
	// records holds those of each log, end to end.
	records [2][]byte
}

// since returns the records of a log that come after a place. ok is false if the entry begins later,
// or has other records before that place.
func (e *entry) since(log int, at place) (records []byte, ok bool) {
	if at.Next > e.To[log].Next {
		return nil, true
	}
	all, next := e.records[log], e.From[log].Next
	for records = all; next < at.Next; next++ {
		_, records = segment.Cut(records, prefixes[log])
	}
	return records, at == place{next, segment.Checksum(e.From[log].CRC, all[:len(all)-len(records)])}
}

func preamble(magic string, fields []byte) []byte {
	b := append(le.AppendUint16(le.AppendUint16([]byte(magic), formatVersion), 0), fields...)
	return le.AppendUint32(b, segment.Checksum(0, b))
}

func newClaim() []byte {
	var nonce [16]byte
	rand.Read(nonce[:])
	return preamble(claimMagic, nonce[:])
}

func isClaim(object []byte) bool {
	return len(object) == claimSize && segment.CheckPreamble(object, claimSize, "claim", claimMagic, formatVersion) == nil
}

// An encoder makes one entry after another. It compresses records as they come, so that they are
// never all in memory.
type encoder struct {
	from, to position
	bytes    [2]int64
	logs     [2]*s2.Writer
	packed   [2]bytes.Buffer
}

func (enc *encoder) begin(from position) {
	enc.from, enc.to, enc.bytes = from, from, [2]int64{}
	for log := range enc.logs {
		if enc.logs[log] == nil {
			enc.logs[log] = s2.NewWriter(nil, s2.WriterConcurrency(1), s2.WriterBlockSize(64<<10))
		}
		enc.packed[log].Reset()
		enc.logs[log].Reset(&enc.packed[log])
	}
}

// add takes the next count records of a log.
func (enc *encoder) add(log int, records []byte, count uint64) {
	enc.to[log] = place{enc.to[log].Next + count, segment.Checksum(enc.to[log].CRC, records)}
	enc.bytes[log] += int64(len(records))
	enc.logs[log].Write(records) //nolint:errcheck // Close reports it
}

// addGroup begins an entry that has some whole records of each log.
func (enc *encoder) addGroup(from position, records [2][]byte) {
	enc.begin(from)
	for log, all := range records {
		count, _ := countRecords(all, prefixes[log])
		enc.add(log, all, count)
	}
}

// finish fills in what h says of the records, and returns the entry's object.
func (enc *encoder) finish(h *header) ([]byte, error) {
	h.From, h.To, h.Bytes = enc.from, enc.to, enc.bytes
	head, err := json.Marshal(h)
	if err = cmp.Or(err, enc.logs[inputs].Close(), enc.logs[events].Close()); err != nil {
		return nil, err
	}
	fields := le.AppendUint32(le.AppendUint32(nil, uint32(len(head))), segment.Checksum(0, head))
	object := slices.Concat(preamble(entryMagic, fields), head, enc.packed[inputs].Bytes(), enc.packed[events].Bytes())
	for log := range enc.packed {
		if b := &enc.packed[log]; b.Cap() > 64<<10 && b.Len() < b.Cap()/8 {
			*b = bytes.Buffer{} // a busy time is over
		}
	}
	return object, nil
}

// decodeEntry checks all of an entry. Its errors are a [*segment.Fault] or a [*segment.VersionError].
func decodeEntry(object []byte) (*entry, error) {
	if err := segment.CheckPreamble(object, preambleSize, "tail entry", entryMagic, formatVersion); err != nil {
		return nil, err
	}
	e, rest := new(entry), object[preambleSize:]
	size := min(int64(le.Uint32(object[12:])), int64(len(rest)))
	if segment.Checksum(0, rest[:size]) != le.Uint32(object[16:]) || json.Unmarshal(rest[:size], &e.header) != nil {
		return nil, &segment.Fault{Offset: preambleSize, Reason: "the entry's description fails its checksum"}
	}
	body, whole := s2.NewReader(bytes.NewReader(rest[size:]), s2.ReaderAllocBlock(4<<10)), true
	for log, n := range e.Bytes {
		var records bytes.Buffer
		records.Grow(int(max(0, min(n, 2*entryBytes))) + bytes.MinRead)
		_, err := io.CopyN(&records, body, n)
		e.records[log], whole = records.Bytes(), whole && err == nil
	}
	if to, ok := e.From.after(e.records); !whole || !ok || to != e.To {
		return nil, &segment.Fault{Offset: preambleSize + size, Reason: "the entry's records fail their checksum"}
	}
	return e, nil
}
