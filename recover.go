package daybook

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/daybook/daybook/internal/snapshot"
	"github.com/daybook/daybook/internal/store"
)

// Recovery says how [Open] brought the machine back.
type Recovery struct {
	// Snapshot is the input seq of the snapshot that was restored, or 0.
	Snapshot uint64
	// Replayed counts the inputs that were applied after it.
	Replayed uint64
	// Regenerated counts the events that the event log had lost.
	Regenerated uint64
}

// A recovery takes a journal from whatever a crash has left to two writers and a
// machine that agree. It changes no input before every check has passed.
type recovery struct {
	Recovery
	folder *folder
	def    Definition
	opts   settings

	inputTail, eventTail *store.Tail
	inputs, events       *store.Writer
	// lost holds regenerated events that are yet to be written.
	lost []byte

	machine Machine
	// snapshotted is the restored snapshot, unless another version wrote it.
	snapshotted Snapshot
	// stamp is the earliest time that the next input may be stamped with.
	stamp int64
	// These are the sizes of the restored snapshot, and of the records after it.
	restoredBytes, replayedBytes int64
}

// shortHistory is how many inputs Open is willing to replay only to check them. It is as
// many as a restart after a crash may replay anyway.
const shortHistory = defaultSnapshotEvery

func (r *recovery) run(ctx context.Context) (err error) {
	f := r.folder
	defer func() {
		if err != nil && r.events != nil {
			r.events.Abandon()
		}
	}()
	info, err := f.infoFor(ctx, r.def)
	if err != nil {
		return err
	}
	if err := r.findTails(ctx); err != nil {
		return err
	}
	snapshots, err := f.snapshots.Load(ctx)
	if err != nil {
		return err
	}
	defer snapshots.Close()
	for _, bad := range snapshots.Bad {
		// A disk that fails reads may be hiding more than this file.
		if !store.IsDamage(bad.Err) {
			return bad.Err
		}
		r.opts.Logger.Warn("skipped a bad snapshot", "file", snapshot.Name(bad.Input), "error", bad.Err)
	}
	from, err := r.restore(info, snapshots.Sound)
	if err != nil {
		return err
	}
	err = isolate(func() error {
		if err := r.checkOrigin(ctx, info, from); err != nil {
			return err
		}
		return r.replay(ctx, info, from, snapshots.Sound)
	})
	if err != nil {
		return err
	}

	if err := f.snapshots.RemoveTemps(); err != nil {
		return err
	}
	if err := f.cursors.RemoveTemps(); err != nil {
		return err
	}
	if err := r.writeLost(); err != nil {
		return err
	}
	if err := f.claimForWriter(); err != nil {
		return err
	}
	r.inputs, err = r.inputTail.OpenWriter(r.opts.writerOptions(true))
	return err
}

func (r *recovery) findTails(ctx context.Context) (err error) {
	if r.inputTail, err = r.folder.inputs.Tail(ctx); err != nil {
		return err
	}
	if r.inputTail.Lost != nil {
		return r.inputTail.Lost
	}
	// Events that are lost after the newest snapshot are made again. Tail refuses a
	// log that ends before it.
	if r.eventTail, err = r.folder.events.Tail(ctx); store.IsDamage(err) {
		return fmt.Errorf("%w; repair can make the event log again from the inputs", err)
	}
	return err
}

// restore makes the machine from the best snapshot that it accepts, and returns that
// snapshot, or nil for none.
func (r *recovery) restore(info Info, sound []*snapshot.File) (from *snapshot.File, err error) {
	// The newest is the quickest. After a change of version the oldest puts the new
	// code through the most history.
	choices := slices.Clone(sound)
	if n := len(sound); n > 0 && sound[n-1].Version == r.def.Version {
		slices.Reverse(choices)
	}
	for _, s := range choices {
		if r.machine, err = newMachine(r.def, info, s); err == nil {
			r.Snapshot, r.restoredBytes = s.Input, s.Size()
			if s.Version == r.def.Version {
				r.snapshotted = describeSnapshot(s)
			}
			return s, nil
		}
		r.opts.Logger.Warn("skipped a snapshot that the machine cannot restore", "file", s.Name, "error", err)
	}
	r.machine, err = newMachine(r.def, info, nil)
	return nil, err
}

