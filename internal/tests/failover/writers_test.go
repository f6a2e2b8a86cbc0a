package failover

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
)

// longFreeze outlasts every timeout of a request.
const longFreeze = 40 * time.Second

// A freezer is a network that stands still from one request on. What was under way arrives after
// the thaw, even if its sender has given up on it.
type freezer struct {
	// nth counts from 0. With served, that request has its effect and only the reply is held.
	nth    int64
	served bool

	count          atomic.Int64
	frozen, thawed chan struct{}
	thaw           func()
}

func newFreezer(nth int, served bool) *freezer {
	f := &freezer{nth: int64(nth), served: served, frozen: make(chan struct{}), thawed: make(chan struct{})}
	f.thaw = sync.OnceFunc(func() { close(f.thawed) })
	return f
}

func (f *freezer) network(_ request, body []byte, deliver func([]byte) error) error {
	n := f.count.Add(1) - 1
	if n == f.nth && f.served {
		err := deliver(body)
		close(f.frozen)
		<-f.thawed
		return err
	}
	if n == f.nth {
		close(f.frozen)
	}
	if n >= f.nth {
		<-f.thawed
	}
	return deliver(body)
}

// run starts work, and returns once that is frozen or has ended. finish thaws it and waits for it.
func (f *freezer) run(work func() error) (finish func() error) {
	var err error
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		err = work()
	}()
	select {
	case <-f.frozen:
	case <-ended:
	}
	return func() error {
		f.thaw()
		<-ended
		return err
	}
}

// freezeAtEach runs a test for the requests, each held on its way there and on its way back.
func freezeAtEach(t *testing.T, requests []request, limit int, test func(t *testing.T, f *freezer, nth int)) {
	picked := sample(requests, limit)
	t.Logf("%d of %d requests are tried", len(picked), len(requests))
	for nth, i := range picked {
		for way, served := range []bool{false, true} {
			if sweep.Full() || way == nth%2 {
				simulate(t, fmt.Sprint(i, ".", way), func(t *testing.T) {
					t.Logf("frozen at about %s, served: %t", requests[i], served)
					test(t, newFreezer(i, served), nth)
				})
			}
		}
	}
}

// founder returns a host that has made a journal with one input, and closed it.
func founder(t *testing.T, ack daybook.Ack) *host {
	h := newHost(t, "old", ack, fixture.NewBucket())
	must.Succeed(t, h.live(submit(1, 10)))
	return h
}

// lostItsPlace reports whether a writer was stopped, or was refused while it started.
func lostItsPlace(err error) bool {
	return errors.Is(err, daybook.ErrReplaced) || errors.Is(err, daybook.ErrBehindBucket)
}

func TestSimFrozenWriterHarmsNothingOnceReplaced(t *testing.T) {
	inBothModes(t, func(t *testing.T, ack daybook.Ack) {
		t.Run("short life", func(t *testing.T) { replaceFrozenWriter(t, ack, shortLife, orAll(10)) })
		t.Run("whole life", func(t *testing.T) { replaceFrozenWriter(t, ack, wholeLife, sweep.Size(1, 6)) })
	})
}

// replaceFrozenWriter gives both writers the same life.
func replaceFrozenWriter(t *testing.T, ack daybook.Ack, life []step, limit int) {
	var requests []request
	simulated(t, func(t *testing.T) { requests = founder(t, ack).requestsOf(life...) })
	freezeAtEach(t, requests, limit, func(t *testing.T, f *freezer, nth int) {
		old := founder(t, ack)
		wantSeen := follow(t, old.bucket, direct)
		old.network = f.network
		var opened atomic.Bool
		finish := f.run(func() error { return old.live(append([]step{raise(&opened)}, life...)...) })
		defer finish() //nolint:errcheck // only for a test that has failed
		frozenAt, hadOpened := time.Now(), opened.Load()

		successor := newHost(t, "new", ack, old.bucket)
		j, err := successor.open()
		must.Succeed(t, err)
		replacedAt := time.Now()
		must.Succeed(t, successor.do(j, life...))
		if nth%4 == 3 {
			time.Sleep(longFreeze)
		}

		// One that was frozen while it closed may have had nothing more to write.
		err = finish()
		if err != nil && !errors.Is(err, daybook.ErrReplaced) && (hadOpened || !lostItsPlace(err)) {
			t.Fatalf("the old writer has ended with %v", err)
		}
		for _, p := range old.promises() {
			if ack == daybook.AckBucket && p.sent.After(replacedAt) {
				t.Fatalf("the old writer has answered input %d after it was replaced", p.seq)
			}
		}
		time.Sleep(maxLag) // work that outlasted the close keeps the folder locked until it has ended
		must.Fail(t, old.live(submit(1, 10)), daybook.ErrBehindBucket)

		must.Succeed(t, errors.Join(successor.do(j, submit(2, 10)), j.Close()))
		wantSeen(wantInBucket(t, old.bucket, slices.Concat(old.promises().withoutDisk(ack, frozenAt), successor.promises())))
	})
}

