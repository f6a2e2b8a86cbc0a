package metrics

import (
	"context"
	"sync"
	"time"

	"github.com/daybook/daybook"
)

const (
	// scrapeWait is how long a scrape waits for a reading of the status.
	scrapeWait = time.Second
	// readTimeout ends a reading, which may go on after its scrape, for the next one.
	readTimeout = 5 * time.Minute
	// A reading that took longer than cheap is followed by a rest of restFactor times as
	// long, up to maxRest. So scrapes, however frequent, take a small share of one core.
	cheap      = 20 * time.Millisecond
	restFactor = 9
	maxRest    = 5 * time.Minute
	// closeGrace is how long close waits for a reading that is stuck on its disk.
	closeGrace = 500 * time.Millisecond
)

// A sample is the last status that could be read.
type sample struct {
	// status is nil until there is one. It is never changed.
	status *daybook.Status
	// taken is when its reading ended, or else watched, which is when the sampler began.
	taken, watched time.Time
	// behindSince is when a reading first saw an input that the bucket still lacks, or zero.
	behindSince time.Time
	// ok says that the last reading succeeded.
	ok bool
}

// A sampler reads a journal's status for scrapes, one reading at a time. The time that
// takes grows with the number of segments, and a sick disk can make it hang.
type sampler struct {
	read   func(context.Context, daybook.StatusOptions) (daybook.Status, error)
	ctx    context.Context
	cancel context.CancelFunc
	// wait and cheap are the constants, but in tests.
	wait, cheap time.Duration

	mu      sync.Mutex
	last    sample
	backlog backlog
	// reading is closed when the reading under way ends, and nil if there is none.
	reading   chan struct{}
	restUntil time.Time
}

func newSampler(read func(context.Context, daybook.StatusOptions) (daybook.Status, error)) *sampler {
	now := time.Now()
	s := &sampler{read: read, wait: scrapeWait, cheap: cheap, last: sample{taken: now, watched: now}}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// sample returns a new sample if one is to be had in time, and otherwise the last.
func (s *sampler) sample() sample {
	s.mu.Lock()
	if s.reading == nil && s.ctx.Err() == nil && !time.Now().Before(s.restUntil) {
		s.reading = make(chan struct{})
		go s.refresh()
	}
	s.mu.Unlock()
	s.await(s.wait)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.last
}

func (s *sampler) refresh() {
	ctx, cancel := context.WithTimeout(s.ctx, readTimeout)
	defer cancel()
	began := time.Now()
	status, err := s.read(ctx, daybook.StatusOptions{})
	ended := time.Now()

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.last.ok = err == nil; s.last.ok {
		s.last.status, s.last.taken = &status, ended
		s.last.behindSince = s.backlog.update(status.Bucket, ended)
	}
	if took := ended.Sub(began); took > s.cheap {
		s.restUntil = ended.Add(min(restFactor*took, maxRest))
	}
	close(s.reading)
	s.reading = nil
}

// await waits for the reading under way, if any, but no longer than limit.
func (s *sampler) await(limit time.Duration) {
	s.mu.Lock()
	reading := s.reading
	s.mu.Unlock()
	if reading == nil {
		return
	}
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-reading:
	case <-timer.C:
	}
}

func (s *sampler) close() {
	s.cancel()
	s.await(closeGrace)
}
