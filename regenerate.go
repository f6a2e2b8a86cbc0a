package daybook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot"
	"github.com/daybook/daybook/internal/store"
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

	// The rehearsal finds how many events the inputs give, the bad snapshots that can be
	// taken again, and any sign of inputs beyond the last.
	rehearsed bool
	lastEvent uint64
	retake    []uint64
	lost      *DamageError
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
		if len(sound) > 0 && sound[0].Input == r.input {
			s := sound[0]
			sound = sound[1:]
			return c.compareState(r, s)
		}
		// A snapshot may not be ahead of the event log.
		if g.isBad(r.input) && (r.event <= r.lastLogged || g.whole && endless(g.events)) {
			g.retake = append(g.retake, r.input)
		}
		return nil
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

	run, err := g.folder.streamEvents(ctx, g.def, g.events, g.sound, g.lastInput)
	if err != nil {
		return err
	}
	defer run.replay.close()
	run.replay.lastLogged = 0 // the rehearsal has compared them, and now their files change
	run.afterInput = func(r *replay) error {
		if !slices.Contains(g.retake, r.input) {
			return nil
		}
		inputCRC, ok := r.inputs.Checksum()
		if !ok {
			return r.shrunk(r.inputs, "input", r.input)
		}
		at := snapshot.Point{Input: r.input, Event: r.event, InputCRC: inputCRC, EventCRC: segment.Checksum(run.at.CRC, r.events)}
		return f.writeSnapshot(ctx, g.def, r.machine, at)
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
	if len(g.retake) > 0 {
		run.lastInput = slices.Max(g.retake)
		return run.readTo(math.MaxUint64)
	}
	return nil
}

// largestSegment returns a size that any one segment of the journal fits in.
func (g *regeneration) largestSegment(ctx context.Context) (int64, error) {
	size := int64(store.DefaultSegmentSize)
	measure := func(s store.Info) { size = max(size, s.Bytes, s.Stored) }
	err := cmp.Or(g.folder.inputs.Survey(ctx, measure), g.folder.events.Survey(ctx, measure))
	return size + segment.BatchBytes, err
}
