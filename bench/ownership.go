package main

import (
	"log/slog"
	"os"
	"time"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/wal"
)

// ownership times the checks that a writer's file is still its own. They cost less than
// two runs of appends differ by, so each is timed by itself, right after its fsync.
func (b *bench) ownership() {
	dir := b.scratch()
	defer os.RemoveAll(dir)
	lock := must(wal.Lock(vfs.OS, dir))
	defer lock.Close()
	log := logIn(lock, dir, recordLog)
	w := must(log.Folder.OpenWriter(must(log.Tail(b.ctx)), wal.WriterOptions{SegmentSize: 64 * mebibyte, SyncsOften: true, Logger: slog.Default()}))
	defer func() { check(w.Close()) }()

	record := append(segment.AppendLength(nil, recordSize), make([]byte, recordSize)...)
	var appends, checks []time.Duration
	settle()
	for range 5000 {
		began := time.Now()
		check(w.Append(record))
		check(w.Sync())
		synced := time.Now()
		check(w.Check())
		appends, checks = append(appends, synced.Sub(began)), append(checks, time.Since(synced))
	}
	b.report.atMost("one writer's appends with the checks that it owns its file ÷ without", 1+ratio(quantile(checks, 0.5), quantile(appends, 0.5)), 1.03)
}
