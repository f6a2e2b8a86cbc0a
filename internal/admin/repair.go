package admin

import (
	"cmp"
	"context"
	"fmt"

	"github.com/daybook/daybook/internal/copies"
	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/machine"
	"github.com/daybook/daybook/internal/pruned"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/tiering"
)

// A RepairRequest says what to repair, and with what.
type RepairRequest struct {
	// Machine is nil if the program does not have the journal's.
	Machine *machine.Definition
	// Apply carries the plan out. Without it, nothing is changed.
	Apply bool
	// Backup names a folder with more copies, or is "".
	Backup           string
	RebuildSnapshots bool
	// Location overrides what the journal has saved of its bucket.
	Location remote.Location
}

// A RepairPlan is the steps of a repair, and what no repair can do.
type RepairPlan struct {
	// Applied says that the steps have been carried out, and OK that the journal is now intact.
	Applied, OK bool
	Steps       []Step
	Lost        []Lost
	Missing     []Missing
	// Problems lists the other damage that the steps leave.
	Problems []journal.Problem
}

// A Step cures one problem.
type Step struct {
	journal.Problem
	Action string
}

// Lost is a run of inputs that cannot be put back. Last is nil if it is not known how far they went.
type Lost struct {
	journal.Problem
	First uint64
	Last  *uint64
}

// chooseAdvice is for intact files that contradict each other.
const chooseAdvice = "only you can tell which is right: move the other away, and repair again"

// Repair finds what is damaged in a journal and how to cure it. The plan that it returns
// with an error says how far it came.
func Repair(ctx context.Context, site journal.Site, request RepairRequest) (RepairPlan, error) {
	if request.RebuildSnapshots && request.Machine == nil {
		return RepairPlan{}, journal.OptionError("rebuilding the snapshots needs the journal's machine")
	}
	r := &repair{request: request}
	var err error
	if request.Apply {
		if err := site.CheckNotMember("start the node, which repairs itself from its peers, or make it leave the cluster first"); err != nil {
			return RepairPlan{}, err
		}
		f, lock, err := journal.Lock(site)
		if err != nil {
			return RepairPlan{}, err
		}
		defer lock.Close()
		r.folder = f
	} else if r.folder, err = journal.Find(site); err != nil {
		return RepairPlan{}, err
	}
	if err := r.checkRequest(ctx, site); err != nil {
		return RepairPlan{}, err
	}
	r.Applied = request.Apply
	err = machine.Guard(func() error { return r.run(ctx) })
	intact := len(r.Lost)+len(r.Missing)+len(r.Problems) == 0 && (r.Applied || len(r.Steps) == 0)
	if err == nil && intact && r.Applied {
		err = r.folder.CheckInPlace()
	}
	r.OK = err == nil && intact
	return r.RepairPlan, err
}

// A repair works on a folder of its own. A dry run replaces that folder's logs with ones
// that read as if its steps had been taken.
type repair struct {
	RepairPlan
	request RepairRequest
	folder  *journal.Folder
	// backups has one folder, or none.
	backups []*journal.Folder
	ends    otherEnds
	// lineageLost says that forks are not the journal's old ones, since no copy of those is left.
	forks, backupForks journal.Forks
	lineageLost        bool
	// start is where history begins. startLost says that no copy is left of the snapshot there.
	start     pruned.Start
	startLost bool
}

func (r *repair) checkRequest(ctx context.Context, site journal.Site) error {
	if dir := r.request.Backup; dir != "" {
		backup, err := journal.Find(journal.Site{FS: site.FS, Dir: dir, Connect: site.Connect, Keys: site.Keys})
		if err != nil {
			return err
		}
		if backup.ID != r.folder.ID {
			return fmt.Errorf("%s is no backup of %s: it holds journal %s, and not %s", dir, site.Dir, backup.Name(), r.folder.Name())
		}
		r.backups = append(r.backups, backup)
	}
	if r.request.Machine == nil {
		return nil
	}
	if _, err := machine.Load(ctx, r.folder.History(), *r.request.Machine); !segment.IsDamage(err) {
		return err
	}
	return nil // input 0 may yet be repaired
}

