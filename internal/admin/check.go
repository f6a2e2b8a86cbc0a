package admin

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/hex"

	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/machine"
	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot"
)

// Checked says how far the replay check has come.
type Checked struct {
	// From is the input after which it began. Inputs and Events count what it has replayed.
	From, Inputs, Events uint64
	// SHA256 is empty unless it has reached the end.
	SHA256 string
	machine.Agreement
	// Problems lists the damaged snapshots and cursors.
	Problems []journal.Problem
}

// Check is the replay check, from input 1 or else from the oldest snapshot.
func Check(ctx context.Context, h journal.History, def machine.Definition, fromSnapshot bool) (c Checked, _ error) {
	program, err := machine.Load(ctx, h, def)
	if err != nil {
		return c, err
	}
	view, err := h.ConsistentView(ctx)
	if err != nil {
		return c, err
	}
	defer view.Close()
	c.Problems = view.Problems()

	plan := machine.Plan{LastLogged: view.LastEvent, Ahead: view.Snapshots.Sound, Rule: machine.MustMatch}
	if fromSnapshot {
		c.startAtOldest(program, &plan, view.Snapshots.Sound)
	}
	replay, err := program.Replay(ctx, plan)
	if err != nil {
		return c, err
	}
	defer replay.Close()
	replay.Agreement = c.Agreement
	sum, err := c.hashEvents(replay, view.LastInput)
	c.Agreement = replay.Agreement
	if err == nil {
		err = replay.Finish(view.Cursors)
	}
	if err != nil {
		return c, err
	}
	c.SHA256 = sum
	return c, view.FirstDamage()
}

// startAtOldest makes plan begin at the oldest snapshot that the machine can restore.
func (c *Checked) startAtOldest(p machine.Program, plan *machine.Plan, snapshots []*snapshot.File) {
	for i, s := range snapshots {
		m, err := p.Restore(p.Info.Setup, s)
		if err == nil {
			plan.From, plan.Machine, plan.Ahead = s, m, snapshots[i+1:]
			return
		}
		if s.Version == p.Version {
			return // a replay from input 1 reports that as a divergence
		}
		c.Skipped, plan.Ahead = append(c.Skipped, journal.ProblemOf(s.Name, err)), snapshots[i+1:]
	}
}

// hashEvents runs the replay, and hashes each event's length and data.
func (c *Checked) hashEvents(replay *machine.Replay, lastInput uint64) (string, error) {
	hash := sha256.New()
	hashed := bufio.NewWriterSize(hash, 32<<10)
	firstEvent := replay.Event
	c.From = replay.Input
	err := replay.RunTo(lastInput, func() error {
		for event := range record.Events(replay.Events) {
			data := event[record.EventPrefix:]
			hashed.Write(append(segment.AppendLength(hashed.AvailableBuffer(), len(data)), data...)) //nolint:errcheck // a hash cannot fail
		}
		c.Inputs, c.Events = replay.Input-c.From, replay.Event-firstEvent
		return nil
	})
	hashed.Flush()
	return hex.EncodeToString(hash.Sum(nil)), err
}
