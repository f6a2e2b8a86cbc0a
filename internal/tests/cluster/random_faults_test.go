package cluster

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/cluster"
	"github.com/daybook/daybook/internal/peer/simnet"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

// A fault strikes a victim, and returns when it is over.
type fault struct {
	name   string
	strike func(strike)
}

type strike struct {
	*randomRun
	ctx    context.Context
	random *rand.Rand
	victim *host
}

// Passing faults destroy nothing that was durable, so any number of them may happen at once.
var passingFaults = []fault{
	{"kill", func(s strike) { s.downFor(s.victim.kill) }},
	{"power cut", func(s strike) { s.downFor(func() { s.victim.powerCut(s.loss()) }) }},
	{"power cut everywhere", strike.blackout},
	{"power cut at a write", strike.cutAtWrite},
	{"restart", func(s strike) { s.downFor(func() { _ = s.victim.stop() }) }}, // the run judges each end
	{"freeze", func(s strike) { s.lastFor(s.victim.freeze()) }},
	{"hung disk", func(s strike) { s.lastFor(s.victim.hang(pick(s.random, changesDisk, changesJournal, syncsRaftLog))) }},
	{"failing disk", strike.failDisk},
	{"full disk", strike.fillDisk},
	{"partition", strike.partition},
	{"one-way partition", strike.partitionOneWay},
	{"bad network", strike.badNetwork},
	{"bucket outage", strike.bucketOutage},
	{"transfer", strike.transfer},
}

// Raft survives only a minority of lasting faults, so each waits until the cluster has got over the one before.
var lastingFaults = []fault{
	{"lost disk", func(s strike) { s.downFor(s.victim.wipe) }},
	{"lost Raft log", strike.loseRaftLog},
	{"old copy", strike.restoreCopy},
	{"rollback", strike.rollBack},
	{"damage", strike.damageJournal},
	{"damaged Raft log", strike.damageRaftLog},
	{"change of members", strike.changeMembers},
}

func (s *randomRun) strike(ctx context.Context, random *rand.Rand, faults []fault) {
	f, victim := pick(random, faults...), pick(random, s.all()...)
	if leader := leaderOf(s.all()); random.IntN(2) == 0 && leader != nil {
		victim = leader
	}
	s.logf("%s: %s", f.name, victim.name)
	s.counts.add(f.name, 1)
	f.strike(strike{s, ctx, random, victim})
	s.logf("%s: %s is over", f.name, victim.name)
}

func (s *randomRun) passingFault(ctx context.Context, random *rand.Rand) {
	s.turns <- struct{}{}
	defer func() { <-s.turns }()
	s.strike(ctx, random, s.passing)
}

func (s *randomRun) lastingFault(ctx context.Context, random *rand.Rand) {
	// The first round lets every node get its vote back, and the second lets all know of that.
	for round := range 2 {
		for _, h := range s.all() {
			_ = persist(ctx, func() error {
				if err := h.checkVoting(s.all()); err != nil || round > 0 {
					return err
				}
				return h.checkSound()
			}) // it fails only when the storm is over
		}
	}
	if ctx.Err() == nil {
		s.strike(ctx, random, s.lasting)
	}
}

func (s strike) wait()              { pause(s.ctx, s.random, millis(s.random, 100, 1500, 5000)) }
func (s strike) lastFor(end func()) { s.wait(); end() }
func (s strike) loss() simfs.Loss   { return pick(s.random, simfs.LoseSome, simfs.LoseAll) }

func (s strike) downFor(stop func()) {
	release := s.victim.hold()
	stop()
	s.lastFor(release)
}

func (s strike) blackout() {
	for _, h := range s.all() {
		h.powerCut(s.loss())
	}
}

// cutAtWrite aims at the rarer changes to the disk, which a cut at a random time seldom falls between.
func (s strike) cutAtWrite() {
	loss := s.loss()
	s.lastFor(s.victim.setTrouble(func(op simfs.Op) simfs.Fault {
		if op.Kind.Changes() && op.Kind != simfs.Write && op.Kind != simfs.Sync && s.victim.dice(op)%20 == 0 {
			s.logf("the power of %s is cut before %v", s.victim.name, op)
			s.victim.powerCut(loss)
		}
		return simfs.None
	}))
}

func (s strike) failDisk() {
	s.excuse(syscall.EIO.Error())
	every := pick[uint64](s.random, 5, 100)
	s.lastFor(s.victim.setTrouble(func(op simfs.Op) simfs.Fault {
		if op.Kind.Changes() && s.victim.dice(op)%every == 0 {
			return simfs.Fail
		}
		return simfs.None
	}))
}

func (s strike) fillDisk() {
	s.excuse(syscall.ENOSPC.Error())
	s.excuse(daybook.ErrLowDisk.Error())
	disk, _ := s.victim.now()
	disk.SetFree(s.random.Int64N(20 << 10))
	s.lastFor(func() { disk.SetFree(1 << 40) })
}

// sides splits the members at random. The victim is on the first side.
func (s strike) sides() (some, rest []*host) {
	rest = without(s.all(), s.victim)
	s.random.Shuffle(len(rest), func(i, j int) { rest[i], rest[j] = rest[j], rest[i] })
	n := s.random.IntN(len(rest)/2 + 1)
	some, rest = slices.Concat(rest[:n], []*host{s.victim}), rest[n:]
	if s.random.IntN(4) == 0 && len(rest) > 1 {
		rest = rest[1:] // which leaves one that both sides can reach
	}
	return some, rest
}

