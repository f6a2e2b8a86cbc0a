package daybook

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot"
	"github.com/daybook/daybook/internal/store"
	"github.com/daybook/daybook/internal/vfs"
)

// RepairOptions are the settings of [Repair].
type RepairOptions struct {
	// Apply carries the plan out. Without it nothing is changed.
	Apply bool
	// Backup names a folder that [Reader.Backup] wrote, as one more source of copies.
	Backup string
	// RebuildSnapshots takes every kept snapshot again by replaying from input 1, and sets
	// the old ones aside. It is for a fix that changes the machine's state and none of its
	// events. If any event differs, nothing is taken again.
	RebuildSnapshots bool
	// Remote needs Connect if the journal has a bucket, and a Location only if the
	// journal has lost its record of it, or the objects have moved.
	Remote Remote

	disk
}

// A RepairReport is the plan of a repair, and what no repair can do.
type RepairReport struct {
	// OK says that the journal is sound now.
	OK bool `json:"ok"`
	// Applied says that the steps were carried out.
	Applied bool         `json:"applied"`
	Steps   []RepairStep `json:"steps"`
	// Lost lists the inputs that no copy has, oldest first. [Reader.Restore] saves the
	// history before the first of them.
	Lost []LostInputs `json:"lost"`
	// Missing lists the inputs that only the backup or the bucket has. A repair never
	// adds them, since the folder may have been rolled back on purpose.
	Missing []MissingInputs `json:"missing,omitempty"`
	// Problems lists the other damage that the steps leave.
	Problems []Problem `json:"problems"`
}

// A RepairStep cures one problem.
type RepairStep struct {
	Problem
	Action string `json:"action"`
}

// LostInputs is a run of inputs that cannot be read.
type LostInputs struct {
	Problem
	First uint64 `json:"first"`
	// Last is nil if it is not known how far the inputs went.
	Last *uint64 `json:"last"`
}

// Repair finds what is damaged in a journal and how to cure it. It mends a segment from
// its other copies, makes events and snapshots again from the inputs, and resets a
// damaged cursor. It makes a lost catalog again from the bucket, and changes nothing there.
// Every file that it replaces is kept, under a name that ends in
// .aside and a number. If it is interrupted, it can be run again.
//
// It never drops an input: see [RepairReport.Lost]. It never hides a divergence either.
// It replays all of history first, and if that does not give the events and snapshots
// that are left, it makes nothing again and returns a [*DivergenceError]. With
// [RepairOptions.RebuildSnapshots], only the events have to agree.
//
// With the zero Definition it does all that needs no machine.
func Repair(ctx context.Context, dir string, def Definition, opts RepairOptions) (RepairReport, error) {
	r := &repair{def: def, RepairReport: RepairReport{Steps: []RepairStep{}, Lost: []LostInputs{}, Problems: []Problem{}}}
	if opts.RebuildSnapshots && def.New == nil {
		return r.RepairReport, optionError("rebuilding the snapshots needs the journal's machine")
	}
	if opts.Apply {
		f, lock, err := lockFolder(vfs.Of(opts), dir)
		if err != nil {
			return r.RepairReport, err
		}
		defer lock.Close()
		opts = vfs.With(opts, f.fs)
	}
	if err := r.find(ctx, dir, opts); err != nil {
		return r.RepairReport, err
	}
	r.Applied, r.rebuild = opts.Apply, opts.RebuildSnapshots
	err := r.run(ctx)
	r.OK = err == nil && len(r.Lost)+len(r.Missing)+len(r.Problems) == 0 && (r.Applied || len(r.Steps) == 0)
	if r.OK && r.Applied {
		err = r.folder.checkInPlace()
		r.OK = err == nil
	}
	return r.RepairReport, err
}

// chooseAdvice is for sound files that contradict each other.
const chooseAdvice = "only you can tell which is right: move the other away, and repair again"

type repair struct {
	RepairReport
	folder, backup *folder
	def            Definition
	// location is what the options say of the bucket.
	location Location
	rebuild  bool

	// backupEnd is where the backup's inputs end. bucketEnd is the seq after the last input
	// that is in the bucket and does not fit the journal's folder, or 0.
	backupEnd segment.Position
	bucket    Location
	bucketEnd uint64
}

func (r *repair) find(ctx context.Context, dir string, opts RepairOptions) (err error) {
	fsys := vfs.Of(opts)
	if err := opts.Remote.check(); err != nil {
		return err
	}
	if r.folder, err = findFolder(fsys, dir); err != nil {
		return err
	}
	r.location = opts.Remote.Location
	r.folder.connect(opts.Remote.Connect)
	if r.backup = new(folder); opts.Backup != "" {
		if r.backup, err = findFolder(fsys, opts.Backup); err != nil {
			return err
		}
		if r.backup.connect(opts.Remote.Connect); r.backup.id != r.folder.id {
			return fmt.Errorf("%s is no backup of %s: it holds journal %s, and not %s", opts.Backup, dir, r.backup.id, r.folder.id)
		}
	}
	if r.def.New == nil {
		return nil
	}
	if _, err := r.folder.infoFor(ctx, r.def); !store.IsDamage(err) {
		return err
	}
	return nil // record 0 may yet be mended
}

