package daybook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"time"

	"github.com/daybook/daybook/internal/cursor"
	"github.com/daybook/daybook/internal/snapshot"
	"github.com/daybook/daybook/internal/store"
	"github.com/daybook/daybook/internal/vfs"
)

// restoringFile is in a folder from before a restore's first file until its replay
// check has passed. While it is there, the folder is no journal.
const restoringFile = "RESTORING"

// RestoreOptions are the settings of [Reader.Restore].
type RestoreOptions struct {
	// UntilSeq is the last input to keep. UntilTime instead keeps the inputs before the
	// first that is later. With neither, all are kept.
	//
	// UntilTime gives [ErrInvalid] if it would keep no input, or if times go back so that
	// it would drop an input that is not later. The error says which seqs to choose from.
	UntilSeq  *uint64
	UntilTime time.Time
	// Of Options, the new journal is written with SegmentSize, Codec, NoArchive and
	// Remote. Without a Codec it gets that of the old journal's newest archive. It does
	// not inherit the old one's bucket.
	Options Options
}

// A RestoreReport describes a restored journal.
type RestoreReport struct {
	// Journal is its id, and Parent that of the journal that it came from.
	Journal string `json:"journal"`
	Parent  string `json:"parent"`
	// The rest is from its replay check. Inputs is also the seq of the fork.
	Inputs uint64 `json:"inputs"`
	Events uint64 `json:"events"`
	SHA256 string `json:"sha256"`
	// LastTime is the time of its last input, if it has one.
	LastTime time.Time `json:"last_time,omitzero"`
	// BucketInputs is set by [RestoreFromBucket]: the last input in the bucket. Any later
	// ones were only on the old journal's disk.
	BucketInputs uint64 `json:"bucket_inputs,omitempty"`
	// Warnings lists what was damaged in the old journal and had to be done without.
	Warnings []Problem `json:"warnings,omitempty"`
}

// Restore builds a new journal in the folder to, from this one's inputs up to a point,
// and runs the replay check on it. It needs nothing but those inputs to be sound. Where
// the old events or their checksums can be read, the new ones must be the same.
//
// The new journal has a new id, because its later seqs will mean other things. It
// records its parent, and has the old cursors, none beyond its last event.
//
// It gives [ErrOccupied] if to is not empty, and [ErrPastEnd] for a point after the last
// input. What a failed or interrupted restore leaves does not open, and can be deleted.
func (r *Reader) Restore(ctx context.Context, to string, def Definition, opts RestoreOptions) (RestoreReport, error) {
	if err := r.folder.checkApart(to); err != nil {
		return RestoreReport{}, err
	}
	return r.folder.restore(ctx, r.folder.fs, to, def, opts)
}

// restore writes to fsys.
func (f *folder) restore(ctx context.Context, fsys vfs.FS, to string, def Definition, opts RestoreOptions) (RestoreReport, error) {
	opts.Options = vfs.With(opts.Options, fsys)
	s, err := opts.Options.resolve()
	if err != nil {
		return RestoreReport{}, err
	}
	if s.Remote.uploads() && s.Remote.URL == "" {
		return RestoreReport{}, errNoBucket
	}
	info, err := f.infoFor(ctx, def)
	if err != nil {
		return RestoreReport{}, err
	}
	if err := checkEmpty(fsys, to); err != nil {
		return RestoreReport{}, err
	}
	b := &restoration{from: f, def: def, info: info, opts: s}
	if err := b.survey(ctx, opts); err != nil {
		return RestoreReport{}, err
	}

	if err := vfs.MakeDir(fsys, to); err != nil {
		return RestoreReport{}, err
	}
	lock, err := store.Lock(fsys, to)
	if err != nil {
		return RestoreReport{}, err
	}
	defer lock.Close()
	fsys, b.opts.fs = lock, lock
	if err := checkEmpty(fsys, to); err != nil {
		return RestoreReport{}, err
	}
	marker := filepath.Join(to, restoringFile)
	if err := vfs.Publish(fsys, vfs.Draft{Path: marker, Write: vfs.Bytes([]byte("This restore has not finished.\n"))}); err != nil {
		return RestoreReport{}, err
	}
	checked, err := b.build(ctx, to)
	if err != nil {
		return RestoreReport{}, fmt.Errorf("the restore into %s did not finish, so delete that folder: %w", to, err)
	}
	if err := fsys.Remove(marker); err != nil {
		return RestoreReport{}, err
	}
	if err := fsys.SyncDir(to); err != nil {
		return RestoreReport{}, err
	}
	if err := b.to.checkInPlace(); err != nil {
		return RestoreReport{}, err
	}
	return RestoreReport{
		Journal: b.to.id.String(), Parent: info.Journal,
		Inputs: checked.Inputs, Events: checked.Events, SHA256: checked.SHA256, LastTime: b.lastTime, Warnings: b.warnings,
	}, nil
}

