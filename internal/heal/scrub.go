package heal

import (
	"context"
	"time"

	"github.com/daybook/daybook/internal/retry"
	"github.com/daybook/daybook/internal/segment"
)

const (
	// After a start the scrub works without a pause for scrubBurst, which covers a small history.
	scrubBurst = 2 * time.Second
	// From then on it works for one part in scrubShare of the time.
	scrubShare = 50
	// scrubPause lies between two passes.
	scrubPause = 10 * time.Second
)

// A pacer spreads the scrub's work over time.
type pacer struct {
	// credit is how much longer it may work without a pause.
	credit time.Duration
	since  time.Time
}

// rest pauses in proportion to the work since the last call, and for extra beyond that.
func (p *pacer) rest(ctx context.Context, extra time.Duration) error {
	worked := time.Since(p.since)
	owed := max(worked-p.credit, 0)
	p.credit = max(p.credit-worked, 0)
	err := ctx.Err()
	if pause := owed*(scrubShare-1) + extra; pause > 0 {
		err = retry.Sleep(ctx, pause)
	}
	p.since = time.Now()
	return err
}

// scrub reads every sealed segment and snapshot again and again, to find damage while the peers
// still have sound copies. What it cannot read for any other reason waits for the next pass.
func (h *Healer) scrub(ctx context.Context) {
	pace := &pacer{credit: scrubBurst, since: time.Now()}
	for {
		for _, l := range h.logs {
			l.scrub(ctx, pace)
		}
		_ = h.setAsideBadSnapshots(ctx, h.own.Snapshots)
		h.scrubArchived(ctx, pace)
		if pace.rest(ctx, scrubPause) != nil {
			return
		}
	}
}

// scrub only reports, as any reader does. The repair looks again before it changes anything.
func (l *logHealer) scrub(ctx context.Context, pace *pacer) {
	list, _ := l.own.Segments.ListBorn(ctx)
	var before span
	for i, s := range list {
		if sealed, _ := isSealed(l.own.Log, list, i); !sealed {
			if start, err := l.startOf(ctx, s); err == nil && start.known {
				l.checkJoin(before, start.Position)
			}
			return
		}
		previous := before
		for _, c := range l.own.Segments.Probe(s.First) {
			have, err := verifySealed(ctx, l.own.Log, c)
			if isBad(err) {
				l.shared.Suspect(s.First)
			} else if err == nil {
				l.checkJoin(previous, have.header.Start())
				before = have
			}
		}
		if pace.rest(ctx, 0) != nil {
			return
		}
	}
}

// checkJoin reports both of two neighbours that are sound, and are not of one history.
func (l *logHealer) checkJoin(before span, start segment.Position) {
	if before.end.Next == start.Next && before.end.CRC != start.CRC {
		l.shared.Suspect(before.header.First)
		l.shared.Suspect(start.Next)
	}
}
