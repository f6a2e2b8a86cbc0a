package golden

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/tests/must"
)

// This file is a second reader, which takes its offsets, sizes and magics from the docs.
// Of Daybook's code it uses only the decoder of packed blocks.

func TestTheDocsDescribeTheBytes(t *testing.T) {
	m := readManual(t, "../../docs/format.md", "../../docs/packed.md")
	for _, g := range journals {
		m.checkJournal(g)
	}
	m.checkTimeIndex(journals[0])
	m.checkCursorNote(journals[0])
	m.checkTail()
	m.checkKeys()
	m.checkArchivedSnapshot()
	m.checkNode()
	m.checkDigests()
	m.checkStart()
	log := m.readLog("records", files("testdata/seglog"))
	for seq, r := range log.records {
		must.Equal(t, "a record", string(r.data), string(seglogRecord(seq)))
	}
	must.Equal(t, "the records", len(log.records), seglogRecords)

	for table, l := range m.layouts {
		for _, r := range l.rows {
			if !r.checked {
				t.Errorf("nothing checks the row %q of the table %q", r.words, table)
			}
		}
	}
}

type record struct {
	prefix, data []byte
	// crc is the running checksum after it.
	crc uint64
}

// A place is where a batch begins.
type place struct{ offset, seq, crc uint64 }

type segment struct {
	bytes, header []byte
	batches       []place
	end           place
	sealed        bool
	branch        uint64
}

type log struct {
	name, id string
	prefix   uint64
	records  map[uint64]record
	segments map[uint64]segment
}

var fileName = regexp.MustCompile(`^(?:(archive/)?([a-z]+)-(\d{20})|[0-9a-f]{32}/([a-z]+)/(\d{20})-[0-9a-f]{32})\.log(\.gz|\.pack)?$`)

// readLog reads every copy of a log's segments, and takes them out of all.
func (m *manual) readLog(name string, all map[string][]byte) *log {
	l := &log{name: name, records: map[uint64]record{}, segments: map[uint64]segment{}}
	l.prefix = must.Get(strconv.ParseUint("0"+m.says("\\| `"+name+"` \\| \\d \\| (\\d*)"), 10, 64))
	for file, b := range all {
		parts := fileName.FindStringSubmatch(file)
		if parts == nil || parts[2]+parts[4] != name {
			continue
		}
		first := must.Get(strconv.ParseUint(parts[3]+parts[5], 10, 64))
		switch parts[6] {
		case "":
			l.segments[first] = m.readSegment(l, first, b)
		case ".gz":
			l.segments[first] = m.readSegment(l, first, gunzip(b))
			m.checkGzip(l.segments[first], b)
		case ".pack":
			l.segments[first] = m.readSegment(l, first, unpack(b))
			m.checkPacked(l.segments[first], b)
		}
		delete(all, file)
	}
	next := place{seq: uint64(m.number("\\| `" + name + "` \\| (\\d) \\|"))}
	for i, first := range slices.Sorted(maps.Keys(l.segments)) {
		s := l.segments[first]
		must.Equal(m.T, "where a segment begins", place{0, first, s.batches[0].crc}, place{0, next.seq, next.crc})
		must.Equal(m.T, "whether it is sealed", s.sealed, i+1 < len(l.segments))
		next = s.end
	}
	return l
}

