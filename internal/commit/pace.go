package commit

import (
	"context"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// shareAtLimit is the part of a worker's own rate that inputs get once its backlog has reached the
	// limit. Being under 1, it makes the backlog shrink.
	shareAtLimit = 0.75
	// slowestRate, in bytes of records a second, is what inputs get however slow a worker is.
	slowestRate = 1 << 20
	// stallAfter is how long a worker may go without progress before it no longer counts.
	stallAfter = 2 * time.Second
	// A worker's rate is its average over about rateMemory, and is not trusted before leastSample.
	rateMemory, leastSample = 2 * time.Second, 100 * time.Millisecond
	// paceCredit is how much unused time inputs may make up for, since sleeps end late.
	paceCredit = 10 * time.Millisecond
	// paceRecheck is how often a waiting caller looks at whether it still has to wait.
	paceRecheck = 50 * time.Millisecond
)

// A Pacer slows inputs to the rate of the workers that must keep up with them, such as the archiver. So
// load alone cannot make a backlog grow without bound. docs/adr/16-pacing.md has the reasons.
//
// A worker counts only while it is over half the limit behind and making progress. Inputs are charged
// for the time that their records take at the allowed rate, and the next caller waits that out.
// A nil Pacer slows nothing.
type Pacer struct {
	limit int64
	// events and eventBytes count what has been logged, to tell the size of a backlog of events.
	events, eventBytes atomic.Int64
	// engaged is false if no worker counts, which spares inputs the mutex.
	engaged atomic.Bool

	mu      sync.Mutex
	workers map[string]*worker
	// paidAt is when the inputs so far will have had their time.
	paidAt time.Time
	// slowed is how long at least one caller has waited, up to the time slowedUntil.
	slowed      time.Duration
	slowedUntil time.Time
}

// A worker is one that is behind. Its work is in bytes of either log, or else in events.
type worker struct {
	inEvents bool
	// backlog is in bytes.
	backlog int64
	// work took so many seconds until the time last. Both decay.
	work, seconds float64
	last          time.Time
	// allowed is how much work inputs may cause in a second, or 0 if that is not known yet.
	allowed float64
}

// NewPacer returns one that keeps each backlog under limit bytes, or nil if that is not positive.
func NewPacer(limit int64) *Pacer {
	if limit <= 0 {
		return nil
	}
	return &Pacer{limit: limit, workers: map[string]*worker{}}
}

// DidBytes says that a worker has just got through some bytes of the logs, and has backlog more to do.
func (p *Pacer) DidBytes(name string, done, backlog int64) {
	if p != nil {
		p.progress(name, false, done, backlog)
	}
}

// DidEvents is [Pacer.DidBytes] for a worker that reads the event log, and counts events.
func (p *Pacer) DidEvents(name string, done, backlog uint64) {
	if p != nil {
		size := float64(p.eventBytes.Load()) / float64(max(p.events.Load(), 1))
		p.progress(name, true, int64(done), int64(float64(backlog)*size))
	}
}

func (p *Pacer) progress(name string, inEvents bool, done, backlog int64) {
	// A worker that keeps up shows only the rate of the inputs, so its own is measured from here on.
	if backlog <= p.limit/2 {
		p.Release(name)
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	now, w := time.Now(), p.workers[name]
	if w == nil || now.Sub(w.last) >= stallAfter {
		p.workers[name] = &worker{inEvents: inEvents, backlog: backlog, last: now}
		return
	}
	took := now.Sub(w.last).Seconds()
	kept := math.Exp(-took / rateMemory.Seconds())
	w.work, w.seconds, w.last, w.backlog = w.work*kept+float64(done), w.seconds*kept+took, now, backlog
	if w.seconds >= leastSample.Seconds() {
		// The allowed rate falls from no bound at half the limit, without a step.
		over := min(2*float64(backlog)/float64(p.limit)-1, 1)
		w.allowed = w.work / w.seconds * shareAtLimit / over
		p.engaged.Store(true)
	}
}

// Release stops slowing inputs for a worker, until it makes progress again.
func (p *Pacer) Release(name string) {
	if p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.workers, name)
	}
}

