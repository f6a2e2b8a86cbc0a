package tiering

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/daybook/daybook/internal/copies"
	"github.com/daybook/daybook/internal/digest"
	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/segment"
)

const (
	// digestStride is how many bytes of records are hashed between two checkpoints. It is also the most that
	// one run of the archiver reads of segments that are archived already.
	digestStride = 128 << 20
	// progressEvery is how many inputs are hashed between two reports of progress.
	progressEvery = 1024
	// longStretch is how many inputs are worth a goroutine of their own.
	longStretch = 10_000
)

// A digester keeps the running digest: the leaves of history so far, in memory and in a checkpoint.
//
// The archiver moves it past each segment while that is still live, so a request has only recent inputs to hash. A
// folder that lacks a checkpoint catches up by a stride for each run of the archiver, and in one go when it is asked.
// Only a request makes it read from a bucket or a peer.
type digester struct {
	file   digest.File
	logger *slog.Logger
	// turn is held while hashing. It guards at, and saved, which is the input of the last checkpoint.
	turn lock
	// at is nil until it has been found. It is replaced, and never changed.
	at    *digest.Point
	saved uint64
	// hashed is the last input that has been hashed, which runs ahead of at during a stride.
	hashed atomic.Uint64
	// hashedBytes, if set, hears of the progress of keepUp.
	hashedBytes func(int64)
}

func newDigester(f *journal.Folder, logger *slog.Logger) *digester {
	return &digester{file: digest.File{FS: f.FS, Dir: f.Dir, Journal: f.ID}, logger: logger, turn: newLock()}
}

// place goes to the newest checkpoint that is of this history, or else to history's start.
func (d *digester) place(ctx context.Context, h journal.History) error {
	if start, err := h.Start(); err != nil || d.at != nil && d.at.Input() >= start.Input {
		return err
	}
	at, err := h.DigestStart(ctx)
	if err != nil {
		return err
	}
	for _, c := range d.file.Load() {
		if c.End() <= at.End() {
			break
		}
		here, err := checkpointAt(ctx, h, c.Point)
		if err != nil && !errors.Is(err, history.ErrShort) {
			return err
		}
		if err == nil && here.InputCRC == c.InputCRC && here.EventCRC == c.EventCRC {
			at = c.Point
			break
		}
	}
	d.at, d.saved = &at, at.Input()
	d.hashed.Store(at.Input())
	return nil
}

func checkpointAt(ctx context.Context, h journal.History, at digest.Point) (c digest.Checkpoint, err error) {
	c.Point = at
	if c.InputCRC, err = h.Inputs.ChecksumBefore(ctx, at.End()); err == nil {
		c.EventCRC, err = h.Events.ChecksumBefore(ctx, at.Event+1)
	}
	return c, err
}

// save only warns, since the digest is right without a checkpoint.
func (d *digester) save(ctx context.Context, h journal.History) {
	at := *d.at
	if at.Input() <= d.saved {
		return
	}
	c, err := checkpointAt(ctx, h, at)
	if err == nil {
		err = d.file.Save(c)
	}
	if err == nil {
		d.saved = at.Input()
	} else if ctx.Err() == nil {
		d.logger.Warn("the digest's checkpoint is behind, so the first digest after a restart reads more", "error", err)
	}
}

// hashTo goes on to the input last, whose events must all be in the log. After each stride it saves, and stops
// unless it has come to the input goOnFrom.
func (d *digester) hashTo(ctx context.Context, h journal.History, last, goOnFrom uint64, progress func(bytes int64)) error {
	hasher := digest.NewHasher(ctx, h.Inputs, h.Events, *d.at)
	defer hasher.Close()
	for told := hasher.Bytes; hasher.End() <= last; {
		var err error
		for until := hasher.Bytes + digestStride; err == nil && hasher.End() <= last && hasher.Bytes < until; {
			if err = hasher.Next(); hasher.End()%progressEvery == 0 {
				d.hashed.Store(hasher.Input())
			}
			if progress != nil && hasher.Bytes-told >= segment.BatchBytes {
				progress(hasher.Bytes - told)
				told = hasher.Bytes
			}
		}
		d.at = &digest.Point{Range: hasher.Clone(), Event: hasher.Event}
		d.hashed.Store(hasher.Input())
		if err != nil || hasher.End() > last || hasher.End() < goOnFrom {
			return err
		}
		d.save(ctx, h)
	}
	return nil
}

