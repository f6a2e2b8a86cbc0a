package admin

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"hash"

	"github.com/daybook/daybook/internal/machine"
	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/segment"
)

// An eventSum makes the check's SHA-256 of all events, in order. A range gives it each input that has agreed,
// and the last range asks for its end.
type eventSum interface {
	add(*machine.Replay) error
	end() ([]byte, error)
}

// An eventHash takes each event's length and data.
type eventHash struct {
	hash   hash.Hash
	buffer []byte
}

const hashBuffer = 32 << 10

// write takes an event's prefix and data.
func (h *eventHash) write(event []byte) {
	data := event[record.EventPrefix:]
	h.buffer = segment.AppendLength(h.buffer, len(data))
	if len(h.buffer)+len(data) < hashBuffer {
		h.buffer = append(h.buffer, data...)
		return
	}
	h.flush()
	h.hash.Write(data)
}

func (h *eventHash) writeAll(events []byte) {
	for event := range record.Events(events) {
		h.write(event)
	}
}

func (h *eventHash) flush() {
	h.hash.Write(h.buffer)
	h.buffer = h.buffer[:0]
}

// A replayedSum is for one job, whose ranges come in order.
type replayedSum struct{ eventHash }

func newReplayedSum() *replayedSum { return &replayedSum{eventHash{hash: sha256.New()}} }

func (s *replayedSum) add(r *machine.Replay) error {
	s.writeAll(r.Events)
	return nil
}

func (s *replayedSum) end() ([]byte, error) {
	s.flush()
	return s.hash.Sum(nil), nil
}

// A loggedSum is the serial part of a check with many jobs. SHA-256 cannot be taken in pieces, and keeping the
// events of the ranges that are ahead would take memory without bound. So it reads the event log once more,
// beside the jobs. If they all pass, those are the very events that they have replayed.
type loggedSum struct {
	// done is closed when the rest is set.
	done chan struct{}
	hash hash.Hash
	err  error
}

func (s *loggedSum) read(ctx context.Context, k *checker, first uint64) {
	defer close(s.done)
	h := eventHash{hash: sha256.New()}
	defer h.flush()
	s.hash = h.hash
	it := k.program.History.Events.Scan(ctx, first)
	defer it.Close()
	for seq := first; seq <= k.view.LastEvent; seq++ {
		if !it.Next() {
			s.err = cmp.Or(it.Err(), fmt.Errorf("event %d has gone while the journal was being read", seq))
			return
		}
		switch input := record.Cause(it.Record()); {
		case input > k.to:
			return
		case input > k.from:
			h.write(it.Record())
		}
	}
}

// A restOfSum adds the events that the log does not have yet, as after a crash. Only the last range has any.
type restOfSum struct {
	logged *loggedSum
	own    *replayedSum
}

func (s *restOfSum) add(r *machine.Replay) error {
	if len(r.Unlogged) == 0 {
		return nil
	}
	if err := s.takeOver(); err != nil {
		return err
	}
	s.own.writeAll(r.Unlogged)
	return nil
}

// takeOver works on a copy, since the range may turn out not to count.
func (s *restOfSum) takeOver() error {
	if s.own != nil {
		return nil
	}
	if <-s.logged.done; s.logged.err != nil {
		return s.logged.err
	}
	clone, err := s.logged.hash.(hash.Cloner).Clone()
	if err == nil {
		s.own = &replayedSum{eventHash{hash: clone}}
	}
	return err
}

func (s *restOfSum) end() ([]byte, error) {
	if err := s.takeOver(); err != nil {
		return nil, err
	}
	return s.own.end()
}
