package machine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/daybook/daybook/internal/copies"
	"github.com/daybook/daybook/internal/cursor"
	"github.com/daybook/daybook/internal/idempotency"
	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot"
)

// A Stream is a replay of all history beside an event log that may be damaged. It gives the
// regenerated events one at a time. Where the logged events are gone, it checks them against
// the running checksums that are left in snapshots and in other segments.
//
// Its user must call it under [Guard].
type Stream struct {
	*Replay
	// LastInput is where the stream ends.
	LastInput uint64
	// AfterInput is called once each input is applied, before its events are given.
	AfterInput func() error

	at   segment.Position
	rest []byte
	// checkpoints are the places ahead whose running checksum is known, in order.
	checkpoints []segment.Position
}

// A span is the seqs from first up to next, which is not among them.
type span struct{ first, next uint64 }

// Stream begins one. events says what is wrong with the event log, and snapshots are those
// that were taken of these inputs.
func (p Program) Stream(ctx context.Context, events copies.Assessment, snapshots []*snapshot.File, rule SnapshotRule, lastInput uint64) (*Stream, error) {
	start, err := p.History.Start()
	if err != nil {
		return nil, err
	}
	s := &Stream{LastInput: lastInput, at: segment.Position{Next: start.Event + 1, CRC: start.EventCRC}}
	for _, file := range snapshots {
		s.checkpoints = append(s.checkpoints, segment.Position{Next: file.Event + 1, CRC: file.EventCRC})
	}
	var gaps []span
	lastLogged := events.Next - 1
	for _, hole := range events.Holes {
		s.checkpoints = append(s.checkpoints, hole.Anchor)
		if hole.Next == 0 {
			lastLogged = hole.From - 1
			continue
		}
		gaps = append(gaps, span{hole.From, hole.Next})
		if crc, err := p.History.Events.ChecksumBefore(ctx, hole.Next); err == nil {
			s.checkpoints = append(s.checkpoints, segment.Position{Next: hole.Next, CRC: crc})
		} else if !segment.IsDamage(err) {
			return nil, err
		}
	}
	for _, misfit := range events.Misfits {
		lastLogged = min(lastLogged, misfit.Seq-1)
	}
	s.checkpoints = slices.DeleteFunc(s.checkpoints, func(at segment.Position) bool { return at.Next <= s.at.Next })
	slices.SortFunc(s.checkpoints, func(a, b segment.Position) int { return cmp.Compare(a.Next, b.Next) })

	replay, err := p.Replay(ctx, Plan{LastLogged: lastLogged, Ahead: snapshots, Rule: rule, Keys: idempotency.NewWindow(WindowSize(snapshots))})
	if err != nil {
		return nil, err
	}
	s.Replay, replay.gaps = replay, gaps
	return s, nil
}

// inGap reports whether an event cannot be compared. It is asked of each in turn.
func (r *Replay) inGap(seq uint64) bool {
	for len(r.gaps) > 0 && seq >= r.gaps[0].first {
		if seq < r.gaps[0].next {
			return true
		}
		r.gaps = r.gaps[1:]
		r.logged.Close()
		r.logged = r.program.History.Events.Read(r.ctx, seq)
	}
	return false
}

// KeepKeys sets how many idempotency keys its snapshots hold. It must come before the first event.
func (s *Stream) KeepKeys(window int) { s.plan.Keys = idempotency.NewWindow(window) }

// IgnoreEventLog stops the comparison with the logged events, whose files are about to change.
func (s *Stream) IgnoreEventLog() { s.plan.LastLogged = 0 }

// Logged reports whether the event log reaches as far as the replay has come.
func (s *Stream) Logged() bool { return s.Event <= s.plan.LastLogged }

// Checksum returns the running checksum of the events that have been given.
func (s *Stream) Checksum() uint32 { return s.at.CRC }

// Header returns the header for a snapshot of the machine as it is now. It is for AfterInput.
func (s *Stream) Header() (snapshot.Header, error) {
	inputCRC, ok := s.inputs.Checksum()
	if !ok {
		return snapshot.Header{}, s.vanished(s.inputs, "input", s.Input)
	}
	at := snapshot.Point{Input: s.Input, Event: s.Event, InputCRC: inputCRC, EventCRC: segment.Checksum(s.at.CRC, s.Events)}
	return SnapshotHeader(s.program.Version, at, s.Stamp), nil
}

// Freeze returns what a snapshot holds of the machine as it is now.
func (s *Stream) Freeze() (snapshot.Contents, error) {
	contents, err := FreezeAll(s.Machine, s.plan.Keys)
	if err != nil {
		return contents, fmt.Errorf("snapshot the replayed state at input %d: %w", s.Input, err)
	}
	return contents, nil
}

// Next returns the next event with its length, or nil at the seq end or after the last input.
func (s *Stream) Next(end uint64) ([]byte, error) {
	if s.at.Next == end {
		return nil, nil
	}
	for len(s.rest) == 0 {
		if s.Input >= s.LastInput {
			return nil, nil
		}
		if err := s.step(); err != nil {
			return nil, err
		}
		if err := s.AfterInput(); err != nil {
			return nil, err
		}
		s.rest = s.Events
	}
	size := segment.RecordSize(s.rest, record.EventPrefix)
	event := s.rest[:size]
	s.rest, s.at.Next, s.at.CRC = s.rest[size:], s.at.Next+1, segment.Checksum(s.at.CRC, event)
	for ; len(s.checkpoints) > 0 && s.checkpoints[0].Next == s.at.Next; s.checkpoints = s.checkpoints[1:] {
		if s.checkpoints[0].CRC != s.at.CRC {
			cause := errors.New("the events up to here, some of which can no longer be read, do not have the checksum of those that were logged")
			return nil, s.diverged(Divergence{Event: s.at.Next - 1, Cause: cause}, s.Input)
		}
	}
	return event, nil
}

// SkipTo passes over the events before the seq end, or all that there are.
func (s *Stream) SkipTo(end uint64) error {
	for {
		if event, err := s.Next(end); event == nil {
			return err
		}
	}
}

// Finish is [Replay.Finish], for which a checksum beyond the last event counts too.
func (s *Stream) Finish(cursors []cursor.Cursor) error {
	if err := s.Replay.Finish(cursors); err != nil || len(s.checkpoints) == 0 {
		return err
	}
	evidence := fmt.Sprintf("the event log reached seq %d and these inputs give only %d", s.checkpoints[0].Next-1, s.Event)
	return s.program.History.LostInputs(evidence, s.Input)
}
