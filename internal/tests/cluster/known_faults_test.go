package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/cluster"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

// Each test here is for a fault that another user of Raft has had. Its comment names the report.

// etcd 14370, nats-server 7564.
func TestAnswerWaitsForAMajorityToSyncAndSurvivesAPowerCutEverywhere(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		leader, followers := w.startAll()
		for _, slow := range [][]*host{followers, {leader, followers[0]}} {
			first, second := slow[0].hang(syncsRaftLog), slow[1].hang(syncsRaftLog)
			answer := w.inBackground(func() error { return w.submit(leader, w.newRequest(1, false, 0)) })
			time.Sleep(200 * time.Millisecond)
			must.Equal(w, "the answers while one node has synced", len(answer), 0)
			first()
			must.Succeed(w, <-answer)
			second()
		}
		cutPowerAtAnAnswer(w, leader)
		w.finish()
	})
}

func cutPowerAtAnAnswer(w *world, leader *host) {
	must.Succeed(w, w.submit(leader, w.newRequest(1, false, 0)))
	for _, h := range w.all() {
		h.powerCut(simfs.LoseAll)
	}
}

// strand has a leader log some requests that reach no other node.
func strand(w *world, leader *host, requests ...*request) {
	w.isolate(leader)
	var calls sync.WaitGroup
	for _, r := range requests {
		calls.Go(func() {
			if err := w.submit(leader, r); !errors.Is(err, daybook.ErrUnknownOutcome) {
				w.Errorf("a leader without followers gave %v", err)
			}
		})
	}
	calls.Wait()
}

// aeron 1898.
func TestUncommittedEntriesAreNotReplayedAtARestart(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		old, others := w.startAll()
		w.write(old, 10)
		strand(w, old, w.newRequest(5, false, 0))
		old.kill()
		saved := old.raftLog()
		must.Equal(w, "the entries that it has not committed", saved.Entries[len(saved.Entries)-1].GetIndex()-saved.Hard.GetCommit(), 1)
		old.start()
		time.Sleep(5 * time.Second)
		must.Equal(w, "its last input after a restart", old.node().Durable().Input, 10)

		w.write(others[0], 1)
		w.network.OpenLinks()
		w.leaderAmong(w.all()...)
		must.Equal(w, "its last input once it is back", old.node().Durable().Input, 11)
		w.finish()
	})
}

// etcd 13967 and 10217. The crash finds the journal or its snapshot behind the saved commit index, or ahead of it.
func TestCrashAtAnyStepLeavesJournalAndRaftLogInStep(t *testing.T) {
	sweep.OnlyInFull(t)
	for _, role := range []string{"leader", "follower"} {
		t.Run(role, func(t *testing.T) {
			atEachStep(t, func(w *world, p *trap) {
				w.opts.SnapshotEvery, w.trimAt = 15, 2<<10
				victim, others := w.startAll()
				if role == "follower" {
					victim = others[0]
				}
				end := victim.setTrouble(p.hook(victim, changesDisk))
				w.write(others[1], 20)
				time.Sleep(100 * time.Millisecond)
				end()
				w.finish()
			})
		})
	}
}

// leaveBehind stops a node until the others have trimmed their logs past it.
func leaveBehind(w *world, leader, h *host) {
	must.Succeed(w, h.stop())
	for range 4 {
		w.write(leader, 30)
		time.Sleep(100 * time.Millisecond)
	}
}

// etcd 10219.
func TestCrashWhileTakingTheLeadersSnapshotLeavesALogThatOpens(t *testing.T) {
	atEachStep(t, func(w *world, p *trap) {
		w.trimAt = 2 << 10
		leader, followers := w.startAll()
		victim := followers[0]
		leaveBehind(w, leader, victim)
		id, snapshots := victim.raftLog().Member, w.countMessages(pb.MsgSnap)
		p.await(victim, func(op simfs.Op) bool { return changesDisk(op) && !changesJournal(op) }, "it has caught up",
			func() error { return victim.checkVoting(w.all()) })
		must.Equal(w, "that a snapshot was sent", snapshots.Load() > 0, true)
		w.finish()
		must.Equal(w, "its id", victim.raftLog().Member, id)
	})
}

