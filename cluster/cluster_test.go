package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/cluster"
	"github.com/daybook/daybook/internal/peer/simnet"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
)

func TestAnyNodeTakesInputsAndEveryNodeReadsThem(t *testing.T) {
	sweep.OnlyInFull(t)
	fixture.InBubble(t, func(t *testing.T) {
		c := newTrio(t).start(abc...)
		for i := range uint64(30) {
			c.submitThrough(abc[i%3], 10*i+10)
			reader := c.nodes[abc[(i+1)%3]]
			events := must.Get(fixture.Collect(reader.Reader().Events(t.Context(), 1)))
			must.Equal(t, "the events on another node", uint64(len(events)), fixture.EventsThrough(10*i+10))
		}
		c.wantSame(300)
	})
}

func TestForwardedCallsGetTheLeadersAnswersAndErrors(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		c := newTrio(t)
		c.opts.SurvivePanics = true
		leader, followers := c.start(abc...).roles()
		ctx, far := t.Context(), c.nodes[followers[0]]

		request := daybook.Request{Caller: "ann", Key: "k", Inputs: []daybook.Input{{Data: []byte("3 events")}, {Data: []byte("0"), Time: time.Unix(5, 6)}}}
		first := must.Get(far.SubmitRequest(ctx, request))
		again := must.Get(c.nodes[leader].SubmitRequest(ctx, request))
		for i := range first {
			must.Equal(t, "the repeat's mark", again[i].Repeat, true)
			if again[i].Repeat = false; !reflect.DeepEqual(first[i], again[i]) {
				t.Fatalf("the follower gave %+v, and the leader %+v", first[i], again[i])
			}
		}
		must.Equal(t, "the results recalled on the third", len(must.Get(c.nodes[followers[1]].Recall(ctx, "ann", "k"))), 2)

		request.Inputs = request.Inputs[1:]
		_, err := far.SubmitRequest(ctx, request)
		must.Fail(t, err, daybook.ErrKeyReused)
		_, err = far.Submit(ctx, []byte("invalid"))
		must.Fail(t, err, daybook.ErrInvalid, "not that one")
		_, err = far.SubmitBatch(ctx, []daybook.Input{{Time: time.Date(3000, 1, 1, 0, 0, 0, 0, time.UTC)}})
		must.Fail(t, err, daybook.ErrInvalid, "3000")
		_, err = far.Submit(ctx, []byte("panic"))
		if p, ok := errors.AsType[*daybook.PanicError](err); !ok || p.Stack == "" || string(p.Input.Data) != "panic" {
			t.Fatalf("a panic gave %v", err)
		}
		at := must.Get(must.Get(far.Enqueue(ctx, []daybook.Input{{Data: []byte("2")}})).Wait(ctx))
		must.Equal(t, "the position", at, daybook.Position{Input: 3, Event: 5})
	})
}

func TestRollingRestartFailsNoInput(t *testing.T) {
	sweep.OnlyInFull(t)
	fixture.InBubble(t, func(t *testing.T) {
		c := newTrio(t).start(abc...)
		c.network.SetWeather(simnet.Weather{Delay: 10 * time.Millisecond}) // which keeps the inputs few
		var answered atomic.Uint64
		for i := range 3 {
			leader, followers := c.roles()
			var writers sync.WaitGroup
			var stop atomic.Bool
			for w := range 8 {
				n := c.nodes[followers[w%2]]
				writers.Go(func() {
					for !stop.Load() {
						if _, err := n.Submit(t.Context(), []byte("1")); err != nil {
							t.Errorf("restart %d: %v", i, err)
							return
						}
						answered.Add(1)
					}
				})
			}
			before := answered.Load()
			must.Eventually(t, "inputs flow", func() bool { return t.Failed() || answered.Load() > before+50 })
			c.stop(leader)
			c.start(leader).roles()
			stop.Store(true)
			writers.Wait()
		}
		must.Equal(t, "the inputs", must.Get(c.nodes["a"].Sync(t.Context())).Input, answered.Load())
	})
}

