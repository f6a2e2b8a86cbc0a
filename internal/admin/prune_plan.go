package admin

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/daybook/daybook/internal/copies"
	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/pruned"
	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/replica"
	"github.com/daybook/daybook/internal/snapshot/archived"
)

// A PrunePlan says what a prune deletes. Package daybook documents its fields.
type PrunePlan struct {
	Applied                bool
	FirstInput, FirstEvent uint64
	Latest                 time.Time
	Inputs                 uint64
	Segments, Snapshots    int
	DiskBytes, BucketBytes int64
	HeldBy                 string
}

type planner struct {
	PrunePlan
	folder  *journal.Folder
	request PruneRequest
	// bucket is nil unless the journal writes to one.
	bucket *remote.Client
	// from is the start as it is. to is the new one, as far as it is known without a replay, at snapshot.
	from, to pruned.Start
	snapshot archived.Entry
}

// A hold is something that still needs the history after an input and an event.
type hold struct {
	by           string
	input, event uint64
}

func (h hold) keeps(e archived.Entry) bool { return h.input < e.Input || h.event < e.Event }

func holdInput(by string, input uint64) hold { return hold{by, input, math.MaxUint64} }

func (p *planner) run(ctx context.Context) (err error) {
	h := p.folder.History()
	if p.from, err = h.Start(); err != nil {
		return err
	}
	p.beginAt(p.from)
	wanted, err := p.wanted(ctx)
	if err != nil {
		return err
	}
	list, _, err := h.Archived.Survey(ctx)
	if err != nil {
		return err
	}
	if p.bucket, err = ownBucket(p.folder); err != nil {
		return err
	}
	holds, err := p.holds(ctx)
	if err != nil {
		return err
	}
	for _, e := range slices.Backward(list) {
		if e.Input <= p.from.Input || !wanted(e.ID) {
			continue
		}
		if owns, err := h.Owns(ctx, e.ID); err != nil {
			return err
		} else if !owns {
			continue
		}
		i := slices.IndexFunc(holds, func(h hold) bool { return h.keeps(e) })
		if i < 0 {
			return p.measure(ctx, e, list)
		}
		p.HeldBy = holds[i].by
	}
	return nil
}

func (p *planner) beginAt(start pruned.Start) {
	if p.FirstInput, p.FirstEvent = start.Input+1, start.Event+1; start.Any() {
		p.Latest = record.Time(start.Latest)
	}
}

// wanted tells the snapshots that cover only inputs which may go. It refuses a point that history has not reached,
// which is likelier a slip than a wish to delete all.
func (p *planner) wanted(ctx context.Context) (func(archived.ID) bool, error) {
	seq, until := p.request.Before, p.request.Time
	last, err := p.folder.Inputs.LastSeq(ctx)
	switch {
	case err != nil:
		return nil, err
	case until.After(time.Now()):
		return nil, journal.OptionError(fmt.Sprintf("%s is in the future, so a prune before it could delete all history", until.UTC().Format(time.RFC3339)))
	case !until.IsZero():
		return func(id archived.ID) bool { return record.Time(id.Latest).Before(until) && id.Input < last }, nil
	case seq > last:
		return nil, fmt.Errorf("input %d is %w: the last is %d", seq, journal.ErrPastEnd, last)
	}
	return func(id archived.ID) bool { return id.Input < seq }, nil
}

func (p *planner) holds(ctx context.Context) (holds []hold, _ error) {
	cursors, err := p.folder.Cursors.List()
	if err != nil {
		return nil, err
	}
	for _, c := range cursors {
		holds = append(holds, hold{"cursor:" + c.Name, math.MaxUint64, c.Seq})
	}
	kept, err := p.folder.Snapshots.List()
	if err != nil {
		return nil, err
	}
	// Without a kept snapshot, a restart replays all of history.
	holds = append(holds, holdInput("snapshot", oldest(kept)))
	for _, name := range slices.Sorted(maps.Keys(p.request.Peers)) {
		if kept, err = p.request.Peers[name].Snapshots.List(); err != nil {
			return nil, err
		}
		holds = append(holds, holdInput("node:"+name, oldest(kept)))
	}
	if p.bucket == nil {
		return holds, nil
	}
	descendants, err := p.descendants(ctx)
	return append(holds, descendants...), err
}

// checkStillFree looks at the holds again, since the replay may have taken hours.
func (p *planner) checkStillFree(ctx context.Context) error {
	holds, err := p.holds(ctx)
	if i := slices.IndexFunc(holds, func(h hold) bool { return h.keeps(p.snapshot) }); i >= 0 {
		return fmt.Errorf("nothing has been pruned, since %s has come to need that history meanwhile", holds[i].by)
	}
	return err
}

func oldest(snapshots []uint64) uint64 {
	if len(snapshots) == 0 {
		return 0
	}
	return snapshots[0]
}

// descendants finds the other journals that use this one's objects. A restored one does not, since it has its own.
func (p *planner) descendants(ctx context.Context) (holds []hold, _ error) {
	if err := replica.CheckNotResumed(ctx, p.bucket, p.folder); err != nil {
		return nil, err
	}
	pins, err := replica.Pins(ctx, p.bucket, p.folder.ID)
	if err != nil {
		return nil, err
	}
	for _, pin := range pins {
		holds = append(holds, holdInput("descendant:"+pin.Key, pin.After))
	}
	forks, err := p.folder.History().Forks(ctx)
	if err != nil {
		return nil, err
	}
	// What an ancestor uploaded after the fork has been given up, by whoever forked.
	abandoned := uint64(math.MaxUint64)
	for _, fork := range forks {
		abandoned = min(abandoned, fork.Input)
	}
	rival, err := copies.FindRival(ctx, p.bucket, p.folder.Inputs.Log, abandoned)
	if rival != "" {
		holds = append(holds, holdInput("descendant:"+rival, 0))
	}
	return holds, err
}

// measure plans a start at a snapshot, unless that would delete no segment.
func (p *planner) measure(ctx context.Context, at archived.Entry, snapshots archived.List) (err error) {
	f := p.folder
	to := pruned.Start{Input: at.Input, Event: at.Event, InputCRC: at.InputCRC, Latest: at.Latest}
	if to.InputFloor, err = copies.FloorFor(ctx, f.Inputs.Log, at.Input+1); err != nil {
		return err
	}
	if to.EventFloor, err = copies.FloorFor(ctx, f.Events.Log, at.Event+1); err != nil {
		return err
	}
	for _, l := range f.Logs() {
		err := l.Survey(ctx, func(s history.Info) {
			if s.First < to.Floor(l.Identity).Next {
				p.Segments++
				p.count(s.Place() != history.Remote, s.Uploaded, s.Stored)
			}
		})
		if err != nil {
			return err
		}
	}
	if p.Segments == 0 {
		return nil
	}
	older, _ := snapshots.Split(at.Input - 1)
	for _, e := range older {
		p.count(e.Local, e.Uploaded, e.Size)
	}
	p.to, p.snapshot, p.Snapshots, p.Inputs = to, at, len(older), to.Input-p.from.Input
	p.beginAt(to)
	return nil
}

func (p *planner) count(local, uploaded bool, bytes int64) {
	if local {
		p.DiskBytes += bytes
	}
	if uploaded && p.bucket != nil {
		p.BucketBytes += bytes
	}
}