func (r *repair) run(ctx context.Context) error {
	f := r.folder
	markers, err := f.sampleMarkers(ctx)
	if err != nil {
		return err
	}
	defer markers.close()
	if err := r.useMisplaced(ctx); err != nil {
		return err
	}
	if err := r.readBackupEnd(ctx); err != nil {
		return err
	}
	if err := r.recatalog(ctx); err != nil {
		return err
	}
	// Events come first, since they show how far the inputs must reach.
	events, err := r.mend(ctx, f.events, r.backup.events)
	if err != nil {
		return err
	}
	inputs, err := r.mend(ctx, f.inputs, r.backup.inputs)
	if err != nil {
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

	g := &regeneration{folder: f, def: r.def, rebuild: r.rebuild, markers: markers, events: events, lastInput: max(inputs.Next, 1) - 1}
	g.forked = len(inputs.Misfits)+len(events.Misfits) > 0
	if g.whole = len(r.Lost) == 0; !g.whole {
		g.lastInput = max(r.Lost[0].First, 1) - 1
	}
	var strays []*snapshot.File
	if g.sound, strays, err = f.sortOut(ctx, markers.snapshots.Sound); err != nil {
		return err
	}
	for _, s := range strays {
		r.leave(notOfThisHistory(s, "input"), chooseAdvice)
	}
	if err := r.regenerate(ctx, g); err != nil {
		return err
	}
	for _, c := range markers.cursors {
		if c.Damage == nil {
			continue
		}
		if r.step(problemOf("", c.Damage), "set the cursor to 0, so that its reader misses nothing"); r.Applied {
			if err := f.cursors.Reset(c.Name); err != nil {
				return err
			}
		}
	}
	return r.confirm(ctx)
}

// useMisplaced brings in the segments that lie in the wrong folder, which would pass for holes.
func (r *repair) useMisplaced(ctx context.Context) error {
	for _, log := range r.folder.logs() {
		files, err := log.UseMisplaced(ctx, r.Applied)
		if err != nil {
			return err
		}
		for _, m := range files {
			r.step(Problem{File: m.File, Error: "the segment is in the wrong folder, where no reader looks"}, "put it in place, as "+log.File(m.As))
		}
	}
	if r.backup.inputs == nil {
		return nil
	}
	for _, log := range r.backup.logs() {
		if _, err := log.UseMisplaced(ctx, false); err != nil {
			return err
		}
	}
	return nil
}

// recatalog comes before mending: a segment that the catalog has lost would pass for a hole.
func (r *repair) recatalog(ctx context.Context) error {
	f := r.folder
	var problems []Problem
	for _, log := range f.logs() {
		if err := log.CheckCatalog(true); store.IsDamage(err) {
			problems = appendNew(problems, problemOf("", err))
		} else if err != nil {
			return err
		}
	}
	memo, err := f.link.Recall()
	at := r.location.or(memo)
	switch {
	case err != nil && !store.IsDamage(err):
		return err
	case at.URL == "" && len(problems) > 0:
		return &DamageError{File: problems[0].File, Reason: "the journal has lost the record of where its bucket is: give repair the bucket's URL"}
	case !memo.Adopted && r.location.URL == "" && len(problems) == 0:
		return nil
	}
	inventories, err := f.takeInventories(ctx, at, memo.Adopted && at != memo.Location, nil)
	if err != nil {
		return err
	}
	if in, ev := inventories[0], inventories[1]; at != memo.Location && in.Held+ev.Held == 0 && (!in.Whole || !ev.Whole) {
		return fmt.Errorf("%w: %s has no segment of journal %s: check the URL", ErrBucket, at, f.id)
	}
	r.bucket, r.bucketEnd = Location(at), inventories[0].StraysEnd
	for i, log := range f.logs() {
		if n := inventories[i].Found; n > 0 {
			problems = appendNew(problems, Problem{File: log.CatalogFile(), Error: fmt.Sprintf("the catalog lacks %d of the bucket's segments", n)})
		}
	}
	if memo.Adopted && at != memo.Location {
		problems = appendNew(problems, Problem{File: store.LocationFile, Error: "it names " + memo.String()})
	}
	for _, p := range problems {
		r.step(p, "make the file again from "+at.String())
	}
	if len(problems) == 0 {
		return nil
	}
	for _, inv := range inventories {
		if !r.Applied {
			f.link.Override = at
			inv.Assume(math.MaxUint64)
		} else if err := inv.Commit(); err != nil {
			return err
		}
	}
	if !r.Applied {
		return nil
	}
	return f.link.Remember(store.Memo{Location: at, Adopted: true})
}

// downloadFirst brings back the first input segment, without which a start needs the bucket.
func (r *repair) downloadFirst(ctx context.Context) error {
	log := r.folder.inputs
	absent, err := log.Download(ctx, log.Origin, r.Applied)
	if store.IsDamage(err) {
		return nil // the mending has it
	}
	if absent {
		r.step(Problem{File: log.File(store.Copy{}), Error: "the first input segment is only in the bucket"}, "download it")
	}
	return err
}

func (r *repair) mend(ctx context.Context, log, backup *store.Log) (store.Mending, error) {
	m, err := log.Mend(ctx, backup, r.Applied)
	for _, damage := range m.Surplus {
		action := "set the file aside"
		if store.IsKey(damage.File) {
			action = "take the object out of the catalog, so that the segment is uploaded again"
		}
		r.step(problemOf("", damage), action)
	}
	for _, damage := range m.Pieced {
		r.step(problemOf("", damage), "piece the segment together from what its copies have")
	}
	return m, err
}

func (r *repair) noteLost(inputs store.Mending) {
	for _, hole := range inputs.Holes {
		lost := LostInputs{Problem: problemOf("", hole.Damage), First: hole.From}
		if next := cmp.Or(hole.Resume, hole.Next); next > 0 {
			lost.Last = new(next - 1)
		}
		r.Lost = append(r.Lost, lost)
	}
	for _, misfit := range inputs.Misfits {
		r.leave(misfit, chooseAdvice)
	}
}

// regenerate makes events and snapshots again, once a rehearsal has found no divergence.
func (r *repair) regenerate(ctx context.Context, g *regeneration) error {
	var obstacle string
	switch {
	case r.def.New == nil:
		obstacle = "making it again takes the program that wrote the journal"
	case g.forked, !g.whole && r.Lost[0].First == 0:
		obstacle = "the history cannot be replayed"
	case !r.Applied && len(r.Steps) > 0:
		// A dry run cannot replay files that are not yet repaired, so it assumes that the replay succeeds.
		g.assume()
	default:
		if err := g.rehearse(ctx); g.lost != nil {
			r.Lost = append(r.Lost, LostInputs{Problem: problemOf("", g.lost), First: g.lost.Seq})
		} else if err != nil {
			for _, hole := range g.events.Holes {
				r.leave(hole.Damage, "the replay that would make it again has failed")
			}
			r.Problems = append(r.Problems, g.markers.badSnapshots()...)
			return err
		}
	}
	obstacle = cmp.Or(obstacle, "the inputs to make it again are lost")

	for _, hole := range g.events.Holes {
		if g.canFill(hole) {
			r.step(problemOf("", hole.Damage), fmt.Sprintf("make the events from %d on again from the inputs", hole.First))
		} else {
			r.leave(hole.Damage, obstacle)
		}
	}
	for _, s := range g.sound {
		switch problem := (Problem{File: s.Name, Error: fmt.Sprintf("version %q of the machine took it", s.Version)}); {
		case slices.Contains(g.retake, s.Input):
			r.step(problem, "take the snapshot again, by replaying from input 1")
		case r.rebuild:
			problem.Error += "; it can be taken again only once all of history can be replayed"
			r.Problems = append(r.Problems, problem)
		}
	}
	var surplus []uint64
	for _, bad := range g.markers.snapshots.Bad {
		problem := problemOf(snapshot.Name(bad.Input), bad.Err)
		switch {
		case slices.Contains(g.retake, bad.Input):
			r.step(problem, "take the snapshot again")
		case len(r.Lost) > 0 && bad.Input >= r.Lost[0].First:
			r.Problems = append(r.Problems, problem) // it may be all that shows the loss
		default:
			r.step(problem, "set the file aside")
			surplus = append(surplus, bad.Input)
		}
	}
	if !r.Applied {
		return nil
	}
	if err := g.perform(ctx); err != nil {
		return err
	}
	for _, input := range surplus {
		if _, err := r.folder.snapshots.SetAside(input); err != nil {
			return err
		}
	}
	return nil
}

// confirm has the last word: a repair is not called done on the strength of its plan.
func (r *repair) confirm(ctx context.Context) error {
	if len(r.Lost)+len(r.Problems) > 0 || !r.Applied && len(r.Steps) > 0 {
		return nil
	}
	verified, err := (&Reader{folder: r.folder}).Verify(ctx, VerifyOptions{})
	r.Problems = append(r.Problems, verified.Problems...)
	return err
}

func (r *repair) step(p Problem, action string) {
	r.Steps = append(r.Steps, RepairStep{Problem: p, Action: action})
}

func (r *repair) leave(damage *DamageError, why string) {
	r.Problems = append(r.Problems, Problem{File: damage.File, Error: store.Detail(damage) + "; " + why})
}
