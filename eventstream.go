package daybook

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot"
	"github.com/daybook/daybook/internal/store"
)

// An eventStream gives a replay's events one at a time, and checks them against the
// running checksums that have outlived the events themselves.
type eventStream struct {
	replay    *replay
	info      Info
	lastInput uint64
	// afterInput is called once each input is applied, before its events are given.
	afterInput func(*replay) error

	at      segment.Position
	rest    []byte
	anchors []segment.Position
}

// streamEvents begins at seq 1 with a new machine. events is what is wrong with the event
// log, and sound the snapshots of these inputs.
func (f *folder) streamEvents(ctx context.Context, def Definition, events store.Mending, sound []*snapshot.File, lastInput uint64) (*eventStream, error) {
	info, err := f.infoFor(ctx, def)
	if err != nil {
		return nil, err
	}
	m, err := newMachine(def, info, nil)
	if err != nil {
		return nil, err
	}
	s := &eventStream{info: info, lastInput: lastInput, at: segment.Position{Next: 1}}
	for _, file := range sound {
		s.anchors = append(s.anchors, segment.Position{Next: file.Event + 1, CRC: file.EventCRC})
	}
	for _, hole := range events.Holes {
		s.anchors = append(s.anchors, hole.Anchor)
		if hole.Next == 0 {
			continue
		}
		if crc, err := f.events.ChecksumBefore(ctx, hole.Next); err == nil {
			s.anchors = append(s.anchors, segment.Position{Next: hole.Next, CRC: crc})
		} else if !store.IsDamage(err) {
			return nil, err
		}
	}
	s.anchors = slices.DeleteFunc(s.anchors, func(a segment.Position) bool { return a.Next <= 1 })
	slices.SortFunc(s.anchors, func(a, b segment.Position) int { return cmp.Compare(a.Next, b.Next) })
	gaps := gapsOf(events)
	s.replay = f.newReplay(ctx, def, m, snapshot.Point{}, gaps.last)
	s.replay.gaps = gaps.spans
	return s, nil
}

// point returns where the replay stands. It is for afterInput.
func (s *eventStream) point() (snapshot.Point, error) {
	r := s.replay
	inputCRC, ok := r.inputs.Checksum()
	if !ok {
		return snapshot.Point{}, r.shrunk(r.inputs, "input", r.input)
	}
	return snapshot.Point{Input: r.input, Event: r.event, InputCRC: inputCRC, EventCRC: segment.Checksum(s.at.CRC, r.events)}, nil
}

// sortOut parts the snapshots that were taken of other inputs from the rest, whose word on
// the events counts.
func (f *folder) sortOut(ctx context.Context, sound []*snapshot.File) (ours, strays []*snapshot.File, _ error) {
	for _, s := range sound {
		switch crc, err := f.inputs.ChecksumBefore(ctx, s.Input+1); {
		case err == nil && crc != s.InputCRC:
			strays = append(strays, s)
		case err == nil, store.IsDamage(err), errors.Is(err, store.ErrShort):
			ours = append(ours, s)
		default:
			return nil, nil, err
		}
	}
	return ours, strays, nil
}

// next returns the next event with its length, or nil at the seq end or after the last.
func (s *eventStream) next(end uint64) ([]byte, error) {
	if s.at.Next == end {
		return nil, nil
	}
	for len(s.rest) == 0 {
		if s.replay.input >= s.lastInput {
			return nil, nil
		}
		if err := s.replay.step(); err != nil {
			return nil, err
		}
		if err := s.afterInput(s.replay); err != nil {
			return nil, err
		}
		s.rest = s.replay.events
	}
	size := segment.RecordSize(s.rest, eventPrefix)
	record := s.rest[:size]
	s.rest, s.at.Next, s.at.CRC = s.rest[size:], s.at.Next+1, segment.Checksum(s.at.CRC, record)
	for ; len(s.anchors) > 0 && s.anchors[0].Next == s.at.Next; s.anchors = s.anchors[1:] {
		if s.anchors[0].CRC != s.at.CRC {
			cause := errors.New("the events up to here, some of which can no longer be read, do not have the checksum of those that were logged")
			return nil, s.replay.diverged(&DivergenceError{Event: s.at.Next - 1, cause: cause}, s.replay.input)
		}
	}
	return record, nil
}

func (s *eventStream) readTo(end uint64) error {
	for {
		if record, err := s.next(end); record == nil {
			return err
		}
	}
}
