package simfs

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync"
)

// Promises are what a program has told its users so far, and must stand by after a
// crash. Two are the same if they are deeply equal.
type Promises[P any] interface {
	// Clone is called from a [Hook], just before the disk is cloned.
	Clone() P
}

// A Scenario is some work on a disk, and the way back from wherever it is stopped.
//
// Its functions start their own processes, set no hook, and close all that they open.
// They add to the promises as they are given answers. Work must do the same changes
// in the same order each time.
type Scenario[P Promises[P]] struct {
	// Disk and Promises are where each run starts. They are not changed.
	Disk     *Disk
	Promises P

	Work func(*Disk, P) error
	// Recover follows each crash, and is crashed in turn. It must succeed.
	Recover func(*Disk, P) error
	// Audit checks the promises once Work or Recover has run to its end.
	Audit func(*Disk, P) error

	Seed uint64
	// Cuts is how many random power cuts are tried at each point, besides a kill and
	// a cut that loses all it may.
	Cuts int
	// Again is how many crashes, picked at random, are tried in each recovery. All
	// are tried if it is negative.
	Again int
	// Hook, if set, is called for every operation but those of Audit.
	Hook Hook

	// OneIn, if over 1, samples Work: of each kind of operation on each kind of file, the first
	// is tried and then one in so many. Omit does not sample.
	OneIn int
	// Generalize, if set, rewrites a path that has N for its numbers into the name of its kind of
	// file. Files of one kind share their sites, and are sampled together.
	Generalize func(string) string
	// Limit, if set, ends Omit's search after about so many recoveries.
	Limit int
}

// A Report counts what a scenario was put through.
type Report struct {
	// Points counts the places in Work that were tried.
	Points int
	// Crashes counts the distinct states that those left, and Again the ones that
	// crashes in their recoveries left. Each was recovered and audited.
	Crashes, Again int
	// Syncs lists the places that asked for a sync of a file or a folder.
	Syncs []Site
}

func (r Report) String() string {
	return fmt.Sprintf("%d points, %d recoveries from them, %d from crashes during those, %d sync sites",
		r.Points, r.Crashes, r.Again, len(r.Syncs))
}

// Crash stops Work before each operation that changes the disk, and at its end. That
// covers every moment, since the operations in between leave the disk as it is.
func (s Scenario[P]) Crash() (Report, error) {
	x := s.begin()
	points, err := x.record(x.start(), s.Work)
	if err == nil {
		sample := x.newSampler()
		points = slices.DeleteFunc(points, func(s state[P]) bool { return !sample(s.next) })
		x.report.Points = len(points)
		err = x.recoverEach(x.crashes(points), false)
	}
	return x.finish(), err
}

// Fail runs Work once for each operation that picks accepts, and gives that one the
// fault. Whatever Work makes of that, it is crashed at its end.
func (s Scenario[P]) Fail(fault Fault, picks func(Op) bool) (Report, error) {
	x := s.begin()
	for nth := 0; ; nth++ {
		run, seen, sample := x.start(), 0, x.newSampler()
		var mu sync.Mutex
		run.disk.SetHook(func(op Op) Fault {
			mu.Lock()
			defer mu.Unlock()
			if picks(op) && sample(op) {
				if seen++; seen == nth+1 {
					run.story = fmt.Sprintf("a fault in operation %d (%s)", nth, op)
					return fault
				}
			}
			return x.hook(op)
		})
		err := s.Work(run.disk, run.promises)
		if seen <= nth {
			return x.finish(), err
		}
		x.report.Points++
		if err := run.disk.checkClosed(); err != nil {
			return x.finish(), fmt.Errorf("after %s: %w", run.story, err)
		}
		if err := x.recoverEach(x.crashes([]state[P]{run}), false); err != nil {
			return x.finish(), err
		}
	}
}