// forgetAnAnswer leaves an input only with a leader that is down. Its one witness has lost it through forget,
// and is running beside a node that never had it.
func forgetAnAnswer(w *world, forget func(witness *host, before map[string]string)) (leader *host, rest []*host) {
	leader, rest = w.startAll()
	witness, behind := rest[0], rest[1]
	w.write(leader, 10)
	w.leaderAmong(w.all()...)
	before := witness.files()
	w.isolate(behind)
	w.write(leader, 1)
	leader.kill()
	witness.kill()
	forget(witness, before)
	w.network.OpenLinks()
	witness.start()
	time.Sleep(10 * time.Second)
	return leader, rest
}

// tigerbeetle 2767, etcd 13509.
func TestWipedOrRestoredNodeDoesNotVoteUnderItsOldID(t *testing.T) {
	for name, forget := range map[string]func(*host, map[string]string){
		"wiped":    func(h *host, _ map[string]string) { h.wipe() },
		"restored": func(h *host, before map[string]string) { h.replaceDisk(diskWith(before)) },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 3, func(w *world) {
				var id uint64
				_, rest := forgetAnAnswer(w, func(h *host, before map[string]string) {
					id = h.raftLog().Member
					forget(h, before)
				})
				must.Fail(w, w.submit(rest[1], w.newRequest(1, false, 0)), daybook.ErrNoMajority)
				if name == "restored" {
					must.Equal(w, "its role meanwhile", rest[1].roles()[rest[0].name], cluster.Learner)
				}
				w.finish()
				must.Equal(w, "that it has kept its id", rest[0].raftLog().Member == id, false)
			})
		})
	}
}

// The image ends in entries that were never committed, and is as long as the log that has replaced them.
func TestRolledBackNodeDoesNotCommitItsStaleEntries(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		old, others := w.startAll()
		w.isolate(old)
		for range 6 {
			w.inBackground(func() error { return w.moveCursor(old, "stale", daybook.CursorState{}) })
		}
		time.Sleep(100 * time.Millisecond)
		image := old.image()
		w.write(others[0], 1)
		w.network.OpenLinks()
		w.leaderAmong(w.all()...)
		time.Sleep(time.Second) // in which its acknowledgement reaches the leader
		old.replaceDisk(image)
		w.startAll()
		must.Equal(w, "that it has noticed", w.log.Has("lacks entries that this node has acknowledged"), true)
		w.finish()
	})
}

// nats-server 7549 and 7556.
func TestOneNodesDamageDoesNotSpread(t *testing.T) {
	sweep.OnlyInFull(t)
	inWorld(t, 3, func(w *world) {
		leader, followers := w.startAll()
		w.write(leader, 350)
		time.Sleep(time.Second)
		followers[0].wipe()
		for name, data := range leader.files() {
			if strings.Contains(name, ".log") && !strings.HasPrefix(name, raftDir) || strings.HasSuffix(name, ".snap") {
				leader.flipBit(name, int64(len(strings.TrimRight(data, "\x00"))/2))
			}
		}
		must.Fail(w, leader.checkSound(), nil, "verify found")
		w.startAll()
		w.write(leader, 60) // which seals the last segments
		w.finish()
		for _, h := range followers {
			must.Equal(w, "that "+h.name+" has had to set a file aside", strings.Contains(fmt.Sprint(slices.Collect(maps.Keys(h.files()))), ".aside"), false)
		}
	})
}

