package kafka

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

func TestCreatesTheTopicAndFollowsTheLog(t *testing.T) {
	for name, versions := range map[string]*kversion.Versions{"2.4": kversion.V2_4_0(), "3.9": kversion.V3_9_0(), "newest": kversion.Stable()} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, kfake.MaxVersions(versions))
			r.fill(6000) // more than a round
			p := r.start()
			r.wantAll()
			r.fill(10)
			r.wantAll()
			r.stop(p)
			r.wantLogged("created the Kafka topic", 1)
			r.wantLogged("level=WARN", 0)
			if err := p.Run(t.Context()); err == nil {
				t.Error("a publisher ran twice")
			}

			r.fill(10)
			r.start()
			r.wantAll()
			if got := len(r.consume()); got != len(r.events) {
				t.Errorf("with no fault, %d events gave %d records", len(r.events), got)
			}
		})
	}
}

func TestWithoutAKeyAllEventsShareAPartition(t *testing.T) {
	r := newRig(t)
	r.opts.Key = nil
	began := time.Now().Add(-time.Second)
	_, err := r.journal.SubmitBatch(t.Context(), []daybook.Input{{Time: time.Unix(1e9, 0), Data: []byte("old")}})
	must.Succeed(r, err)
	r.events = []string{"old"}
	for range 3 {
		r.fill(100)
		p := r.start()
		r.wantAll()
		r.stop(p)
	}
	records := r.consume()
	for _, record := range records {
		if record.Key != nil || record.Partition != records[0].Partition || record.Timestamp.Before(began) {
			t.Fatalf("a record has the key %q, the partition %d and the time %v", record.Key, record.Partition, record.Timestamp)
		}
	}
}

// The hashes are those of Utils.murmur2 in Kafka's Java client.
func TestKeysGoWhereTheJavaClientSendsThem(t *testing.T) {
	r := newRig(t, kfake.DefaultNumPartitions(7))
	hashes := map[string]int32{"21": -973932308, "foobar": -790332482, "abc": 479470107}
	r.submit("21:", "foobar:", "abc:")
	r.start()
	r.wantAll()
	for _, record := range r.consume() {
		if want := hashes[string(record.Key)] & 0x7fffffff % 7; record.Partition != want {
			t.Errorf("the key %q went to partition %d, want %d", record.Key, record.Partition, want)
		}
	}
}

func TestRunEndsAfterAClosedJournalsLastEvent(t *testing.T) {
	r := newRig(t)
	r.fill(100)
	p := r.start()
	must.Succeed(r, r.journal.Close())
	must.Succeed(r, r.end(p))
	r.wantCursor(100)
	r.wantAll()
}

func TestTheCursorIsNotStoredForEachEvent(t *testing.T) {
	r := newRig(t)
	r.timing.checkpoint = time.Hour
	p := r.start()
	for range 5 {
		r.fill(1)
		r.await("the event", func() bool { return len(r.consume()) == len(r.events) })
	}
	r.wantCursor(0)
	must.Succeed(r, r.journal.Close())
	must.Succeed(r, r.end(p))
	r.wantCursor(5)
}

func TestAnOperatorMovesTheCursor(t *testing.T) {
	t.Run("back, into archived history", func(t *testing.T) {
		r := newRig(t)
		for range 8 {
			r.fill(500)
		}
		r.start()
		r.wantAll()
		_, err := r.journal.Snapshot(t.Context())
		must.Succeed(r, err)
		_, err = r.journal.Archive(t.Context())
		must.Succeed(r, err)
		must.Succeed(r, r.reader.SetCursor(t.Context(), "kafka", 100))
		r.wantAll()
		if got := len(r.consume()); got != 4000+3900 {
			t.Errorf("the topic has %d records", got)
		}
		r.wantLogged("from=101", 1)
	})
	t.Run("forward, during an outage", func(t *testing.T) {
		r := newRig(t)
		fault := r.failProduce(kerr.NotEnoughReplicas)
		r.fill(20)
		r.awaitFailure(r.start(), "NOT_ENOUGH_REPLICAS")
		must.Succeed(r, r.reader.SetCursor(t.Context(), "kafka", 15))
		r.await("the publisher to notice", func() bool { return strings.Contains(r.log.String(), "from=16") })
		fault.Remove()
		r.awaitCursor(20)
		if got := r.received(); len(got) < 5 || got[len(got)-5] != 16 {
			t.Errorf("a consumer gets %v", got)
		}
	})
	t.Run("away, during an outage", func(t *testing.T) {
		r := newRig(t)
		r.fill(10)
		p := r.start()
		r.wantAll()
		fault := r.failProduce(kerr.NotEnoughReplicas)
		for range 8 {
			r.fill(500)
		}
		must.Succeed(r, r.reader.DropCursor(t.Context(), "kafka"))
		_, err := r.journal.Snapshot(t.Context())
		must.Succeed(r, err)
		r.await("many checkpoints", func() bool { f := p.Failure(); return f != nil && f.Count > 10 })
		r.await("the event log to be archived", func() bool {
			status, err := r.reader.Status(t.Context(), daybook.StatusOptions{})
			return err == nil && status.Events.Archived.Segments > 0
		})
		r.wantCursor(-1)
		fault.Remove()
		r.wantAll()
	})
}