func TestNodeThatWasAwayOrLostItsFolderCatchesUp(t *testing.T) {
	sweep.OnlyInFull(t)
	fixture.InBubble(t, func(t *testing.T) {
		c := newTrio(t).start(abc...)
		c.submitThrough("a", 50)
		c.stop("c")
		c.submitThrough("a", 1500) // more than the Raft log keeps
		c.start("c").wantSame(1500)

		must.Get(c.nodes["a"].Snapshot(t.Context()))
		must.Get(c.nodes["c"].Snapshot(t.Context()))
		c.stop("b")
		c.wipe("b")
		c.start("b").submitThrough("b", 1600)
		c.roles()
		c.stop("a")
		c.submitThrough("b", 1700)
		c.wantSame(1700)
	})
}

func TestJournalBecomesAClusterWithTwoEmptyPeers(t *testing.T) {
	sweep.OnlyInFull(t)
	fixture.InBubble(t, func(t *testing.T) {
		c := newTrio(t)
		must.Do(os.Rename(fixture.History(t, c.opts, 200, 400), c.dir("b")))
		must.Do(fixture.ReaderOf(c.dir("b")).SetCursor(t.Context(), "audit", 7))
		id := fixture.StatusOf(fixture.ReaderOf(c.dir("b"))).Journal
		c.start(abc...).submitThrough("c", 600)
		c.wantSame(600)
		for _, name := range abc {
			s := fixture.StatusOf(fixture.ReaderOf(c.dir(name)))
			must.Equal(t, "the status", fmt.Sprint(s.Journal, s.Node, s.Cursors), fmt.Sprint(id, name, map[string]uint64{"audit": 7}))
		}
	})
}

func TestFoldersOfDifferentJournalsAreRefused(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		c := newTrio(t)
		must.Do(os.Rename(fixture.History(t, c.opts, 20), c.dir("a")))
		must.Do(os.Rename(fixture.History(t, c.opts, 30), c.dir("b")))
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		errs := make(chan error)
		for _, name := range abc {
			go func() { _, err := c.open(ctx, name); errs <- err }()
		}
		first := <-errs
		cancel()
		_, _ = <-errs, <-errs
		must.Fail(t, first, cluster.ErrOtherCluster, "empty folders")

		stranger := c.dir("stranger")
		must.Do(os.Rename(c.dir("b"), stranger))
		c.start(abc...).stop("c")
		c.wipe("c")
		must.Do(os.Rename(stranger, c.dir("c")))
		before := fixture.Contents(c.dir("c"))
		_, err := c.open(t.Context(), "c")
		must.Fail(t, err, cluster.ErrOtherCluster, "holds journal")
		must.Equal(t, "that the folder is unchanged", reflect.DeepEqual(fixture.Contents(c.dir("c")), before), true)
	})
}

func TestNodesFolderIsNotChangedBehindItsCluster(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		c := newTrio(t).start(abc...)
		c.submitThrough("a", 10)
		c.stop("a", "b")
		_, err := daybook.Open(t.Context(), c.dir("a"), c.def, c.opts)
		must.Fail(t, err, daybook.ErrMember)
		must.Fail(t, fixture.ReaderOf(c.dir("a")).SetCursor(t.Context(), "x", 1), daybook.ErrMember)
		_, err = daybook.Repair(t.Context(), c.dir("a"), c.def, daybook.RepairOptions{Apply: true})
		must.Fail(t, err, daybook.ErrMember)

		c.wipe("b")
		must.Do(os.Rename(c.dir("a"), c.dir("b")))
		_, err = c.open(t.Context(), "b")
		must.Fail(t, err, cluster.ErrOtherCluster, "the node a")
	})
}

func TestCursorsAreTheClusters(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		c := newTrio(t).start(abc...)
		c.submitThrough("a", 20)
		ctx := t.Context()
		leader, followers := c.roles()
		far := c.nodes[followers[0]].Reader()
		must.Succeed(t, far.SetCursor(ctx, "audit", 5))
		must.Fail(t, far.SetCursor(ctx, "audit", 500), daybook.ErrPastEnd)
		must.Fail(t, far.DropCursor(ctx, "none"), daybook.ErrNoCursor)
		must.Equal(t, "a swap from a wrong state", must.Get(far.SwapCursor(ctx, "audit", daybook.CursorState{Seq: 4}, daybook.CursorState{Seq: 9})), false)
		must.Equal(t, "a swap", must.Get(far.SwapCursor(ctx, "audit", daybook.CursorState{Seq: 5}, daybook.CursorState{Seq: 9, Note: "n"})), true)
		c.stop(leader)
		c.roles()
		must.Equal(t, "the cursor", must.Get(c.nodes[followers[1]].Reader().CursorState(ctx, "audit")), daybook.CursorState{Seq: 9, Note: "n"})
		must.Equal(t, "its file", must.Get(fixture.ReaderOf(c.dir(followers[1])).Cursor(ctx, "audit")), 9)
	})
}