func checkEmpty(fsys vfs.FS, dir string) error {
	stranger, err := store.Stranger(fsys, dir)
	if stranger == "" && err == nil {
		var archives []string
		if archives, err = vfs.ListIfExists(fsys, filepath.Join(dir, store.ArchiveDir)); len(archives) > 0 {
			stranger = store.ArchiveDir
		}
	}
	if stranger != "" {
		return fmt.Errorf("%s is %w: it is not empty, and holds %q", dir, ErrOccupied, stranger)
	}
	return err
}

// A restoration replays one journal into another.
type restoration struct {
	from, to *folder
	def      Definition
	info     Info
	opts     settings

	fork     uint64
	cursors  []cursor.Cursor
	logged   store.Mending
	sound    []*snapshot.File
	warnings []Problem
	lastTime time.Time

	inputs, events *store.Writer
	// unarchived counts the bytes written since the last archiver run.
	unarchived int64
}

// survey reads what the restore needs to know before it writes.
func (b *restoration) survey(ctx context.Context, opts RestoreOptions) error {
	markers, err := b.from.sampleMarkers(ctx)
	if err != nil {
		return err
	}
	markers.close() // only their headers are needed
	b.cursors, b.warnings = markers.cursors, append(markers.badSnapshots(), markers.badCursors()...)
	var strays []*snapshot.File
	if b.sound, strays, err = b.from.sortOut(ctx, markers.snapshots.Sound); err != nil {
		return err
	}
	for _, s := range strays {
		b.warnings = append(b.warnings, problemOf("", notOfThisHistory(s, "input")))
	}
	if b.logged, err = b.from.events.Mend(ctx, nil, false); err != nil {
		return err
	}
	for _, damage := range gapsOf(b.logged).damage {
		b.warnings = append(b.warnings, problemOf("", damage))
	}
	if opts.Options.Codec == "" {
		err := b.from.inputs.Survey(ctx, func(s store.Info) { b.opts.codec = cmp.Or(s.Codec, b.opts.codec) })
		if err != nil && !store.IsDamage(err) {
			return err
		}
	}

	switch {
	case opts.UntilSeq != nil && !opts.UntilTime.IsZero():
		return optionError("a restore takes UntilSeq or UntilTime, not both")
	case opts.UntilSeq != nil:
		b.fork = *opts.UntilSeq
		return b.checkReaches(ctx)
	case !opts.UntilTime.IsZero():
		return b.findFork(ctx, opts.UntilTime)
	}
	b.fork, err = lastSeq(ctx, b.from.inputs)
	return err
}

func (b *restoration) checkReaches(ctx context.Context) error {
	it := b.from.inputs.Read(ctx, b.fork)
	defer it.Close()
	if it.Next() || it.Err() != nil {
		return it.Err()
	}
	last, err := lastSeq(ctx, b.from.inputs)
	return cmp.Or(err, fmt.Errorf("input %d is %w: the last is %d", b.fork, ErrPastEnd, last))
}

// findFork reads every input, since an importer's times need not be in order.
func (b *restoration) findFork(ctx context.Context, until time.Time) error {
	it := b.from.inputs.Scan(ctx, 1)
	defer it.Close()
	var (
		last       = b.info.Created
		firstLater time.Time
		// lastNotLater is the last input from until or before, wherever it stands.
		lastNotLater uint64
	)
	for it.Next() {
		last = timeOf(nanosOf(it.Record()))
		switch {
		case !last.After(until):
			lastNotLater = it.Seq()
		case firstLater.IsZero():
			firstLater, b.fork = last, it.Seq()-1
		}
	}
	stamp := func(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }
	switch err := it.Err(); {
	case err != nil && (firstLater.IsZero() || !store.IsDamage(err)):
		return err
	case firstLater.IsZero() && (last.Before(until) || lastNotLater == 0):
		// The inputs in between may be on a disk that this is only a backup of.
		return fmt.Errorf("%s is %w: the last input, %d, is from %s", stamp(until), ErrPastEnd, lastNotLater, stamp(last))
	case firstLater.IsZero():
		b.fork = lastNotLater
	case lastNotLater > b.fork:
		return optionError(fmt.Sprintf("%s is ambiguous in this journal, because its times go back: input %d is later than that, and input %d is not. "+
			"Restore until a seq instead: seq %d keeps nothing that is later, and seq %d keeps everything that is not",
			stamp(until), b.fork+1, lastNotLater, b.fork, lastNotLater))
	case b.fork == 0:
		return optionError(fmt.Sprintf("a restore until %s would keep no input, since the first is from %s. For an empty journal, restore until seq 0",
			stamp(until), stamp(firstLater)))
	case err != nil:
		problem := problemOf("", err)
		problem.Error += "; the times of the inputs from there on are unknown"
		b.warnings = append(b.warnings, problem)
	}
	return nil
}

