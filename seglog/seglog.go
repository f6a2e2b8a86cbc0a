// Package seglog is a write-ahead log: an ordered list of records on disk, with
// seqs from 1. An append returns once it is durable, and concurrent appends share
// one fsync. Old records can be compressed in place of being deleted, and are read
// back like any others.
//
// It is the log that package daybook runs on, for use without a state machine.
package seglog

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"

	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/commit"
	"github.com/daybook/daybook/internal/copies"
	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/wal"
)

// Errors to match with [errors.Is].
var (
	// ErrLocked means that the log is open already, here or in another process.
	ErrLocked = vfs.ErrLocked
	// ErrClosed means that the log has been closed.
	ErrClosed = errors.New("the log is closed")
	// ErrTooLarge means that a record is over [Options.MaxRecordSize].
	ErrTooLarge = errors.New("the record is too large")
	// ErrNotLog means that the folder holds other things and no log.
	ErrNotLog = errors.New("not a seglog folder")
)

// A DamageError says that stored records are not what was written, or are missing.
// Its only method is Error, on the pointer, and its fields are:
//
//	File   string // a path from the log's folder, with slashes
//	Offset int64  // where in the file the damage begins
//	Seq    uint64 // the first record that cannot be read
//	Reason string
type DamageError = segment.DamageError

// Options are the settings of a log. The zero value is safe and durable. They may
// change from one Open to the next.
type Options struct {
	// SegmentSize is the size of each file: from 4 KiB to 4 GiB, 64 MiB unless set.
	SegmentSize int64
	// MaxRecordSize bounds what Append takes: up to 1 GiB, 16 MiB unless set.
	MaxRecordSize int
	// Codec names how [Log.Archive] compresses: "gzip", the default, or "packed".
	Codec string
	// Logger gets warnings: [slog.Default] unless set.
	Logger *slog.Logger

	disk //nolint:unused // vfs.Of reads it
}

// disk lets this module's tests replace the file system.
type disk = vfs.Choice //nolint:unused // Options embeds it

// A Log is an open log. Its methods may be called from many goroutines.
type Log struct {
	log       history.Local
	appender  *appender
	lock      io.Closer
	maxRecord int

	// archiving is held by the one archiver run, which Close cuts short.
	archiving sync.Mutex
	archiver  copies.Archiver
	open      context.Context
	shut      context.CancelFunc
}

// Open opens the log in dir, and makes it if dir is missing or empty. After a
// crash it cuts off an unfinished write. It refuses damage in the last segment
// with a [*DamageError].
func Open(dir string, opts Options) (_ *Log, err error) {
	segmentSize, errSegment := wal.SegmentSize(opts.SegmentSize)
	maxRecord, errRecord := wal.RecordSize(opts.MaxRecordSize)
	archiveCodec, errCodec := codec.Named(opts.Codec)
	if err := errors.Join(errSegment, errRecord, errCodec); err != nil {
		return nil, err
	}
	logger := cmp.Or(opts.Logger, slog.Default())
	folder := history.Folder{Files: wal.Files{FS: vfs.Of(opts), Dir: dir, Identity: segment.Identity{Name: "records", Origin: 1}}, Tier: remote.NoBucket{}}

	if err := vfs.MakeDir(folder.FS, dir); err != nil {
		return nil, err
	}
	// Once so as to leave no lock file in somebody else's folder, and again under
	// the lock.
	if err := identify(&folder); err != nil {
		return nil, err
	}
	lock, err := wal.Lock(folder.FS, dir)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			lock.Close()
		}
	}()
	folder.FS = lock
	if err := identify(&folder); err != nil {
		return nil, err
	}
	log := history.Open(folder, history.Config{})
	tail, err := log.Tail(context.Background())
	if err != nil {
		return nil, err
	}
	if tail.Lost != nil {
		return nil, tail.Lost
	}
	writer, err := folder.OpenWriter(tail, wal.WriterOptions{SegmentSize: segmentSize, SyncsOften: true, Logger: logger})
	if err != nil {
		return nil, err
	}

	horizon := new(wal.Horizon)
	log = history.Open(folder, history.Config{Limit: history.BehindWriter(horizon), Cache: history.WriterCache(nil)})
	l := &Log{
		log: log, appender: newAppender(writer, horizon), lock: lock, maxRecord: maxRecord,
		archiver: copies.Archiver{Codec: archiveCodec, Logger: logger},
	}
	l.open, l.shut = context.WithCancel(context.Background())
	return l, nil
}