// checkOrigin holds a snapshot that another version wrote against this version's replay
// from input 1, if that is quick. Otherwise a bug whose traces are all older than that
// snapshot would stay in the state, and only the replay check would tell.
func (r *recovery) checkOrigin(ctx context.Context, info Info, from *snapshot.File) error {
	if from == nil || from.Version == r.def.Version || from.Input > shortHistory {
		return nil
	}
	m, err := newMachine(r.def, info, nil)
	if err != nil {
		return err
	}
	replay := r.folder.offline().newReplay(ctx, r.def, m, snapshot.Point{}, from.Event)
	defer replay.close()
	for err == nil && replay.input < from.Input {
		err = replay.step()
	}
	switch {
	case store.IsDamage(err), errors.Is(err, ErrBucket):
		return nil // a start does not depend on history that old
	case err != nil:
		return err
	}
	return r.compareState(info, replay, from)
}

// compareState refuses a snapshot that does not hold the replayed state. One that the
// machine cannot restore says nothing either way.
func (r *recovery) compareState(info Info, replay *replay, s *snapshot.File) error {
	c := checker{folder: r.folder, def: r.def, info: info}
	err := c.compareState(replay, s)
	if divergence, ok := errors.AsType[*DivergenceError](err); ok && divergence.cause == nil {
		return err
	}
	return nil
}

func (r *recovery) replay(ctx context.Context, info Info, from *snapshot.File, sound []*snapshot.File) error {
	cursors, err := r.folder.cursors.List()
	if err != nil {
		return err
	}
	for _, c := range cursors {
		if c.Damage != nil {
			r.opts.Logger.Warn("a damaged cursor keeps the whole event log live until it is set again", "error", c.Damage)
		}
	}
	replay, err := r.folder.replayFrom(ctx, r.def, r.machine, from, r.eventTail.Next-1)
	if err != nil {
		return err
	}
	defer replay.close()

	ahead := sound[slices.Index(sound, from)+1:]
	if r.stamp = info.Created.UnixNano(); from != nil {
		r.stamp = from.Time.UnixNano()
	}
	for replay.input+1 < r.inputTail.Next {
		if err := replay.step(); err != nil {
			return err
		}
		r.stamp = max(r.stamp, replay.nanos)
		r.replayedBytes += int64(len(replay.inputs.Record()) + len(replay.events))
		if len(ahead) > 0 && ahead[0].Input == replay.input {
			if err := replay.checkTie(ahead[0]); err != nil {
				return err
			}
			if err := r.compareState(info, replay, ahead[0]); err != nil {
				return err
			}
			// A snapshot's time covers the stamps before it, and leaves out the times that
			// an importer gave, which may lie anywhere.
			r.stamp, ahead = ahead[0].Time.UnixNano(), ahead[1:]
		}
		if r.lost = append(r.lost, replay.unlogged...); len(r.lost) >= store.QueueBytes {
			if err := r.writeLost(); err != nil {
				return err
			}
		}
	}
	if len(ahead) > 0 {
		return r.folder.lostInputs(ahead[0].Name+" is ahead of it", replay.input)
	}
	r.Replayed, r.Regenerated = replay.input-r.Snapshot, replay.event-replay.lastLogged
	return replay.finish(cursors)
}

// writeLost appends the regenerated events to the event log.
func (r *recovery) writeLost() (err error) {
	if r.events == nil {
		// No event may be seen before its input is durable.
		if err := r.inputTail.Secure(); err != nil {
			return err
		}
		if r.eventTail.Lost != nil {
			r.opts.Logger.Warn("making the end of the event log again", "error", r.eventTail.Lost)
		}
		if r.events, err = r.eventTail.OpenWriter(r.opts.writerOptions(false)); err != nil {
			return err
		}
	}
	err = r.events.Append(r.lost)
	r.lost = r.lost[:0]
	return err
}
