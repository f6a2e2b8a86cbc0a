package metrics

import (
	"slices"
	"time"

	"github.com/daybook/daybook"
)

// maxSightings bounds a backlog's memory during a long outage. The oldest ones are kept.
const maxSightings = 4096

// A backlog dates the inputs that the bucket lacks by when they were first seen. An input's own
// time will not do, since a loaded file sets it. Nor will the time of the last upload, which is
// long ago for an idle journal, and recent for a bucket that is falling ever further behind.
type backlog []sighting

// A sighting says that the journal had reached an input by some time.
type sighting struct {
	input uint64
	at    time.Time
}

// update takes a new reading, and returns when the oldest input that the bucket lacks was
// first seen. That is the zero time if it lacks none.
func (b *backlog) update(bucket *daybook.BucketStatus, now time.Time) time.Time {
	if bucket == nil || bucket.Detached || bucket.InputsBehind == 0 {
		*b = nil
		return time.Time{}
	}
	*b = slices.DeleteFunc(*b, func(s sighting) bool { return s.input <= bucket.InputSeq })
	last, n := bucket.InputSeq+bucket.InputsBehind, len(*b)
	if n == 0 || n < maxSightings && (*b)[n-1].input < last {
		*b = append(*b, sighting{last, now})
	}
	return (*b)[0].at
}