// keepUp is the archiver's part, before it runs a plan that goes up to the input safe. It neither waits for a request
// that is being served nor fails: whatever stops it, the next request meets too, and reports.
//
// Without a writer, no input needs the other cores and nothing is evicted meanwhile. So a long stretch is then hashed
// beside the plan, and finish waits for that.
func (d *digester) keepUp(ctx context.Context, h journal.History, plan *copies.ArchivePlan, safe uint64) (finish func()) {
	var hashing sync.WaitGroup
	if !d.turn.tryLock() {
		return hashing.Wait
	}
	h = h.Offline()
	var live []history.Segment
	if d.place(ctx, h) == nil && !plan.Empty() {
		live, _ = h.Inputs.Segments.ListLive()
	}
	hash := func() {
		defer d.turn.unlock()
		if len(live) == 0 {
			return
		}
		err := d.hashTo(ctx, h, safe, live[0].First, d.hashedBytes)
		if d.save(ctx, h); err != nil {
			d.at = nil
		}
	}
	if !h.Inputs.Limit.WriterIsHere() && safe > d.hashed.Load()+longStretch {
		hashing.Go(hash)
	} else {
		hash()
	}
	return hashing.Wait
}

// reach serves a request. moved says that there was something to hash.
func (d *digester) reach(ctx context.Context, h journal.History, last uint64) (_ *digest.Point, moved bool, _ error) {
	if err := d.turn.lock(ctx); err != nil {
		return nil, false, err
	}
	defer d.turn.unlock()
	if err := d.place(ctx, h); err != nil {
		return nil, false, err
	}
	if d.at.Input() >= last {
		return d.at, false, nil
	}
	err := d.hashTo(ctx, h, last, 0, nil)
	// The archiver saves what comes after its safe point. Anything older would have to be read back.
	if live, _ := h.Inputs.Segments.ListLive(); err != nil || len(live) > 0 && d.saved+1 < live[0].First {
		d.save(ctx, h)
	}
	if err != nil {
		d.at = nil // history may begin later by now
	}
	return d.at, true, err
}

// A digestRequest is the furthest input whose digest has been asked for, and the history to read it from.
type digestRequest struct {
	history journal.History
	input   uint64
}

// Digest returns the digest of h up to an input at least, which must be readable with its events. Calls share the
// work, which goes on if they stop waiting.
func (b *Background) Digest(ctx context.Context, h journal.History, input uint64) (digest.Digest, error) {
	for old := b.wantedDigest.Load(); old == nil || old.input < input; old = b.wantedDigest.Load() {
		b.wantedDigest.CompareAndSwap(old, &digestRequest{h, input})
	}
	if err := b.await(ctx, b.digests).err; err != nil {
		return digest.Digest{}, err
	}
	return digest.Of(b.folder.OpenedAs(), b.digested.Load().Range), nil
}

func (b *Background) runDigest(ctx context.Context) result {
	if err := b.sequencer.Check(); err != nil {
		return result{err: err}
	}
	wanted := b.wantedDigest.Load()
	reached, moved, err := b.mover.digester.reach(ctx, wanted.history, wanted.input)
	if err == nil {
		b.digested.Store(reached)
	}
	return result{err: err, lasting: segment.IsDamage(err), idle: err == nil && !moved && b.digests.lastFailure() == nil}
}

// DigestSeq returns the last input that the running digest has reached. It does no I/O.
func (b *Background) DigestSeq() uint64 { return b.mover.digester.hashed.Load() }
