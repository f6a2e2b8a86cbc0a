package failover

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
)

var errCut = errors.New("connection reset")

// A mishap is what goes wrong with one request. later runs a function after a delay.
type mishap struct {
	name string
	// kinds are the requests that it can befall.
	kinds []string
	// lies says that the bucket does not keep what it has acknowledged, which AckBucket relies on.
	lies bool
	do   func(body []byte, deliver func([]byte) error, later func(time.Duration, func())) error
}

var (
	uploads = []string{"put", "put-new"}
	writes  = []string{"put", "put-new", "delete"}
)

func arrivesAfter(d time.Duration) func([]byte, func([]byte) error, func(time.Duration, func())) error {
	return func(body []byte, deliver func([]byte) error, later func(time.Duration, func())) error {
		later(d, func() { deliver(body) }) //nolint:errcheck // nobody waits for the reply
		return errCut
	}
}

func servedWithReply(reply error) func([]byte, func([]byte) error, func(time.Duration, func())) error {
	return func(body []byte, deliver func([]byte) error, _ func(time.Duration, func())) error {
		deliver(body) //nolint:errcheck // the true reply is lost
		return reply
	}
}

func unservedWithReply(reply error) func([]byte, func([]byte) error, func(time.Duration, func())) error {
	return func([]byte, func([]byte) error, func(time.Duration, func())) error { return reply }
}

var mishaps = []mishap{
	{name: "reply is lost", kinds: append([]string{"get", "list"}, writes...), do: servedWithReply(errCut)},
	{name: "arrives a little late", kinds: writes, do: arrivesAfter(3 * latency)},
	{name: "arrives very late", kinds: writes, do: arrivesAfter(5 * time.Second)},
	{name: "own write is said to exist", kinds: []string{"put-new"}, do: servedWithReply(daybook.ErrObjectExists)},
	{name: "empty slot is said to exist", kinds: []string{"put-new"}, do: unservedWithReply(daybook.ErrObjectExists)},
	{name: "acknowledged and dropped", kinds: writes, lies: true, do: unservedWithReply(nil)},
	{name: "acknowledged and truncated", kinds: uploads, lies: true, do: func(body []byte, deliver func([]byte) error, _ func(time.Duration, func())) error {
		return deliver(body[:len(body)/2])
	}},
}

func (m mishap) befalls(r request) bool { return slices.Contains(m.kinds, r.kind) }

// at returns a network in which the mishap befalls the nth of its requests, from 0.
func (m mishap) at(nth int, late *sync.WaitGroup) network {
	var count atomic.Int64
	return func(r request, body []byte, deliver func([]byte) error) error {
		if !m.befalls(r) || count.Add(1)-1 != int64(nth) {
			return deliver(body)
		}
		return m.do(body, deliver, func(d time.Duration, do func()) {
			late.Go(func() { time.Sleep(d); do() })
		})
	}
}

// The life begins with a resume, so that its requests meet the mishaps too.
func TestSimRepliesAreLostLateOrWrong(t *testing.T) {
	inBothModes(t, func(t *testing.T, ack daybook.Ack) {
		var all []request
		simulated(t, func(t *testing.T) { all = newHost(t, "new", ack, founder(t, ack).bucket).requestsOf(shortLife...) })
		for _, m := range mishaps {
			if m.lies && ack == daybook.AckBucket {
				continue
			}
			requests := slices.DeleteFunc(slices.Clone(all), func(r request) bool { return !m.befalls(r) })
			// The first write is the claim, which is always tried.
			picked := slices.Compact(slices.Sorted(slices.Values(append(sample(requests, orAll(2)), 0))))
			t.Logf("%s: %d of %d requests are tried", m.name, len(picked), len(requests))
			for _, i := range picked {
				simulate(t, fmt.Sprint(m.name, "/", i), func(t *testing.T) {
					t.Log("at about", requests[i])
					survives(t, ack, m, i)
				})
			}
		}
	})
}

func survives(t *testing.T, ack daybook.Ack, m mishap, nth int) {
	old := founder(t, ack)
	wantSeen := follow(t, old.bucket, direct)
	var late sync.WaitGroup
	defer late.Wait()
	h := newHost(t, "new", ack, old.bucket)
	h.network = m.at(nth, &late)
	err := h.live(shortLife...)
	if errors.Is(err, daybook.ErrBucket) && len(h.promises()) == 0 { // a resume may fail, and is then started again
		err = h.live(shortLife...)
	}
	must.Succeed(t, err)
	late.Wait()

	// A close does not wait for a bucket that fails, so only answers from the bucket are sure to be there.
	want := old.promises()
	if ack == daybook.AckBucket {
		want = slices.Concat(want, h.promises().withoutDisk(ack, time.Time{}))
	}
	wantInBucket(t, h.bucket, want)
	wantSeen(h.wantRestart(slices.Concat(old.promises(), h.promises())))
}

