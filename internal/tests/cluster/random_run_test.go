package cluster

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/cluster"
	"github.com/daybook/daybook/internal/peer/simnet"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/sweep"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

var soak = flag.Duration("sim.soak", 0, "try new seeds for this long")

func TestSimRandomFaultsInAClusterBreakNoPromise(t *testing.T) {
	first, count := uint64(1), sweep.Size[uint64](1, 16)
	switch {
	case sweep.Seed() != 0:
		first, count = sweep.Seed(), 1
	case *soak > 0:
		first, count = rand.Uint64N(1<<40), 1<<40
	}
	// On one core, goroutines that wake at the same instant mostly run in the same order.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	total, began := &counts{}, time.Now()
	for seed := first; seed < first+count && !t.Failed() && (*soak == 0 || time.Since(began) < *soak); seed++ {
		// A panic or a deadlock ends the test binary, so the seed is in the name too.
		t.Run(fmt.Sprint("seed=", seed), func(sub *testing.T) {
			again := fmt.Sprintf("to see it again: DAYBOOK_TEST_SEED=%d go test -run %s -count 50 -failfast ./internal/tests/cluster", seed, t.Name())
			defer func() {
				if sub.Failed() {
					sub.Log(again)
				}
			}()
			inSeededWorld(sub, seed, []int{3, 3, 3, 5}[seed%4], func(w *world) {
				if err := newRandomRun(w, total).run(); err != nil {
					w.Error(err)
				}
			})
		})
		total.add("seeds", 1)
	}
	if *soak > 0 {
		fmt.Printf("%d seeds of the cluster's simulation in %v\n", total.of["seeds"], time.Since(began).Round(time.Second))
	}
	t.Log(total.of)
}

type counts struct {
	mu sync.Mutex
	of map[string]int
}

func (c *counts) add(what string, n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.of == nil {
		c.of = map[string]int{}
	}
	c.of[what] += n
}

// A randomRun is one seeded run. Clients use every node while faults come and go, and a supervisor
// restarts whatever has stopped.
type randomRun struct {
	*world
	random *rand.Rand
	counts *counts
	// Each run has only some kinds of fault, so that no kind always hides another.
	passing, lasting []fault
	weather          simnet.Weather
	// turns has a token for each passing fault that may begin.
	turns chan struct{}

	mu sync.Mutex
	// excuses has the texts of the errors that the faults so far explain.
	excuses []string
	wrong   error
}

const (
	stormLasts = 20 * time.Second
	// overlap is how many passing faults there can be at a time.
	overlap = 2
)

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

func millis(random *rand.Rand, from ...time.Duration) time.Duration {
	return pick(random, from...) * time.Millisecond
}

func newRandomRun(w *world, counts *counts) *randomRun {
	random := rand.New(rand.NewPCG(w.seed, 0))
	s := &randomRun{world: w, random: random, counts: counts, turns: make(chan struct{}, overlap)}
	w.opts.SnapshotEvery, w.opts.KeepSnapshots = pick[int64](random, 30, 100, 400), 1+random.IntN(3)
	w.trimAt, w.syncTakes = pick[int64](random, 2<<10, 8<<10, 64<<10), millis(random, 1, 1, 5, 20)
	if w.seed%3 == 0 {
		w.useBucket()
		w.opts.Remote.KeepLocal = new(pick[int64](random, 0, 1<<30))
	}
	s.weather = simnet.Weather{Delay: millis(random, 0, 1, 10)}
	if odds := pick(random, 0, 0.001, 0.01); odds > 0 {
		s.weather.Drop, s.weather.Repeat, s.weather.Late, s.weather.Reset = odds, 3*odds, odds, odds/10
	}
	for len(s.passing) == 0 {
		s.passing, s.lasting = someOf(random, passingFaults), someOf(random, lastingFaults)
	}
	s.excuse(simfs.ErrKilled.Error()) // a read can outlast its node's process
	w.ended = func(h *host, err error) {
		switch {
		case errors.Is(err, cluster.ErrRemoved) && s.excused(h.name+" is removed"):
		case fixture.IsDamage(err) && strings.Contains(err.Error(), "could not be rebuilt") && s.excused(damageDone):
			// A deposed leader replays its own folder. Its next start fills that from a peer.
		case err != nil && strings.Contains(err.Error(), "while it was in use") && s.excused(damageDone):
			// A writer stops if the end of its own file changes.
		default:
			s.judge("the end of "+h.name, err, context.Canceled)
		}
	}
	return s
}

func someOf(random *rand.Rand, all []fault) (some []fault) {
	for _, f := range all {
		if random.IntN(2) == 0 {
			some = append(some, f)
		}
	}
	return some
}

