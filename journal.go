package daybook

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/daybook/daybook/internal/commit"
	"github.com/daybook/daybook/internal/link"
	"github.com/daybook/daybook/internal/tiering"
)

// A Journal is the one writer of a journal's folder, and runs its machine. Its
// methods may be called from many goroutines.
type Journal struct {
	def      Definition
	opts     settings
	lock     io.Closer
	recovery Recovery

	sequencer  *commit.Sequencer
	background *tiering.Background
	reader     *Reader
	close      func() error
	// node is nil unless the journal belongs to a cluster.
	node node
	// answers reads first answers from the logs, and repeats counts the calls that have got one.
	answers *commit.AnswerReader
	repeats atomic.Uint64
}

// Open runs def's machine on the journal in dir, and makes one if dir is missing or
// empty. ctx bounds only the opening.
//
// It restores the newest usable snapshot, replays the inputs after it, and compares
// their events with the event log. It repairs what a crash can leave. It refuses
// anything else with a [*DamageError] or a [*DivergenceError].
//
// With a bucket, it waits up to two seconds to hear that the folder may write, and gives
// [ErrBehindBucket] or [ErrBucketHasJournal] if not. If the answer comes later, the journal stops then.
func Open(ctx context.Context, dir string, def Definition, opts Options) (*Journal, error) {
	s, err := opts.resolve()
	if err = errors.Join(err, def.check()); err != nil {
		return nil, err
	}
	start := tiering.Start{Site: s.site(dir), Machine: def.internal(), Setup: s.Setup, SegmentSize: s.SegmentSize, KeyWindow: s.KeyWindow, Policy: s.policy()}
	n, run, storeOf := link.Of(s.membership), start.Run, tiering.Started.Store
	ordering := commit.Options{MaxRecord: s.MaxRecordSize, SurvivePanics: s.SurvivePanics, Explain: refusals{}}
	if n != nil {
		run = func(ctx context.Context) (tiering.Started, error) { return n.Start(ctx, &start) }
		storeOf, ordering.Leads, ordering.Refusal = n.Store, n.Leads, n.Refusal
	}
	started, err := run(ctx)
	if err != nil {
		return nil, err
	}
	s.SegmentSize = start.SegmentSize
	j := &Journal{def: def, opts: s, lock: started.Lock, answers: commit.NewAnswerReader(), node: n}
	j.recovery = Recovery{Snapshot: started.State.At.Input - started.Replayed, Replayed: started.Replayed, Regenerated: started.Regenerated}
	j.background = tiering.New(started.Mover, started.Recovered, s.background(def))
	store, draining := storeOf(started)
	ordering.Pacer = j.background.Pacer()
	ordering.Rescue = commit.FolderRescue{Folder: started.Folder, Machine: start.Machine, Logger: s.Logger, WantSnapshot: j.background.WantSnapshot}
	j.sequencer, err = commit.NewSequencer(store, started.State, j.background, ordering)
	if err != nil {
		return nil, errors.Join(err, store.Close(), j.lock.Close())
	}
	j.opts.KeyWindow = started.State.Keys.Size()
	started.Folder.FollowWriter(&started.Disk.InputHorizon, &started.Disk.EventHorizon, func() bool { return j.Err() == nil })
	j.reader = newReader(started.Folder, ownWriter{j.background, j})
	j.close = sync.OnceValue(func() error {
		draining(j.sequencer.Drain)
		return j.shutDown()
	})
	j.background.Start(j.sequencer)
	if n != nil {
		j.join()
	}
	if !s.NoClock {
		j.sequencer.StartClock()
	}
	return j, nil
}

// Recovery says how [Open] brought the machine back.
type Recovery struct {
	// Snapshot is the input seq of the snapshot that was restored, or 0.
	Snapshot uint64
	// Replayed counts the inputs that were applied after it.
	Replayed uint64
	// Regenerated counts the events that the event log had lost.
	Regenerated uint64
}

// Recovery says what [Open] had to do.
func (j *Journal) Recovery() Recovery { return j.recovery }

// Reader returns a reader of this journal. Unlike one from [OpenReader], it follows
// without polling, and its status has the failures of background work.
func (j *Journal) Reader() *Reader { return j.reader }

// A Snapshot is the machine's state after one input, in a file.
type Snapshot struct {
	InputSeq uint64 `json:"input_seq"`
	EventSeq uint64 `json:"event_seq"`
	// File is a path from the journal's folder, with slashes.
	File  string    `json:"file"`
	Bytes int64     `json:"bytes"`
	Time  time.Time `json:"time"`
}

// Snapshot returns once a snapshot that covers every input so far is durable and the
// surplus old ones are dropped. Archiving follows in the background. With no input
// since the last snapshot it returns that one, and with none at all, the zero value.
func (j *Journal) Snapshot(ctx context.Context) (Snapshot, error) {
	j.reader.trySync(ctx)
	s, err := j.background.Snapshot(ctx)
	return Snapshot(s), err
}

// An ArchiveReport says what an archiver run did.
type ArchiveReport struct {
	// Archived counts the segments that were archived or rewritten.
	Archived int `json:"archived"`
	// Uploaded counts those that went to the bucket, and Evicted those that left the disk.
	Uploaded int `json:"uploaded,omitempty"`
	Evicted  int `json:"evicted,omitempty"`
}

// Archive returns once every finished segment up to the safe points is archived,
// which otherwise happens by itself. A damaged segment stays live, and is reported
// after the others are done.
//
// With a bucket it also waits until that is complete. If the bucket fails it gives
// [ErrBucket], and what has not been uploaded stays local.
func (j *Journal) Archive(ctx context.Context) (ArchiveReport, error) {
	moved, err := j.background.Archive(ctx)
	return ArchiveReport(moved), err
}

// Done is closed when the journal has stopped or been closed, and has answered every
// input.
func (j *Journal) Done() <-chan struct{} { return j.sequencer.Done() }

// Err returns nil while the journal takes inputs, and then [ErrStopped] or
// [ErrClosed].
func (j *Journal) Err() error { return j.sequencer.Err() }

// Close answers the inputs under way, stops the archiver and the uploads, writes a
// snapshot so that the next Open replays nothing, and releases the journal. If the
// journal had stopped, it writes no snapshot and returns why.
//
// It leaves the bucket complete. It only warns if that fails, is silent for two seconds, or
// needs over ten to take the history from before the journal was given it.
func (j *Journal) Close() error { return j.close() }

func (j *Journal) shutDown() error {
	idle, err := j.background.Stop()
	if errors.Is(err, ErrStopped) {
		err = nil // the sequencer's Close gives it
	}
	err = errors.Join(err, j.sequencer.Close())
	if idle {
		return errors.Join(err, j.lock.Close())
	}
	// No other writer may start while this archiver could still move a file.
	j.opts.Logger.Warn("the archiver is stuck on its disk or its bucket, and keeps the journal locked until it returns or this process ends")
	go func() {
		<-j.background.Done()
		j.lock.Close()
	}()
	return err
}
