package main

import (
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/copies"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

func (b *bench) fullHistory(codec string) string {
	return b.history(historySpec{fullCommands, fullSegment, codec})
}

// isolate returns a log that holds only a copy of log's first segment.
func (b *bench) isolate(log history.Local) history.Local {
	alone := logIn(vfs.OS, b.scratch(), log.Identity)
	check(os.WriteFile(firstSegment(alone), must(os.ReadFile(firstSegment(log))), 0o600))
	return alone
}

func (b *bench) archiving() {
	t := b.report.table("Archiving one 64 MiB segment, verification included", "log", "stdlib gzip", "gzip", "packed")
	var total [3]time.Duration
	for _, log := range logsOf(b.fullHistory("")) {
		with := func(archive func(history.Local)) trial {
			return func() time.Duration {
				alone := b.isolate(log)
				defer os.RemoveAll(alone.Folder.Dir)
				return timed(func() { archive(alone) })
			}
		}
		daybook := func(c *codec.Codec) trial {
			return with(func(l history.Local) {
				check((&copies.Archiver{Codec: c, Logger: slog.Default()}).Archive(b.ctx, l, must(l.Folder.List())[0]))
			})
		}
		took := interleave(3, with(func(l history.Local) { stdlibArchive(firstSegment(l)) }), daybook(codec.Gzip), daybook(codec.Packed))
		t.add(log.Name, millis(took[0]), millis(took[1]), millis(took[2]))
		for i := range total {
			total[i] += took[i]
		}
	}
	b.report.atLeast("archiving with `gzip`, faster than stdlib gzip", ratio(total[0], total[1]), 2.5)
	b.report.atLeast("archiving with `packed`, faster than stdlib gzip", ratio(total[0], total[2]), 2.5)
}

// scan reads a log through the public iterators, from one seq to another, and returns a
// sum that depends on every record.
func (b *bench) scan(r *daybook.Reader, log string, from, to uint64) (sum uint64) {
	if log == "input" {
		for in, err := range r.Inputs(b.ctx, from) {
			check(err)
			if sum += uint64(len(in.Data)) + uint64(in.Data[0]); in.Seq == to {
				break
			}
		}
		return sum
	}
	for event, err := range r.Events(b.ctx, from) {
		check(err)
		if sum += uint64(len(event.Data)) + uint64(event.Data[0]); event.Seq == to {
			break
		}
	}
	return sum
}

// stdlibScan is scan for a segment that stdlibArchive compressed.
func stdlibScan(path string, prefix int) (sum uint64) {
	gunzip(path, func(in io.Reader) {
		eachBatch(in, func(batch *segment.Batch) {
			for seq, records := batch.First, batch.Records(); len(records) > 0; seq++ {
				size := segment.RecordSize(records, prefix)
				if data := records[segment.LengthSize+prefix : size]; seq > 0 {
					sum += uint64(len(data)) + uint64(data[0])
				}
				records = records[size:]
			}
		})
	})
	return sum
}

func (b *bench) scanning() {
	scans := b.report.table("Scanning one 64 MiB segment", "log", "live", "gzip", "packed", "stdlib gunzip and scan", "gzip ÷ live", "packed ÷ live")
	seeks := b.report.table("Reading one record of a 64 MiB archive", "log", "gzip", "packed", "stdlib gunzip of the segment")
	var readers []*daybook.Reader
	for _, c := range []string{"", formGzip, formPacked} {
		readers = append(readers, must(daybook.OpenReader(b.fullHistory(c), daybook.ReadOptions{})))
	}
	var scan [4]time.Duration
	var seek [3]time.Duration
	for _, log := range logsOf(b.fullHistory("")) {
		last, alone := must(log.Folder.List())[1].First-1, b.isolate(log)
		stdlibArchive(firstSegment(alone))
		whole := filepath.Join(alone.Folder.Dir, filepath.Base(firstSegment(log))+".gz")
		want := stdlibScan(whole, log.Prefix)

		var trials []trial
		for _, r := range readers {
			trials = append(trials, func() time.Duration { return timed(func() { same("the sum", b.scan(r, log.Name, 1, last), want) }) })
		}
		took := interleave(7, append(trials, func() time.Duration { return timed(func() { stdlibScan(whole, log.Prefix) }) })...)
		scans.add(log.Name, millis(took[0]), millis(took[1]), millis(took[2]), millis(took[3]), times(ratio(took[1], took[0])), times(ratio(took[2], took[0])))
		for i := range scan {
			scan[i] += took[i]
		}

		const reads = 100
		random := rand.New(rand.NewPCG(1, 1))
		one := func(r *daybook.Reader) trial {
			return func() time.Duration {
				return timed(func() {
					for range reads {
						seq := 1 + random.Uint64N(last)
						b.scan(r, log.Name, seq, seq)
					}
				}) / reads
			}
		}
		took = interleave(3, one(readers[1]), one(readers[2]), func() time.Duration {
			return timed(func() { gunzip(whole, func(in io.Reader) { must(io.Copy(io.Discard, in)) }) })
		})
		seeks.add(log.Name, millis(took[0]), millis(took[1]), millis(took[2]))
		for i := range seek {
			seek[i] += took[i]
		}
	}
	b.report.atMost("time to scan `packed` ÷ live", ratio(scan[2], scan[0]), 2)
	b.report.atLeast("scanning `packed`, faster than stdlib gunzip and scan", ratio(scan[3], scan[2]), 4)
	b.report.atLeast("scanning `gzip`, faster than stdlib gunzip and scan", ratio(scan[3], scan[1]), 1.5)
	b.report.atLeast("one record from `gzip`, faster than gunzip of the segment", ratio(seek[2], seek[0]), 100)
	b.report.atLeast("one record from `packed`, faster than gunzip of the segment", ratio(seek[2], seek[1]), 100)
}

// checking uses segments of 8 MiB, so that little of the history is left live.
func (b *bench) checking() {
	var trials []trial
	var hash, dir string
	for _, c := range []string{"", formGzip, formPacked} {
		dir = b.history(historySpec{fullCommands, 8 * mebibyte, c})
		r := must(daybook.OpenReader(dir, daybook.ReadOptions{}))
		trials = append(trials, func() time.Duration {
			return timed(func() {
				report := must(r.Check(b.ctx, exchange.Definition(), daybook.CheckOptions{Jobs: 1}))
				if hash == "" {
					hash = report.SHA256
				}
				same("the hash", report.SHA256, hash)
			})
		})
	}
	took, s := interleave(5, trials...), b.status(dir)
	archived := s.Input.Archived.Bytes + s.Events.Archived.Bytes
	all := archived + s.Input.Live.Bytes + s.Events.Live.Bytes
	t := b.report.table(fmt.Sprintf("The replay check: %d MiB of history, %d%% of it archived", all/mebibyte, 100*archived/all), "history", "time", "inputs a second")
	for i, name := range []string{formLive, formGzip, formPacked} {
		t.add(name, millis(took[i]), perSecond(fullCommands, took[i]))
	}
	b.report.atMost("time of the replay check over `packed` ÷ live", ratio(took[2], took[0]), 1.2)
	b.report.atMost("time of the replay check over `gzip` ÷ live", ratio(took[1], took[0]), 1.5)
}
