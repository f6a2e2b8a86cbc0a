package heal

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/retry"
)

// quietFailures is how often a repair may fail before that is logged. A peer may be restarting.
const quietFailures = 5

var repairRetry = retry.Policy{First: 250 * time.Millisecond, Max: 30 * time.Second}

// A logHealer keeps track of what is wrong with one log. Only scrub runs on another goroutine.
type logHealer struct {
	*Healer
	// index is the log's place in [journal.Folder.Logs].
	index int
	// shared is the log that readers use, which remembers the damage that they meet. own is the same
	// log without that memory, and without the bucket.
	shared *history.Log
	own    history.Local

	surveyor history.Surveyor
	// whole says that the last survey found no gap.
	whole bool
	// troubles has an entry for each seq at which something may be wrong.
	troubles map[uint64]*trouble
	uploads  uploadsCopy
}

// A trouble is a place that is yet to be examined, or could not be repaired.
type trouble struct {
	missing uint64
	damaged bool

	due      time.Time
	pauses   *retry.Backoff
	failures int
	failure  error
}

// A progress is what a turn of work has achieved.
type progress int

const (
	idle progress = iota
	// unfinished work goes on at once, after the other work has had its turn.
	unfinished
	finished
)

func newLogHealer(h *Healer, index int) *logHealer {
	shared := h.own.Logs()[index]
	own := history.Open(shared.Folder, history.Config{Limit: shared.Limit})
	own.Log = own.Offline()
	return &logHealer{
		Healer: h, index: index, shared: shared.Log, own: own, troubles: map[uint64]*trouble{},
		uploads: uploadsCopy{below: math.MaxUint64, pauses: repairRetry.Start()},
	}
}

func (l *logHealer) suspect(seq uint64) *trouble {
	if l.troubles[seq] == nil {
		l.troubles[seq] = &trouble{pauses: repairRetry.Start()}
	}
	return l.troubles[seq]
}

func (l *logHealer) survey(ctx context.Context) error {
	floor, err := l.own.Segments.Floor()
	if err != nil {
		return err
	}
	gaps, damaged, next := map[uint64]uint64{}, false, floor.Next
	err = l.surveyor.Survey(ctx, l.own.Log, true, func(info history.Info) {
		switch {
		case info.Damage == nil:
		case info.First > next:
			gaps[next] = info.First - next
		default:
			l.suspect(info.First)
			damaged = true
		}
		next = info.Next
	})
	if err != nil {
		return err
	}
	// A catalog that has been copied from the leader may have closed a gap.
	maps.DeleteFunc(l.troubles, func(seq uint64, t *trouble) bool { return t.missing > 0 && gaps[seq] == 0 })
	for seq, missing := range gaps {
		l.suspect(seq).missing = missing
	}
	// Where a segment's end is damaged, nothing shows whether a gap follows it.
	l.whole = len(gaps) == 0 && (!damaged || !l.backfilling)
	return nil
}

// work gives each trouble that is due one turn. The newest come first, since a segment is proven by
// the one after it.
func (l *logHealer) work(ctx context.Context) (most progress) {
	for _, seq := range l.shared.TakeSuspects() {
		l.suspect(seq)
	}
	for _, seq := range slices.Backward(slices.Sorted(maps.Keys(l.troubles))) {
		if t := l.troubles[seq]; t != nil && !time.Now().Before(t.due) && ctx.Err() == nil {
			most = max(most, l.attend(ctx, seq, t))
		}
	}
	if l.whole && l.backfilling {
		most = max(most, l.copyUploads(ctx))
	}
	return most
}

func (l *logHealer) attend(ctx context.Context, seq uint64, t *trouble) progress {
	h, err := l.examine(ctx, seq)
	switch {
	case err != nil:
		l.postpone(ctx, t, err)
		return idle
	case h == nil:
		delete(l.troubles, seq)
		return idle
	case h.start.Next != seq:
		delete(l.troubles, seq)
		l.suspect(h.start.Next)
		return idle
	}
	t.missing, t.damaged = h.missing(), h.damage != nil
	l.publishStats()

	before := h.end.Next - h.start.Next
	err = l.fill(ctx, h)
	if err == nil && h.closed() || h.start.Next != seq {
		delete(l.troubles, seq)
		l.shared.KnownDamage(ctx) // which forgets the damage that has gone
		return finished
	}
	t.missing = h.missing()
	if h.end.Next-h.start.Next < before {
		t.pauses.Reset()
		return unfinished
	}
	l.postpone(ctx, t, err)
	return idle
}

func (l *logHealer) postpone(ctx context.Context, t *trouble, err error) {
	t.due = time.Now().Add(t.pauses.Next())
	if ctx.Err() != nil || t.failures == 0 && errors.Is(err, fs.ErrNotExist) {
		t.failures++
		return // the archiver has just moved a file
	}
	t.failure = err
	if t.failures++; t.failures == quietFailures {
		l.logger.Warn("history is missing or damaged here, and no peer has supplied it: still trying", "error", err)
	}
}

func (l *logHealer) addTroubles(s *Stats) {
	for _, seq := range slices.Sorted(maps.Keys(l.troubles)) {
		t := l.troubles[seq]
		s.Missing += t.missing
		if t.damaged {
			s.Damaged++
		}
		if t.failure != nil {
			s.LastFailure = t.failure
		}
	}
}
