package daybook

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot"
)

// CheckOptions are the settings of [Reader.Check].
type CheckOptions struct {
	// FromSnapshot begins at the oldest kept snapshot instead of seq 1. That is
	// quicker, and it catches state that a snapshot leaves out.
	FromSnapshot bool
}

// A CheckReport says what the replay check covered.
type CheckReport struct {
	// From is the input after which the replay began: 0, or a snapshot's.
	From uint64 `json:"from"`
	// Inputs and Events count what was replayed.
	Inputs uint64 `json:"inputs"`
	Events uint64 `json:"events"`
	// SHA256 is a hash, in hex, of each replayed event's length (4 bytes, little-endian)
	// and data. How the events are stored has no part in it. It is empty if the replay
	// did not reach the end.
	SHA256 string `json:"sha256"`
	// Snapshots counts those that were compared with the replayed state.
	Snapshots int `json:"snapshots"`
	// LastAgreed is the input of the newest of them, or 0 if there is none. After a
	// divergence at a snapshot, look for its cause in the inputs that follow this one.
	LastAgreed uint64 `json:"last_agreed,omitempty"`
	// Problems lists the damaged snapshots and cursors.
	Problems []Problem `json:"problems,omitempty"`
	// Warnings lists the snapshots of another version that the machine cannot restore.
	Warnings []Problem `json:"warnings,omitempty"`
}

// Check is the replay check. It runs a new machine over every input, compares each
// event with the event log, and compares each kept snapshot with the replayed state.
// It writes nothing.
//
// It fails with a [*DivergenceError] or a [*DamageError], and the report then says how
// far it came. A damaged snapshot or cursor does not stop the replay, but is a
// [*DamageError] at its end.
func (r *Reader) Check(ctx context.Context, def Definition, opts CheckOptions) (CheckReport, error) {
	c := &checker{folder: r.folder, def: def}
	err := c.run(ctx, opts)
	return c.CheckReport, err
}

type checker struct {
	CheckReport
	folder    *folder
	def       Definition
	info      Info
	lastEvent uint64
}

func (c *checker) run(ctx context.Context, opts CheckOptions) (err error) {
	f := c.folder
	if c.info, err = f.infoFor(ctx, c.def); err != nil {
		return err
	}
	s, err := f.sample(ctx)
	if err != nil {
		return err
	}
	defer s.close()
	c.Problems, c.lastEvent = append(s.badSnapshots(), s.badCursors()...), s.lastEvent

	replay, ahead, err := c.begin(ctx, s.snapshots.Sound, opts.FromSnapshot)
	if err != nil {
		return err
	}
	defer replay.close()
	c.From = replay.input
	hash, firstEvent := sha256.New(), replay.event
	hashed := bufio.NewWriterSize(hash, 32<<10)
	for replay.input < s.lastInput {
		if err := replay.step(); err != nil {
			return err
		}
		for event := range eachEvent(replay.events) {
			data := event[eventPrefix:]
			hashed.Write(append(segment.AppendLength(hashed.AvailableBuffer(), len(data)), data...)) //nolint:errcheck // a hash cannot fail
		}
		c.Inputs, c.Events = replay.input-c.From, replay.event-firstEvent
		if len(ahead) > 0 && ahead[0].Input == replay.input {
			if err := replay.checkTie(ahead[0]); err != nil {
				return err
			}
			if err := c.compareState(replay, ahead[0]); err != nil {
				return err
			}
			ahead = ahead[1:]
		}
	}
	if err := replay.finish(s.cursors); err != nil {
		return err
	}
	hashed.Flush() // a hash cannot fail
	c.SHA256 = hex.EncodeToString(hash.Sum(nil))
	return s.firstDamage()
}

// begin also returns the snapshots that the replay will pass.
func (c *checker) begin(ctx context.Context, sound []*snapshot.File, fromSnapshot bool) (*replay, []*snapshot.File, error) {
	for ; fromSnapshot && len(sound) > 0; sound = sound[1:] {
		m, err := newMachine(c.def, c.info, sound[0])
		if err == nil {
			replay, err := c.folder.replayFrom(ctx, c.def, m, sound[0], c.lastEvent)
			return replay, sound[1:], err
		}
		if sound[0].Version == c.def.Version {
			break // a replay from seq 1 reports that as a divergence
		}
		c.Warnings = append(c.Warnings, problemOf(sound[0].Name, err))
	}
	m, err := newMachine(c.def, c.info, nil)
	if err != nil {
		return nil, nil, err
	}
	replay, err := c.folder.replayFrom(ctx, c.def, m, nil, c.lastEvent)
	return replay, sound, err
}

// compareState checks a snapshot against the replayed state. It goes through today's code
// first, so that one in an older encoding still counts as equal.
func (c *checker) compareState(r *replay, s *snapshot.File) error {
	want, err := hashState(r.machine)
	if err != nil {
		return fmt.Errorf("snapshot the replayed state at input %d: %w", s.Input, err)
	}
	restored, err := newMachine(c.def, c.info, s)
	if err != nil && s.Version != c.def.Version {
		c.Warnings = append(c.Warnings, problemOf(s.Name, fmt.Errorf("it is of version %q: %w", s.Version, err)))
		return nil
	}
	var got string
	if err == nil {
		got, err = hashState(restored)
	}
	if err != nil || got != want {
		return r.diverged(&DivergenceError{Snapshot: s.Name, Event: s.Event, lastAgreed: c.LastAgreed, cause: err}, s.Input)
	}
	c.Snapshots++
	c.LastAgreed = s.Input
	return nil
}

func hashState(m Machine) (string, error) {
	state, err := freeze(m)
	if err != nil {
		return "", err
	}
	hash := sha256.New()
	_, err = state.WriteTo(hash)
	return string(hash.Sum(nil)), err
}