// hashicorp/raft 697, redpanda 29849.
func TestNeitherEntriesNorKeysSurviveATruncation(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		old, others := w.startAll()
		stale := w.newRequest(3, true, time.Second)
		for range 5 {
			w.inBackground(func() error { time.Sleep(time.Millisecond); return w.moveCursor(old, "stale", daybook.CursorState{}) })
		}
		strand(w, old, stale)
		w.write(others[0], 4) // fewer entries than it has
		w.network.OpenLinks()
		lead := func() {
			w.leaderAmong(w.all()...)
			must.Succeed(w, old.node().Transfer(w.Context(), old.name))
			_, err := old.node().Recall(w.Context(), "", stale.Key)
			must.Fail(w, err, daybook.ErrUnknownKey)
			must.Equal(w, "the cursor", must.Get(w.readCursor(old, "stale")), daybook.CursorState{})
		}
		lead()
		old.powerCut(simfs.LoseAll)
		old.start()
		lead()
		must.Succeed(w, w.submit(old, stale))
		must.Equal(w, "the seq of the request, when it is sent again", stale.answer[0].Seq, 5)
		w.finish()
	})
}

func TestLookUpOfAKeyInFlightOutlastsTheLossOfTheLead(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		old, _ := w.startAll()
		w.write(old, 1)
		w.isolate(old)
		r := w.newRequest(1, true, 0)
		submitted := w.inBackground(func() error { return w.submit(old, r) })
		time.Sleep(50 * time.Millisecond)
		began := time.Now()
		known, err := old.node().HasKey(context.Background(), r.Caller, r.Key)
		must.Succeed(w, err)
		must.Equal(w, "that it has waited for the call", time.Since(began) > 0, true)
		must.Equal(w, "that it knows the key", known, false)
		must.Fail(w, <-submitted, daybook.ErrUnknownOutcome)
		w.finish()
	})
}

// etcd 20418.
func TestPausedLeaderServesNoStaleRead(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		old, others := w.startAll()
		w.write(old, 1)
		// Its loop stops in the fsync of this change, and so has no tick to tell it that time has passed.
		thaw := old.freeze()
		w.inBackground(func() error { return w.moveCursor(old, "other", daybook.CursorState{}) })
		leader, _ := w.leaderAmong(others...)
		w.write(leader, 1)
		must.Succeed(w, w.moveCursor(leader, "audit", daybook.CursorState{}))
		must.Equal(w, "that it still takes itself for the leader", leaderOf([]*host{old}), old)

		w.isolate(old)
		reads := []<-chan error{
			w.inBackground(func() error { return w.view(old) }),
			w.inBackground(func() error { return w.readEvents(old, 0) }),
			w.inBackground(func() error { _, err := w.readCursor(old, "audit"); return err }),
		}
		time.Sleep(time.Millisecond)
		thaw()
		for _, read := range reads {
			must.Fail(w, <-read, daybook.ErrNoMajority)
		}
		w.finish()
	})
}

// redisraft 17, etcd 19557.
func TestChangeOfMembersIsSafeAndIsSaved(t *testing.T) {
	sweep.OnlyInFull(t)
	inWorld(t, 5, func(w *world) {
		leader, followers := w.startAll()
		remove := func(h *host) error {
			return leader.call(func(ctx context.Context, n *cluster.Node) error { return n.Remove(ctx, h.name) })
		}
		// A leader that is cut off must not remove its way to a majority.
		w.isolate(leader, followers[0])
		var removals []<-chan error
		for _, h := range followers[1:] {
			removals = append(removals, w.inBackground(func() error { return remove(h) }))
		}
		for _, removal := range removals {
			must.Fail(w, <-removal, nil)
		}
		must.Fail(w, w.submit(leader, w.newRequest(1, false, 0)), daybook.ErrNoMajority)
		w.write(followers[1], 1)
		w.network.OpenLinks()
		w.leaderAmong(w.all()...)

		for _, h := range followers[2:] {
			h.kill()
			w.eventually("it is removed", func() error { return remove(h) })
			w.dropMember(h)
		}
		for _, h := range w.all() {
			must.Succeed(w, h.checkVoting(nil))
		}
		for _, h := range w.all() {
			h.powerCut(simfs.LoseAll)
		}
		start(followers[:2]...) // two of three, but not of five
		w.write(followers[0], 1)
		must.Equal(w, "the members", len(followers[0].roles()), 3)

		must.Fail(w, followers[2].start().awaitEnd(), cluster.ErrRemoved)
		w.finish()
	})
}

