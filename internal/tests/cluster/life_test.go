package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/cluster"
	"github.com/daybook/daybook/internal/consensus"
	"github.com/daybook/daybook/internal/cursor"
	"github.com/daybook/daybook/internal/peer"
	"github.com/daybook/daybook/internal/peer/simnet"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
)

func TestWholeClusterIsMovedByCopy(t *testing.T) {
	sweep.OnlyInFull(t)
	inWorld(t, 3, func(w *world) {
		leader, followers := w.startAll()
		w.isolate(followers[0]) // so that one copy is behind
		w.write(leader, 30)
		for _, h := range w.all() {
			h.replaceDisk(diskWith(h.files()))
		}
		w.network.OpenLinks()
		start(followers...)
		time.Sleep(5 * time.Second)
		must.Fail(w, w.view(followers[0]), daybook.ErrNoMajority) // they could be old copies beside a newer node
		w.finish()
	})
}

func TestTimersAndKeysHoldAcrossAFailover(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		old, others := w.startAll()
		w.network.Filter(func(f simnet.Frame) bool { return !f.Call || f.From != old.name })
		// One timer falls due while there is no leader, and one under the next.
		keyed, plain := w.newRequest(1, true, 300*time.Millisecond), w.newRequest(1, false, 5*time.Second)
		first := w.inBackground(func() error { return w.submit(others[0], keyed) })
		second := w.inBackground(func() error { time.Sleep(50 * time.Millisecond); return w.submit(others[1], plain) })
		time.Sleep(200 * time.Millisecond)
		must.Equal(w, "the inputs whose answers were lost", old.node().Durable().Input, 2)
		old.powerCut(0)

		must.Succeed(w, <-first)
		must.Equal(w, "the seq in the next leader's answer", keyed.answer[0].Seq, 1)
		must.Fail(w, <-second, daybook.ErrUnknownOutcome)
		w.eventually("both timers have rung", others[0].checkNoTimers)
		must.Equal(w, "the inputs", others[0].node().Durable().Input, 4)
		w.finish()
	})
}

// A large batch takes several entries, and a new leader may have only the first.
func TestKeyCompletesABatchThatAFailoverHasCut(t *testing.T) {
	sweep.OnlyInFull(t)
	inWorld(t, 3, func(w *world) {
		old, others := w.startAll()
		r := w.newRequest(3, true, 0)
		for i := range r.Inputs {
			r.Inputs[i].Data = append(r.Inputs[i].Data, strings.Repeat("x", 600<<10)...)
		}
		w.network.Filter(func(f simnet.Frame) bool {
			return f.Kind != raftMessage || !bytes.Contains(f.Payload, r.Inputs[2].Data[:20])
		})
		first := w.inBackground(func() error { return w.submit(old, r) })
		time.Sleep(200 * time.Millisecond)
		old.kill()
		must.Fail(w, <-first, daybook.ErrUnknownOutcome)
		w.network.Filter(nil)
		leader, _ := w.leaderAmong(others...)
		must.Equal(w, "the inputs that were kept", leader.node().Durable().Input, 2)
		must.Succeed(w, w.submit(leader, r))
		w.finish()
	})
}

func TestLeadIsHandedOnAtOnceAfterAnElection(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		old, others := w.startAll()
		old.kill()
		for leaderOf(others) == nil && time.Since(w.began) < patience {
			time.Sleep(200 * time.Microsecond)
		}
		must.Succeed(w, leaderOf(others).node().HandOver(w.Context()))
	})
}

func TestNextLeaderGoesOnWithTheBucket(t *testing.T) {
	sweep.OnlyInFull(t)
	inWorld(t, 3, func(w *world) {
		w.useBucket()
		w.startAll()
		for _, lose := range []func(*host){(*host).kill, (*host).wipe} {
			old, others := w.startAll()
			w.write(old, 250)
			lose(old)
			w.write(others[0], 250)
			w.eventually("the bucket has every input", func() error {
				list, err := daybook.ListJournals(w.Context(), w.bucket.Remote())
				if want := others[0].node().Durable().Input; err == nil && (len(list) != 1 || list[0].LastInput != want) {
					return fmt.Errorf("it has %+v, and the cluster %d inputs", list, want)
				}
				return err
			})
		}
		w.startAll()
		for _, h := range w.all() {
			w.eventually(h.name+" has left old segments to the bucket", func() error {
				s, err := h.node().Reader().Status(w.Context(), daybook.StatusOptions{})
				if err == nil && s.Input.Remote.Segments == 0 {
					return errors.New("all are local")
				}
				return err
			})
		}
		w.finish()
	})
}

func TestNextLeaderDoesNotWaitForTheOldOneBeforeItUsesTheBucket(t *testing.T) {
	sweep.OnlyInFull(t)
	inWorld(t, 3, func(w *world) {
		w.useBucket()
		old, others := w.startAll()
		// Each follower is left waiting to hear what the bucket has.
		w.network.Filter(func(f simnet.Frame) bool { return !bytes.Contains(f.Payload, []byte(".catalog")) })
		time.Sleep(1500 * time.Millisecond)
		w.network.Filter(func(f simnet.Frame) bool { return f.From != old.name || f.Kind == 0 }) // only pings
		leader, _ := w.leaderAmong(others...)
		w.write(leader, 10)
		time.Sleep(2 * time.Second)
		must.Equal(w, "the bucket's last input", must.Get(daybook.ListJournals(w.Context(), w.bucket.Remote()))[0].LastInput, 10)
	})
}

