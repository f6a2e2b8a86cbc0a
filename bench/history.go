package main

import (
	"iter"
	"os"
	"path/filepath"
	"slices"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/exchange/orderfile"
	"github.com/daybook/daybook/internal/exchange/simulate"
	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/wal"
)

const (
	mebibyte    = 1 << 20
	fullSegment = 64 * mebibyte
	// fullCommands is enough to finish one full segment of each log.
	fullCommands = 1_300_000
	// batchSize is how many commands are enqueued at a time, as load does.
	batchSize = 1024
)

// A historySpec describes a closed journal of the simulated market, with one snapshot at
// its end.
type historySpec struct {
	commands    int
	segmentSize int64
	// codec is "" for a journal that is all live.
	codec string
}

// history returns a journal that is made once and must not be changed.
func (b *bench) history(spec historySpec) string {
	if dir, ok := b.histories[spec]; ok {
		return dir
	}
	var dir string
	if spec.codec == "" {
		dir = b.load(market(spec.commands), spec.segmentSize)
	} else {
		dir = b.clone(b.history(historySpec{spec.commands, spec.segmentSize, ""}))
		must(daybook.Archive(b.ctx, dir, daybook.ArchiveOptions{Codec: spec.codec}))
	}
	b.histories[spec] = dir
	return dir
}

// manual leaves snapshots and archiving to the benchmark.
func manual(segmentSize int64) daybook.Options {
	return daybook.Options{
		Setup: exchange.DefaultSetup().Append(nil), SegmentSize: segmentSize,
		SnapshotEvery: -1, SnapshotInterval: -1, NoArchive: true,
	}
}

func (b *bench) open(dir string, opts daybook.Options) *daybook.Journal {
	return must(daybook.Open(b.ctx, dir, exchange.Definition(), opts))
}

func (b *bench) load(inputs iter.Seq[daybook.Input], segmentSize int64) string {
	dir := b.scratch()
	j := b.open(dir, manual(segmentSize))
	b.feed(j, inputs)
	check(j.Close())
	return dir
}

// feed returns once every input is durable.
func (b *bench) feed(j *daybook.Journal, inputs iter.Seq[daybook.Input]) {
	var last daybook.Pending
	batch := make([]daybook.Input, 0, batchSize)
	for in := range inputs {
		if batch = append(batch, in); len(batch) == batchSize {
			last, batch = must(j.Enqueue(b.ctx, batch)), batch[:0]
		}
	}
	if len(batch) > 0 {
		last = must(j.Enqueue(b.ctx, batch))
	}
	must(last.Wait(b.ctx))
}

func market(commands int) iter.Seq[daybook.Input] {
	return func(yield func(daybook.Input) bool) {
		for c, at := range simulate.Market(1, commands) {
			if !yield(daybook.Input{Time: at, Data: c.Append(make([]byte, 0, 64))}) {
				return
			}
		}
	}
}

// nasdaq returns the commands of one of the data files.
func (b *bench) nasdaq(symbol string) (inputs []daybook.Input) {
	paths := must(filepath.Glob(filepath.Join(b.data, symbol+"_*.csv")))
	same("the number of "+symbol+" files in "+b.data, len(paths), 1)
	file := must(os.Open(paths[0]))
	defer file.Close()
	for c, err := range must(orderfile.Open(file, orderfile.Options{Name: paths[0]})).Commands(orderfile.Journal{}) {
		check(err)
		inputs = append(inputs, daybook.Input{Time: c.Time, Data: slices.Clone(c.Data)})
	}
	return inputs
}

func (b *bench) clone(dir string) string {
	clone := b.scratch()
	check(os.CopyFS(clone, os.DirFS(dir)))
	return clone
}

func (b *bench) status(dir string) daybook.Status {
	return must(must(daybook.OpenReader(dir, daybook.ReadOptions{})).Status(b.ctx, daybook.StatusOptions{Segments: true}))
}

// logsOf gives a journal's input log and event log, for work on single segments.
func logsOf(dir string) []history.Local {
	return must(journal.Find(journal.Site{FS: vfs.OS, Dir: dir})).Logs()
}

// recordLog is the identity of a log that has no machine.
var recordLog = segment.Identity{Name: "records", Origin: 1}

// logIn returns the log of that identity in a folder.
func logIn(fsys vfs.FS, dir string, id segment.Identity) history.Local {
	return history.Open(history.Folder{Files: wal.Files{FS: fsys, Dir: dir, Identity: id}, Tier: remote.NoBucket{}}, history.Config{})
}

// firstSegment returns the path of a log's first segment, which is live.
func firstSegment(log history.Local) string { return log.Folder.Path(history.Copy{First: log.Origin}) }