func (m *manual) readSegment(l *log, first uint64, b []byte) segment {
	h := m.read("Segments 1", b)
	if l.id == "" {
		l.id = hex.EncodeToString(h.field("journal id"))
	}
	h.isHex("journal id", l.id)
	h.is("first seq", first)
	h.is("size of each record's prefix", l.prefix)
	// The batches' checksums go on from that of the header as it would be in version 1.
	plain, branch := slices.Clone(b[:h.size]), h.int("branch")
	clear(part{m.T, h.layout, plain}.field("branch"))
	part{m.T, h.layout, plain}.field("version")[0] = 1
	seed := checksum(0, plain[:h.row("checksum of bytes").offset])
	h.is("version", 1+min(branch, 1))
	must.Equal(m.T, "the log's name", h.padded(h.row("the log's name")), l.name)
	kind := func(name string) uint64 { return uint64(m.number(`kind:[^|]* (\d) ` + name)) }
	lengthSize, seal, mark, records := m.number(`length of its data \((\d) bytes`), kind("seal"), kind("mark"), kind("records")

	s := segment{bytes: b, header: b[:h.size], branch: branch}
	at := place{uint64(h.size), first, h.int("the running checksum before")}
	for len(bytes.Trim(b[at.offset:], "\x00")) > 0 {
		must.Equal(m.T, "whether something follows a seal", s.sealed, false)
		s.batches = append(s.batches, at)
		batch := m.read("Segments 2", b[at.offset:])
		batch.sumFrom(seed ^ at.offset)
		batch.is("seq of its first record", at.seq)
		must.Equal(m.T, "whether the durable mark is behind the batch", batch.int("durable mark") <= at.seq, true)
		size, count := batch.int("size of the records"), batch.int("their count")
		rest := batch.field("records")[:size]
		for range count {
			n := uint64(lengthSize) + l.prefix + uint64(binary.LittleEndian.Uint32(rest))
			at.crc = checksum(at.crc, rest[:n])
			l.records[at.seq] = record{rest[lengthSize:][:l.prefix], rest[lengthSize:n][l.prefix:], at.crc}
			at.seq, rest = at.seq+1, rest[n:]
		}
		must.Equal(m.T, "the bytes after a batch's records", len(rest), 0)
		batch.is("the running checksum after", at.crc)
		if s.sealed = batch.int("kind") == seal; count > 0 {
			batch.is("kind", records)
		} else if batch.is("durable mark", at.seq); !s.sealed {
			batch.is("kind", mark)
		}
		at.offset += uint64(batch.size) + size
	}
	s.end = at
	return s
}

func gunzip(b []byte) []byte {
	return must.Get(io.ReadAll(must.Get(gzip.NewReader(bytes.NewReader(b)))))
}

func unpack(b []byte) (original []byte) {
	r := must.Get(codec.Packed.Open(bytes.NewReader(b), int64(len(b))))
	defer r.Close()
	for {
		window := must.Get(r.Window(int64(len(original)), 1))
		if len(window) == 0 {
			return original
		}
		original = append(original, window...)
	}
}

// A block is one entry of an index, and the bytes that it describes.
type block struct {
	entry            part
	original, stored []byte
}

// checkIndex takes an archive apart. wrapping is the size of what surrounds a piece of the
// index or the locator, and unwrap takes that off.
func (m *manual) checkIndex(s segment, archive []byte, wrapping int, unwrap func([]byte) []byte) (blocks []block) {
	locatorAt := len(archive) - m.layouts["Archives 2"].size - wrapping
	locator := m.read("Archives 2", unwrap(archive[locatorAt:]))
	locator.is("size of the segment", uint64(len(s.bytes)))
	locator.is("seq after its last record", s.end.seq)
	locator.is("the running checksum after", s.end.crc)
	locator.isHex("the segment's header", hex.EncodeToString(s.header))
	indexAt := locatorAt - int(locator.int("number of blocks"))*m.layouts["Archives 1"].size - wrapping
	entries := unwrap(archive[indexAt:locatorAt])
	locator.is("checksum of all entries", checksum(0, entries))

	original, stored := s.bytes, archive[:indexAt]
	for len(entries) > 0 {
		e := m.read("Archives 1", entries)
		b := block{e, original[:e.int("size of the block's original")], stored[:e.int("size of its stored")]}
		// Each checksum is in the row after its size.
		for words, want := range map[string][]byte{"size of the block's original": b.original, "size of its stored": b.stored} {
			r := e.rows[slices.Index(e.rows, e.row(words))+1]
			must.Equal(m.T, "the row after "+words, r.words, "their checksum")
			must.Equal(m.T, r.words, uint64(binary.LittleEndian.Uint32(entries[r.offset:][:r.size])), checksum(0, want))
			r.checked = true
		}
		in := s.batches[0]
		for _, batch := range s.batches {
			if batch.offset <= uint64(len(s.bytes)-len(original)) {
				in = batch
			}
		}
		e.is("first seq of the batch", in.seq)
		e.is("the running checksum before", in.crc)
		blocks, entries, original, stored = append(blocks, b), entries[e.size:], original[len(b.original):], stored[len(b.stored):]
	}
	must.Equal(m.T, "the bytes that no block has", len(original)+len(stored), 0)
	return blocks
}

