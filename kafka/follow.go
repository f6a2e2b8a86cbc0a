package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/retry"
)

// maxRecordSize is below the size of request at which a broker hangs up without saying
// why (100 MiB unless set), which would look like an outage without end.
const maxRecordSize = 64 << 20

// follow puts the events after the seq last into q, and returns why it ended. It
// outlasts a failure to read, since old events may lie in a bucket that is away.
func (p *Publisher) follow(ctx context.Context, q *queue, last uint64) error {
	defer p.health.report(reading, nil)
	// The publisher reports a failure to read and tries again, so the reader need not wait.
	ctx = retry.WithPatience(ctx, 0)
	f := follower{Publisher: p, queue: q, at: daybook.Checkpoint{Seq: last}, pauses: p.timing.retry.Start()}
	for {
		err := f.read(ctx)
		if gone, ok := errors.AsType[*daybook.PrunedError](err); ok && gone.FirstEvent-1 > f.at.Seq {
			// A prune never passes the cursor, so the cursor is new, or has gone back for a new topic.
			p.health.logger.Warn("older events have been pruned, so the Kafka topic does not get them", "from", f.at.Seq+1, "to", gone.FirstEvent-1)
			f.at = daybook.Checkpoint{Seq: gone.FirstEvent - 1}
			continue
		}
		_, forked := errors.AsType[*daybook.ForkError](err)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case forked, isDamage(err), isAny(err, ErrUnpublishable, daybook.ErrClosed, daybook.ErrStopped):
			return err
		}
		f.failing = true
		p.health.report(reading, fmt.Errorf("cannot read event %d: %w", f.at.Seq+1, err))
		if err := f.pauses.Wait(ctx); err != nil {
			return err
		}
	}
}

// A follower is what [Publisher.follow] keeps from one try to the next.
type follower struct {
	*Publisher
	queue *queue
	// at is the last event that was queued. It has only a seq until the log has been read.
	at         daybook.Checkpoint
	key, value []byte
	failing    bool
	pauses     *retry.Backoff
}

// read queues events until it fails.
func (f *follower) read(ctx context.Context) error {
	if f.at.Journal == "" {
		at, err := f.reader.CheckpointAt(ctx, f.at.Seq)
		if err != nil {
			return err
		}
		f.at = at
	}
	events, err := f.reader.Subscribe(ctx, f.at)
	if err != nil {
		return err
	}
	defer events.Close()
	for events.Next() {
		if f.failing {
			f.failing = false
			f.pauses.Reset()
			f.health.report(reading, nil)
		}
		at := events.Checkpoint()
		if err := f.encode(events.Event()); err != nil {
			return f.unpublishable(at.Seq, err)
		}
		if err := f.queue.put(ctx, at, f.key, f.value); err != nil {
			return err
		}
		f.at = at
	}
	return events.Err()
}

func (f *follower) encode(event daybook.Event) (err error) {
	f.encoding.Lock()
	defer f.encoding.Unlock()
	if f.key, err = f.opts.Key(reuse(f.key), event); err != nil {
		return err
	}
	if f.value, err = f.opts.Value(reuse(f.value), event); err != nil {
		return err
	}
	if size := len(f.key) + len(f.value); size > maxRecordSize {
		return fmt.Errorf("its key and value have %d bytes, and the limit is %d", size, maxRecordSize)
	}
	return nil
}

func (p *Publisher) unpublishable(seq uint64, cause error) error {
	return fmt.Errorf("event %d %w to the Kafka topic %s: %w; cure that, or set the cursor %q to %[1]d to leave the event out, and start again",
		seq, ErrUnpublishable, p.opts.Topic, cause, p.opts.Cursor)
}