func TestSimFrozenResumeStillStopsTheWriter(t *testing.T) {
	inBothModes(t, func(t *testing.T, ack daybook.Ack) {
		var requests []request
		simulated(t, func(t *testing.T) { requests = newHost(t, "new", ack, founder(t, ack).bucket).requestsOf() })
		freezeAtEach(t, requests, orAll(12), func(t *testing.T, f *freezer, _ int) {
			old := founder(t, ack)
			running := must.Get(old.open())
			successor := newHost(t, "new", ack, old.bucket)
			successor.network = f.network
			finish := f.run(func() error { return successor.live(submit(2, 10)) })
			defer finish() //nolint:errcheck // only for a test that has failed

			began := time.Now()
			err := old.do(running, shortLife...)
			if err == nil {
				must.Succeed(t, old.do(running, pause, pause))
				began = time.Now()
			}
			must.Succeed(t, finish())
			want := slices.Concat(old.promises().withoutDisk(ack, began), successor.promises())
			must.Fail(t, errors.Join(err, old.do(running, submit(1, 10), pause), running.Close()), daybook.ErrReplaced)
			wantInBucket(t, old.bucket, want)
		})
	})
}

// The slot that a copy of the folder means to claim is written and deleted while the copy is frozen.
// Its claim then succeeds, and must count for nothing.
func TestSimClaimOfADeletedSlotGivesNoRightToWrite(t *testing.T) {
	inBothModes(t, func(t *testing.T, ack daybook.Ack) {
		simulated(t, func(t *testing.T) {
			old := founder(t, ack)
			twin, f := newHost(t, "twin", ack, old.bucket), newFreezer(0, false)
			twin.disk = old.disk.Clone(0)
			running := must.Get(old.open())
			var claimed string
			twin.network = func(r request, body []byte, deliver func([]byte) error) error {
				if !r.writes() {
					return deliver(body)
				}
				claimed = r.key
				return f.network(r, body, deliver)
			}
			finish := f.run(func() error { return twin.live(submit(1, 10), pause) })
			defer finish() //nolint:errcheck // only for a test that has failed
			must.Succeed(t, old.do(running, shortLife...))
			must.Equal(t, "the objects in the slot to be claimed", len(old.bucket.Keys(claimed)), 0)

			must.Fail(t, finish(), daybook.ErrBehindBucket)
			must.Equal(t, "the inputs that the copy has answered", len(twin.promises()), 0)
			must.Succeed(t, errors.Join(old.do(running, submit(1, 10)), running.Close()))
			wantInBucket(t, old.bucket, old.promises())
		})
	})
}

// keepBusy submits inputs one after the other, until the journal stops or the time is up.
func keepBusy(d time.Duration) step {
	return func(h *host, j *daybook.Journal) error {
		for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(latency / 10) {
			if err := h.do(j, submit(1, 0)); err != nil {
				return err
			}
		}
		return nil
	}
}

func TestSimResumeGetsAheadOfABusyWriter(t *testing.T) {
	for i := range sweep.Size(4, 30) {
		simulate(t, fmt.Sprint(i), func(t *testing.T) {
			old := founder(t, daybook.AckBucket)
			wantSeen := follow(t, old.bucket, direct)
			running, ended := must.Get(old.open()), make(chan error, 1)
			go func() { ended <- old.do(running, keepBusy(10*time.Second)) }()
			time.Sleep(time.Duration(i) * 3 * latency)

			successor := newHost(t, fmt.Sprint("new", i), daybook.AckBucket, old.bucket)
			must.Succeed(t, successor.live(submit(2, 10)))
			must.Fail(t, <-ended, daybook.ErrReplaced)
			wantSeen(wantInBucket(t, old.bucket, slices.Concat(old.promises(), successor.promises())))
		})
	}
}

func TestSimTwoResumesLeaveOneWriter(t *testing.T) {
	inBothModes(t, func(t *testing.T, ack daybook.Ack) {
		for i := range sweep.Size(8, 60) {
			simulate(t, fmt.Sprint(i), func(t *testing.T) {
				old := founder(t, ack)
				wantSeen := follow(t, old.bucket, direct)
				rivals := [2]*host{newHost(t, fmt.Sprint("a", i), ack, old.bucket), newHost(t, fmt.Sprint("b", i), ack, old.bucket)}
				var errs [2]error
				var racing sync.WaitGroup
				for n, h := range rivals {
					racing.Go(func() {
						time.Sleep(time.Duration(n*(i*7%40)) * latency)
						errs[n] = h.live(submit(1, 10), pause, submit(1, 10), pause, pause, submit(1, 10))
					})
				}
				racing.Wait()

				want := old.promises()
				for n, h := range rivals {
					if errs[n] != nil && !lostItsPlace(errs[n]) {
						t.Fatalf("%s has ended with %v", h.name, errs[n])
					}
					if errs[n] == nil || ack == daybook.AckBucket {
						want = slices.Concat(want, h.promises())
					}
				}
				if (errs[0] == nil) == (errs[1] == nil) {
					t.Fatalf("the two have ended with %q and %q, and just one should have gone on", errs[0], errs[1])
				}
				wantSeen(wantInBucket(t, old.bucket, want))
			})
		}
	})
}

func TestSimFrozenFollowerMissesNothing(t *testing.T) {
	inBothModes(t, func(t *testing.T, ack daybook.Ack) {
		// Opening takes fewer requests than this, so the later ones are those of following.
		for nth := 12; nth < 40; nth += sweep.Size(14, 1) {
			simulate(t, fmt.Sprint(nth), func(t *testing.T) {
				old, f := founder(t, ack), newFreezer(nth, nth%2 == 0)
				wantSeen := follow(t, old.bucket, f.network)
				defer f.thaw()
				must.Succeed(t, old.live(wholeLife...))
				successor := newHost(t, "new", ack, old.bucket)
				must.Succeed(t, successor.live(shortLife...))
				f.thaw()
				wantSeen(wantInBucket(t, old.bucket, slices.Concat(old.promises(), successor.promises())))
			})
		}
	})
}
