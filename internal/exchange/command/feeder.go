package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/daybook/daybook"
)

// maxPending bounds the batches whose outcome has not been looked at. Full ones fill
// the journal's own queue sooner, so this does not slow the disk down.
const maxPending = 64

// A feeder puts many commands through a journal as fast as the disk takes them.
//
// It takes the snapshots that fall due itself, and waits for each. The journal would
// merge them when it is this busy, and then the same file would not always give the
// same snapshots and archives. For the same reason, timers fire only by the times of the
// commands, and never by the clock.
type feeder struct {
	journal *daybook.Journal
	// snapshotEvery is 0 for never.
	snapshotEvery uint64
	archives      bool

	// start is where the journal stood when it was opened, durable how far it is known
	// to be on the disk.
	start, durable daybook.Position
	// enqueued is the seq of the last command that the journal has been given, not counting the
	// timers that have fired since the last snapshot.
	enqueued uint64
	pending  []pendingBatch
	// commands counts those up to durable. Seqs cannot tell that, since timers take some.
	commands uint64
}

type pendingBatch struct {
	daybook.Pending
	commands uint64
}

// openFeeder opens a journal, which the caller must close.
func openFeeder(ctx context.Context, dir string, def daybook.Definition, opts daybook.Options) (*feeder, error) {
	f := &feeder{snapshotEvery: uint64(max(opts.SnapshotEvery, 0)), archives: !opts.NoArchive}
	opts.SnapshotEvery, opts.NoClock = -1, true
	var err error
	if f.journal, err = daybook.Open(ctx, dir, def, opts); err != nil {
		return nil, err
	}
	if err := f.journal.View(ctx, func(_ daybook.Machine, at daybook.Position) { f.start = at }); err != nil {
		return nil, errors.Join(err, f.journal.Close())
	}
	f.durable, f.enqueued = f.start, f.start.Input
	return f, nil
}

// feed runs produce beside the machine, and returns when all that it added is durable.
// If produce fails, the commands before the failure are still committed. It must
// return soon after cancel, which ends ctx, is called.
func (f *feeder) feed(ctx context.Context, cancel func(), produce func(*batcher) error) error {
	b := newBatcher(ctx.Done())
	produced := make(chan error, 1)
	go func() {
		err := produce(b)
		b.flush()
		close(b.full)
		produced <- err
	}()
	err := f.consume(ctx, b)
	if err != nil {
		cancel()
	}
	return cmp.Or(f.settleAll(ctx), err, <-produced, ctx.Err())
}

// settleAll waits for every batch even after a signal, since what was enqueued reaches the disk
// and must be counted. But with --ack bucket a batch waits for as long as the bucket is away, and
// only closing the journal ends that.
func (f *feeder) settleAll(ctx context.Context) error {
	const grace = time.Second
	if err := f.settle(ctx, 0); err == nil || ctx.Err() == nil {
		return err
	}
	// The caller closes the journal again, and reports any error then.
	closing := time.AfterFunc(grace, func() { _ = f.journal.Close() })
	defer closing.Stop()
	return f.settle(context.WithoutCancel(ctx), 0)
}

func (f *feeder) consume(ctx context.Context, b *batcher) error {
	for {
		select {
		case next, more := <-b.full:
			if !more {
				return nil
			}
			if err := f.submit(ctx, next.inputs); err != nil {
				return err
			}
			b.empty <- next
		case <-f.journal.Done():
			return f.journal.Err()
		}
	}
}

// submit cuts a batch wherever a snapshot falls due.
func (f *feeder) submit(ctx context.Context, inputs []daybook.Input) error {
	for len(inputs) > 0 {
		n, due := uint64(len(inputs)), false
		if f.snapshotEvery > 0 {
			untilDue := f.snapshotEvery - f.enqueued%f.snapshotEvery
			n, due = min(n, untilDue), untilDue <= n
		}
		if err := f.enqueue(ctx, inputs[:n]); err != nil {
			return err
		}
		inputs = inputs[n:]
		if due {
			// The journal reports a failed snapshot and tries again, while commands go
			// on. Whatever else can fail here fails the next call too.
			_, _ = f.journal.Snapshot(ctx)
			f.enqueued = max(f.enqueued, f.journal.Durable().Input)
		}
	}
	return nil
}

func (f *feeder) enqueue(ctx context.Context, inputs []daybook.Input) error {
	pending, err := f.journal.Enqueue(ctx, inputs)
	if errors.Is(err, daybook.ErrLowDisk) {
		if errRoom := f.catchUp(ctx); errRoom != nil {
			return fmt.Errorf("%w, and making room failed: %w", err, errRoom)
		}
		pending, err = f.journal.Enqueue(ctx, inputs)
	}
	if err != nil {
		return err
	}
	f.enqueued += uint64(len(inputs))
	f.pending = append(f.pending, pendingBatch{pending, uint64(len(inputs))})
	return f.settle(ctx, maxPending)
}

// settle waits for the oldest batches until no more than keep are pending.
func (f *feeder) settle(ctx context.Context, keep int) error {
	for ; len(f.pending) > keep; f.pending = f.pending[1:] {
		at, err := f.pending[0].Wait(ctx)
		if err != nil {
			return err
		}
		f.durable = at
		f.commands += f.pending[0].commands
	}
	return nil
}

// catchUp takes a snapshot, and archives all that may then be archived.
func (f *feeder) catchUp(ctx context.Context) error {
	_, err := f.journal.Snapshot(ctx)
	if err == nil && f.archives {
		_, err = f.journal.Archive(ctx)
	}
	return err
}

// committed counts what is known to be on the disk: the commands, the timers that fired
// before them, and the events of both.
func (f *feeder) committed() (commands, timers, events uint64) {
	return f.commands, f.durable.Input - f.start.Input - f.commands, f.durable.Event - f.start.Event
}
