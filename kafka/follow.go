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

// follow puts the events from the seq next on into q, and returns why it ended. It
// outlasts a failure to read, since old events may lie in a bucket that is away.
func (p *Publisher) follow(ctx context.Context, q *queue, next uint64) error {
	defer p.health.report(reading, nil)
	// The publisher reports a failure to read and tries again, so the reader need not wait.
	ctx = retry.WithPatience(ctx, 0)
	var key, value []byte
	pauses, failing := p.timing.retry.Start(), false
	for ctx.Err() == nil {
		for event, err := range p.reader.FollowEvents(ctx, next) {
			switch {
			case ctx.Err() != nil:
				return ctx.Err()
			case isDamage(err), errors.Is(err, daybook.ErrClosed), errors.Is(err, daybook.ErrStopped):
				return err
			case err != nil:
				p.health.report(reading, fmt.Errorf("cannot read event %d: %w", next, err))
				continue
			case failing:
				failing = false
				pauses.Reset()
				p.health.report(reading, nil)
			}
			if key, err = p.opts.Key(reuse(key), event); err == nil {
				value, err = p.opts.Value(reuse(value), event)
			}
			if size := len(key) + len(value); err == nil && size > maxRecordSize {
				err = fmt.Errorf("its key and value have %d bytes, and the limit is %d", size, maxRecordSize)
			}
			if err != nil {
				return p.unpublishable(event.Seq, err)
			}
			if err := q.put(ctx, event.Seq, key, value); err != nil {
				return err
			}
			next++
		}
		failing = true
		_ = pauses.Wait(ctx) // the loop looks at ctx
	}
	return ctx.Err()
}

func (p *Publisher) unpublishable(seq uint64, cause error) error {
	return fmt.Errorf("event %d %w to the Kafka topic %s: %w; cure that, or set the cursor %q to %[1]d to leave the event out, and start again",
		seq, ErrUnpublishable, p.opts.Topic, cause, p.opts.Cursor)
}