// Requests go wrong all through a life that merges, and none of it may cost an input.
func TestSimManyRepliesAreLostLateOrWrong(t *testing.T) {
	alsoEncrypted(t, daybook.AckBucket, func(t *testing.T, ack daybook.Ack) {
		for i := range sweep.Size(1, 8) {
			simulate(t, fmt.Sprint(i), func(t *testing.T) {
				old := founder(t, ack)
				wantSeen := follow(t, old.bucket, direct)
				var late sync.WaitGroup
				defer late.Wait()
				var stormy atomic.Bool
				h := newHost(t, fmt.Sprint("new", i), ack, old.bucket)
				h.network = func(r request, body []byte, deliver func([]byte) error) error {
					h.mu.Lock()
					n := h.random.IntN(10 * len(mishaps))
					h.mu.Unlock()
					if !stormy.Load() || n >= len(mishaps) || mishaps[n].lies && ack == daybook.AckBucket {
						return deliver(body)
					}
					return mishaps[n].at(0, &late)(r, body, deliver)
				}
				j := must.Get(h.open())
				must.Succeed(t, h.do(j, shortLife...))
				stormy.Store(true)
				must.Succeed(t, h.do(j, trickle, trickle))
				stormy.Store(false)
				late.Wait()
				must.Succeed(t, j.Close())
				wantSeen(wantInBucket(t, h.bucket, slices.Concat(old.promises(), h.promises())))
			})
		}
	})
}

// A killed writer's last group may still be on its way when the writer is started again.
func TestSimWriterRestartsWhileItsLastWriteIsOnItsWay(t *testing.T) {
	for i := 0; i < 24; i += sweep.Size(3, 1) {
		simulate(t, fmt.Sprint(i), func(t *testing.T) {
			old := founder(t, daybook.AckBucket)
			restarted := newHost(t, "restarted", daybook.AckBucket, old.bucket)
			var armed atomic.Bool
			var arrive func()
			old.network = func(r request, body []byte, deliver func([]byte) error) error {
				if !armed.Load() {
					return deliver(body)
				}
				if arrive == nil && strings.Contains(r.key, "/tail/") {
					restarted.disk = old.disk.Clone(0)
					arrive = sync.OnceFunc(func() { deliver(body) }) //nolint:errcheck // its sender is dead
				}
				return errCut
			}
			j := must.Get(old.open())
			must.Succeed(t, old.do(j, submit(2, 10), pause))
			armed.Store(true)
			must.Get(j.Enqueue(t.Context(), []daybook.Input{{Data: []byte("1 in flight")}}))
			time.Sleep(maxLag)
			must.Fail(t, j.Close(), daybook.ErrBucket)

			var count atomic.Int64
			restarted.network = func(_ request, body []byte, deliver func([]byte) error) error {
				if count.Add(1) > int64(i) {
					arrive()
				}
				return deliver(body)
			}
			restarted.wantRestart(old.promises())
		})
	}
}

func TestSimBucketIgnoresConditions(t *testing.T) {
	careless := func() *fixture.Bucket {
		bucket := fixture.NewBucket()
		bucket.Inject(fixture.BucketFaults{IgnoresConditions: true})
		return bucket
	}
	simulate(t, "answering from it is refused", func(t *testing.T) {
		must.Fail(t, newHost(t, "old", daybook.AckBucket, careless()).live(), daybook.ErrInvalid, "conditional writes")
	})
	simulate(t, "a late write over a claim is no part of the history", func(t *testing.T) {
		old := newHost(t, "old", daybook.AckDisk, careless())
		must.Succeed(t, old.live(submit(1, 10)))
		// The first request after the pause is the look at the slot, and the second is the write.
		f, want := newFreezer(1, false), old.promises()
		var armed atomic.Bool
		old.network = func(r request, body []byte, deliver func([]byte) error) error {
			if armed.Load() {
				return f.network(r, body, deliver)
			}
			return deliver(body)
		}
		finish := f.run(func() error { return old.live(pause, raise(&armed), submit(1, 10), pause, submit(1, 10), pause) })
		successor := newHost(t, "new", daybook.AckDisk, old.bucket)
		err := successor.live(submit(2, 10))
		must.Fail(t, finish(), daybook.ErrReplaced)
		must.Succeed(t, err)
		wantInBucket(t, old.bucket, slices.Concat(want, successor.promises()))
	})
	simulate(t, "a writer still finds that it has been replaced", func(t *testing.T) {
		old := newHost(t, "old", daybook.AckDisk, careless())
		j := must.Get(old.open())
		must.Succeed(t, errors.Join(old.do(j, shortLife...), old.do(j, pause)))
		wantSeen, want := follow(t, old.bucket, direct), old.promises()
		successor := newHost(t, "new", daybook.AckDisk, old.bucket)
		must.Succeed(t, successor.live(wholeLife...))
		must.Fail(t, errors.Join(old.do(j, submit(1, 10), pause), j.Close()), daybook.ErrReplaced)
		wantSeen(wantInBucket(t, old.bucket, slices.Concat(want, successor.promises())))
	})
}
