package cluster

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/cluster"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
)

func setFree(bytes int64, some ...*host) {
	for _, h := range some {
		disk, _ := h.now()
		disk.SetFree(bytes)
	}
}

// Hosts with equal disks fill up together, and the leader's need not be the first.
func TestInputsAreRefusedWhileNoMajorityHasRoom(t *testing.T) {
	sweep.OnlyInFull(t)
	inWorld(t, 3, func(w *world) {
		w.opts.MinFree, w.ended = 1<<20, w.wantCleanEnd
		leader, followers := w.startAll()
		setFree(512<<10, followers...)
		// Each input gets its answer, also the one that is on its way when the leader learns of that.
		var err error
		for began := time.Now(); err == nil && time.Since(began) < 5*time.Second; time.Sleep(20 * time.Millisecond) {
			err = w.submit(leader, w.newRequest(1, false, 0))
		}
		must.Fail(w, err, daybook.ErrLowDisk, followers[0].name)
		must.Succeed(w, w.view(leader))
		time.Sleep(time.Second)
		for _, h := range w.all() {
			err := w.submit(h, w.newRequest(1, false, 0))
			must.Fail(w, err, daybook.ErrLowDisk)
			must.Equal(w, "that the outcome is unknown", errors.Is(err, daybook.ErrUnknownOutcome), false)
			must.Equal(w, "that the status says so", strings.Contains(h.node().Status(w.Context()).Refusing, "nearly full"), true)
			must.Equal(w, "that the writer's does", strings.Contains(h.node().WriterStatus().Refusing, "nearly full"), true)
		}
		setFree(1<<30, followers...)
		time.Sleep(time.Second)
		w.finish()
	})
}

func TestNobodyWaitsForAFullNodeThatIsBehind(t *testing.T) {
	sweep.OnlyInFull(t)
	inWorld(t, 3, func(w *world) {
		w.opts.MinFree = 1 << 20
		leader, followers := w.startAll()
		full := followers[0]
		setFree(512<<10, full)
		time.Sleep(time.Second)
		w.write(leader, 50)
		must.Fail(w, w.view(full), daybook.ErrLowDisk)
		must.Fail(w, leader.call(func(ctx context.Context, n *cluster.Node) error { return n.Transfer(ctx, full.name) }), daybook.ErrInvalid, "nearly full")

		followers[1].kill()
		for range 3 { // the first is proposed, and can never be committed
			if err := w.submit(leader, w.newRequest(1, false, 0)); err == nil || errors.Is(err, context.DeadlineExceeded) {
				w.Fatalf("an input got %v", err)
			}
			time.Sleep(2 * time.Second)
		}
		if err := w.view(leader); errors.Is(err, context.DeadlineExceeded) {
			w.Fatalf("a read got %v", err)
		}
		setFree(1<<30, full)
		followers[1].start()
		time.Sleep(time.Second)
		w.finish()
	})
}
