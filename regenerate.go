package daybook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"time"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot"
	"github.com/daybook/daybook/internal/store"
	"github.com/daybook/daybook/internal/vfs"
)

// A regeneration makes a damaged journal's events and snapshots again. It replays
// twice: a rehearsal that checks all that is left, and a performance that writes.
type regeneration struct {
	folder  *folder
	def     Definition
	markers sample
	// sound is the snapshots of these inputs.
	sound  []*snapshot.File
	events store.Mending
	// lastInput is the last that can be replayed. whole says that it is the last of all.
	lastInput uint64
	whole     bool
	// forked says that a log has segments of two histories.
	forked bool
	// rebuild says that the sound snapshots are to be taken again too, and not compared.
	rebuild bool

	// The rehearsal finds how many events the inputs give, the snapshots that are to be
	// taken again, and any sign of inputs beyond the last.
	rehearsed bool
	lastEvent uint64
	retake    []uint64
	lost      *DamageError
	// newest is the last snapshot of a rebuild, which the rehearsal freezes.
	newest      snapshot.Point
	newestState frozen
}

// assume stands in for a rehearsal that cannot be held yet.
func (g *regeneration) assume() {
	if g.rehearsed = g.whole; !g.whole {
		return
	}
	g.lastEvent = math.MaxUint64
	for _, bad := range g.markers.snapshots.Bad {
		if bad.Input > 0 && bad.Input <= g.lastInput {
			g.retake = append(g.retake, bad.Input)
		}
	}
	for _, s := range g.sound {
		if g.rebuild {
			g.retake = append(g.retake, s.Input)
		}
	}
}

func (g *regeneration) canFill(hole store.Hole) bool {
	if hole.Next == 0 {
		return g.rehearsed && g.whole
	}
	return g.rehearsed && hole.Next-1 <= g.lastEvent
}

func (g *regeneration) rehearse(ctx context.Context) error {
	run, err := g.folder.streamEvents(ctx, g.def, g.events, g.sound, g.lastInput)
	if err != nil {
		return err
	}
	defer run.replay.close()
	c := checker{folder: g.folder, def: g.def, info: run.info}
	sound := g.sound
	run.afterInput = func(r *replay) error {
		switch {
		case len(sound) > 0 && sound[0].Input == r.input:
			s := sound[0]
			sound = sound[1:]
			if !g.rebuild {
				return c.compareState(r, s)
			}
			if !g.whole {
				return nil
			}
		// A snapshot may not be ahead of the event log.
		case g.isBad(r.input) && (r.event <= r.lastLogged || g.whole && endless(g.events)):
			if g.rebuild && !g.whole {
				return nil
			}
		default:
			return nil
		}
		g.retake = append(g.retake, r.input)
		if !g.rebuild || len(sound) > 0 {
			return nil
		}
		if g.newest, err = run.point(); err == nil {
			g.newestState, err = freeze(r.machine)
		}
		return err
	}
	if err := run.readTo(math.MaxUint64); err != nil {
		return err
	}
	if g.whole {
		err = run.replay.finish(g.markers.cursors)
		if err == nil && len(run.anchors) > 0 {
			witness := fmt.Sprintf("the event log reached seq %d and these inputs give only %d", run.anchors[0].Next-1, run.replay.event)
			err = g.folder.lostInputs(witness, g.lastInput)
		}
		if g.lost, _ = errors.AsType[*DamageError](err); err != nil {
			g.retake = nil
			return err
		}
	}
	g.rehearsed, g.lastEvent = true, run.replay.event
	return nil
}

func (g *regeneration) isBad(input uint64) bool {
	return slices.ContainsFunc(g.markers.snapshots.Bad, func(bad snapshot.Bad) bool { return bad.Input == input })
}

func (g *regeneration) perform(ctx context.Context) error {
	f := g.folder
	holes := slices.DeleteFunc(slices.Clone(g.events.Holes), func(h store.Hole) bool { return !g.canFill(h) })
	if len(holes)+len(g.retake) == 0 {
		return nil
	}
	// No event or snapshot is written before what it rests on is durable. A log whose
	// end is damaged has no unsynced end to speak of.
	for _, log := range []*store.Log{f.inputs, f.events} {
		tail, err := log.Tail(ctx)
		if err == nil {
			err = tail.Secure()
		}
		if err != nil && !store.IsDamage(err) {
			return err
		}
	}
	size, err := g.largestSegment(ctx)
	if err != nil {
		return err
	}

	retake := g.retake
	if g.rebuild && len(retake) > 0 {
		// Open starts from the newest snapshot if its own version took that. So from here
		// on an interrupted rebuild opens with the right state, whatever the older ones hold.
		if err := g.writeSnapshot(ctx, g.newest, g.newestState); err != nil {
			return err
		}
		retake, g.newestState = retake[:len(retake)-1], frozen{}
	}

	run, err := g.folder.streamEvents(ctx, g.def, g.events, g.sound, g.lastInput)
	if err != nil {
		return err
	}
	defer run.replay.close()
	run.replay.lastLogged = 0 // the rehearsal has compared them, and now their files change
	run.afterInput = func(r *replay) error {
		if !slices.Contains(retake, r.input) {
			return nil
		}
		at, err := run.point()
		if err != nil {
			return err
		}
		state, err := freeze(r.machine)
		if err != nil {
			return fmt.Errorf("snapshot the replayed state at input %d: %w", r.input, err)
		}
		return g.writeSnapshot(ctx, at, state)
	}
	for _, hole := range holes {
		if err := run.readTo(hole.First); err != nil {
			return err
		}
		end := cmp.Or(hole.Next, math.MaxUint64)
		if err := f.events.Rebuild(hole, run.at.CRC, size, func() ([]byte, error) { return run.next(end) }); err != nil {
			return err
		}
	}
	if len(retake) > 0 {
		run.lastInput = slices.Max(retake)
		return run.readTo(math.MaxUint64)
	}
	return nil
}

// writeSnapshot keeps the file that it replaces, even a sound one.
func (g *regeneration) writeSnapshot(ctx context.Context, at snapshot.Point, state frozen) error {
	f, name := g.folder, snapshot.Name(at.Input)
	if !g.isBad(at.Input) { // Write keeps a bad one
		path := filepath.Join(f.dir, name)
		if err := vfs.CopyAside(f.fs, path, path); err != nil {
			return fmt.Errorf("keep a copy of %s: %w", name, err)
		}
	}
	if _, err := f.snapshots.Write(ctx, snapshot.Header{Point: at, Time: time.Now().UTC(), Version: g.def.Version}, state); err != nil {
		return fmt.Errorf("write %s: %w", name, err)
	}
	return nil
}

// largestSegment returns a size that any one segment of the journal fits in.
func (g *regeneration) largestSegment(ctx context.Context) (int64, error) {
	size := int64(store.DefaultSegmentSize)
	measure := func(s store.Info) { size = max(size, s.Bytes, s.Stored) }
	for _, log := range g.folder.logs() {
		if err := log.Survey(ctx, measure); err != nil {
			return 0, err
		}
	}
	return size + segment.BatchBytes, nil
}
