package metrics

import (
	"testing"
	"time"

	"github.com/daybook/daybook"
)

func TestLagInSecondsIsTheAgeOfTheOldestMissingInput(t *testing.T) {
	var b backlog
	for _, step := range []struct {
		why                    string
		now, since             int64
		inBucket, lastInputSeq uint64
	}{
		{"the journal is idle", 1, 0, 10, 10},
		{"an input follows a long rest", 900, 900, 10, 11},
		{"the bucket keeps up", 910, 910, 50, 55},
		{"the bucket is away", 920, 910, 50, 100},
		{"it is still away", 930, 910, 50, 200},
		{"it takes inputs, but too slowly", 940, 920, 60, 300},
		{"it gains ground", 950, 940, 250, 300},
		{"it has caught up", 960, 0, 300, 300},
	} {
		var want time.Time
		if step.since != 0 {
			want = time.Unix(step.since, 0)
		}
		status := &daybook.BucketStatus{InputSeq: step.inBucket, InputsBehind: step.lastInputSeq - step.inBucket}
		if got := b.update(status, time.Unix(step.now, 0)); !got.Equal(want) {
			t.Errorf("%s: behind since %d, want %d", step.why, got.Unix(), step.since)
		}
	}
}

func TestLongOutageTakesBoundedMemory(t *testing.T) {
	var b backlog
	var since time.Time
	for i := range int64(2 * maxSightings) {
		since = b.update(&daybook.BucketStatus{InputsBehind: uint64(i + 1)}, time.Unix(i+1, 0))
	}
	if len(b) > maxSightings || since.Unix() != 1 {
		t.Errorf("%d sightings, and behind since %d", len(b), since.Unix())
	}
}
