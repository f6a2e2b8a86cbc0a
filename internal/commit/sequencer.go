package commit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/daybook/daybook/internal/idempotency"
	"github.com/daybook/daybook/internal/machine"
	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/snapshot"
)

// The reasons for which a [Sequencer] takes no more inputs.
var (
	ErrStopped = errors.New("the journal has stopped")
	ErrClosed  = errors.New("the journal is closed")
)

// A Store makes groups durable, and decides when readers may see them. [Disk] does so on one
// disk. After any error a store must not be used again, except to abandon it.
type Store interface {
	// Commit returns once a group's inputs are durable, and readers may see them.
	Commit(inputs, events []byte) (Receipt, error)
	// Check makes sure that the store is still fit to commit. It may run beside Commit.
	Check() error
	// Secure is Check, and also makes the committed events durable, as a snapshot needs. It may
	// run beside Commit too.
	Secure() error
	// End tells the readers that wait for more why there will be none.
	End(reason error)
	Close() error
	Abandon()
}

// A Receipt says what a commit has achieved.
type Receipt struct {
	End snapshot.Point
	// Fsync is how long the store waited for durability.
	Fsync time.Duration
}

// Stats describes one commit. Package daybook documents its fields.
type Stats struct {
	Inputs, Events  int
	Duration, Fsync time.Duration
}

// A Watcher is told of a sequencer's work. No lock is held that [Sequencer.Err] or
// [Sequencer.Durable] needs.
type Watcher interface {
	// Admit may refuse the input that would begin a group.
	Admit() error
	// Applied is given the seq of a call's last input, and the size of the call's records.
	Applied(input uint64, bytes int)
	Committed(Stats)
}

// A Sequencer puts inputs in one order. Each caller applies its own inputs in its turn, and
// leaves their records in the queue. So the machine runs while the disk does.
//
// The machine is therefore ahead of the disk. To keep that from showing, nothing leaves the
// sequencer before it is durable, and a view of the machine waits until all is.
type Sequencer struct {
	store   Store
	queue   *Queue
	watcher Watcher
	opts    Options
	// toLead takes each new group to the commit goroutine, so that its first caller can stop
	// waiting. It never holds more than the open group.
	toLead chan *Group

	// turn is held by whoever uses the machine, and guards the fields below it.
	turn   turn
	feeder *machine.Feeder
	keys   *idempotency.Window
	// stamp is the latest time that an input has been stamped with, and lastLogged the time of the
	// last input in the queue.
	stamp, lastLogged int64
	// ownTime says that the last call's last input brought its own time.
	ownTime bool
	// drifts counts for [Sequencer.checkDrift].
	drifts int
	// failedCaller is set while the machine must be rebuilt, to who caused that.
	failedCaller *string

	// clock is the goroutine that fires timers. It wakes at wakeAt, and is told when that gets earlier.
	clock      sync.WaitGroup
	wakeAt     atomic.Int64
	timerMoved chan struct{}

	// stale says that the machine has applied a group which may never be committed.
	stale atomic.Bool

	quarantine quarantine
	saving     sync.Mutex
	counts     counts

	// mu guards the fields below it. No user's code and no I/O runs under it.
	mu      sync.Mutex
	durable snapshot.Point
	// lastDurable is the time of the input at that point.
	lastDurable int64
	// submitting says that a caller has been let in, and may yet add a group.
	submitting bool
	// refusal is why no more inputs are taken. broken is set too if the machine's state
	// cannot be trusted, and storeErr too if the store cannot.
	refusal, broken, storeErr error

	// ended is closed once inputs are refused and every one before that has its answer.
	ended chan struct{}
}

// A State is a machine, and the place in history that it has reached.
type State struct {
	Machine machine.Machine
	Keys    *idempotency.Window
	At      snapshot.Point
	// Stamp is the earliest time that the next input may be stamped with, and Last that of the last
	// input, before which no timer fires.
	Stamp, Last int64
}

// Options are the settings of a [Sequencer].
type Options struct {
	// MaxRecord bounds each event and each timer's input.
	MaxRecord int
	// SurvivePanics rebuilds a machine that has failed on an input. Without it the sequencer stops.
	SurvivePanics bool
	Rescue        Rescuer
	Explain       Explainer
	Pacer         *Pacer
	// Leads reports whether inputs may be ordered here now. If it is nil, they always may.
	Leads func() bool
	// Refusal goes with Leads, and says why the other nodes cannot take inputs now.
	Refusal func() error
}

// NewSequencer goes on from a state up to which the store is durable.
func NewSequencer(store Store, from State, watcher Watcher, opts Options) (*Sequencer, error) {
	feeder, err := machine.NewFeeder(machine.NewApplier(from.Machine, from.At, opts.MaxRecord), from.Last)
	if err != nil {
		return nil, fmt.Errorf("ask for the first timer: %w", err)
	}
	s := &Sequencer{
		store: store, watcher: watcher, opts: opts, turn: newTurn(), ended: make(chan struct{}), timerMoved: make(chan struct{}, 1),
		feeder: feeder, keys: from.Keys, stamp: from.Stamp, lastLogged: from.Last, durable: from.At, lastDurable: from.Last,
	}
	s.wakeAt.Store(feeder.Next)
	s.counts.nextTimer.Store(feeder.Next)
	s.counts.keys.Store(int64(s.keys.Len()))
	s.queue, s.toLead = NewQueue(s.commit), make(chan *Group, 1)
	go s.commitLoop()
	return s, nil
}