// An optionError is an [ErrInvalid] about an option, and not about an input.
type optionError string

func (e optionError) Error() string { return string(e) }
func (optionError) Unwrap() error   { return ErrInvalid }

func (b *restoration) build(ctx context.Context, dir string) (_ CheckReport, err error) {
	zero := recordZero{Machine: b.info.Machine, Setup: b.info.Setup, Parent: b.info.Journal, Fork: b.fork}
	if b.to, err = createFolder(b.opts.fs, dir, zero, b.info.Created); err != nil {
		return CheckReport{}, err
	}
	b.to.connect(b.opts.Remote.Connect)
	stream, err := b.from.streamEvents(ctx, b.def, b.logged, b.sound, b.fork)
	if err != nil {
		return CheckReport{}, err
	}
	defer stream.replay.close()
	end, err := b.writeLogs(ctx, stream)
	if err != nil {
		return CheckReport{}, err
	}
	if end.Input > 0 {
		if err := b.to.writeSnapshot(ctx, b.def, stream.replay.machine, end); err != nil {
			return CheckReport{}, err
		}
	}
	for i := range b.cursors {
		b.cursors[i].Seq = min(b.cursors[i].Seq, end.Event)
	}
	if err := b.to.cursors.Mirror(b.cursors); err != nil {
		return CheckReport{}, err
	}
	if err := b.archive(ctx, end); err != nil {
		return CheckReport{}, err
	}
	return (&Reader{folder: b.to}).Check(ctx, b.def, CheckOptions{})
}

func (b *restoration) writeLogs(ctx context.Context, stream *eventStream) (end snapshot.Point, err error) {
	open := func(log *store.Log) (*store.Writer, error) {
		tail, err := log.Tail(ctx)
		if err != nil {
			return nil, err
		}
		return tail.OpenWriter(b.opts.writerOptions(false))
	}
	if b.inputs, err = open(b.to.inputs); err != nil {
		return end, err
	}
	defer func() { err = cmp.Or(err, b.inputs.Close()) }()
	if b.events, err = open(b.to.events); err != nil {
		return end, err
	}
	defer func() { err = cmp.Or(err, b.events.Close()) }()

	var inputs, events []byte
	stream.afterInput = func(r *replay) error {
		in := r.inputs.Record()
		if r.input == b.fork {
			b.lastTime = timeOf(nanosOf(in))
		}
		inputs, events = appendInput(inputs, nanosOf(in), in[inputPrefix:]), append(events, r.events...)
		if len(inputs)+len(events) < store.QueueBytes && r.input < b.fork {
			return nil
		}
		err := b.append(ctx, inputs, events)
		inputs, events = inputs[:0], events[:0]
		return err
	}
	if err := stream.readTo(math.MaxUint64); err != nil {
		return end, err
	}
	return pointOf(b.inputs, b.events), nil
}

// append archives as it goes, so that a restore needs little more room than the old
// journal does.
func (b *restoration) append(ctx context.Context, inputs, events []byte) error {
	if err := b.inputs.Append(inputs); err != nil {
		return err
	}
	if err := b.events.Append(events); err != nil {
		return err
	}
	if b.unarchived += int64(len(inputs) + len(events)); b.unarchived < b.opts.SegmentSize {
		return nil
	}
	b.unarchived = 0
	return b.archive(ctx, pointOf(b.inputs, b.events))
}

// archive takes at for a safe point, since the one snapshot will be at or after it.
func (b *restoration) archive(ctx context.Context, at snapshot.Point) error {
	if b.opts.NoArchive {
		return nil
	}
	run := archiveRun{folder: b.to, codec: b.opts.codec, logger: b.opts.Logger}
	queues, err := run.queue(safePoints(at, b.cursors))
	if err == nil {
		_, err = run.work(ctx, queues, never)
	}
	if err == nil {
		_, err = b.to.upload(ctx, b.opts.Remote, b.opts.Logger)
	}
	return errors.Join(append(run.damage, err)...)
}
