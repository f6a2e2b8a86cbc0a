package main

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/daybook/daybook/internal/tests/sweep"
)

// withTime adds a field that holds a time to a command.
func withTime(command, field string, at time.Time) string {
	return fmt.Sprintf(`%s,%q:%q}`, strings.TrimSuffix(command, "}"), field, at.Format(time.RFC3339Nano))
}

// awaitExpiry returns once the order with this id has expired.
func (s *service) awaitExpiry(id uint64) {
	s.t.Helper()
	s.until(fmt.Sprint("order ", id, " expires"), func() bool {
		return strings.Contains(s.ask("GET", "/v1/events?limit=10000", ""), fmt.Sprintf(`"id":%d,"qty":"1","reason":"expired"`, id))
	})
}

func TestPrintedInputsWithTimersLoadToTheSameEvents(t *testing.T) {
	sweep.OnlyInFull(t)
	t.Parallel()
	j := newJournal(t)
	began := time.Date(2020, time.July, 1, 9, 0, 0, 0, time.UTC)
	hour := func(n int) time.Time { return began.Add(time.Duration(n) * time.Hour) }

	// A later input expires these orders, which takes three timers at one moment.
	lines := []string{withTime(listX, "time", began)}
	for id := range uint64(2500) {
		lines = append(lines, withTime(withTime(bid(id+1), "expires", hour(1)), "time", began))
	}
	// Its own order is due before the service starts. The time of the input after it goes back.
	lines = append(lines, withTime(withTime(bid(3001), "expires", hour(3)), "time", hour(2)), withTime(bid(3002), "time", began))
	j.load(strings.Join(lines, "\n"))

	s := j.serve(nil)
	s.awaitExpiry(3001)
	// The clock expires this one. On a slow machine it may arrive too late to rest, and is then sent again.
	for id, lifetime := uint64(4001), 100*time.Millisecond; ; id, lifetime = id+1, 2*lifetime {
		answer := s.ask("POST", "/v1/commands", withTime(bid(id), "expires", time.Now().Add(lifetime)))
		if !strings.Contains(answer, "expired") {
			s.awaitExpiry(id)
			break
		}
	}
	s.submit(withTime(bid(5001), "expires", time.Now().Add(24*time.Hour)))
	s.stop()

	inputs, events, sum := j.run("cat", "input"), j.run("cat", "events"), j.sound().SHA256
	printed := strings.SplitAfter(inputs, "\n")
	cuts := []int{0}
	for i, line := range printed {
		if strings.Contains(line, `"type":"expire"`) {
			cuts = append(cuts, i, i+1)
		}
	}
	if timers := len(cuts) / 2; timers != 5 {
		t.Fatalf("%d timers fired, want 5", timers)
	}
	// The load is whole, or in two halves that meet just before or just after a timer.
	for _, cut := range cuts {
		again := newJournal(t)
		if cut > 0 {
			again.load(printed[:cut]...)
		}
		again.load(printed[cut:]...)
		_, wantInputs, _ := strings.Cut(inputs, "\n") // the setup has the time of the journal's creation
		if !strings.HasSuffix(again.run("cat", "input"), wantInputs) || again.run("cat", "events") != events || again.sound().SHA256 != sum {
			t.Errorf("a load that is cut after %d lines gave another history", cut)
		}
	}
}

func TestExpiryAfterASimulatedMarketIsNoRealOrder(t *testing.T) {
	sweep.OnlyInFull(t)
	t.Parallel()
	j := newJournal(t)
	s := j.serve(nil, slowMarket...)
	s.submit(listX, withTime(bid(1), "expires", time.Now().Add(time.Second)))
	s.stop()

	s = j.serve(nil)
	s.awaitExpiry(1)
	s.stop()
	j.serve(nil, slowMarket...).stop()
}
