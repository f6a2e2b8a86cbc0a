package e2e

import (
	"context"
	"errors"
	"hash/maphash"
	"slices"
	"strconv"
	"testing"

	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// An ancestor is a journal whose disk was lost.
type ancestor struct {
	journal string
	// lastShared is the last of its events that the bucket had.
	lastShared uint64
	// lossy says that it could publish events before the bucket had them.
	lossy bool
}

// wantPublished reads the topic as the simplest consumer would, which remembers one seq
// for each journal and symbol, and drops whatever is not above it. So an event that comes out
// of order is one that is missing. What is left must be the event log, byte for byte, and
// whatever events the journal's ancestors, oldest first, were allowed to lose.
func wantPublished(t *testing.T, c cluster, j journal, ancestors ...ancestor) {
	t.Helper()
	seed := maphash.MakeSeed()
	var logged []uint64 // the hash of event i+1
	j.cat(func(line []byte) { logged = append(logged, maphash.Bytes(seed, line)) }, "events")
	id := j.status().Journal
	writerOf := func(seq uint64) string {
		if i := slices.IndexFunc(ancestors, func(a ancestor) bool { return seq <= a.lastShared }); i >= 0 {
			return ancestors[i].journal
		}
		return id
	}

	client, err := kgo.NewClient(kgo.SeedBrokers(c.seeds...), kgo.ConsumeTopics(c.topic))
	must(t, err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()

	ends, err := kadm.NewClient(client).ListEndOffsets(ctx, c.topic)
	must(t, errors.Join(err, ends.Error()))
	var records int64
	ends.Each(func(end kadm.ListedOffset) { records += end.Offset })

	type stream struct{ journal, symbol string }
	taken, lost := 0, 0
	newest, symbols := map[stream]uint64{}, map[string]bool{}
	for read := int64(0); read < records; {
		fetches := client.PollFetches(ctx)
		must(t, fetches.Err())
		for r := range fetches.RecordsAll() {
			read++
			seq, err := strconv.ParseUint(header(r, "seq"), 10, 64)
			from := stream{header(r, "journal"), string(r.Key)}
			if slices.ContainsFunc(ancestors, func(a ancestor) bool { return a.lossy && a.journal == from.journal && seq > a.lastShared }) {
				lost++
				continue
			}
			if err != nil || seq == 0 || seq > uint64(len(logged)) || from.journal != writerOf(seq) {
				t.Fatalf("%s has the headers %q, and journal %s has %d events", r.Value, r.Headers, id, len(logged))
			}
			if maphash.Bytes(seed, r.Value) != logged[seq-1] {
				t.Fatalf("the topic has %s, and the journal %s", r.Value,
					j.run("cat", "events", "--from", header(r, "seq"), "--to", header(r, "seq")))
			}
			if gjson.GetBytes(r.Value, "symbol").Str != string(r.Key) {
				t.Fatalf("%s has the key %q", r.Value, r.Key)
			}
			if seq > newest[from] {
				newest[from], symbols[from.symbol] = seq, true
				taken++
			}
		}
	}
	if taken != len(logged) || len(symbols) != symbolCount {
		t.Fatalf("the consumer got %d of %d events, for %d of %d symbols", taken, len(logged), len(symbols), symbolCount)
	}
	t.Logf("the consumer got all %d events in order, and dropped %d repeats", taken, records-int64(taken+lost))
	if lost > 0 {
		t.Logf("the topic also has %d events that were lost with a disk, under their old journal's id", lost)
	}
}

func header(r *kgo.Record, key string) string {
	for _, h := range r.Headers {
		if h.Key == key {
			return string(h.Value)
		}
	}
	return ""
}
