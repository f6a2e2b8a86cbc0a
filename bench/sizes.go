package main

import (
	"bufio"
	"bytes"
	"fmt"
	"iter"
	"log/slog"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/command"
	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/wal"
)

// The forms that a segment is measured in. Those with a space are programs.
const (
	formLive   = "live"
	formGzip   = "gzip"
	formPacked = "packed"
	formGzip6  = "gzip -6"
	formXz6    = "xz -6"
	formZstd19 = "zstd -19"
)

var marketForms = []string{formLive, formGzip6, formXz6, formZstd19, formGzip, formPacked}

// A weight is the size of some finished segments in each form.
type weight struct {
	bytes map[string]int64
	// share is the part of the log's records that they hold.
	share float64
}

func (b *bench) sizes() {
	perCommand := b.report.table("Size: bytes for each command", slices.Concat([]string{"data, segment size, log"}, marketForms, []string{"gzip -6 ÷ packed"})...)
	tabulate := func(name string, commands int, logs []history.Local, forms []string) map[string]float64 {
		both := map[string]float64{}
		row := func(log string, sizes map[string]float64) {
			cells := []string{name + ", " + log}
			for _, form := range marketForms {
				if cell := fmt.Sprintf("%.1f", sizes[form]); slices.Contains(forms, form) {
					cells = append(cells, cell)
				} else {
					cells = append(cells, "")
				}
			}
			perCommand.add(append(cells, times(sizes[formGzip6]/sizes[formPacked]))...)
		}
		for _, log := range logs {
			w, sizes := b.weigh(log, forms), map[string]float64{}
			for form, n := range w.bytes {
				sizes[form] = float64(n) / w.share / float64(commands)
				both[form] += sizes[form]
			}
			row(log.Name, sizes)
		}
		row("**both**", both)
		return both
	}

	for _, symbol := range []string{"AAPL", "AMZN"} {
		inputs := b.nasdaq(symbol)
		var dir string
		for _, size := range []int64{2 * mebibyte, 256 << 10} {
			dir = b.load(slices.Values(inputs), size)
			name := symbol + ", " + command.Size(size)
			both := tabulate(name, len(inputs), logsOf(dir), marketForms)
			b.report.atLeast("`packed` smaller than `gzip -6`: "+name, both[formGzip6]/both[formPacked], 2.6)
			b.report.atLeast("`packed` smaller than the better of `xz -6` and `zstd -19`: "+name, min(both[formXz6], both[formZstd19])/both[formPacked], 1.6)
		}
		var single []history.Local
		for _, log := range logsOf(dir) {
			single = append(single, b.writeLog(log.Identity, 2*mebibyte, 1, b.recordsOf(log)))
		}
		both := tabulate(symbol+", 2 MiB, one record a batch", len(inputs), single, []string{formLive, formGzip6, formGzip, formPacked})
		b.report.atLeast("`packed` smaller than `gzip -6`, one record a batch: "+symbol, both[formGzip6]/both[formPacked], 3.5)
	}
}

// weigh compresses each of a live log's finished segments by itself.
func (b *bench) weigh(log history.Local, forms []string) weight {
	list := must(log.Folder.List())
	finished, end := list[:len(list)-1], must(log.Tail(b.ctx)).Next
	w := weight{bytes: map[string]int64{}, share: float64(list[len(list)-1].First-log.Origin) / float64(end-log.Origin)}
	var running sync.WaitGroup
	var mu sync.Mutex
	turn := make(chan struct{}, runtime.NumCPU())
	for _, s := range finished {
		raw := must(os.ReadFile(log.Folder.Path(s.Copies[0])))
		for _, form := range forms {
			turn <- struct{}{}
			running.Go(func() {
				size := len(compress(form, raw))
				mu.Lock()
				w.bytes[form] += int64(size)
				mu.Unlock()
				<-turn
			})
		}
	}
	running.Wait()
	return w
}

func compress(form string, raw []byte) []byte {
	if program, level, ok := strings.Cut(form, " "); ok {
		cmd := exec.Command(program, level, "-c")
		cmd.Stdin = bytes.NewReader(raw)
		return must(cmd.Output())
	}
	if form == formLive {
		return raw
	}
	var archive bytes.Buffer
	w := must(codec.Named(form)).NewWriter(&archive, must(segment.ParseHeader(raw)))
	eachBatch(bufio.NewReaderSize(bytes.NewReader(raw), len(raw)+streamBuffer), func(batch *segment.Batch) { check(w.Add(batch)) })
	return archive.Bytes()
}

// recordsOf yields each record's prefix and data.
func (b *bench) recordsOf(log history.Local) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		it := log.Read(b.ctx, 0)
		defer it.Close()
		for it.Next() {
			if !yield(it.Record()) {
				return
			}
		}
		check(it.Err())
	}
}

// writeLog writes records into a new log like the given one, so many to a batch. The
// bytes are those of a writer that syncs each batch, unless the log is the event log.
func (b *bench) writeLog(id segment.Identity, segmentSize int64, perBatch int, records iter.Seq[[]byte]) history.Local {
	log := logIn(unsynced{vfs.OS}, b.scratch(), id)
	w := must(log.Folder.OpenWriter(must(log.Tail(b.ctx)), wal.WriterOptions{SegmentSize: segmentSize, Logger: slog.Default()}))
	var batch []byte
	count := 0
	for record := range records {
		batch = append(segment.AppendLength(batch, len(record)-log.Prefix), record...)
		if count++; count%perBatch > 0 {
			continue
		}
		check(w.Append(batch))
		if batch = batch[:0]; log.Name != "events" {
			check(w.Sync())
		}
	}
	check(w.Append(batch))
	check(w.Close())
	return log
}

// unsynced is a disk whose syncs cost nothing, for when only the bytes matter.
type unsynced struct{ vfs.FS }

func (u unsynced) OpenWrite(name string) (vfs.File, error) {
	f, err := u.FS.OpenWrite(name)
	return unsyncedFile{f}, err
}

type unsyncedFile struct{ vfs.File }

func (unsyncedFile) Sync() error { return nil }
