package main

import (
	"log/slog"
	"os"
	"time"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/wal"
)

// ownership times the checks that a writer's file is still its own. They cost less than two
// runs of appends differ by, so one writer alternates between appends with and without them.
func (b *bench) ownership() {
	dir := b.scratch()
	defer os.RemoveAll(dir)
	lock := must(wal.Lock(vfs.OS, dir))
	defer lock.Close()
	log := logIn(lock, dir, recordLog)
	w := must(log.Folder.OpenWriter(must(log.Tail(b.ctx)), wal.WriterOptions{SegmentSize: 64 * mebibyte, SyncsOften: true, Logger: slog.Default()}))
	defer func() { check(w.Close()) }()

	record := append(segment.AppendLength(nil, recordSize), make([]byte, recordSize)...)
	ways := [2]func(){
		func() { must(w.Commit(record)) },
		func() { check(w.Append(record)); check(w.Sync()) },
	}
	var took [2][]time.Duration
	settle()
	for i := range 20_000 {
		way, began := i/50%2, time.Now()
		ways[way]()
		took[way] = append(took[way], time.Since(began))
	}
	b.report.atMost("time of an append with the checks that the writer owns its file ÷ without", ratio(quantile(took[0], 0.5), quantile(took[1], 0.5)), 1.03)
}