func (r *repair) run(ctx context.Context) error {
	if done, err := r.repairStart(ctx); done || err != nil {
		return err
	}
	markers, err := r.folder.History().Markers(ctx)
	if err != nil {
		return err
	}
	defer markers.Close()
	// Misplaced files and a lost catalog come first, since their segments would pass for holes.
	if err := r.useMisplaced(ctx); err != nil {
		return err
	}
	if err := r.repairLineage(ctx); err != nil {
		return err
	}
	if err := r.readBackupEnd(ctx); err != nil {
		return err
	}
	if err := r.rebuildCatalogs(ctx); err != nil {
		return err
	}
	// Events come before inputs, since they show how far the inputs must reach.
	events, err := r.repairLog(ctx, func(f *journal.Folder) history.Local { return f.Events }, func(at journal.Fork) uint64 { return at.Event })
	if err != nil {
		return err
	}
	inputs, err := r.repairLog(ctx, func(f *journal.Folder) history.Local { return f.Inputs }, func(at journal.Fork) uint64 { return at.Input })
	if err != nil {
		return err
	}
	if err := r.narrow(ctx, inputs.Holes); err != nil {
		return err
	}
	if err := r.downloadFirst(ctx); err != nil {
		return err
	}
	r.noteLost(inputs)
	if err := r.noteMissing(ctx, inputs); err != nil {
		return err
	}
	for _, misfit := range events.Misfits {
		r.leave(misfit, chooseAdvice)
	}
	if err := r.repairStartSnapshot(ctx); err != nil {
		return err
	}
	if err := r.regenerate(ctx, markers, inputs, events); err != nil {
		return err
	}
	if err := r.resetCursors(markers); err != nil {
		return err
	}
	if err := r.repairArchived(ctx); err != nil {
		return err
	}
	if err := r.confirm(ctx); err != nil {
		return err
	}
	return r.noteRecipients()
}

// useMisplaced brings in the segments that lie in the wrong folder. A backup's are only read.
func (r *repair) useMisplaced(ctx context.Context) error {
	for _, f := range append([]*journal.Folder{r.folder}, r.backups...) {
		for _, log := range []*history.Local{&f.Inputs, &f.Events} {
			files, err := copies.NeededMisplaced(ctx, *log)
			if err != nil {
				return err
			}
			if f != r.folder || !r.Applied {
				*log = log.AssumeInPlace(files...)
			} else if err := copies.PutInPlace(*log, files); err != nil {
				return err
			}
			for _, m := range files {
				if f == r.folder {
					r.step(journal.Problem{File: m.File, Error: "the segment is in the wrong folder, where no reader looks"}, "put it in place, as "+log.File(m.As))
				}
			}
		}
	}
	return nil
}

// rebuildCatalogs compares the catalogs with the bucket, and replaces them if they are damaged
// or incomplete.
func (r *repair) rebuildCatalogs(ctx context.Context) error {
	f := r.folder
	var problems []journal.Problem
	for _, log := range f.Logs() {
		if err := log.CheckCatalog(true); segment.IsDamage(err) {
			problems = journal.AppendNew(problems, journal.ProblemOf("", err))
		} else if err != nil {
			return err
		}
	}
	saved, err := f.Link.ReadLocation()
	at := tiering.Bucket{Location: r.request.Location}.Or(saved)
	switch {
	case err != nil && !segment.IsDamage(err):
		return err
	case at.URL == "" && len(problems) > 0:
		return &segment.DamageError{File: problems[0].File, Reason: "the journal has lost the record of where its bucket is: give repair the bucket's URL"}
	case !saved.Adopted && r.request.Location.URL == "" && len(problems) == 0:
		return nil
	}
	adoption, err := r.planAdoption(ctx, at, saved)
	if err != nil {
		return err
	}
	if !saved.Detached { // what the original has taken since is no input of a detached copy
		r.ends.bucket, r.ends.inBucket = at, adoption.Inventories[0].StraysEnd
	}
	for i, log := range f.Logs() {
		if n := adoption.Inventories[i].Found; n > 0 {
			problems = journal.AppendNew(problems, journal.Problem{File: remote.CatalogFile(log.Name), Error: fmt.Sprintf("the catalog lacks %d of the bucket's segments", n)})
		}
	}
	if saved.Adopted && at != saved.Location {
		problems = journal.AppendNew(problems, journal.Problem{File: remote.LocationFile, Error: "it names " + saved.String()})
	}
	for _, p := range problems {
		r.step(p, "rebuild the file from "+at.String())
	}
	switch {
	case len(problems) == 0:
	case r.Applied:
		return adoption.Commit(f.Link, f.Logs())
	default:
		assumed := adoption.Assume(f.Logs())
		f.Inputs, f.Events = assumed[0], assumed[1]
	}
	return nil
}