// A Demand is the pace that a worker which counts bytes needs. The zero Demand is none.
type Demand struct {
	BytesPerSecond int64 `json:"bytes_per_second"`
	Backlog        int64 `json:"backlog"`
}

// Demand returns that of a worker, for a node to tell its leader.
func (p *Pacer) Demand(name string) Demand {
	if p == nil {
		return Demand{}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if w := p.workers[name]; w != nil && w.counts(time.Now()) {
		return Demand{BytesPerSecond: int64(math.Ceil(min(w.allowed, 1<<50))), Backlog: w.backlog}
	}
	return Demand{}
}

// Meet takes the demand of a worker on another node, which lapses unless it is repeated.
func (p *Pacer) Meet(name string, d Demand) {
	if p == nil || d.BytesPerSecond <= 0 {
		p.Release(name)
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.workers[name] = &worker{backlog: d.Backlog, last: time.Now(), allowed: float64(d.BytesPerSecond)}
	p.engaged.Store(true)
}

func (w *worker) counts(now time.Time) bool { return w.allowed > 0 && now.Sub(w.last) < stallAfter }

// charge takes in what a call has logged.
func (p *Pacer) charge(inputBytes, eventBytes int, events uint64) {
	if p == nil {
		return
	}
	p.events.Add(int64(events))
	p.eventBytes.Add(int64(eventBytes))
	if !p.engaged.Load() {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	now, bytes, seconds := time.Now(), float64(inputBytes+eventBytes), 0.0
	for _, w := range p.workers {
		switch {
		case !w.counts(now):
		case w.inEvents:
			seconds = max(seconds, float64(events)/w.allowed)
		default:
			seconds = max(seconds, bytes/w.allowed)
		}
	}
	if earliest := now.Add(-paceCredit); p.paidAt.Before(earliest) {
		p.paidAt = earliest
	}
	p.paidAt = p.paidAt.Add(time.Duration(min(seconds, bytes/slowestRate) * float64(time.Second)))
}

// wait returns once the inputs before the call have had their time, or sooner if no worker counts any
// more, or ctx or the journal has ended. Later inputs do not prolong it, so no caller starves.
func (p *Pacer) wait(ctx context.Context, ended <-chan struct{}) {
	if p == nil || !p.engaged.Load() {
		return
	}
	since := time.Now()
	for until := p.owed(since, since); until.After(since); {
		select {
		case <-time.After(min(until.Sub(since), paceRecheck)):
		case <-ctx.Done():
			return
		case <-ended:
			return
		}
		now := time.Now()
		if p.owed(since, now).IsZero() {
			return
		}
		since = now
	}
}

// owed notes that a caller has waited until now. It returns paidAt, which it clears if no worker counts.
func (p *Pacer) owed(since, now time.Time) time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	if now.After(since) && now.After(p.slowedUntil) {
		p.slowed, p.slowedUntil = p.slowed+min(now.Sub(since), now.Sub(p.slowedUntil)), now
	}
	for _, w := range p.workers {
		if w.counts(now) {
			return p.paidAt
		}
	}
	p.engaged.Store(false)
	p.paidAt = time.Time{}
	return p.paidAt
}

// Pace says what a pacer is doing.
type Pace struct {
	Limit int64
	// Behind lists the workers that count, by name.
	Behind []Backlog
	// Slowed is how long inputs have waited in all.
	Slowed time.Duration
}

// A Backlog is how far one worker is behind. Package daybook documents its fields.
type Backlog struct {
	Of    string
	Bytes int64
}

// Pace waits for no input.
func (p *Pacer) Pace() Pace {
	if p == nil {
		return Pace{}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	pace, now := Pace{Limit: p.limit, Slowed: p.slowed}, time.Now()
	for _, name := range slices.Sorted(maps.Keys(p.workers)) {
		if w := p.workers[name]; w.counts(now) {
			pace.Behind = append(pace.Behind, Backlog{Of: name, Bytes: w.backlog})
		}
	}
	return pace
}
