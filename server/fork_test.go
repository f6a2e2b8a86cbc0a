package server

import (
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/daybook/daybook"
	journals "github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

// bid posts n orders of A, each of which is one event.
func (f *fixture) bid(firstID, n int) {
	f.t.Helper()
	for id := range n {
		f.post(orderCommand("A", firstID+id, "buy", "1", "1")).is(200)
	}
}

// ids returns the ids of the events from first to last, by seq.
func (c client) ids(first, last uint64) map[uint64]string {
	c.t.Helper()
	stream, ids := c.subscribe(fmt.Sprint("?from=", first)), map[uint64]string{}
	defer stream.Close()
	for ids[last] == "" {
		id, ev := stream.event()
		ids[ev.Seq] = id
	}
	return ids
}

func (f *fixture) journalID() string { return must.Get(f.journal.Reader().Info(f.t.Context())).Journal }

// wantNext resumes after id, both ways.
func (c client) wantNext(id string, seq uint64) {
	c.t.Helper()
	for _, stream := range []subscription{c.subscribe("", "Last-Event-ID", id), c.subscribe("?from=" + url.QueryEscape(id))} {
		if _, ev := stream.event(); ev.Seq != seq {
			c.t.Errorf("after %s came event %d, want %d", id, ev.Seq, seq)
		}
		stream.Close()
	}
}

func (c client) wantFork(id string, lastShared int) {
	c.t.Helper()
	resp := c.open("GET", "/v1/events/stream", nil, "Last-Event-ID", id)
	if resp.Body.Close(); resp.StatusCode != 409 {
		c.t.Fatalf("resuming after %s gave %s", id, resp.Status)
	}
	c.get("/v1/events/stream?from="+url.QueryEscape(id)).is(409, "not in this history", fmt.Sprintf(`"last_shared_event":%d}`, lastShared))
}

func TestStreamKnowsOfAFork(t *testing.T) {
	for _, account := range []string{"", "A"} {
		f := start(t, rigging{traders: []string{"A"}, before: restOrders(t, 3)})
		backup := filepath.Join(t.TempDir(), "backup")
		must.Get(f.journal.Reader().Backup(t.Context(), backup, daybook.BackupOptions{}))
		f.bid(10, 2)
		parent, old := f.journalID(), f.as(account).ids(2, 6)

		f = start(t, rigging{traders: []string{"A"}, dir: backup})
		c := f.as(account)
		atFork := c.subscribe("").openingID
		f.bid(20, 5)
		c.wantFork(old[5], 4)
		c.wantFork(parent+":5", 4)
		c.wantFork(strings.Repeat("0", 32)+":2", 0)
		c.wantNext(old[4], 5)
		c.wantNext(parent+":3", 4)
		c.wantNext(f.journalID()+":6", 7)
		now := c.ids(2, 9)
		if now[2] != old[2] || now[4] != old[4] || atFork != old[4] || !strings.HasPrefix(now[5], f.journalID()+":5:") {
			t.Errorf("the ids were %v, and after the fork at %s are %v", old, atFork, now)
		}
		c.wantNext(now[5], 6)
		f.get("/v1/status").is(200, `"parent":"`+parent+`","fork":4`)
	}
}

func TestStreamSeesThatItsFolderWasRolledBack(t *testing.T) {
	for _, account := range []string{"", "A"} {
		f := start(t, rigging{before: restOrders(t, 3)})
		f.shutDown()
		noError(t, f.journal.Close())
		copied := journals.CloneDir(t, f.dir)
		f = start(t, rigging{traders: []string{"A"}, dir: f.dir})
		f.bid(10, 2)
		old := f.as(account).ids(2, 6)

		f = start(t, rigging{traders: []string{"A"}, dir: copied})
		c := f.as(account)
		c.wantFork(old[6], 0)
		f.bid(20, 5)
		c.wantFork(old[6], 0)
		c.wantNext(old[4], 5)
	}
}

func TestOnlyAnOperatorsIDIsTheCheckpoint(t *testing.T) {
	// The first events come from the files, and the last from memory.
	f := start(t, rigging{traders: []string{"A"}, before: restOrders(t, 3)})
	f.bid(10, 2)
	trader := f.as("A")
	for _, first := range []uint64{2, 5} {
		own := trader.ids(first, 6)
		for seq, id := range f.ids(first, 6) {
			checkpoint := must.Get(f.journal.Reader().CheckpointAt(t.Context(), seq)).String()
			opening := trader.subscribe(fmt.Sprint("?from=", seq+1)).openingID
			if id != checkpoint || own[seq] == checkpoint || opening != own[seq] {
				t.Errorf("the checkpoint %s has the id %s, and for a trader %s and %s", checkpoint, id, own[seq], opening)
			}
			// Or else a trader could try out guesses at the checksum.
			trader.wantFork(checkpoint, 0)
		}
	}
}

func FuzzEventID(f *testing.F) {
	f.Add("5b0e6c1f4a7d42c08e93b1a2c3d4e5f6:2")
	f.Add("5b0e6c1f4a7d42c08e93b1a2c3d4e5f6:2:0a1b2c3d")
	f.Fuzz(func(t *testing.T, text string) {
		id, ok := parseEventID(text)
		if !ok || id.unchecked {
			return
		}
		if again, _ := parseEventID(string(id.appendText(nil))); again != id {
			t.Errorf("%q is %+v, and is read back as %+v", text, id, again)
		}
	})
}