func TestNearlyFullDiskOnOneNodeStopsNobody(t *testing.T) {
	sweep.OnlyInFull(t)
	for _, role := range []string{"leader", "follower"} {
		t.Run(role, func(t *testing.T) {
			inWorld(t, 3, func(w *world) {
				w.opts.MinFree, w.ended = 1<<20, w.wantCleanEnd
				full, others := w.startAll()
				if role == "follower" {
					full = others[0]
				}
				disk, _ := full.now()
				disk.SetFree(40 << 10) // less than the inputs below take
				time.Sleep(2 * time.Second)
				for range 20 {
					must.Succeed(w, w.submit(full, w.newRequest(10, false, 0)))
					time.Sleep(20 * time.Millisecond)
				}
				for _, m := range others[1].node().Status(w.Context()).Members {
					must.Equal(w, "that "+m.Name+" is short of room, and behind", m.LowDisk && m.Lag == 200, m.Name == full.name)
				}
				must.Fail(w, w.view(full), nil)
				disk.SetFree(1 << 30)
				w.finish()
			})
		})
	}
}

func TestFiveNodesSurviveTheLossOfTwo(t *testing.T) {
	sweep.OnlyInFull(t)
	inWorld(t, 5, func(w *world) {
		leader, followers := w.startAll()
		w.write(leader, 20)
		leader.wipe()
		followers[0].wipe()
		w.write(followers[1], 20)
		followers[1].kill()
		start(leader, followers[0])
		time.Sleep(5 * time.Second)
		err := w.submit(followers[2], w.newRequest(1, false, 0))
		must.Fail(w, err, daybook.ErrNoMajority)
		must.Equal(w, "that the outcome is unknown", errors.Is(err, daybook.ErrUnknownOutcome), false)
		w.finish()
	})
}

func TestClosedNodeDoesNotPassOffWhatItHasForAllThereIs(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		leader, followers := w.startAll()
		w.write(leader, 1)
		must.Succeed(w, w.moveCursor(followers[0], "audit", daybook.CursorState{}))
		n := followers[0].node()
		_, p := followers[0].now()
		p.exit.Add(1) // its process outlives the journal
		defer p.exit.Done()
		p.terminate()
		time.Sleep(time.Second)
		r := n.Reader()
		_, err := eventsFrom(w.Context(), r, 1)
		must.Fail(w, err, daybook.ErrClosed)
		_, err = r.Cursor(w.Context(), "audit")
		must.Fail(w, err, daybook.ErrClosed)
	})
}

// dropRaftFolder leaves an ordinary journal.
func dropRaftFolder(h *host) {
	files := h.files()
	maps.DeleteFunc(files, func(name, _ string) bool { return strings.HasPrefix(name, raftDir) })
	h.replaceDisk(diskWith(files))
}

func TestFolderThatIsAheadOfTheLeadersJournalIsNotTakenForAStranger(t *testing.T) {
	sweep.OnlyInFull(t)
	inWorld(t, 3, func(w *world) {
		w.ended = w.wantCleanEnd
		leader, followers := w.startAll()
		release := leader.hang(changesJournal)
		w.write(leader, 10)
		must.Succeed(w, followers[0].checkVoting(nil))
		dropRaftFolder(followers[0])
		followers[0].start()
		time.Sleep(time.Second)
		release()
		w.finish()
	})
}

func TestFolderWithInputsThatTheClusterLacksIsRefused(t *testing.T) {
	sweep.OnlyInFull(t)
	inWorld(t, 3, func(w *world) {
		_, followers := w.startAll()
		h := followers[0]
		must.Succeed(w, h.stop())
		dropRaftFolder(h)
		disk, _ := h.now()
		alone := must.Get(daybook.Open(w.Context(), dir, tallyDef, h.options(&process{fs: disk.Start()})))
		must.Get(alone.Submit(w.Context(), put(1, 0).Data))
		must.Succeed(w, alone.Close())
		must.Fail(w, h.start().awaitEnd(), cluster.ErrOtherCluster, "the cluster has fewer")
	})
}

func TestMalformedMessagesStopNoNode(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		w.ended = w.wantCleanEnd
		leader, followers := w.startAll()
		w.write(leader, 1)
		for from, to := range map[*host]*host{leader: followers[0], followers[1]: leader} {
			saved := to.raftLog()
			state := must.Get(consensus.StateOf(leader.raftLog().Base))
			state.Index, state.Roster.Members[1] = 1000, consensus.Member{Name: to.name + "2", ID: saved.Member, Voter: true}
			state.Cursors = []cursor.Cursor{{Name: "../../escaped"}}
			for _, m := range []*pb.Message{
				{Type: pb.MsgHeartbeatResp.Enum(), Context: []byte{1}},
				{Type: pb.MsgHeartbeat.Enum(), Context: []byte{1}},
				{Type: pb.MsgAppResp.Enum(), Index: new(uint64(1000))},
				{Type: pb.MsgProp.Enum()},
				{Type: pb.MsgSnap.Enum()},
				{Type: pb.MsgSnap.Enum(), Snapshot: state.Snapshot()},
			} {
				m.From, m.To, m.Term = new(from.raftLog().Member), &saved.Member, saved.Hard.Term
				w.inject(to, m)
				w.write(leader, 1)
			}
			id := logPlace(to.image()).Cluster
			for kind := range peer.FirstKind + 7 {
				for _, payload := range []string{"", "\xff\xff\xff", `{"cursor":{}}`, `{"admit":{}}`, `{"add":{"name":"/"}}`, strings.Repeat("[", 1<<14)} {
					w.asStranger(to, func(c *peer.Client) {
						ctx, cancel := context.WithTimeout(w.Context(), 10*time.Millisecond)
						defer cancel()
						_, _ = c.Call(ctx, kind, append(id[:], payload...)) // whatever it says, it must go on
						c.Send(kind, []byte(payload))
					})
				}
			}
		}
		w.finish()
	})
}