func (s *randomRun) run() error {
	s.logf("%+v, trim at %d, syncs take %v, bucket %v", s.weather, s.trimAt, s.syncTakes, s.bucket != nil)
	s.network.SetWeather(s.weather)
	supervisor, clients, faults := s.newCrew(), s.newCrew(), s.newCrew()
	defer supervisor.stop()
	supervisor.repeat(300*time.Millisecond, func(context.Context, *rand.Rand) { start(s.all()...) })
	if s.seed%7 > 0 { // in the other runs, faults strike while it forms
		s.leaderAmong(s.all()...)
	}
	for range 4 {
		clients.repeat(100*time.Millisecond, s.writer)
	}
	for range 3 {
		clients.repeat(150*time.Millisecond, s.reader)
	}
	for range 2 {
		clients.repeat(500*time.Millisecond, s.cursorMover)
	}
	clients.repeat(time.Second, s.follower)
	for range overlap {
		faults.repeat(3*time.Second, s.passingFault)
	}
	if len(s.lasting) > 0 {
		faults.repeat(2*time.Second, s.lastingFault)
	}
	time.Sleep(stormLasts)
	faults.stop()
	s.network.SetWeather(simnet.Weather{})
	s.logf("the faults are over")
	clients.stop()

	// Damage in a log's last segment is repaired once that is sealed.
	for range 8 {
		r := s.newRequest(10, true, 0)
		if err := persist(s.Context(), func() error { return s.submit(pick(s.random, s.all()...), r) }); err != nil {
			return errors.Join(s.failure(), fmt.Errorf("the cluster takes no inputs: %w", err))
		}
	}
	err := s.audit()
	s.counts.add("events", len(s.history.events))
	s.counts.add("elections", strings.Count(s.log.String(), "has a leader")/len(s.all()))
	return errors.Join(s.failure(), err)
}

// A crew is goroutines that each do one thing over and over, with a seed of their own.
type crew struct {
	ctx    context.Context
	cancel context.CancelFunc
	random *rand.Rand
	wg     sync.WaitGroup
}

func (s *randomRun) newCrew() *crew {
	c := &crew{random: s.random}
	c.ctx, c.cancel = context.WithCancel(s.Context())
	return c
}

func (c *crew) repeat(maxPause time.Duration, do func(context.Context, *rand.Rand)) {
	random := rand.New(rand.NewPCG(c.random.Uint64(), 0))
	c.wg.Go(func() {
		for pause(c.ctx, random, maxPause) {
			do(c.ctx, random)
		}
	})
}

func (c *crew) stop() {
	c.cancel()
	c.wg.Wait()
}

// pause lets up to limit pass, and reports whether ctx is live.
func pause(ctx context.Context, random *rand.Rand, limit time.Duration) bool {
	select {
	case <-time.After(1 + time.Duration(random.Int64N(int64(limit)))):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

func (s *randomRun) excuse(text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.excuses = append(s.excuses, text)
}

func (s *randomRun) excused(text string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, excuse := range s.excuses {
		if strings.Contains(text, excuse) {
			return true
		}
	}
	return false
}

// judge fails the run unless err is one of those expected, or is explained by a fault.
func (s *randomRun) judge(what string, err error, expected ...error) {
	if err == nil || s.excused(err.Error()) {
		return
	}
	for _, kind := range expected {
		if errors.Is(err, kind) {
			return
		}
	}
	s.logf("WRONG: %s: %v", what, err)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.wrong == nil {
		s.wrong = fmt.Errorf("at %v, %s: %w", time.Since(s.began), what, err)
	}
}

func (s *randomRun) failure() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.wrong
}

// judgeCall is for a client. The run has judged why a node has stopped.
func (s *randomRun) judgeCall(what string, err error) {
	switch {
	case err == nil:
		s.counts.add(what+"s", 1)
	case errors.Is(err, daybook.ErrUnknownOutcome):
		s.counts.add("unknown outcomes", 1)
	case fixture.IsDamage(err) && what == "read" && s.excused(damageDone):
	case fixture.IsDamage(err) && strings.Contains(err.Error(), "still fetching its older history"): // and no peer is up
	default:
		s.judge("a "+what, err, errDown, daybook.ErrNoMajority, daybook.ErrClosed, daybook.ErrStopped, daybook.ErrLowDisk, context.DeadlineExceeded, syscall.EIO)
	}
}

func (s *randomRun) writer(ctx context.Context, random *rand.Rand) {
	r := s.newRequest(pick(random, 1, 1, 2, 8), random.IntN(2) == 0, millis(random, 0, 0, 0, 0, 3, 200, 2500))
	r.timeout = millis(random, 0, 0, 0, 1, 10, 500)
	send := func(to *host) error {
		err := s.submit(to, r)
		s.judgeCall("submit", err)
		return err
	}
	var rival sync.WaitGroup
	defer rival.Wait()
	if to := pick(random, s.all()...); r.Key != "" && random.IntN(5) == 0 {
		rival.Go(func() { _ = send(to) })
	}
	err := send(pick(random, s.all()...))
	for tries := 0; tries < 10 && r.Key != "" && (err != nil || random.IntN(5) == 0) && pause(ctx, random, 300*time.Millisecond); tries++ {
		err = send(pick(random, s.all()...))
	}
}

func (s *randomRun) reader(_ context.Context, random *rand.Rand) {
	if from := pick(random, s.all()...); random.IntN(3) > 0 {
		s.judgeCall("view", s.view(from))
	} else {
		s.judgeCall("read", s.readEvents(from, pick[uint64](random, 0, 0, 3, 10, 300)))
	}
}

// follower streams one node's events for a while, none of which may ever be taken back.
func (s *randomRun) follower(_ context.Context, random *rand.Rand) {
	s.judgeCall("read", pick(random, s.all()...).ask(func(ctx context.Context, n *cluster.Node) error {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		for e, err := range n.Reader().FollowEvents(ctx, n.Durable().Event+1) {
			if err != nil {
				return err
			}
			s.history.at(func(int64) { s.history.saw(e) })
		}
		return nil
	}))
}

func (s *randomRun) cursorMover(_ context.Context, random *rand.Rand) {
	name := pick(random, "one", "one", "two")
	old, err := s.readCursor(pick(random, s.all()...), name)
	if err == nil {
		err = s.moveCursor(pick(random, s.all()...), name, old)
	}
	s.judgeCall("cursor move", err)
}