// identify gives log the id that its segments carry, or else a new one.
func identify(log *history.Folder) error {
	claims, exists, err := log.Claims()
	if err != nil || len(claims) > 0 {
		log.Journal = history.Majority(claims)
		return err
	}
	rand.Read(log.Journal[:])
	if exists {
		return nil
	}
	foreign, err := wal.FirstForeignFile(log.FS, log.Dir)
	if foreign != "" {
		return fmt.Errorf("%s is %w: it holds %s, so choose an empty one", log.Dir, ErrNotLog, foreign)
	}
	return err
}

// Append logs records next to each other, and returns the seq of the last once all
// are durable. A crash before it returns may keep the first few of them.
//
// After [ErrTooLarge] or [ErrClosed] nothing was logged. Any other error is the
// disk's: every later Append gives it too, and only opening the log again shows
// which records were kept.
func (l *Log) Append(records ...[]byte) (last uint64, err error) {
	if err := l.checkSizes(records); err != nil {
		return 0, err
	}
	return l.appender.append(records)
}

// Enqueue is [Log.Append] without the wait, so that one caller can keep the disk busy. It waits
// only while 2 MiB are queued for the disk. The records' memory is free when it returns.
//
// Records become durable in order, so waiting for the last is waiting for all.
func (l *Log) Enqueue(records ...[]byte) (Pending, error) {
	if err := l.checkSizes(records); err != nil {
		return Pending{}, err
	}
	return l.appender.enqueue(records)
}

func (l *Log) checkSizes(records [][]byte) error {
	for i, data := range records {
		if len(data) > l.maxRecord {
			return fmt.Errorf("%w: number %d of %d has %d bytes, and the limit is %d",
				ErrTooLarge, i+1, len(records), len(data), l.maxRecord)
		}
	}
	return nil
}

// A Pending is records that are on their way to the disk. The zero value waits for nothing.
type Pending struct {
	group *commit.Group
	last  uint64
}

// Wait returns the seq of the last of the records, once they and all before them are durable. Its
// error is the disk's, as from [Log.Append], or else that of ctx, which does not hold the records back.
func (p Pending) Wait(ctx context.Context) (last uint64, _ error) {
	if p.group != nil {
		if err := p.group.Wait(ctx); err != nil {
			return 0, err
		}
	}
	return p.last, nil
}

// LastSeq returns the seq of the last durable record, or 0 if there is none.
func (l *Log) LastSeq() uint64 { return l.appender.horizon.Next() - 1 }

// Archive compresses each finished segment whose records all lie at or before the
// seq through, and returns how many it did. Appends and readers carry on beside
// it. A damaged segment is left as it is, and reported after the others are done.
func (l *Log) Archive(ctx context.Context, through uint64) (archived int, err error) {
	l.archiving.Lock()
	defer l.archiving.Unlock()
	if l.open.Err() != nil {
		return 0, ErrClosed
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.open, cancel)()

	plan, err := l.archiver.Plan(copies.Target{Log: l.log, SafePoint: through})
	if err != nil {
		return 0, err
	}
	report, err := plan.Run(ctx, func() {})
	archived, err = report.Archived, errors.Join(append(report.Damage, err)...)
	if errors.Is(err, context.Canceled) && l.open.Err() != nil {
		err = ErrClosed
	}
	return archived, err
}

// Close waits for the appends under way, ends followers and archiving, and releases
// the log.
func (l *Log) Close() error {
	l.shut()
	l.archiving.Lock()
	defer l.archiving.Unlock()
	err := l.appender.close()
	if errors.Is(err, ErrClosed) {
		return err
	}
	return errors.Join(err, l.lock.Close())
}