// Omit is [Scenario.Crash] with one place's syncs left out. It tries the crashes, in
// Work and in recoveries, at which that has left something unsynced. If it returns nil
// then the promises do not rest on that sync, or the scenario is too weak to tell.
func (s Scenario[P]) Omit(site Site) error {
	return s.OmitAll(func(other Site) bool { return other == site })
}

// OmitAll is [Scenario.Omit] for all the sites that picks accepts, at once.
func (s Scenario[P]) OmitAll(picks func(Site) bool) error {
	x := s.begin()
	x.omits, x.Cuts = picks, max(s.Cuts, 16)
	points, err := x.record(x.start(), s.Work)
	if err != nil {
		return err
	}
	// The likeliest come first, since one failure is enough.
	if err := x.recoverEach(x.crashes(lastOwing(points)), true); err != nil {
		return err
	}
	kills := slices.DeleteFunc(x.crashes(points), func(c crash[P]) bool { return !c.kill })
	if err := x.recoverEach(kills, false); err != nil {
		return err
	}
	return x.recoverEach(x.crashes(slices.DeleteFunc(points, func(s state[P]) bool { return !s.disk.root.owes() })), true)
}

// An exploration is one run of a scenario.
type exploration[P Promises[P]] struct {
	Scenario[P]
	random *rand.Rand
	omits  func(Site) bool
	report Report

	mu    sync.Mutex
	syncs map[Site]bool
}

// A state is a disk, what has been promised of it, and how it came to be.
type state[P Promises[P]] struct {
	disk     *Disk
	promises P
	story    string
	// next is the operation that Work was about to do, if any.
	next Op
}

func (s Scenario[P]) begin() *exploration[P] {
	return &exploration[P]{Scenario: s, random: rand.New(rand.NewPCG(s.Seed, 1)), syncs: map[Site]bool{}}
}

func (x *exploration[P]) start() state[P] {
	return x.fork(state[P]{disk: x.Disk, promises: x.Promises}, "")
}

func (x *exploration[P]) fork(s state[P], then string) state[P] {
	promises := s.promises.Clone()
	return state[P]{disk: s.disk.Clone(x.random.Uint64()), promises: promises, story: s.story + then}
}

func (x *exploration[P]) finish() Report {
	x.report.Syncs = slices.SortedFunc(maps.Keys(x.syncs), func(a, b Site) int {
		return cmp.Or(cmp.Compare(a.Name(), b.Name()), cmp.Compare(a.Line, b.Line))
	})
	return x.report
}

func (s Scenario[P]) generalize(name string) string {
	if s.Generalize == nil {
		return name
	}
	return s.Generalize(name)
}

// newSampler returns a function that is shown the operations of one run of Work, in order, and
// says which to try. The seed decides which those are.
func (s Scenario[P]) newSampler() func(Op) bool {
	if s.OneIn <= 1 {
		return func(Op) bool { return true }
	}
	seen := map[string]uint64{}
	return func(op Op) bool {
		class := string(op.Kind) + " " + s.generalize(pattern(op.Path))
		seen[class]++
		return seen[class] == 1 || (seen[class]+s.Seed)%uint64(s.OneIn) == 0
	}
}

func (x *exploration[P]) hook(op Op) Fault {
	if op.Kind == Sync || op.Kind == SyncDir {
		site := op.Site()
		site.Path, site.After = x.generalize(site.Path), x.generalize(site.After)
		x.mu.Lock()
		x.syncs[site] = true
		x.mu.Unlock()
		if x.omits != nil && x.omits(site) {
			return Skip
		}
	}
	if x.Hook != nil {
		return x.Hook(op)
	}
	return None
}

