package tiering

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/daybook/daybook/internal/commit"
	"github.com/daybook/daybook/internal/machine"
	"github.com/daybook/daybook/internal/snapshot"
)

// A Snapshot describes a snapshot's file. Package daybook documents its fields.
type Snapshot struct {
	InputSeq, EventSeq uint64
	File               string
	Bytes              int64
	Time               time.Time
}

// Describe returns the description of an open or closed snapshot.
func Describe(f *snapshot.File) Snapshot {
	return Snapshot{InputSeq: f.Input, EventSeq: f.Event, File: f.Name, Bytes: f.Size(), Time: f.Time}
}

// A snapshotter writes the snapshots of a running journal.
type snapshotter struct {
	folder    snapshot.Folder
	sequencer *commit.Sequencer
	version   string
	reserve   *reserve

	// writing is held while a snapshot is written, by its task or at shutdown.
	writing chan struct{}
	// last is the newest snapshot, unless another version of the machine took it.
	last atomic.Pointer[Snapshot]
}

// newest returns the zero value if there is none.
func (s *snapshotter) newest() Snapshot { return *cmp.Or(s.last.Load(), &Snapshot{}) }

func (s *snapshotter) busy() bool { return len(s.writing) > 0 }

// write writes the state as it is now, unless the last snapshot holds it.
func (s *snapshotter) write(ctx context.Context) (_ Snapshot, written bool, _ error) {
	s.writing <- struct{}{}
	defer func() { <-s.writing }()

	// A node waits with the turn in hand. While its cluster hangs, that would hold up every repeat.
	if err := s.sequencer.Flush(ctx); err != nil {
		return Snapshot{}, false, err
	}
	last := s.newest()
	var (
		logged    int64
		contents  snapshot.Contents
		errFreeze error
		header    snapshot.Header
	)
	at, err := s.sequencer.Freeze(ctx, func(now commit.State) {
		header, logged = machine.SnapshotHeader(s.version, now.At, now.Stamp), s.reserve.logged.Load()
		if now.At.Input > last.InputSeq {
			contents, errFreeze = machine.FreezeAll(now.Machine, now.Keys)
		}
	})
	header.Point = at
	switch {
	case err != nil:
		return Snapshot{}, false, err
	case errFreeze != nil:
		return Snapshot{}, false, fmt.Errorf("freeze the state at input %d: %w", header.Input, errFreeze)
	case header.Input == last.InputSeq:
		return last, false, nil
	}

	// Recovery regenerates only the events after a snapshot, so those before it must be durable.
	if err := s.sequencer.Secure(); err != nil {
		return Snapshot{}, false, err
	}
	size, err := s.folder.Write(ctx, header, contents)
	if err != nil {
		return Snapshot{}, false, err
	}
	s.reserve.noteSnapshot(size, logged)
	last = Snapshot{InputSeq: header.Input, EventSeq: header.Event, File: snapshot.Name(header.Input), Bytes: size, Time: header.Time}
	s.last.Store(&last)
	return last, true, nil
}
