package daybook

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/daybook/daybook/internal/snapshot"
)

// A Snapshot is the machine's state after one input, in a file.
type Snapshot struct {
	InputSeq uint64 `json:"input_seq"`
	EventSeq uint64 `json:"event_seq"`
	// File is a path from the journal's folder, with slashes.
	File  string    `json:"file"`
	Bytes int64     `json:"bytes"`
	Time  time.Time `json:"time"`
}

func describeSnapshot(f *snapshot.File) Snapshot {
	return Snapshot{InputSeq: f.Input, EventSeq: f.Event, File: f.Name, Bytes: f.Size(), Time: f.Time}
}

// Snapshot returns once a snapshot that covers every input so far is durable and the
// surplus old ones are dropped. Archiving follows in the background. With no input
// since the last snapshot it returns that one, and with none at all, the zero value.
func (j *Journal) Snapshot(ctx context.Context) (Snapshot, error) {
	r, err := j.keeper.await(ctx, j.keeper.snapshots)
	return r.snapshot, err
}

// noteInput asks for a snapshot if one has fallen due.
func (k *keeper) noteInput(input uint64, bytes int) {
	k.reserve.logged.Add(int64(bytes))
	if input >= k.nextDue {
		k.setDue(input)
		k.snapshots.request()
	}
}

// setDue aims at whole multiples, so that a restart does not shift them.
func (k *keeper) setDue(after uint64) {
	k.nextDue = math.MaxUint64
	if k.opts.SnapshotEvery > 0 {
		every := uint64(k.opts.SnapshotEvery)
		k.nextDue = after - after%every + every
	}
}

func (k *keeper) runSnapshot(ctx context.Context, r *run) (retry bool) {
	var written bool
	r.snapshot, written, r.err = k.writeSnapshot(ctx)
	if r.err == nil && (written || k.snapshots.lastFailure() != nil) {
		k.lastSnapshot.Store(new(time.Now()))
		r.err = k.folder.snapshots.BesideWriter().Prune(ctx, k.opts.KeepSnapshots)
		if !k.opts.NoArchive {
			k.archives.request()
		}
	}
	return true
}

// writeSnapshot writes the state as it is now, unless the last snapshot holds it.
func (k *keeper) writeSnapshot(ctx context.Context) (_ Snapshot, written bool, err error) {
	k.snapshotting <- struct{}{}
	defer func() { <-k.snapshotting }()

	header := snapshot.Header{Version: k.def.Version}
	var state frozen
	var errFreeze error
	var logged int64
	err = k.sequencer.view(ctx, func(m Machine, at snapshot.Point) {
		// The next Open stamps no input earlier than this.
		header.Time = timeOf(max(time.Now().UnixNano(), k.sequencer.stamp))
		header.Point, logged = at, k.reserve.logged.Load()
		if at.Input > k.snapshotted.InputSeq {
			state, errFreeze = freeze(m)
		}
	})
	switch {
	case err != nil:
		return Snapshot{}, false, err
	case errFreeze != nil:
		return Snapshot{}, false, fmt.Errorf("freeze the state at input %d: %w", header.Input, errFreeze)
	case header.Input == k.snapshotted.InputSeq:
		return k.snapshotted, false, nil
	}

	// Recovery makes again only the events after a snapshot.
	if err := k.sequencer.events.Sync(); err != nil {
		return Snapshot{}, false, k.sequencer.failDisk(err)
	}
	if err := k.sequencer.checkFiles(); err != nil {
		return Snapshot{}, false, err
	}
	name := snapshot.Name(header.Input)
	size, err := k.folder.snapshots.Write(ctx, header, state)
	if err != nil {
		return Snapshot{}, false, fmt.Errorf("write %s: %w", name, err)
	}
	k.reserve.noteSnapshot(size, logged)
	k.snapshotted = Snapshot{InputSeq: header.Input, EventSeq: header.Event, File: name, Bytes: size, Time: header.Time}
	return k.snapshotted, true, nil
}

// writeSnapshot is for a machine that no sequencer runs. Both logs are durable up to at.
func (f *folder) writeSnapshot(ctx context.Context, def Definition, m Machine, at snapshot.Point) error {
	state, err := freeze(m)
	if err == nil {
		_, err = f.snapshots.Write(ctx, snapshot.Header{Point: at, Time: time.Now().UTC(), Version: def.Version}, state)
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", snapshot.Name(at.Input), err)
	}
	return nil
}
