// Package quorum joins a journal to a Raft group.
//
// On the leader, a [Store] makes each group of inputs durable by proposing it. On every node it takes what
// has been committed, has the machine apply what it has not applied yet, and writes both logs a moment later.
// So the journal's files hold only committed inputs, and the Raft log covers whatever they still lack.
package quorum

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/daybook/daybook/internal/commit"
	"github.com/daybook/daybook/internal/consensus"
	"github.com/daybook/daybook/internal/cursor"
	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot"
)

// entryBytes bounds the inputs of one entry, unless it has only one.
const entryBytes = 1 << 20

// ErrNeverProposed fails a group that is certain not to be committed.
var ErrNeverProposed = fmt.Errorf("%w, and has not proposed the input", commit.ErrNotLeader)

// A Store is the [commit.Store] of a node, and the journal's side of a [consensus.Host].
type Store struct {
	scribe *scribe
	logger *slog.Logger
	// wake tells the applier that there is something new.
	wake chan struct{}
	// leads says that there is a spell, and no pause.
	leads atomic.Bool
	// fetching is set while inputs are read from a peer, and full while the disk is short of room.
	fetching, full atomic.Bool

	mu    sync.Mutex
	group *consensus.Group
	// queue is what has been committed and waits for the applier, and queued the size of its inputs.
	queue  []consensus.Committed
	queued int
	wanted *wanted
	spell  *spell
	// lastTerm is that of the last spell, and resigned when it ended.
	lastTerm uint64
	resigned time.Time
	// spellBegun is closed when the next spell begins.
	spellBegun chan struct{}
	pauses     int
	flight     *flight
}

// A spell is a time in which this node orders the inputs. It begins once a leader has applied all that was
// committed before its term.
type spell struct {
	group *consensus.Group
	term  uint64
	ctx   context.Context
	end   context.CancelFunc
}

// A flight is a group that has been proposed. There is at most one.
type flight struct {
	entries []consensus.Inputs
	// events has those of each entry.
	events [][]byte
	done   chan error
	began  time.Time
}

// New takes over a disk whose inputs are all committed. The store must be closed or abandoned.
func New(disk *commit.Disk, cursors cursor.Folder, logger *slog.Logger) *Store {
	return &Store{scribe: startScribe(disk, cursors), logger: logger, wake: make(chan struct{}, 1), spellBegun: make(chan struct{})}
}

// Commit implements [commit.Store]. It returns once a majority has synced the inputs.
func (s *Store) Commit(inputs, events []byte) (commit.Receipt, error) {
	s.mu.Lock()
	now := s.spell
	s.mu.Unlock()
	if now == nil || s.scribe.awaitRoom(now.ctx) != nil {
		return commit.Receipt{}, ErrNeverProposed
	}
	f := newFlight(s.Applied(), inputs, events)
	s.mu.Lock()
	if s.spell != now {
		s.mu.Unlock()
		return commit.Receipt{}, ErrNeverProposed
	}
	s.flight = f
	s.mu.Unlock()

	dropped := func() { s.resign(now, ErrNeverProposed) }
	if now.group.Propose(now.ctx, now.term, f.entries, dropped) != nil {
		dropped()
	}
	if err := <-f.done; err != nil {
		return commit.Receipt{}, err
	}
	return commit.Receipt{End: f.entries[len(f.entries)-1].To, Fsync: time.Since(f.began)}, nil
}

// newFlight cuts a group into entries. It copies the events, which wait for the scribe after the commit.
func newFlight(at snapshot.Point, inputs, events []byte) *flight {
	f := &flight{done: make(chan error, 1), began: time.Now()}
	for events = slices.Clone(events); len(inputs) > 0; {
		size, from := 0, at
		for size < len(inputs) && (size == 0 || size+segment.RecordSize(inputs[size:], record.InputPrefix) <= entryBytes) {
			size += segment.RecordSize(inputs[size:], record.InputPrefix)
			at.Input++
		}
		theirs := events
		if size < len(inputs) {
			theirs = record.EventsBefore(events, at.Input+1)
		}
		at.InputCRC = segment.Checksum(at.InputCRC, inputs[:size])
		at = afterEvents(at, theirs)
		f.entries, f.events = append(f.entries, consensus.Inputs{From: from, To: at, Records: inputs[:size]}), append(f.events, theirs)
		inputs, events = inputs[size:], events[len(theirs):]
	}
	return f
}

func afterEvents(at snapshot.Point, events []byte) snapshot.Point {
	for range record.Events(events) {
		at.Event++
	}
	at.EventCRC = segment.Checksum(at.EventCRC, events)
	return at
}

// resign ends a spell, if it is still the current one, and fails the group in flight.
func (s *Store) resign(ended *spell, why error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if ended == nil || s.spell != ended {
		return
	}
	s.spell, s.lastTerm, s.resigned = nil, ended.term, time.Now()
	s.leads.Store(false)
	ended.end()
	if s.flight != nil {
		s.flight.done <- why
		s.flight = nil
	}
	signal(s.wake)
}

// InFlightFor returns how long the group in flight has waited for a majority, or 0.
func (s *Store) InFlightFor() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.flight == nil {
		return 0
	}
	return time.Since(s.flight.began)
}

// Leads reports whether this node takes inputs now.
func (s *Store) Leads() bool { return s.leads.Load() }

// Pause takes no more inputs until resume is called. Those that have been taken are still committed.
func (s *Store) Pause() (resume func()) {
	change := func(by int) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.pauses += by
		s.leads.Store(s.spell != nil && s.pauses == 0)
	}
	change(1)
	return func() { change(-1) }
}

// AwaitSpell waits until this node leads, and returns a context that ends when it no longer does.
func (s *Store) AwaitSpell(ctx context.Context) (context.Context, error) {
	for ctx.Err() == nil {
		s.mu.Lock()
		now, begun := s.spell, s.spellBegun
		s.mu.Unlock()
		if now != nil {
			return now.ctx, nil
		}
		select {
		case <-begun:
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

// Applied returns the end of the committed inputs that the machine has.
func (s *Store) Applied() snapshot.Point { return s.scribe.now().given.at }

// Cursors returns the cluster's cursors at that point.
func (s *Store) Cursors() []cursor.Cursor { return s.scribe.now().given.state.Cursors }

// Written returns the end of what the folder has.
func (s *Store) Written() snapshot.Point { return s.scribe.now().written.at }

// AwaitIndex returns once the machine has the inputs of every entry up to an index.
func (s *Store) AwaitIndex(ctx context.Context, index uint64) error {
	return s.scribe.await(ctx, func() bool { return s.scribe.given.state.Index >= index })
}

// Flush returns once the folder has all that was applied before the call.
func (s *Store) Flush(ctx context.Context) error { return s.scribe.flush(ctx) }

// Check implements [commit.Store].
func (s *Store) Check() error { return s.scribe.disk.Check() }

// Secure implements [commit.Store].
func (s *Store) Secure() error {
	if err := s.Flush(context.Background()); err != nil {
		return err
	}
	return s.scribe.disk.Secure()
}

// End implements [commit.Store].
func (s *Store) End(reason error) {
	_ = s.Flush(context.Background()) // after a failure, readers end sooner
	s.scribe.disk.End(reason)
}

// Close implements [commit.Store].
func (s *Store) Close() error {
	if err := s.scribe.stop(); err != nil {
		s.scribe.disk.Abandon()
		return err
	}
	return s.scribe.disk.Close()
}

// Abandon implements [commit.Store].
func (s *Store) Abandon() {
	_ = s.scribe.stop() // the caller has a failure to report already
	s.scribe.disk.Abandon()
}
