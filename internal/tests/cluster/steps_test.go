package cluster

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/cluster"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

// A trap crashes a host just before one of its operations. The three kinds of crash take turns.
type trap struct {
	step int64
	seen atomic.Int64
}

func (p *trap) sprung() bool { return p.seen.Load() >= p.step }

func (p *trap) hook(h *host, picks func(simfs.Op) bool) simfs.Hook {
	return func(op simfs.Op) simfs.Fault {
		if picks(op) && p.seen.Add(1) == p.step {
			h.world.logf("%s crashes before %v", h.name, op)
			if kind := (uint64(p.step) + sweep.Seed()) % 3; kind < 2 {
				h.powerCut(simfs.Loss(kind))
			} else {
				h.kill()
				op.Process.Kill()
			}
		}
		return simfs.None
	}
}

// await sets the trap until a condition holds, and starts the host whenever it is down.
func (p *trap) await(h *host, picks func(simfs.Op) bool, what string, done func() error) {
	h.world.Helper()
	defer h.setTrouble(p.hook(h, picks))()
	h.world.eventually(what, func() error {
		h.start()
		return done()
	})
}

// atEachStep runs a test of three hosts with a trap at each step in turn, until one is never reached. A sample
// has only one of the first few.
func atEachStep(t *testing.T, test func(*world, *trap)) {
	t.Helper()
	for step := int64(sweep.Size(1+(sweep.Seed()+4)%8, 1)); !t.Failed(); step++ {
		p := &trap{step: step}
		inWorld(t, 3, func(w *world) {
			w.logf("the trap is at step %d", step)
			w.ended = w.wantCleanEnd
			test(w, p)
		})
		if !p.sprung() {
			if t.Logf("%d steps", step-1); step < 9 {
				t.Error("that is too few")
			}
			return
		}
		if !sweep.Full() {
			return
		}
	}
}

func TestCrashAtEachStepOfFormation(t *testing.T) {
	sweep.OnlyInFull(t)
	for i, role := range []string{"founder", "peer"} {
		t.Run(role, func(t *testing.T) {
			atEachStep(t, func(w *world, p *trap) {
				victim := w.hosts[i]
				start(without(w.all(), victim)...)
				p.await(victim, changesDisk, "the cluster has formed", func() error { return victim.checkVoting(w.all()) })
				w.finish()
			})
		})
	}
}

func TestCrashAtEachStepOfJoining(t *testing.T) {
	sweep.OnlyInFull(t)
	atEachStep(t, func(w *world, p *trap) {
		w.opts.SnapshotEvery = 20
		leader, followers := w.startAll()
		w.write(leader, 60)
		victim := followers[0]
		victim.wipe()
		p.await(victim, changesDisk, "it has joined", func() error {
			if err := victim.checkVoting(w.all()); err != nil {
				return err
			}
			return victim.checkSound()
		})
		w.finish()
	})
}

func TestCrashAtEachStepOfLeave(t *testing.T) {
	atEachStep(t, func(w *world, p *trap) {
		survivor, lost := w.startAll()
		w.write(survivor, 20)
		w.leaderAmong(w.all()...)
		parent := must.Get(survivor.node().Reader().Info(w.Context())).Journal
		release := survivor.hang(changesJournal) // so that the rest are only in its Raft log
		w.write(survivor, 40)
		survivor.powerCut(simfs.LoseAll)
		release()
		for _, h := range lost {
			h.wipe()
		}

		disk, _ := survivor.now()
		leave := func() (cluster.LeaveReport, error) {
			fsys := disk.Start()
			defer fsys.Kill()
			return cluster.Leave(w.Context(), dir, vfs.With(cluster.LeaveOptions{Apply: true, Logger: w.logger("leave", new(process))}, fsys))
		}
		disk.SetHook(p.hook(survivor, changesDisk))
		report, err := leave()
		disk.SetHook(nil)
		if !p.sprung() {
			must.Equal(w, "what was only in the Raft log", fmt.Sprint(report.FromRaftLog, err), "40 <nil>")
		} else if report, err = leave(); err != nil {
			must.Fail(w, err, daybook.ErrInvalid, "belongs to no cluster")
		}
		must.Equal(w, "the warning", report.Warning, "")

		leader, _ := w.startAll()
		must.Equal(w, "the parent", must.Get(leader.node().Reader().Info(w.Context())).Parent, parent)
		w.finish()
	})
}
