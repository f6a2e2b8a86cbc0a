package client_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/client"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
)

// take follows until it has n events, or an error.
func take(ctx context.Context, c *client.Client, from daybook.Checkpoint, n int) (events []client.Event, _ error) {
	for event, err := range c.Follow(ctx, from) {
		if err != nil {
			return events, err
		}
		if events = append(events, event); len(events) == n {
			break
		}
	}
	return events, nil
}

func (s *service) submit(inputs ...string) {
	for _, input := range inputs {
		must.Get(s.journal.Submit(s.t.Context(), []byte(input)))
	}
}

func TestFollowerGetsEachEventOnceThroughCutsAndRestarts(t *testing.T) {
	t.Parallel()
	s, dir := startService(t), t.TempDir()
	s.cutAtRandom(6000)
	var got []string
	var at daybook.Checkpoint
	for round := range 3 { // each with a new client, from the checkpoint that the last one stored
		s.stop()
		s.start(dir)
		s.submit(strings.Repeat("a,\xff\n\n,", 10), "b")
		for event, err := range s.client("operator").Follow(t.Context(), at) {
			must.Succeed(t, err)
			got, at = append(got, describe(event.Event)), must.Get(daybook.ParseCheckpoint(event.Checkpoint.String()))
			if string(event.Data) == "b" {
				s.stop()
				s.start(dir)
				s.submit(fmt.Sprint("c", round, ",end"))
			} else if string(event.Data) == "end" {
				break
			}
		}
	}
	must.Equal(t, "the events", strings.Join(got, "\n"), strings.Join(s.logged(), "\n"))
	must.Equal(t, "the checkpoint", at, must.Get(s.journal.Reader().CheckpointAt(t.Context(), at.Seq)))
}

func TestAccountFollowsItsOwnEvents(t *testing.T) {
	t.Parallel()
	s, ctx := startService(t), t.Context()
	s.submit("bob 1,ann 2", "bob 3", "ann 4")
	first := must.Get(take(ctx, s.client("ann"), daybook.Checkpoint{}, 1))[0]
	second := must.Get(take(ctx, s.client("ann"), first.Checkpoint, 1))[0]
	must.Equal(t, "ann's events", fmt.Sprintf("%s, %s", first.Data, second.Data), "ann 2, ann 4")
	_, err := take(ctx, s.client("stranger"), daybook.Checkpoint{}, 1)
	must.Fail(t, err, client.ErrUnauthorized)
}

func TestFollowerIsToldOfAFork(t *testing.T) {
	t.Parallel()
	s, ctx, backup := startService(t), t.Context(), t.TempDir()
	s.submit("a", "b")
	must.Get(s.journal.Reader().Backup(ctx, backup, daybook.BackupOptions{}))
	s.submit("c")
	var last client.Event
	for event, err := range s.client("operator").Follow(ctx, daybook.Checkpoint{}) {
		if err != nil {
			fork, ok := errors.AsType[*daybook.ForkError](err)
			if !ok || fork.LastShared != 2 || fork.Checkpoint != last.Checkpoint {
				t.Fatalf("after %+v: %v", last, err)
			}
			break
		}
		if last = event; event.Seq == 3 {
			s.stop()
			s.start(backup)
			s.submit("x", "y")
		}
		must.Equal(t, "whether an event of the other history came", event.Seq > 3, false)
	}
}

func TestLargeEventArrivesOrNamesItsLimit(t *testing.T) {
	t.Parallel()
	s, ctx := startService(t), t.Context()
	large := bytes.Repeat([]byte("\xfe"), sweep.Size(1<<20, 16<<20))
	must.Get(s.client("operator").Submit(ctx, large))
	events := must.Get(take(ctx, s.client("operator"), daybook.Checkpoint{}, 1))
	must.Equal(t, "whether the event is whole", bytes.Equal(events[0].Data, large), true)

	small := newClient(t, "http://"+s.relay.Addr().String(), client.Options{Token: "operator", MaxEventSize: 1000})
	_, err := take(ctx, small, daybook.Checkpoint{}, 1)
	must.Fail(t, err, daybook.ErrTooLarge, "MaxEventSize")
}