func (s strike) partition() {
	some, rest := s.sides()
	how := pick(s.random, simnet.Hold, simnet.Drop)
	s.separate(some, rest, how)
	s.separate(rest, some, how)
	s.wait()
	s.separate(some, rest, simnet.Open)
	s.separate(rest, some, simnet.Open)
}

func (s strike) partitionOneWay() {
	from, to := s.sides()
	if s.random.IntN(2) == 0 {
		from, to = to, from
	}
	s.separate(from, to, pick(s.random, simnet.Hold, simnet.Drop))
	s.wait()
	s.separate(from, to, simnet.Open)
}

func (s strike) badNetwork() {
	s.network.SetWeather(simnet.Weather{Delay: millis(s.random, 5, 200), Drop: 0.1, Repeat: 0.2, Late: 0.1, Reset: 0.02, Calls: s.random.IntN(2) == 0})
	s.wait()
	s.network.SetWeather(s.weather)
}

func (s strike) bucketOutage() {
	if s.bucket != nil {
		s.excuse(daybook.ErrBucket.Error())
		s.bucket.Inject(fixture.Outage)
		s.wait()
		s.bucket.Inject(fixture.BucketFaults{})
	}
}

// transfer may be refused for many reasons, and only its effect on others counts.
func (s strike) transfer() {
	to := pick(s.random, "", pick(s.random, s.all()...).name)
	err := s.victim.call(func(ctx context.Context, n *cluster.Node) error { return n.Transfer(ctx, to) })
	s.logf("the transfer to %q gave %v", to, err)
}

// loseRaftLog removes the log, or the whole of its folder.
func (s strike) loseRaftLog() {
	lost := pick(s.random, raftDir, raftDir+"raft-")
	s.downFor(func() {
		s.victim.kill()
		files := s.victim.files()
		maps.DeleteFunc(files, func(name, _ string) bool { return strings.HasPrefix(name, lost) })
		s.victim.replaceDisk(diskWith(files))
	})
}

func (s strike) restoreCopy() {
	old := diskWith(s.victim.files())
	s.wait()
	s.downFor(func() { s.victim.replaceDisk(old) })
}

// rollBack gives a node an old image of its disk. Only its leader can tell, so there must be no election
// until that has: this is the one fault that waits for calm.
func (s strike) rollBack() {
	old := s.victim.image()
	old.SetFree(1 << 40)
	s.wait()
	for range overlap {
		s.turns <- struct{}{}
		defer func() { <-s.turns }()
	}
	s.network.SetWeather(simnet.Weather{})
	defer s.network.SetWeather(s.weather)
	time.Sleep(simnet.MaxLate)
	calm := func() error {
		var errs []error
		for _, h := range s.all() {
			errs = append(errs, h.checkVoting(s.all()))
		}
		return errors.Join(errs...)
	}
	if persist(s.ctx, calm) != nil || leaderOf(s.all()) == s.victim {
		return
	}
	s.victim.replaceDisk(old)
	s.judge("the wait after a rollback", persist(s.Context(), calm))
}

const damageDone = "a file has been damaged"

// damage flips a bit in one of the files that it picks, but not in the zeros at a file's end.
func (s strike) damage(picks func(name string) bool) {
	files := s.victim.files()
	maps.DeleteFunc(files, func(name, data string) bool { return !picks(name) || strings.TrimRight(data, "\x00") == "" })
	if len(files) == 0 {
		return
	}
	name := pick(s.random, slices.Sorted(maps.Keys(files))...)
	offset := s.random.Int64N(int64(len(strings.TrimRight(files[name], "\x00"))))
	s.logf("%s of %s is damaged at %d", name, s.victim.name, offset)
	s.excuse(damageDone)
	s.victim.flipBit(name, offset)
}

func (s strike) damageJournal() {
	for range 1 + s.random.IntN(3) {
		s.damage(func(name string) bool { return !strings.HasPrefix(name, raftDir) })
	}
}

// damageRaftLog follows a Close. After a crash, damage to the log's last write looks like a torn one.
func (s strike) damageRaftLog() {
	s.downFor(func() {
		if s.victim.stop() == nil {
			s.damage(func(name string) bool { return strings.HasPrefix(name, raftDir) })
			s.victim.updatePeers()
		}
	})
}

// order repeats an operator's command on any node, until it has worked.
func (s strike) order(what string, do func(context.Context, *cluster.Node) error) {
	// Passing faults end with the storm, so this must succeed in the end.
	s.judge(what, persist(s.Context(), func() error { return pick(s.random, s.all()...).call(do) }))
}

func (s strike) changeMembers() {
	if members := len(s.all()); members == 3 || members == 4 && s.random.IntN(2) == 0 {
		name := string(rune('a' + len(s.hosts)))
		s.order("adding "+name, func(ctx context.Context, n *cluster.Node) error { return n.Add(ctx, name, name+":1") })
		s.addHost()
		return
	}
	s.excuse(s.victim.name + " is removed")
	s.order("removing "+s.victim.name, func(ctx context.Context, n *cluster.Node) error {
		if err := n.Remove(ctx, s.victim.name); err == nil || !strings.Contains(err.Error(), "no member named") {
			return err
		}
		return nil
	})
	s.dropMember(s.victim)
}