type counts struct {
	keys, nextTimer atomic.Int64
	timers, panics  atomic.Uint64
	rebuilding      atomic.Bool
}

// Activity says what a sequencer holds and has done. Package daybook documents its fields.
type Activity struct {
	Keys                int
	NextTimer           time.Time
	TimersFired, Panics uint64
	Rebuilding          bool
}

// Activity does not wait for the turn.
func (s *Sequencer) Activity() Activity {
	c := &s.counts
	a := Activity{Keys: int(c.keys.Load()), TimersFired: c.timers.Load(), Panics: c.panics.Load(), Rebuilding: c.rebuilding.Load()}
	if next := c.nextTimer.Load(); next != machine.Never {
		a.NextTimer = record.Time(next)
	}
	return a
}

// commitLoop is the commit goroutine. It ends when inputs are refused and the last group is done.
func (s *Sequencer) commitLoop() {
	for g := range s.toLead {
		s.queue.Lead(g)
	}
	s.store.End(s.Err())
	close(s.ended)
}

func (s *Sequencer) commit(g *Group) error {
	for _, m := range g.marks {
		m.resolve(s.Durable(), g)
	}
	var receipt Receipt
	err := s.use(func() (err error) {
		receipt, err = s.store.Commit(g.Inputs, g.Events)
		return err
	})
	if err != nil {
		return err
	}
	g.end.at = receipt.End
	s.advance(receipt, g.last, g.Began)
	return nil
}

func (s *Sequencer) advance(receipt Receipt, last int64, began time.Time) {
	s.mu.Lock()
	before := s.durable
	s.durable, s.lastDurable = receipt.End, last
	s.mu.Unlock()
	s.watcher.Committed(Stats{
		Inputs: int(receipt.End.Input - before.Input), Events: int(receipt.End.Event - before.Event),
		Duration: time.Since(began), Fsync: receipt.Fsync,
	})
}

// View calls see when every applied input is durable, and keeps it so until see returns. It
// also works after Drain, for the shutdown snapshot.
func (s *Sequencer) View(ctx context.Context, see func(State)) error {
	end, err := s.turn.share(ctx, s.settle)
	if err != nil {
		return err
	}
	defer end()
	s.mu.Lock()
	at, err := s.durable, cmp.Or(s.broken, ctx.Err())
	s.mu.Unlock()
	if err == nil {
		see(State{Machine: s.feeder.Machine, Keys: s.keys, At: at, Stamp: s.stamp, Last: s.lastLogged})
	}
	return err
}

// Flush waits until the inputs that have been applied so far have their answers. It holds up nobody.
func (s *Sequencer) Flush(ctx context.Context) error { return s.queue.Flush(ctx) }

// Durable returns the end of what has been committed.
func (s *Sequencer) Durable() snapshot.Point {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.durable
}

// Check is [Store.Check], and stops the sequencer if that fails.
func (s *Sequencer) Check() error { return s.use(s.store.Check) }

// Secure is [Store.Secure], and stops the sequencer if that fails.
func (s *Sequencer) Secure() error { return s.use(s.store.Secure) }

// Fail stops the sequencer as a failure of its store does.
func (s *Sequencer) Fail(cause error) error { return s.use(func() error { return cause }) }

// use calls a method of the store, unless one has failed before. A failed fsync must never
// be retried: Linux may report success the second time for pages that it has given up on.
func (s *Sequencer) use(call func() error) error {
	s.mu.Lock()
	err := s.storeErr
	s.mu.Unlock()
	if err != nil {
		return err
	}
	if err = call(); err == nil {
		return nil
	} else if errors.Is(err, ErrNotLeader) {
		s.stale.Store(true)
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop(err)
	s.storeErr = cmp.Or(s.storeErr, fmt.Errorf("%w: %w", ErrStopped, err))
	return s.storeErr
}

// stop gives up on the machine's state, and keeps the first reason for that. The caller holds mu.
func (s *Sequencer) stop(cause error) {
	if s.broken == nil {
		s.broken = fmt.Errorf("%w: %w", ErrStopped, cause)
		s.refuse(s.broken)
	}
}

// refuse takes no more inputs, and ends the commit goroutine after those under way. The caller
// holds mu.
func (s *Sequencer) refuse(reason error) {
	if s.refusal == nil && !s.submitting {
		close(s.toLead)
	}
	s.refusal = reason
}

// Err returns why inputs are refused, or nil.
func (s *Sequencer) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.refusal
}

// Done is closed once inputs are refused, and every one before that has its answer.
func (s *Sequencer) Done() <-chan struct{} { return s.ended }

// Drain refuses further inputs and waits for those that are under way.
func (s *Sequencer) Drain() {
	s.mu.Lock()
	s.refuse(cmp.Or(s.refusal, ErrClosed))
	s.mu.Unlock()
	<-s.ended
	s.clock.Wait()
}

// Close follows Drain, and closes the store. It returns why the sequencer stopped, if it did.
func (s *Sequencer) Close() error {
	s.mu.Lock()
	broken, storeErr := s.broken, s.storeErr
	s.mu.Unlock()
	if storeErr != nil {
		s.store.Abandon()
		return storeErr
	}
	return errors.Join(broken, s.store.Close())
}
