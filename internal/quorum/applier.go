package quorum

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/daybook/daybook/internal/commit"
	"github.com/daybook/daybook/internal/consensus"
	"github.com/daybook/daybook/internal/snapshot"
)

const (
	// maxQueued is how many bytes of committed inputs may wait for the machine before the node takes no more.
	maxQueued = 64 << 20
	// lookEvery is how often the applier looks at the free disk space, and at whether it may lead.
	lookEvery = 100 * time.Millisecond
)

var (
	// ErrOtherInputs means that the journal holds inputs which the cluster has not committed.
	ErrOtherInputs = errors.New("this node's journal has other inputs than its cluster")
	// ErrOtherEvents means that the machine has made other events of an input than the leader's did.
	ErrOtherEvents = errors.New("this node's machine gives other events than the leader's did: it is not deterministic, or its rules differ")
)

// Join makes the store follow a group, which may replace one that has ended.
func (s *Store) Join(group *consensus.Group) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.group = group
}

// Changed is as in [consensus.Host].
func (s *Store) Changed() { signal(s.wake) }

// Committed is [consensus.Host.Commit].
func (s *Store) Committed(c consensus.Committed) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue, s.queued = append(s.queue, c), s.queued+len(c.Records)
	signal(s.wake)
}

// Durable is as in [consensus.Host].
func (s *Store) Durable() consensus.State { return s.scribe.now().written.state }

// Backlogged reports whether too many committed inputs wait for the machine.
func (s *Store) Backlogged() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.queued >= maxQueued
}

// Stalled is as in [consensus.Host].
func (s *Store) Stalled() bool { return s.fetching.Load() || s.scribe.stalled() }

// Full reports whether the disk is short of room.
func (s *Store) Full() bool { return s.full.Load() }

// Sides is what the applier works with.
type Sides struct {
	Sequencer *commit.Sequencer
	// Admit is [commit.Watcher.Admit].
	Admit func() error
	// Sources returns the peers that can be read, best first. They are used until ctx ends.
	Sources func(ctx context.Context) []Source
}

type applier struct {
	*Store
	Sides
	// state is that after the last entry which was taken from the queue.
	state consensus.State
}

// Apply takes what the group commits, until ctx ends or the node cannot go on.
func (s *Store) Apply(ctx context.Context, sides Sides) error {
	a := applier{Store: s, Sides: sides}
	defer func() { s.resign(s.currentSpell(), consensus.ErrDeposed) }()
	looks := time.NewTicker(lookEvery)
	defer looks.Stop()
	for {
		if err := a.work(ctx); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.scribe.ended:
			return s.scribe.now().err
		case <-s.wake:
		case <-looks.C:
			s.full.Store(a.Admit() != nil)
		}
	}
}

func (s *Store) currentSpell() *spell {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.spell
}

func (a *applier) work(ctx context.Context) error {
	for c, ok := a.next(); ok; c, ok = a.next() {
		if err := a.apply(ctx, c); err != nil {
			return err
		}
		a.state = c.After
		a.scribe.reach(c.After)
	}
	if err := a.fetchWanted(ctx); err != nil {
		return err
	}
	return a.takeRole(ctx)
}

// next takes the next entry that needs work. It lands a group in flight once all of that is committed: a part
// of it is of no use, since the machine has applied the whole.
func (a *applier) next() (_ consensus.Committed, ok bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if f := a.flight; f != nil && len(a.queue) > 0 && a.queue[0].Records != nil {
		ours := a.queue[:min(len(f.entries), len(a.queue))]
		// A leader's term has no inputs but its own.
		if !slices.ContainsFunc(ours, func(c consensus.Committed) bool { return c.After.Term != a.spell.term }) {
			if len(ours) < len(f.entries) {
				return consensus.Committed{}, false
			}
			for _, events := range f.events {
				c := a.pop()
				a.scribe.add(commit.Piece{Inputs: c.Records, Events: events}, c.To)
				a.state = c.After
			}
			a.scribe.reach(a.state)
			a.flight = nil
			f.done <- nil
		}
	}
	if len(a.queue) == 0 {
		return consensus.Committed{}, false
	}
	return a.pop(), true
}

