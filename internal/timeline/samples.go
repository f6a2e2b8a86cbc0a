package timeline

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/daybook/daybook"
)

const (
	maxSamples = 120
	// firstInterval is the time between samples until there are maxSamples.
	firstInterval = time.Second
	// Samples are taken whether or not anyone looks. So after a slow one comes a pause of
	// sampleRest times as long, up to maxSampleRest.
	sampleRest    = 200
	maxSampleRest = time.Minute
)

// A Sample is the journal's size at one moment.
type Sample struct {
	Time            time.Time `json:"time"`
	Inputs          uint64    `json:"inputs"`
	DiskBytes       int64     `json:"disk_bytes" doc:"The files of the live segments, the local archives and the snapshots."`
	UnarchivedBytes int64     `json:"unarchived_bytes" doc:"What they would take if every segment were live."`
}

func sampleOf(status daybook.Status, now time.Time) Sample {
	s := Sample{Time: now.UTC(), Inputs: status.Input.LastSeq}
	for _, log := range []daybook.LogStatus{status.Input, status.Events} {
		s.DiskBytes += log.Live.StoredBytes + log.Archived.StoredBytes
		s.UnarchivedBytes += log.Live.StoredBytes + log.Archived.Bytes + log.Remote.Bytes
	}
	for _, snapshot := range status.Snapshots {
		s.DiskBytes += snapshot.Bytes
		s.UnarchivedBytes += snapshot.Bytes
	}
	return s
}

// samples cover the server's whole run in bounded memory: when there are too many, every
// other one goes, and they are taken half as often. The zero value is ready.
type samples struct {
	mu          sync.Mutex
	kept        []Sample
	halvings    int
	lastFailure *daybook.Failure
}

// TakeSamples runs until ctx is done, so that a console has a past to show when it opens.
func (t *Recorder) TakeSamples(ctx context.Context, status func(context.Context) (daybook.Status, error)) {
	for interval := firstInterval; ; {
		began := time.Now()
		// An error leaves a gap here, and is told to whoever asks for the timeline.
		if now, err := status(ctx); err == nil {
			interval = t.samples.add(now, time.Now())
		}
		select {
		case <-time.After(max(interval, min(sampleRest*time.Since(began), maxSampleRest))):
		case <-ctx.Done():
			return
		}
	}
}

// add returns the time until the next sample.
func (s *samples) add(status daybook.Status, now time.Time) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.noteFailures(status)
	if len(s.kept) == maxSamples {
		for i := range maxSamples / 2 {
			s.kept[i] = s.kept[2*i]
		}
		s.kept = s.kept[:maxSamples/2]
		s.halvings++
	}
	s.kept = append(s.kept, sampleOf(status, now))
	return firstInterval << s.halvings
}

// upTo returns the samples so far and one of a fresh status, which is not kept.
func (s *samples) upTo(status daybook.Status) ([]Sample, *daybook.Failure) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.noteFailures(status)
	return append(slices.Clone(s.kept), sampleOf(status, time.Now())), s.lastFailure
}

func (s *samples) noteFailures(status daybook.Status) {
	for _, f := range status.Failures {
		if s.lastFailure == nil || f.Time.After(s.lastFailure.Time) {
			s.lastFailure = &f
		}
	}
}
