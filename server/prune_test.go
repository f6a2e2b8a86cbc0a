package server

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/must"
)

func TestAnOperatorPrunesARunningService(t *testing.T) {
	f := start(t, rigging{traders: []string{"A"}, journal: daybook.Options{SegmentSize: 4 << 10, SnapshotShare: 100, KeepSnapshots: 1}})
	// Orders that trade keep the snapshots small.
	f.post(listCommand("X")).is(http.StatusOK)
	for round := range 6 {
		var orders []string
		for id := 100*round + 1; id <= 100*round+100; id += 2 {
			orders = append(orders, orderCommand("A", id, "buy", "1", "1"), orderCommand("B", id, "sell", "1", "1"))
		}
		f.post(orders...).is(http.StatusOK)
		must.Get(f.journal.Snapshot(t.Context()))
		must.Get(f.journal.Archive(t.Context()))
	}
	prune := func(c client, body string) reply {
		return c.do(http.MethodPost, "/v1/prune", body, "Content-Type", jsonType)
	}
	prune(f.as("A"), `{"before_seq":500,"apply":true}`).is(http.StatusForbidden)
	prune(f.client, `{"apply":true}`).is(http.StatusBadRequest, "either a seq")
	prune(f.client, `{"before_time":"2200-01-01T00:00:00Z","apply":true}`).is(http.StatusBadRequest, "future")
	plan := decoded[daybook.PruneReport](prune(f.client, `{"before_seq":500}`).is(http.StatusOK, `"applied":false`))
	must.Equal(t, "whether there is something to prune", plan.Segments > 0, true)
	f.get("/v1/events?from=1").is(http.StatusOK)

	plan.Applied = true
	must.Equal(t, "the report", decoded[daybook.PruneReport](prune(f.client, `{"before_seq":500,"apply":true}`).is(http.StatusOK)), plan)
	// The newest events are in memory too, and these are all among them.
	begins := fmt.Sprintf(`"first_input":%d,"first_event":%d`, plan.FirstInput, plan.FirstEvent)
	for _, path := range []string{
		"/v1/events?from=1", fmt.Sprint("/v1/events?from=", plan.FirstEvent-1), "/v1/events/stream?from=1",
		fmt.Sprint("/v1/history?input=", plan.FirstInput-1), "/v1/books/X?at=2",
	} {
		f.get(path).is(http.StatusGone, `"code":"pruned"`, begins)
	}
	f.get(fmt.Sprint("/v1/events?from=", plan.FirstEvent)).is(http.StatusOK, fmt.Sprintf(`"seq":%d,`, plan.FirstEvent))
	f.get(fmt.Sprint("/v1/history?input=", plan.FirstInput)).is(http.StatusOK)
	f.get("/v1/status").is(http.StatusOK, begins)
}