func (m *manual) checkGzip(s segment, archive []byte) {
	unhex := func(pattern string) []byte {
		return must.Get(hex.DecodeString(strings.ReplaceAll(m.says(pattern), " ", "")))
	}
	start, tag := unhex("``` (1f[0-9a-f ]+) N\\+4"), m.says(`\(2 bytes\) "(..)" N`)
	if !bytes.HasPrefix(archive, start) {
		return // plain gzip made it
	}
	head := func(n int) []byte {
		b := binary.LittleEndian.AppendUint16(slices.Clone(start), uint16(n+4))
		return binary.LittleEndian.AppendUint16(append(b, tag...), uint16(n))
	}
	end := append(unhex("`([0-9 ]+)` and eight zeros"), make([]byte, 8)...)
	wrapping := len(head(0)) + len(end)
	must.Equal(m.T, "the size of the last member", m.layouts["Archives 2"].size+wrapping, m.number(`the file's last (\d+) bytes`))
	for _, b := range m.checkIndex(s, archive, wrapping, func(member []byte) []byte {
		content := member[len(head(0)) : len(member)-len(end)]
		must.Equal(m.T, "a member", bytes.Equal(member, slices.Concat(head(len(content)), content, end)), true)
		return content
	}) {
		must.Equal(m.T, "a block's member", bytes.HasPrefix(b.stored, head(0)) && bytes.Equal(gunzip(b.stored), b.original), true)
	}
}

func (m *manual) checkPacked(s segment, archive []byte) {
	preamble, tag := m.read("The file 1", archive), m.says("follows the four bytes `(....)`")
	preamble.isHex("the segment's header", hex.EncodeToString(s.header))
	preamble.is("checksum of the bytes before", checksum(0, archive[:preamble.row("checksum of the bytes before").offset]))
	for i, b := range m.checkIndex(s, archive, len(tag), func(piece []byte) []byte {
		must.Equal(m.T, "what a piece follows", string(piece[:len(tag)]), tag)
		return piece[len(tag):]
	}) {
		if i == 0 {
			b.stored = b.stored[preamble.size:]
		}
		frame := m.read("The file 2", b.stored)
		coded, covered := b.stored[frame.size:], m.number(`checksum of the frame's first (\d+) bytes`)
		frame.is("size of the coded block", uint64(len(coded)))
		frame.is("size of the block's original", uint64(len(b.original)))
		frame.is("the first seq", b.entry.int("first seq"))
		frame.is("the running checksum", b.entry.int("the running checksum"))
		frame.is("checksum of the block's original", checksum(0, b.original))
		frame.is("checksum of the frame's", checksum(checksum(0, b.stored[:covered]), coded))
	}
}

func (m *manual) checkJournal(g journal) {
	all, objects := files("testdata/"+g.name), map[string][]byte{}
	if g.name == "remote" {
		objects = files("testdata/bucket")
		maps.Copy(all, objects)
	}
	inputs, events := m.readLog("input", all), m.readLog("events", all)
	must.Equal(m.T, "the logs' ids", inputs.id+events.id, g.family()+g.family())
	m.checkRecords(g, inputs, events)
	var branches map[uint64]uint64
	for file, b := range all {
		switch dir, name := path.Split(file); {
		case dir == "snapshots/":
			m.checkSnapshot(g, must.Get(strconv.ParseUint(strings.TrimSuffix(name, ".snap"), 10, 64)), b, inputs, events)
		case dir == "cursors/":
			c := m.read("Cursors 1", b)
			c.isHex("journal id", g.family())
			c.is("seq of the last event", g.cursor)
			must.Equal(m.T, "the size of a cursor", len(b), c.size)
		case file == "LINEAGE":
			branches = m.checkLineage(g, b)
		case file == "remote/location":
			m.checkLocation(g, b)
		case file == "remote/input.catalog":
			m.checkCatalog(inputs, b, objects)
		case file == "remote/events.catalog":
			m.checkCatalog(events, b, objects)
		default:
			m.Fatalf("the pages do not say what %s is", file)
		}
	}
	m.checkBranches(inputs, branches)
	m.checkBranches(events, nil)
	must.Equal(m.T, "the objects that no catalog lists", len(objects), 0)
}

