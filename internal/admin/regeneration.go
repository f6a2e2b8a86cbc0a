package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"

	"github.com/daybook/daybook/internal/copies"
	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/machine"
	"github.com/daybook/daybook/internal/pruned"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/wal"
)

// A regeneration recreates a damaged journal's events and snapshots from its inputs. It
// replays twice: a trial that checks all that is left, and then a run that writes.
type regeneration struct {
	folder  *journal.Folder
	start   pruned.Start
	markers journal.Markers
	// snapshots are the intact ones that were taken of these inputs.
	snapshots []*snapshot.File
	events    copies.Assessment
	// lastInput is the last that can be replayed. whole says that it is the last of all.
	lastInput uint64
	whole     bool
	// rebuild says that the intact snapshots are to be taken again too, and not compared.
	rebuild bool

	// The trial finds how many events the inputs give, and the snapshots to take again.
	program   machine.Program
	tried     bool
	lastEvent uint64
	retake    []uint64
	// newest is the last snapshot of a rebuild, which the trial freezes.
	newest pendingSnapshot
}

type pendingSnapshot struct {
	header   snapshot.Header
	contents snapshot.Contents
}

// freeze is for a stream's AfterInput.
func freeze(stream *machine.Stream) (s pendingSnapshot, err error) {
	if s.header, err = stream.Header(); err != nil {
		return s, err
	}
	s.contents, err = stream.Freeze()
	return s, err
}

// assumeSuccess stands in for a trial that cannot be run yet.
func (g *regeneration) assumeSuccess() {
	if !g.whole {
		return
	}
	g.tried, g.lastEvent = true, math.MaxUint64
	for _, bad := range g.markers.Snapshots.Bad {
		if bad.Input > g.start.Input && bad.Input <= g.lastInput {
			g.retake = append(g.retake, bad.Input)
		}
	}
	for _, s := range g.snapshots {
		if g.rebuild && s.Input > g.start.Input {
			g.retake = append(g.retake, s.Input)
		}
	}
}

func (g *regeneration) canFill(hole copies.Hole) bool {
	if hole.First <= g.start.Event {
		return false
	}
	if hole.Next == 0 {
		return g.tried && g.whole
	}
	return g.tried && hole.Next-1 <= g.lastEvent
}

// try runs the trial. lost is set, and is the error, if it finds a sign of inputs beyond the last.
func (g *regeneration) try(ctx context.Context, def machine.Definition) (lost *segment.DamageError, err error) {
	if g.program, err = machine.Load(ctx, g.folder.History(), def); err != nil {
		return nil, err
	}
	rule := machine.MustHoldState
	if g.rebuild {
		rule = machine.MayDiffer
	}
	stream, err := g.program.Stream(ctx, g.events, g.snapshots, rule, g.lastInput)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	stream.AfterInput = func() (err error) {
		if !g.shouldRetake(stream) {
			return nil
		}
		g.retake = append(g.retake, stream.Input)
		if n := len(g.snapshots); g.rebuild && (n == 0 || g.snapshots[n-1].Input <= stream.Input) {
			g.newest, err = freeze(stream)
		}
		return err
	}
	if err := stream.SkipTo(math.MaxUint64); err != nil {
		return nil, err
	}
	if g.whole {
		if err := stream.Finish(g.markers.Cursors); err != nil {
			g.retake = nil
			lost, _ = errors.AsType[*segment.DamageError](err)
			return lost, err
		}
	}
	g.tried, g.lastEvent = true, stream.Event
	return nil, nil
}

// shouldRetake reports whether a snapshot is to be taken at the input that a trial has reached.
func (g *regeneration) shouldRetake(stream *machine.Stream) bool {
	switch {
	case g.rebuild && !g.whole:
		return false
	case stream.Passed != nil:
		return g.rebuild
	}
	// A snapshot may not be ahead of the event log.
	return g.isBad(stream.Input) && (stream.Logged() || g.whole && endsInHole(g.events))
}

func (g *regeneration) isBad(input uint64) bool {
	return slices.ContainsFunc(g.markers.Snapshots.Bad, func(bad snapshot.Bad) bool { return bad.Input == input })
}

// write fills the holes and takes the snapshots that the trial has cleared.
func (g *regeneration) write(ctx context.Context) error {
	holes := slices.DeleteFunc(slices.Clone(g.events.Holes), func(h copies.Hole) bool { return !g.canFill(h) })
	if len(holes)+len(g.retake) == 0 {
		return nil
	}
	if err := g.secureLogs(ctx); err != nil {
		return err
	}
	size, err := g.largestSegment(ctx)
	if err != nil {
		return err
	}
	retake := g.retake
	if g.rebuild && len(retake) > 0 {
		// Open starts from the newest snapshot if its own version took that. So from here on,
		// an interrupted rebuild opens with the right state, whatever the older ones hold.
		if err := g.writeSnapshot(ctx, g.newest); err != nil {
			return err
		}
		retake, g.newest = retake[:len(retake)-1], pendingSnapshot{}
	}

	stream, err := g.program.Stream(ctx, g.events, g.snapshots, machine.MayDiffer, g.lastInput)
	if err != nil {
		return err
	}
	defer stream.Close()
	stream.IgnoreEventLog() // the trial has compared it
	stream.AfterInput = func() error {
		if !slices.Contains(retake, stream.Input) {
			return nil
		}
		s, err := freeze(stream)
		if err != nil {
			return err
		}
		return g.writeSnapshot(ctx, s)
	}
	for _, hole := range holes {
		if err := stream.SkipTo(hole.First); err != nil {
			return err
		}
		next := func() ([]byte, error) { return stream.Next(cmp.Or(hole.Next, math.MaxUint64)) }
		if err := copies.FillHole(g.folder.Events, hole, stream.Checksum(), size, next); err != nil {
			return err
		}
	}
	if len(retake) == 0 {
		return nil
	}
	stream.LastInput = slices.Max(retake)
	return stream.SkipTo(math.MaxUint64)
}

// secureLogs makes both logs durable, since no event or snapshot may be written before what
// it rests on is. A log whose end is damaged has no unsynced end to speak of.
func (g *regeneration) secureLogs(ctx context.Context) error {
	for _, log := range g.folder.Logs() {
		tail, err := log.Tail(ctx)
		if err == nil {
			err = log.Folder.Secure(tail)
		}
		if err != nil && !segment.IsDamage(err) {
			return err
		}
	}
	return nil
}

// writeSnapshot keeps the file that it replaces, even an intact one.
func (g *regeneration) writeSnapshot(ctx context.Context, s pendingSnapshot) error {
	f, name := g.folder, snapshot.Name(s.header.Input)
	if !g.isBad(s.header.Input) { // Write keeps a bad one
		path := filepath.Join(f.Dir, name)
		if err := vfs.CopyAside(f.FS, path, path); err != nil {
			return fmt.Errorf("keep a copy of %s: %w", name, err)
		}
	}
	_, err := f.Snapshots.Write(ctx, s.header, s.contents)
	return err
}

// largestSegment returns a size that any one segment of the journal fits in.
func (g *regeneration) largestSegment(ctx context.Context) (int64, error) {
	size := int64(wal.DefaultSegmentSize)
	for _, log := range g.folder.Logs() {
		if err := log.Survey(ctx, func(s history.Info) { size = max(size, s.Bytes, s.Stored) }); err != nil {
			return 0, err
		}
	}
	return size + segment.BatchBytes, nil
}
