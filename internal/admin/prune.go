package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/daybook/daybook/internal/digest"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/machine"
	"github.com/daybook/daybook/internal/pruned"
	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/replica"
	"github.com/daybook/daybook/internal/tiering"
)

var errPrunedMeanwhile = errors.New("the journal has been pruned meanwhile: try again")

// A PruneRequest says how far to prune.
type PruneRequest struct {
	Machine machine.Definition
	// Only inputs before the seq Before may go, or else those before Time.
	Before uint64
	Time   time.Time
	// Peers are the folders of a cluster's other members, by their names.
	Peers map[string]*journal.Folder
	// Apply is nil for a plan. It moves the start and sweeps, and with the zero File it only sweeps.
	Apply func(context.Context, pruned.File) error
}

// Prune plans a prune, and if the request says so, proves the history that is to go and has it deleted.
func Prune(ctx context.Context, f *journal.Folder, request PruneRequest) (PrunePlan, error) {
	if _, err := machine.Load(ctx, f.History(), request.Machine); err != nil {
		return PrunePlan{}, err
	}
	p := &planner{folder: f, request: request}
	if err := p.run(ctx); err != nil || request.Apply == nil {
		return p.PrunePlan, err
	}
	var start pruned.File
	if p.Segments > 0 {
		var err error
		if start, err = p.prove(ctx); err != nil {
			return p.PrunePlan, err
		}
		if err = p.checkStillFree(ctx); err != nil {
			return p.PrunePlan, err
		}
	}
	if !start.Any() && !p.from.Any() {
		p.Applied = true
		return p.PrunePlan, nil
	}
	err := request.Apply(ctx, start)
	if now, _ := f.Start(); err != nil && start.Any() && now.Input >= start.Input {
		err = fmt.Errorf("history now begins at input %d, but not all before it has been deleted yet. A running writer goes on with that, and so does another prune: %w", now.Input+1, err)
	}
	p.Applied = err == nil
	return p.PrunePlan, err
}

// PruneClosed is [Prune] for a journal that has no writer.
func PruneClosed(ctx context.Context, site journal.Site, policy tiering.Policy, request PruneRequest) (PrunePlan, error) {
	if err := site.CheckNotMember("prune through a running node"); err != nil {
		return PrunePlan{}, err
	}
	f, lock, err := journal.Lock(site)
	if err != nil {
		return PrunePlan{}, err
	}
	defer lock.Close()
	if err := checkNoCopy(f); err != nil {
		return PrunePlan{}, err
	}
	// The claim refuses a folder that the bucket's journal has gone on without, whose objects are no longer its own.
	mover := tiering.NewMover(f, policy)
	if err := mover.Attach(); err != nil {
		return PrunePlan{}, err
	}
	request.Apply = func(ctx context.Context, start pruned.File) error {
		if err := mover.Encrypt(ctx); err != nil {
			return err
		}
		if err := mover.Complete(ctx); err != nil {
			return err
		}
		defer mover.Pin(ctx)
		return cmp.Or(mover.Prune(ctx, start), f.CheckInPlace())
	}
	return Prune(ctx, f, request)
}

// checkNoCopy stops a rehearsal on a plain copy, which would take the bucket from the original and delete its history.
func checkNoCopy(f *journal.Folder) error {
	saved, err := f.Link.ReadLocation()
	if err != nil || !saved.Own() {
		return err
	}
	if copied, err := replica.IsCopy(f, saved.Location); err != nil || !copied {
		return err
	}
	return journal.OptionError(fmt.Sprintf("%s is a copy of the folder that writes to %s, and a prune would delete the original's history there. "+
		"To rehearse, prune a backup. If the journal has moved here, run archive or start its writer first", f.Dir, saved.Location))
}

// prove replays the history that is to go, since nobody can do so afterwards, and returns what has to outlast it.
func (p *planner) prove(ctx context.Context) (pruned.File, error) {
	h, to := p.folder.History(), p.snapshot
	if p.bucket != nil {
		if err := replica.CheckDeletes(ctx, p.bucket, h.ID); err != nil {
			return pruned.File{}, err
		}
	}
	checked, err := Check(ctx, h, p.request.Machine, CheckRequest{To: to.Input})
	if err != nil {
		return pruned.File{}, fmt.Errorf("nothing has been pruned, since the history up to input %d fails the replay check: %w", to.Input, err)
	}
	s, err := h.Archived.Open(ctx, to)
	if err != nil {
		return pruned.File{}, err
	}
	defer s.Close()
	for _, skipped := range checked.Skipped {
		if skipped.File == s.Name {
			return pruned.File{}, fmt.Errorf("nothing has been pruned, since history would begin at %s, which this version of the machine cannot restore: "+
				"have repair rebuild the snapshots first (%s)", s.Name, skipped.Error)
		}
	}
	if checked.LastAgreed != to.Input {
		return pruned.File{}, fmt.Errorf("nothing has been pruned, since the replay check has not confirmed %s", s.Name)
	}
	start := pruned.File{Start: p.to}
	start.EventCRC, start.At = s.EventCRC, time.Now().UnixNano()
	if start.Setup, err = h.SetupRecord(ctx); err != nil {
		return pruned.File{}, err
	}
	last := h.Inputs.Read(ctx, to.Input)
	defer last.Close()
	if !last.Next() {
		return pruned.File{}, cmp.Or(last.Err(), errPrunedMeanwhile)
	}
	start.Nanos = record.Nanos(last.Record())
	hashes, err := h.PrunedHashes()
	if err == nil {
		hashes, err = digest.Extend(ctx, h.Inputs, h.Events, hashes, to.Input)
	}
	start.Hashes = hashes.Marshal()
	return start, err
}

// ownBucket returns a client of the bucket that a folder writes to, or nil.
func ownBucket(f *journal.Folder) (*remote.Client, error) {
	saved, err := f.Link.ReadLocation()
	if err != nil || !saved.Own() {
		return nil, err
	}
	return f.Link.ClientAt(saved.Location)
}