func (m *manual) checkRecords(g journal, inputs, events *log) {
	var zero map[string]any
	must.Do(json.Unmarshal(inputs.records[0].data, &zero))
	must.Equal(m.T, "the machine", zero[m.says("JSON object: `(\\w+)` \\(a name")], any("exchange"))
	must.Equal(m.T, "whether there is a setup", zero[m.says("`(\\w+)` \\(base64")] != nil, true)
	if g.name == "version2/restored" {
		m.checkAncestors(g, inputs.records[0].data)
	}
	if g.parent != "" && g.family() == g.id {
		must.Equal(m.T, "the parent", zero[m.says("restored journal `(\\w+)`")], any(g.parent))
		must.Equal(m.T, "the fork", zero[m.says("`(\\w+)` \\(the last input that")], any(float64(g.inputs)))
	}
	must.Equal(m.T, "the inputs", uint64(len(inputs.records)), g.inputs+1)
	must.Equal(m.T, "the day of the first", timeOf(binary.LittleEndian.Uint64(inputs.records[1].prefix)).Format(time.DateOnly), "2025-01-06")

	hash, input := sha256.New(), uint64(1) // the exchange gives each input an event
	for seq := uint64(1); seq <= g.events; seq++ {
		e := events.records[seq]
		tie := binary.LittleEndian.Uint64(e.prefix[8:])
		must.Equal(m.T, "an event's input", tie/2, input)
		must.Equal(m.T, "its time", string(e.prefix[:8]), string(inputs.records[input].prefix))
		input += tie % 2
		hash.Write(binary.LittleEndian.AppendUint32(nil, uint32(len(e.data))))
		hash.Write(e.data)
	}
	must.Equal(m.T, "the replay check's hash", hex.EncodeToString(hash.Sum(nil)), g.sha256)
}

func timeOf(nanos uint64) time.Time { return time.Unix(0, int64(nanos)).UTC() }

func (m *manual) checkSnapshot(g journal, input uint64, b []byte, inputs, events *log) {
	s := m.read("Snapshots 1", b)
	body, event := s.field("body"), s.int("seq of the last event")
	if g == keyed {
		s.is("version", 2)
	} else {
		s.is("version", 1)
	}
	s.isHex("journal id", g.family())
	s.is("size of the body", uint64(len(body)))
	s.is("checksum of the body", checksum(0, body))
	s.is("seq of the last input", input)
	must.Equal(m.T, "what the last event says of its input", binary.LittleEndian.Uint64(events.records[event].prefix[8:]), 2*input+1)
	s.is("the input log's running checksum", inputs.records[input].crc)
	s.is("the event log's running checksum", events.records[event].crc)
	must.Equal(m.T, "the machine's version", string(body[:s.int("length of the machine's version")]), "1")
	created := timeOf(binary.LittleEndian.Uint64(inputs.records[0].prefix))
	// A descendant of an older journal keeps that one's time of creation.
	age := timeOf(s.int("when it was taken")).Sub(created)
	must.Equal(m.T, "whether it was taken as the journal was made", age >= 0 && (age < time.Minute || len(lineages[g.name].ancestors) > 1), true)
}

func (m *manual) checkLocation(g journal, b []byte) {
	l := m.read("The location 1", b)
	body := l.field("body")
	l.isHex("journal id", g.id)
	l.is("flags", 1<<m.number(`flags: bit (\d) says that the catalogs`))
	l.is("length of the URL", uint64(len(location.URL)))
	l.is("length of the endpoint", uint64(len(location.Endpoint)))
	l.is("checksum of the body", checksum(0, body))
	must.Equal(m.T, "the location", string(body), location.URL+location.Endpoint)
}

// checkCatalog takes the objects that it lists out of objects.
func (m *manual) checkCatalog(l *log, b []byte, objects map[string][]byte) {
	h := m.read("Catalogs 1", b)
	h.isHex("journal id", l.id)
	must.Equal(m.T, "the log's name", h.padded(h.row("the log's name")), l.name)
	pattern, digestSize := m.says("``` (JOURNAL\\S+)\\.gz"), m.number(`DIGEST is the first (\d+) bytes`)
	firsts := slices.Sorted(maps.Keys(l.segments))
	for i, rest := 0, b[h.size:]; len(rest) > 0; i++ {
		e, s := m.read("Catalogs 2", rest), l.segments[firsts[i]]
		e.sumFrom(h.int("edition") ^ uint64(i))
		key := strings.NewReplacer("JOURNAL", l.id, "LOG", l.name, "SEQ", fmt.Sprintf("%020d", firsts[i]),
			"DIGEST", hex.EncodeToString(e.field("its digest"))).Replace(pattern) + "." + e.padded(e.row("`gz` or `pack`"))
		digest := sha256.Sum256(objects[key])
		e.isHex("its digest", hex.EncodeToString(digest[:digestSize]))
		e.is("size of the object", uint64(len(objects[key])))
		e.is("size of the segment", uint64(len(s.bytes)))
		e.is("first seq", firsts[i])
		e.is("seq after the last record", s.end.seq)
		e.is("the running checksum before", s.batches[0].crc)
		e.is("the running checksum after", s.end.crc)
		delete(objects, key)
		rest = rest[e.size:]
	}
}