func TestMembersChange(t *testing.T) {
	sweep.OnlyInFull(t)
	fixture.InBubble(t, func(t *testing.T) {
		c := newTrio(t).start(abc...)
		ctx := t.Context()
		c.submitThrough("a", 100)
		must.Fail(t, c.nodes["a"].Add(ctx, "d", "b:1"), daybook.ErrInvalid, "the member b")
		must.Fail(t, c.nodes["a"].Remove(ctx, "x"), daybook.ErrInvalid, "no member")
		must.Succeed(t, c.nodes["b"].Add(ctx, "d", "d:1"))
		must.Fail(t, c.nodes["a"].Transfer(ctx, "d"), daybook.ErrInvalid, "does not vote")
		c.peers = map[string]string{"a": "a:1", "b": "b:1", "c": "c:1", "d": "d:1"}
		c.start("d").roles()
		must.Succeed(t, c.nodes["c"].Transfer(ctx, "d"))
		must.Equal(t, "the leader", c.nodes["c"].Status(ctx).Leader, "d")

		must.Succeed(t, c.nodes["a"].Transfer(ctx, "a"))
		must.Succeed(t, c.nodes["b"].Remove(ctx, "a"))
		<-c.nodes["a"].Done()
		must.Fail(t, c.nodes["a"].Close(), cluster.ErrRemoved)
		delete(c.nodes, "a")
		c.stop("b")
		time.Sleep(time.Second) // in which the leader notices
		must.Fail(t, c.nodes["c"].Remove(ctx, "d"), daybook.ErrInvalid, "no majority")
		c.submitThrough("d", 200)
		c.wantSame(200)
	})
}

func TestWayBackAfterLosingAMajority(t *testing.T) {
	sweep.OnlyInFull(t)
	fixture.InBubble(t, func(t *testing.T) {
		c := newTrio(t).start(abc...)
		c.submitThrough("c", 100)
		c.wantSame(100)
		old := fixture.StatusOf(c.nodes["c"].Reader()).Journal
		c.stop("a", "b")
		must.Eventually(t, "inputs are refused", func() bool {
			_, err := c.nodes["c"].Sync(t.Context())
			return errors.Is(err, daybook.ErrNoMajority)
		})
		_, err := c.nodes["c"].Submit(t.Context(), []byte("1"))
		must.Fail(t, err, daybook.ErrNoMajority)
		must.Equal(t, "that the outcome is unknown", errors.Is(err, daybook.ErrUnknownOutcome), false)

		// Two empty nodes must not begin a history of their own, with or without the third.
		c.wipe("a")
		c.wipe("b")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		var opening sync.WaitGroup
		for _, name := range []string{"a", "b"} {
			opening.Go(func() {
				if _, err := c.open(ctx, name); !errors.Is(err, context.DeadlineExceeded) {
					t.Errorf("%s opened with %v", name, err)
				}
			})
		}
		opening.Wait()

		c.stop("c")
		report := must.Get(cluster.Leave(t.Context(), c.dir("c"), cluster.LeaveOptions{Apply: true}))
		must.Equal(t, "the last input", report.InputSeq, 100)
		c.start(abc...).submitThrough("a", 150)
		c.wantSame(150)
		must.Equal(t, "the parent", fixture.StatusOf(c.nodes["a"].Reader()).Parent, old)
	})
}

func TestFollowerWithOtherRulesStopsAlone(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		c := newTrio(t).start(abc...)
		_, followers := c.roles()
		c.stop(followers[0])
		c.def = fixture.DriftingAt(13)
		odd := c.start(followers[0]).nodes[followers[0]]
		delete(c.nodes, followers[0])
		c.submitThrough(followers[1], 20)
		<-odd.Done()
		must.Fail(t, odd.Close(), daybook.ErrStopped, "other events")
		c.wantSame(20)
	})
}
