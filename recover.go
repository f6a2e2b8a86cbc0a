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
}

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
		r.opts.Logger.Warn("skipped a bad snapshot", "file", snapshot.Name(bad.Input), "error", bad.Err)
	}
	from, err := r.restore(info, snapshots.Sound)
	if err != nil {
		return err
	}
	if err := r.replay(ctx, from, snapshots.Sound); err != nil {
		return err
	}

	if err := errors.Join(f.snapshots.RemoveTemps(), f.cursors.RemoveTemps()); err != nil {
		return err
	}
	if err := r.writeLost(); err != nil {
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
			if r.Snapshot = s.Input; s.Version == r.def.Version {
				r.snapshotted = describeSnapshot(s)
			}
			return s, nil
		}
		r.opts.Logger.Warn("skipped a snapshot that the machine cannot restore", "file", s.Name, "error", err)
	}
	r.machine, err = newMachine(r.def, info, nil)
	return nil, err
}

func (r *recovery) replay(ctx context.Context, from *snapshot.File, sound []*snapshot.File) error {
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
	for replay.input+1 < r.inputTail.Next {
		if err := replay.step(); err != nil {
			return err
		}
		if len(ahead) > 0 && ahead[0].Input == replay.input {
			if err := replay.checkTie(ahead[0]); err != nil {
				return err
			}
			ahead = ahead[1:]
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
