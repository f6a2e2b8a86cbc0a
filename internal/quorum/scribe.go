package quorum

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/daybook/daybook/internal/commit"
	"github.com/daybook/daybook/internal/consensus"
	"github.com/daybook/daybook/internal/cursor"
	"github.com/daybook/daybook/internal/snapshot"
)

const (
	// writeEvery is the least time between two writes, unless somebody waits for one. An answer needs only
	// the Raft log's fsync, which the journal's would otherwise compete with.
	writeEvery = 5 * time.Millisecond
	// maxUnwritten bounds the records that wait for the scribe. One more group may exceed it.
	maxUnwritten = 8 << 20
	// stallAfter is how long a write may take before the disk counts as hung.
	stallAfter = 2 * time.Second
	// mirrorEvery is how often the cursors' files are put right, in case one was damaged or removed.
	mirrorEvery = 2 * time.Second
)

// A mark is how far something has come. The journal can be ahead of the entries, as after a restart.
type mark struct {
	at    snapshot.Point
	state consensus.State
}

type progress struct {
	given, written mark
	// busySince is zero unless a write is under way.
	busySince time.Time
	err       error
}

// A scribe writes what has been committed to the journal's files, on a goroutine of its own.
type scribe struct {
	disk    *commit.Disk
	cursors cursor.Folder
	// work says that there is something to write, and hurry that somebody waits for it.
	work, hurry chan struct{}
	quit, ended chan struct{}

	mu sync.Mutex
	progress
	pieces    []commit.Piece
	unwritten int
	// changed is closed at the next change. It is made by the first to wait for that.
	changed chan struct{}
}

func startScribe(disk *commit.Disk, cursors cursor.Folder) *scribe {
	s := &scribe{
		disk: disk, cursors: cursors,
		work: make(chan struct{}, 1), hurry: make(chan struct{}, 1), quit: make(chan struct{}), ended: make(chan struct{}),
	}
	s.given.at = disk.Written()
	s.written = s.given
	go s.run()
	return s
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (s *scribe) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

func (s *scribe) now() progress {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.progress
}

// add takes the next records, which end at a point. It keeps their memory.
func (s *scribe) add(p commit.Piece, end snapshot.Point) {
	s.update(func() {
		s.pieces, s.given.at = append(s.pieces, p), end
		s.unwritten += len(p.Inputs) + len(p.Events)
	})
	signal(s.work)
}

// reach follows the last add of a state's inputs. A node that has joined anew may be told an older one.
func (s *scribe) reach(state consensus.State) {
	s.update(func() {
		if state.Index > s.given.state.Index {
			s.given.state = state
		}
	})
	signal(s.work)
}

// await returns once done, which runs under the mutex, is true.
func (s *scribe) await(ctx context.Context, done func() bool) error {
	for {
		s.mu.Lock()
		if ok := done(); ok || s.err != nil {
			defer s.mu.Unlock()
			if ok {
				return nil
			}
			return s.err
		}
		if s.changed == nil {
			s.changed = make(chan struct{})
		}
		changed := s.changed
		s.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (s *scribe) awaitRoom(ctx context.Context) error {
	return s.await(ctx, func() bool { return s.unwritten < maxUnwritten })
}

func (s *scribe) flush(ctx context.Context) error {
	want := s.now().given
	return s.await(ctx, func() bool {
		done := s.written.at.Input >= want.at.Input && s.written.state.Index >= want.state.Index
		if !done {
			signal(s.hurry)
		}
		return done
	})
}

func (s *scribe) stalled() bool {
	since := s.now().busySince
	return !since.IsZero() && time.Since(since) > stallAfter
}

func (s *scribe) run() {
	defer close(s.ended)
	rest, mirrors := time.NewTimer(0), time.NewTicker(mirrorEvery)
	defer rest.Stop()
	defer mirrors.Stop()
	var err error
	for last := false; !last && err == nil; {
		mirror := false
		select {
		case <-s.work:
		case <-mirrors.C:
			mirror = true
		case <-s.quit:
			last = true
		}
		select {
		case <-rest.C:
		case <-s.hurry:
		case <-s.quit:
		}
		rest.Reset(writeEvery)
		err = s.write(mirror)
	}
	if err == nil {
		err = commit.ErrClosed
	}
	s.update(func() { s.err = err })
}

// write puts the cursors after the inputs, since one that is ahead of them would pass for a sign of loss.
func (s *scribe) write(mirror bool) error {
	s.mu.Lock()
	pieces, size, to, before := s.pieces, s.unwritten, s.given, s.written.state
	s.pieces, s.busySince = nil, time.Now()
	s.mu.Unlock()
	if len(pieces) > 0 {
		if _, err := s.disk.CommitPieces(pieces); err != nil {
			return err
		}
	}
	if to.state.Index > 0 && (mirror || before.Index == 0 || !slices.Equal(to.state.Cursors, before.Cursors)) {
		if err := s.cursors.Mirror(to.state.Cursors); err != nil {
			return err
		}
	}
	s.update(func() { s.written, s.unwritten, s.busySince = to, s.unwritten-size, time.Time{} })
	return nil
}

// stop writes what is left.
func (s *scribe) stop() error {
	close(s.quit)
	<-s.ended
	if err := s.now().err; err != commit.ErrClosed { //nolint:errorlint // run has stored that very value
		return err
	}
	return nil
}