// record runs do on s, and returns the state before each change and at the end. One
// run gives all of its crash points, so the cost is not quadratic.
func (x *exploration[P]) record(s state[P], do func(*Disk, P) error) (points []state[P], _ error) {
	var mu sync.Mutex
	s.disk.SetHook(func(op Op) Fault {
		if op.Kind.Changes() {
			mu.Lock()
			point := x.fork(s, fmt.Sprintf("\n  before change %d (%s)", len(points), op))
			point.next = Op{Kind: op.Kind, Path: op.Path}
			points = append(points, point)
			mu.Unlock()
		}
		return x.hook(op)
	})
	err := cmp.Or(do(s.disk, s.promises), s.disk.checkClosed())
	s.disk.SetHook(nil)
	points = append(points, x.fork(s, "\n  at the end"))
	if err == nil {
		err = x.Audit(s.disk, s.promises)
	}
	if err != nil {
		return nil, fmt.Errorf("%w\nwith seed %d, after: %s", err, x.Seed, cmp.Or(s.story, "no fault"))
	}
	return points, nil
}

// A crash is one way to stop at a point.
type crash[P Promises[P]] struct {
	point state[P]
	// kill leaves the power on.
	kill bool
	loss Loss
}

func (x *exploration[P]) crashes(points []state[P]) (crashes []crash[P]) {
	for _, point := range points {
		crashes = append(crashes, crash[P]{point: point, loss: LoseAll}, crash[P]{point: point, kill: true})
		for range x.Cuts {
			crashes = append(crashes, crash[P]{point: point, loss: LoseSome})
		}
	}
	return crashes
}

// recoverEach recovers from each crash that leaves a new state, and unless these are
// the last, from crashes in those recoveries.
func (x *exploration[P]) recoverEach(crashes []crash[P], last bool) error {
	seen := map[uint64]P{}
	for _, c := range crashes {
		if x.omits != nil && x.Limit > 0 && x.report.Crashes+x.report.Again >= x.Limit {
			break
		}
		s, count := x.fork(c.point, ", a kill"), &x.report.Crashes
		if last {
			count = &x.report.Again
		}
		if !c.kill {
			s.disk.PowerCut(c.loss)
			s.story = c.point.story + ", a power cut"
			key := s.disk.fingerprint()
			if promises, ok := seen[key]; ok && reflect.DeepEqual(promises, c.point.promises) {
				continue
			}
			seen[key] = c.point.promises
		}
		*count++
		points, err := x.record(s, x.Recover)
		if err == nil && !last {
			err = x.recoverEach(x.pick(points), true)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// pick chooses the crashes to try in a recovery.
func (x *exploration[P]) pick(points []state[P]) []crash[P] {
	if x.omits != nil {
		return slices.DeleteFunc(x.crashes(lastOwing(points)), func(c crash[P]) bool { return c.kill })
	}
	crashes := x.crashes(points)
	if x.Again < 0 {
		return crashes
	}
	x.random.Shuffle(len(crashes), func(i, j int) { crashes[i], crashes[j] = crashes[j], crashes[i] })
	return crashes[:min(x.Again, len(crashes))]
}

// lastOwing returns the last point of each stretch in which a skipped sync is missed,
// by when the most has been built on it.
func lastOwing[P Promises[P]](points []state[P]) (last []state[P]) {
	for i, s := range points {
		if s.disk.root.owes() && (i+1 == len(points) || !points[i+1].disk.root.owes()) {
			last = append(last, s)
		}
	}
	return last
}

var fingerprintSeed = maphash.MakeSeed()

// fingerprint tells apart disks that hold nothing unsynced.
func (d *Disk) fingerprint() uint64 {
	var h maphash.Hash
	h.SetSeed(fingerprintSeed)
	var add func(*folder)
	add = func(dir *folder) {
		for _, name := range dir.cache.names() {
			h.WriteString(name)
			switch n := dir.cache[name].(type) {
			case *folder:
				add(n)
			case *file:
				// A sector never changes, so its address stands for its bytes.
				for _, s := range n.cache.sectors {
					maphash.WriteComparable(&h, s)
				}
				maphash.WriteComparable(&h, n.cache.size)
			}
			h.WriteByte('/')
		}
	}
	add(d.root)
	return h.Sum64()
}

func (d *Disk) checkClosed() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, p := range d.processes {
		if p.open > 0 {
			return fmt.Errorf("a process has left %d files open", p.open)
		}
	}
	return nil
}
