package command

import (
	"cmp"
	"context"
	"errors"
	"math"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/idempotency"
	"github.com/daybook/daybook/internal/snapshot/archived"
	"github.com/daybook/daybook/internal/wal"
)

// WriteFlags are the settings of every command that writes to a journal.
type WriteFlags struct {
	// These are left zero unless given, so that the library chooses.
	segmentSize   int64
	keepSnapshots int
	keyWindow     int
	codec         string
	noArchive     bool
	bucket        *bucketFlags

	// For these a user's 0 means off, so they need another way to say "not given".
	snapshotEvery    int64
	snapshotInterval time.Duration
	snapshotShare    int
	minFree          *int64
	maxBacklog       *int64
}

// AddWriteFlags adds the flags, which are read into the result.
func AddWriteFlags(flags *pflag.FlagSet) *WriteFlags {
	w := &WriteFlags{snapshotEvery: 1_000_000, snapshotInterval: 5 * time.Minute, snapshotShare: archived.DefaultShare}
	var codecs []string
	for _, c := range codec.All {
		codecs = append(codecs, c.Name)
	}
	sizeOrOff := func(size **int64) pflag.Value {
		return value[*int64]{size, "SIZE", func(text string) (*int64, error) {
			size, err := parseSize(text)
			return &size, err
		}}
	}

	own := pflag.NewFlagSet("", pflag.ContinueOnError)
	own.Var(sizeValue(&w.segmentSize, wal.MinSegmentSize, wal.MaxSegmentSize), "segment-size", "the size of new segments, the files that a log is stored in (default 64MiB)")
	own.Var(Number(&w.snapshotEvery, 0, math.MaxInt64), "snapshot-every", "inputs between snapshots, or 0 for no limit")
	own.Var(Duration(&w.snapshotInterval), "snapshot-interval", "time between snapshots, or 0 for no limit")
	own.Var(Number(&w.keepSnapshots, 1, math.MaxInt32), "keep-snapshots", "how many snapshots to keep (default 3)")
	own.Var(Number(&w.snapshotShare, 0, 100), "snapshot-share", "the percentage that archived snapshots may add to the archives, or 0 for none")
	own.Var(Number(&w.keyWindow, 1, idempotency.MaxWindow), "key-window", "how many idempotency keys to remember (default 1048576, or as many as a snapshot holds if more)")
	own.Var(sizeOrOff(&w.minFree), "min-free", "refuse inputs while less disk space than this is free, or 0 to turn this off (default four segments and a snapshot)")
	own.Var(sizeOrOff(&w.maxBacklog), "max-backlog", "slow inputs so that archiving and publishing stay within this size of them, or 0 to turn this off (default eight segments, at least 64MiB)")
	own.Var(codecValue(&w.codec), "codec", "how to compress archives: "+strings.Join(codecs, " or ")+" (default "+codecs[0]+")")
	own.BoolVar(&w.noArchive, "no-archive", false, "leave every segment uncompressed")
	w.bucket = addBucketFlags(own)
	own.VisitAll(func(f *pflag.Flag) { MarkSettings(own, f.Name) })
	flags.AddFlagSet(own)
	return w
}

// hideFlags is for those that a command takes and has no use for, since a script may
// give all its commands the same flags.
func hideFlags(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		flags.Lookup(name).Hidden = true
	}
}

// Options returns what the flags ask of the library.
func (w *WriteFlags) Options(app *App) daybook.Options {
	const off = -1
	opts := daybook.Options{
		SegmentSize:      w.segmentSize,
		SnapshotEvery:    cmp.Or(w.snapshotEvery, off),
		SnapshotInterval: cmp.Or(w.snapshotInterval, off),
		KeepSnapshots:    w.keepSnapshots,
		SnapshotShare:    cmp.Or(w.snapshotShare, off),
		KeyWindow:        w.keyWindow,
		Codec:            w.codec,
		NoArchive:        w.noArchive,
		Logger:           app.Logger,
		Remote:           w.bucket.remote(app),
	}
	if w.minFree != nil {
		opts.MinFree = cmp.Or(*w.minFree, off)
	}
	if w.maxBacklog != nil {
		opts.MaxBacklog = cmp.Or(*w.maxBacklog, off)
	}
	return opts
}

// ExistingJournal returns a reader of the journal that [daybook.Open] would continue with these
// flags, or nil if it would create one. It is for checks that must come before Open, which
// with --resume takes the journal over from any writer that is still running.
func (w *WriteFlags) ExistingJournal(ctx context.Context, app *App) (*daybook.Reader, error) {
	reader, err := app.OpenReader(ctx)
	if errors.Is(err, daybook.ErrNoJournal) && w.bucket.resume {
		reader, err = app.openBucket(ctx, w.bucket.remote(app))
		if err != nil && !errors.Is(err, daybook.ErrNoJournal) {
			return nil, err
		}
	}
	// Whatever else is wrong with the folder, Open explains it.
	return reader, nil
}