// pop needs the mutex.
func (s *Store) pop() consensus.Committed {
	c := s.queue[0]
	s.queue[0] = consensus.Committed{}
	s.queue, s.queued = s.queue[1:], s.queued-len(c.Records)
	return c
}

func (a *applier) apply(ctx context.Context, c consensus.Committed) error {
	at, to := a.Applied(), c.After.At
	switch {
	case to.Input < at.Input, to == at, c.After.Index == 0: // the journal has it already
		return nil
	case to.Input == at.Input:
		return differ(at, to)
	case c.Records == nil:
		return a.fetchAtAnyCost(ctx, to)
	}
	rest, ok := after(c.Inputs, at.Input, at.InputCRC)
	if !ok {
		return fmt.Errorf("%w, at or before seq %d", ErrOtherInputs, at.Input)
	}
	return a.follow(ctx, rest, to)
}

// differ explains two points after the same input.
func differ(own, theirs snapshot.Point) error {
	if own.InputCRC != theirs.InputCRC {
		return fmt.Errorf("%w, at or before seq %d", ErrOtherInputs, own.Input)
	}
	return fmt.Errorf("%w, at or before input %d", ErrOtherEvents, own.Input)
}

// follow applies the next inputs, which must lead to a point. It keeps their memory.
func (a *applier) follow(ctx context.Context, inputs []byte, to snapshot.Point) error {
	a.resign(a.currentSpell(), consensus.ErrDeposed)
	if err := a.scribe.awaitRoom(ctx); err != nil {
		return err
	}
	return a.Sequencer.Follow(ctx, inputs, func(events []byte) (snapshot.Point, error) {
		from := a.Applied()
		if got := afterEvents(from, events); got.Event != to.Event || got.EventCRC != to.EventCRC {
			return to, fmt.Errorf("%w (look from input %d on)", ErrOtherEvents, from.Input+1)
		}
		a.scribe.add(commit.Piece{Inputs: inputs, Events: slices.Clone(events)}, to)
		return to, nil
	})
}

// takeRole ends a spell that Raft no longer backs, and begins one if it may.
func (a *applier) takeRole(ctx context.Context) error {
	a.mu.Lock()
	group, now, lastTerm, resigned := a.group, a.spell, a.lastTerm, a.resigned
	a.mu.Unlock()
	if group == nil {
		return nil
	}
	view := group.View()
	if now != nil {
		if now.group == group && view.Leads() && view.Term == now.term {
			return nil
		}
		a.resign(now, consensus.ErrDeposed)
		return a.Sequencer.Settle(ctx) // which rebuilds the machine if a group was in flight
	}
	if !view.Leads() || a.state.Term != view.Term || a.state.Roster.Forming || a.Stalled() {
		return nil
	}
	// Raft drops proposals during a transfer, and each drop costs a rebuild of the machine.
	if view.Term == lastTerm && time.Since(resigned) < lookEvery {
		return nil
	}
	if err := a.Sequencer.Settle(ctx); err != nil {
		return err
	}
	if at := a.Applied(); at != a.state.At {
		return fmt.Errorf("%w: it ends at seq %d, and the cluster's history at %d", ErrOtherInputs, at.Input, a.state.At.Input)
	}
	next := &spell{group: group, term: view.Term}
	next.ctx, next.end = context.WithCancel(context.Background())
	a.mu.Lock()
	a.spell = next
	a.leads.Store(a.pauses == 0)
	close(a.spellBegun)
	a.spellBegun = make(chan struct{})
	a.mu.Unlock()
	a.Sequencer.WakeClock()
	return nil
}