func TestADamagedCursor(t *testing.T) {
	r := newRig(t)
	r.fill(10)
	damage := func() {
		must.Succeed(r, os.WriteFile(filepath.Join(r.dir, "cursors", "kafka"), []byte("rubbish"), 0o600))
	}
	must.Succeed(r, r.reader.SetCursor(t.Context(), "kafka", 5))
	damage()
	p := r.start()
	r.awaitFailure(p, `cannot read the cursor "kafka"`)
	must.Succeed(r, r.reader.SetCursor(t.Context(), "kafka", 0))
	r.wantAll()

	// A running publisher knows where it stands.
	damage()
	r.wantAll()
	if got := len(r.consume()); got != 10 || p.Failure() != nil {
		t.Errorf("the topic has %d records, and the failure is %+v", got, p.Failure())
	}
}

func TestOutlastsAFailureToRead(t *testing.T) {
	r := newRig(t)
	for range 8 {
		r.fill(500)
	}
	// A link to itself in a segment's place cannot be opened, and is not damage.
	files, err := filepath.Glob(filepath.Join(r.dir, "events-*.log"))
	must.Succeed(r, err)
	aside := filepath.Join(t.TempDir(), "segment")
	must.Succeed(r, os.Rename(files[1], aside))
	must.Succeed(r, os.Symlink(files[1], files[1]))
	p := r.start()
	r.awaitFailure(p, "cannot read event")
	must.Succeed(r, os.Rename(aside, files[1]))
	r.wantAll()
	if got := len(r.consume()); got != 4000 || p.Failure() != nil {
		t.Errorf("the topic has %d records, and the failure is %+v", got, p.Failure())
	}
}

func TestFailuresAreLoggedOnceAMinute(t *testing.T) {
	for name, c := range map[string]struct {
		failsAt    func(second int) bool
		recoveries int
	}{
		"in one outage":           {func(second int) bool { return second < 599 }, 1},
		"if Kafka comes and goes": {func(second int) bool { return second%2 == 0 }, 10},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := rig{T: t, log: new(fixture.Log)}
				h := health{logger: slog.New(slog.NewTextHandler(r.log, nil)), remind: defaultTiming.remind}
				for second := range 600 {
					if c.failsAt(second) {
						h.tried(0, errors.New("down"))
					} else {
						h.tried(0, nil)
					}
					h.report(storing, nil)
					time.Sleep(time.Second)
				}
				r.wantLogged("fails", 10)
				r.wantLogged("works again", c.recoveries)
			})
		})
	}
}

// The alert on a failing task rests on the last run that the observer was told of.
func TestTheObserverAgreesWithTheStatus(t *testing.T) {
	var last daybook.TaskRun
	h := health{logger: slog.New(slog.DiscardHandler), observe: func(run daybook.TaskRun) { last = run }}
	fault := errors.New("fault")
	for i, step := range []struct {
		part part
		err  error
	}{
		{storing, fault}, {storing, nil}, // in an idle market no try follows
		{storing, fault}, {sending, nil}, {reading, fault}, {storing, nil}, {reading, nil},
		{sending, fault}, {storing, nil}, {sending, nil},
	} {
		if step.part == sending {
			h.tried(0, step.err)
		} else {
			h.report(step.part, step.err)
		}
		if (last.Err == nil) != (h.current() == nil) {
			t.Errorf("after step %d the observer has %v, and the status %+v", i, last.Err, h.current())
		}
	}
}