// hashicorp/raft 503.
func TestLeaderWhoseDiskHangsIsReplaced(t *testing.T) {
	for name, hangs := range map[string]func(simfs.Op) bool{"Raft log": syncsRaftLog, "journal": changesJournal} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 3, func(w *world) {
				old, others := w.startAll()
				release, began := old.hang(hangs), time.Now()
				w.write(others[0], 1)
				leader, _ := w.leaderAmong(others...)
				w.write(leader, 1)
				if took := time.Since(began); took > 4*time.Second {
					w.Errorf("it took %v", took)
				}
				release()
				w.finish()
			})
		})
	}
}

// consul 9609.
func TestSlowNodeCatchesUpWhileTheLogMovesOn(t *testing.T) {
	sweep.OnlyInFull(t)
	inWorld(t, 3, func(w *world) {
		w.trimAt = 1 << 10
		leader, followers := w.startAll()
		slow := followers[0]
		leaveBehind(w, leader, slow)
		slow.setTrouble(func(op simfs.Op) simfs.Fault {
			if op.Kind == simfs.Sync && changesJournal(op) {
				time.Sleep(20 * time.Millisecond) // in which the leader trims its log
			}
			return simfs.None
		})
		snapshots := w.countMessages(pb.MsgSnap)
		slow.start()
		caughtUp := w.inBackground(func() error { return persist(w.Context(), func() error { return w.view(slow) }) })
		for deadline := time.Now().Add(10 * time.Second); len(caughtUp) == 0; time.Sleep(10 * time.Millisecond) {
			if w.write(leader, 3); time.Now().After(deadline) {
				w.Fatal("it has not caught up")
			}
		}
		must.Succeed(w, <-caughtUp)
		must.Equal(w, "that the log had moved on by the time it had one snapshot", snapshots.Load() > 1, true)
		w.finish()
	})
}

// nomad 26425.
func TestNewKindOfEntryStopsNoFollower(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		leader, followers := w.startAll()
		w.write(leader, 1)
		time.Sleep(time.Second)
		next := func(to *host, kind byte) *pb.Message {
			saved := to.raftLog()
			last := saved.Entries[len(saved.Entries)-1]
			return &pb.Message{
				Type: pb.MsgApp.Enum(), From: new(leader.raftLog().Member), To: &saved.Member, Term: last.Term, Index: last.Index, LogTerm: last.Term,
				Entries: []*pb.Entry{{Index: new(last.GetIndex() + 1), Term: last.Term, Data: []byte{kind, 1, 2, 3}}},
			}
		}
		leader.kill()
		w.ended = w.wantCleanEnd

		// One that it must understand is refused before it is saved. An optional one is committed, and passed over.
		w.inject(followers[0], next(followers[0], 100))
		must.Equal(w, "that it asks for an upgrade", w.log.Has("upgrade this node"), true)
		w.leaderAmong(followers...)
		leader, followers = w.startAll()
		time.Sleep(time.Second)
		optional := []*pb.Message{next(followers[0], 200), next(followers[1], 200)}
		leader.powerCut(simfs.LoseAll)
		for i, h := range followers {
			w.inject(h, optional[i])
		}
		w.write(followers[0], 1)
		w.finish()
		must.Equal(w, "that the old leader has it", slices.ContainsFunc(leader.raftLog().Entries, func(e *pb.Entry) bool {
			return len(e.Data) > 0 && e.Data[0] == 200
		}), true)
	})
}