// planAdoption refuses a location that cannot be the journal's bucket.
func (r *repair) planAdoption(ctx context.Context, at remote.Location, saved remote.SavedLocation) (*copies.Adoption, error) {
	client, err := r.folder.Link.ClientAt(at)
	if err != nil {
		return nil, err
	}
	adoption, err := copies.PlanAdoption(ctx, client, r.folder.History().Logs())
	if err != nil || at == saved.Location {
		return adoption, err
	}
	if saved.Adopted {
		if err := adoption.CheckNothingLacks(); err != nil {
			return nil, err
		}
	}
	inputs, events := adoption.Inventories[0], adoption.Inventories[1]
	if inputs.Held+events.Held == 0 && (!inputs.Whole || !events.Whole) {
		return nil, fmt.Errorf("%w: %s has no segment of journal %s: check the URL", remote.ErrBucket, at, r.folder.Name())
	}
	return adoption, nil
}

// repairLog does what can be done for one log with the copies that there are of it.
func (r *repair) repairLog(ctx context.Context, logOf func(*journal.Folder) history.Local, lastShared func(journal.Fork) uint64) (found copies.Assessment, err error) {
	var backups []*history.Log
	for _, backup := range r.backups {
		backups = append(backups, r.sharedPart(logOf(backup).Log, lastShared))
	}
	if r.Applied {
		found, err = copies.Repair(ctx, logOf(r.folder), backups...)
	} else {
		found, err = copies.Assess(ctx, logOf(r.folder).Log, backups...)
	}
	for _, damage := range found.Surplus {
		action := "set the file aside"
		if remote.IsKey(damage.File) {
			action = "take the object out of the catalog, so that the segment is uploaded again"
		}
		r.step(journal.ProblemOf("", damage), action)
	}
	for _, closed := range found.Merged {
		r.step(journal.ProblemOf("", closed.Damage), "piece the segment together from what its copies have")
	}
	return found, err
}

// narrow makes the holes in the inputs as small as the copies allow. Events need no such step, as they are regenerated.
func (r *repair) narrow(ctx context.Context, holes []copies.Hole) error {
	for i, hole := range holes {
		narrowed, gains := hole.Narrowed()
		if !gains {
			continue
		}
		if r.Applied {
			if err := hole.Narrow(ctx, r.folder.Inputs); err != nil {
				return err
			}
		}
		r.step(journal.ProblemOf("", hole.Damage), fmt.Sprintf("piece the segment together up to input %d", narrowed.From-1))
		holes[i] = narrowed
	}
	return nil
}

// downloadFirst brings back the first input segment, without which a start needs the bucket.
func (r *repair) downloadFirst(ctx context.Context) error {
	log := r.folder.Inputs
	absent, err := copies.OnlyInBucket(log.Log, log.Origin)
	if err == nil && absent && r.Applied {
		err = copies.Download(ctx, log, log.Origin)
	}
	if segment.IsDamage(err) {
		return nil // repairLog has reported it
	}
	if absent {
		r.step(journal.Problem{File: log.File(history.Copy{}), Error: "the first input segment is only in the bucket"}, "download it")
	}
	return err
}

func (r *repair) noteLost(inputs copies.Assessment) {
	for _, hole := range inputs.Holes {
		lost := Lost{Problem: journal.ProblemOf("", hole.Damage), First: hole.From}
		if next := cmp.Or(hole.Resume, hole.Next); next > 0 {
			lost.Last = new(next - 1)
		}
		r.Lost = append(r.Lost, lost)
	}
	for _, misfit := range inputs.Misfits {
		r.leave(misfit, chooseAdvice)
	}
}

func (r *repair) resetCursors(markers journal.Markers) error {
	for _, c := range markers.Cursors {
		if c.Damage == nil {
			continue
		}
		r.step(journal.ProblemOf("", c.Damage), "set the cursor to 0, so that its reader misses nothing")
		if !r.Applied {
			continue
		}
		if err := r.folder.Cursors.Reset(c.Name); err != nil {
			return err
		}
	}
	return nil
}

// confirm verifies the result, so that a repair is not called done on the strength of its plan.
func (r *repair) confirm(ctx context.Context) error {
	if len(r.Lost)+len(r.Problems) > 0 || !r.Applied && len(r.Steps) > 0 {
		return nil
	}
	verified, err := Verify(ctx, r.folder.History())
	r.Problems = append(r.Problems, verified.Problems...)
	return err
}

func (r *repair) step(p journal.Problem, action string) {
	r.Steps = append(r.Steps, Step{Problem: p, Action: action})
}

// leave reports damage that the repair cannot cure, and why.
func (r *repair) leave(damage *segment.DamageError, why string) {
	r.Problems = append(r.Problems, journal.Problem{File: damage.File, Error: segment.Detail(damage) + "; " + why})
}
