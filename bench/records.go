package main

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/copies"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/recordjson"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/tests/corpus"
	"github.com/daybook/daybook/internal/vfs"
)

// This file measures the packed codec on records that are not the exchange's own.

// A recordSet is some records, and how many times smaller than gzip -6 they should become.
type recordSet struct {
	name     string
	records  [][]byte
	thanGzip float64
}

// realRecords returns AAPL's events as JSON and as Protobuf, and Bitstamp's as JSON.
func (b *bench) realRecords() []recordSet {
	var lines, messages [][]byte
	r := must(daybook.OpenReader(b.load(slices.Values(b.nasdaq("AAPL")), fullSegment), daybook.ReadOptions{}))
	decode := exchange.Definition().EventJSON
	for event, err := range r.Events(b.ctx, 1) {
		check(err)
		line := bytes.TrimSpace(recordjson.AppendEvent(nil, &event, decode))
		lines, messages = append(lines, line), append(messages, must(corpus.EventAsProtobuf(line)))
	}
	var bitstamp []byte
	gunzip(filepath.Join(b.data, "bitstamp-2015-05-01.jsonl.gz"), func(in io.Reader) { bitstamp = must(io.ReadAll(in)) })
	return []recordSet{
		{"JSON lines of AAPL's events", lines, 2.5},
		{"JSON lines of Bitstamp's orders", bytes.Split(bytes.TrimSpace(bitstamp), []byte("\n")), 1.5},
		{"AAPL's events as Protobuf", messages, 2},
	}
}

// oneSegment returns a log whose only finished segment has about size bytes of records. They are
// repeated if there are too few.
func (b *bench) oneSegment(records [][]byte, size int) history.Local {
	perBatch := min(max(segment.BatchBytes*len(records)/sizeOf(records), 1), batchSize)
	return b.writeLog(recordLog, int64(size), perBatch, func(yield func([]byte) bool) {
		for i, written := 0, 0; written < size+size/4 && yield(records[i%len(records)]); i++ {
			written += segment.LengthSize + len(records[i%len(records)])
		}
	})
}

func sizeOf(records [][]byte) (size int) {
	for _, r := range records {
		size += segment.LengthSize + len(r)
	}
	return size
}

func (b *bench) recordSizes() {
	forms := []string{formLive, formGzip6, formGzip, formPacked}
	t := b.report.table("Size: other records, in bytes for each", slices.Concat([]string{"records"}, forms, []string{"gzip -6 ÷ packed"})...)
	measure := func(name string, records [][]byte) float64 {
		log := b.oneSegment(records, sizeOf(records))
		defer os.RemoveAll(log.Folder.Dir)
		w, count, cells := b.weigh(log, forms), must(log.Folder.List())[1].First-log.Origin, []string{name}
		for _, form := range forms {
			cells = append(cells, fmt.Sprintf("%.1f", float64(w.bytes[form])/float64(count)))
		}
		smaller := ratio(w.bytes[formGzip6], w.bytes[formPacked])
		t.add(append(cells, times(smaller))...)
		return smaller
	}
	for _, set := range b.realRecords() {
		b.report.atLeast("`packed` smaller than `gzip -6`: "+set.name, measure(set.name, set.records), set.thanGzip)
	}
	var smaller []float64
	for _, k := range corpus.Kinds {
		smaller = append(smaller, measure("made up: "+k.Name, k.Records(1, 1500_000)))
	}
	b.report.atLeast(fmt.Sprintf("`packed` smaller than `gzip -6`: the worst of %d made-up kinds of record", len(smaller)), slices.Min(smaller), 1)
}

// jsonSpeeds gives each kind of JSON a segment, and holds the slowest to the targets.
func (b *bench) jsonSpeeds() {
	const size = 16 * mebibyte
	sets := b.realRecords()[:2]
	for _, k := range corpus.Kinds {
		if slices.ContainsFunc([]string{"UUIDs", "sensor", "optional", "free text", "order books"}, func(word string) bool { return strings.Contains(k.Name, word) }) {
			sets = append(sets, recordSet{name: "made up: " + k.Name, records: k.Records(1, size/4)})
		}
	}
	t := b.report.table("Archiving and scanning one 16 MiB segment of JSON", "records", "archiving: stdlib gzip", "packed", "scanning: stdlib gunzip", "packed")
	var archiving, scanning []float64
	for _, set := range sets {
		log := b.oneSegment(set.records, size)
		last := must(log.Folder.List())[1].First - 1
		// Each trial leaves its archive behind, for the scans.
		var gzipped, packed history.Local
		archive := func(into *history.Local, do func()) trial {
			return func() time.Duration {
				*into = b.isolate(log)
				return timed(do)
			}
		}
		a := interleave(3, archive(&gzipped, func() { stdlibArchive(firstSegment(gzipped)) }), archive(&packed, func() {
			check((&copies.Archiver{Codec: codec.Packed, Logger: slog.Default()}).Archive(b.ctx, packed, must(packed.Folder.List())[0]))
		}))
		path, want := firstSegment(gzipped)+".gz", b.scanRecords(log, last)
		packed = logIn(vfs.OS, packed.Folder.Dir, recordLog)
		s := interleave(5,
			func() time.Duration { return timed(func() { same("the sum", stdlibScan(path, 0), want) }) },
			func() time.Duration { return timed(func() { same("the sum", b.scanRecords(packed, last), want) }) })
		t.add(set.name, millis(a[0]), millis(a[1]), millis(s[0]), millis(s[1]))
		archiving, scanning = append(archiving, ratio(a[0], a[1])), append(scanning, ratio(s[0], s[1]))
	}
	b.report.atLeast(fmt.Sprintf("archiving JSON with `packed`, faster than stdlib gzip: the worst of %d kinds", len(sets)), slices.Min(archiving), 1)
	b.report.atLeast(fmt.Sprintf("scanning JSON in `packed`, faster than stdlib gunzip and scan: the worst of %d kinds", len(sets)), slices.Min(scanning), 1)
}

// scanRecords is scan for a log that has no machine.
func (b *bench) scanRecords(log history.Local, last uint64) (sum uint64) {
	it := log.Read(b.ctx, 0)
	defer it.Close()
	for seq := log.Origin; seq <= last && it.Next(); seq++ {
		sum += uint64(len(it.Record())) + uint64(it.Record()[0])
	}
	check(it.Err())
	return sum
}
