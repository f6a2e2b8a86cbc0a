// Package logtest writes, archives and reads small logs for the tests of wal, history and copies.
package logtest

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"math"
	"math/rand/v2"

	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/copies"
	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/vfs/simfs"
	"github.com/daybook/daybook/internal/wal"
)

var quiet = slog.New(slog.DiscardHandler)

// LogIn returns a log with no bucket and no cache.
func LogIn(fsys vfs.FS, dir string) history.Local {
	return Open(wal.Files{FS: fsys, Dir: dir, Identity: segment.Identity{Journal: segment.ID{1}, Name: "test", Origin: 1}})
}

// Open is [LogIn] for a log of any identity.
func Open(files wal.Files) history.Local {
	return history.Open(history.Folder{Files: files, Tier: remote.NoBucket{}}, history.Config{})
}

// OpenWriter recovers the log.
func OpenWriter(l history.Local, segmentSize int64) *wal.Writer {
	return must.Get(l.Folder.OpenWriter(must.Get(l.Tail(context.Background())), wal.WriterOptions{SegmentSize: segmentSize, Logger: quiet}))
}

// DataOf returns bytes that differ from seq to seq, and compress to about a half.
func DataOf(seq uint64, size int) []byte {
	data := make([]byte, size)
	random := rand.NewPCG(seq, 0)
	for i := 0; i < size; i += 8 {
		word := random.Uint64()
		copy(data[i:], []byte{byte(word), byte(word >> 8), byte(word >> 16), byte(word >> 24)})
	}
	return data
}

// AppendSized appends count records of [DataOf] in one call.
func AppendSized(w *wal.Writer, count, size int) {
	var records []byte
	next, _ := w.Position()
	for i := range uint64(count) {
		records = append(segment.AppendLength(records, size), DataOf(next+i, size)...)
	}
	must.Do(w.Append(records))
}

// ReadFrom returns the records from a seq on.
func ReadFrom(l history.Local, from uint64) (records [][]byte, _ error) {
	it := l.Read(context.Background(), from)
	defer it.Close()
	for it.Next() {
		records = append(records, bytes.Clone(it.Record()))
	}
	return records, it.Err()
}

// ArchiveThrough archives, or converts, the segments up to a safe point.
func ArchiveThrough(l history.Local, c *codec.Codec, safePoint uint64) (archived int) {
	a := copies.Archiver{Codec: c, Rewrite: true, Logger: quiet}
	report := must.Get(must.Get(a.Plan(copies.Target{Log: l, SafePoint: safePoint})).Run(context.Background(), func() {}))
	must.Do(errors.Join(report.Damage...))
	return report.Archived
}

// ArchiveAll is [ArchiveThrough] of every finished segment.
func ArchiveAll(l history.Local, c *codec.Codec) int { return ArchiveThrough(l, c, math.MaxUint64) }

// DamageIn gathers what verifying and surveying report.
func DamageIn(l history.Local) (verified, surveyed []*segment.DamageError) {
	must.Do(l.Verify(context.Background(), func(f history.Finding) { verified = append(verified, f.Damage...) }))
	must.Do(l.Survey(context.Background(), func(i history.Info) {
		if i.Damage != nil {
			surveyed = append(surveyed, i.Damage)
		}
	}))
	return verified, surveyed
}

// TornLog is two unsynced batches after a power cut, which has kept both headers and lost
// a sector of the first record.
func TornLog() (*simfs.Disk, history.Local) {
	disk := simfs.New(0)
	l := LogIn(disk.Start(), "/")
	w := OpenWriter(l, 8<<10)
	AppendSized(w, 1, 2000)
	AppendSized(w, 1, 2000)
	f := must.Get(l.Folder.FS.OpenWrite(l.File(history.Copy{First: 1})))
	must.Get(f.WriteAt(make([]byte, simfs.SectorSize), simfs.SectorSize))
	must.Do(f.Sync())
	return disk, l
}
