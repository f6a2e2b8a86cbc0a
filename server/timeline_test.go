package server

import (
	"net/http"
	"slices"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/timeline"
)

func TestTimelineFollowsTheArchiver(t *testing.T) {
	f := start(t, rigging{
		traders: []string{"A"}, before: restOrders(t, 4000),
		journal: daybook.Options{SegmentSize: 4 << 10, KeepSnapshots: 1, NoArchive: true},
	})
	f.as("A").get("/v1/timeline").is(http.StatusForbidden)
	f.as("nobody").get("/v1/timeline").is(http.StatusUnauthorized)
	f.do(http.MethodPut, "/v1/cursors/slow", `{"seq": 2000}`).is(http.StatusOK)
	f.do(http.MethodPost, "/v1/snapshots", "").is(http.StatusOK)
	_, err := f.journal.Archive(t.Context())
	noError(t, err)

	var got timeline.Timeline
	must.Eventually(t, "there is a sample from before the request", func() bool {
		got = decoded[timeline.Timeline](f.get("/v1/timeline").is(http.StatusOK, `"held_by":"cursor:slow"`))
		return len(got.Samples) > 1
	})
	status, err := f.journal.Reader().Status(t.Context(), daybook.StatusOptions{Segments: true})
	noError(t, err)
	segments := 0
	for _, s := range slices.Concat(got.Input, got.Events) {
		segments += s.Segments
	}
	must.Equal(t, "the segments in the spans", segments, len(status.Input.Segments)+len(status.Events.Segments))
	atCursor := got.Events[slices.IndexFunc(got.Events, func(s timeline.Span) bool { return s.LastSeq > 2000 })]
	if atCursor.Segments != 1 || atCursor.Where != "live" || got.Events[0].Where != "archive" || got.Status.Events.Segments != nil {
		t.Errorf("got %+v", got)
	}
	saved := status.Input.Archived.Bytes - status.Input.Archived.StoredBytes + status.Events.Archived.Bytes - status.Events.Archived.StoredBytes
	if now := got.Samples[len(got.Samples)-1]; now.Inputs != 4001 || saved <= 0 || now.UnarchivedBytes-now.DiskBytes != saved {
		t.Errorf("the last sample is %+v, and archiving saved %d bytes", now, saved)
	}
}
