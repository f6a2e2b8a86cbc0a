package commit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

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
	// toLead takes each new group to the commit goroutine, so that its first caller can stop
	// waiting. It never holds more than the open group.
	toLead chan *Group

	// turn is held by whoever uses the machine, and guards the three fields below it.
	turn    turn
	applier *machine.Applier
	// records holds the inputs of the call that is being applied.
	records []byte
	// stamp is the latest time that an input has been stamped with.
	stamp int64

	// mu guards the fields below it. No user's code and no I/O runs under it.
	mu      sync.Mutex
	durable snapshot.Point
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
	At      snapshot.Point
	// Stamp is the earliest time that the next input may be stamped with.
	Stamp int64
}

// NewSequencer goes on from a state up to which the store is durable. maxRecord bounds each event.
func NewSequencer(store Store, from State, maxRecord int, watcher Watcher) *Sequencer {
	s := &Sequencer{
		store: store, watcher: watcher, turn: newTurn(), ended: make(chan struct{}),
		applier: machine.NewApplier(from.Machine, from.At, maxRecord), stamp: from.Stamp, durable: from.At,
	}
	s.queue, s.toLead = NewQueue(s.commit), make(chan *Group, 1)
	go s.commitLoop()
	return s
}

// commitLoop is the commit goroutine. It ends when inputs are refused and the last group is done.
func (s *Sequencer) commitLoop() {
	for g := range s.toLead {
		s.queue.Lead(g)
	}
	s.store.End(s.Err())
	close(s.ended)
}

// A Batch is some inputs that are to get consecutive seqs.
type Batch struct {
	Len int
	// At returns an input's data, and its time, which is zero if it is to be stamped.
	At func(i int) (time.Time, []byte)
}

// A Position is the seqs of the last input and the last event at some place in history.
type Position struct{ Input, Event uint64 }

// A Ticket stands for a batch that has been applied, and is on its way to the store.
type Ticket struct {
	Group         *Group
	Before, After Position
}

// Submit applies a batch. If see is set, it is shown the batch's records, which are valid
// only until it returns.
func (s *Sequencer) Submit(ctx context.Context, batch Batch, see func(inputs, events []byte)) (Ticket, error) {
	if err := s.turn.take(ctx); err != nil {
		return Ticket{}, cmp.Or(s.Err(), err)
	}
	defer s.turn.end()
	if err := s.enter(ctx); err != nil {
		return Ticket{}, err
	}
	defer s.leave()
	now := time.Now()
	s.stamp = max(s.stamp, now.UnixNano()) // the clock can be set back, and stamps cannot
	a := s.applier
	before := Position{a.Input, a.Event}
	if err := s.apply(batch); err != nil {
		return Ticket{}, err
	}
	if see != nil {
		see(s.records, a.Events)
	}
	size := len(s.records) + len(a.Events)
	g, leads, _ := s.queue.Join(func(g *Group) error {
		if len(g.Inputs) == 0 {
			g.Began = now
		}
		g.Inputs, s.records = move(g.Inputs, s.records)
		g.Events, a.Events = move(g.Events, a.Events)
		return nil
	})
	if leads {
		s.toLead <- g
	}
	s.watcher.Applied(a.Input, size)
	return Ticket{Group: g, Before: before, After: Position{a.Input, a.Event}}, nil
}

// move adds from to the end of to, and returns an empty buffer in from's place.
func move(to, from []byte) (_, empty []byte) {
	if len(to) == 0 {
		return from, to
	}
	return append(to, from...), reusable(from)
}

// enter waits until the queue has room. It still has when the caller joins, since only the
// holder of the turn does that.
func (s *Sequencer) enter(ctx context.Context) error {
	if empty, _ := s.queue.AwaitRoom(ctx); empty && s.Err() == nil && ctx.Err() == nil {
		if err := s.watcher.Admit(); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	err := cmp.Or(s.refusal, ctx.Err())
	s.submitting = err == nil
	return err
}

// leave does what a refusal that came after enter had to leave undone.
func (s *Sequencer) leave() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.submitting = false
	if s.refusal != nil {
		close(s.toLead)
	}
}

// apply runs the machine. The queue gets the records only once all are applied, so an input
// that breaks the machine is never logged and cannot block the next start.
func (s *Sequencer) apply(batch Batch) (err error) {
	// A machine that calls runtime.Goexit never returns, which only deferred code can tell.
	err = machine.ErrGoexit
	defer func() {
		if err != nil {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.stop(fmt.Errorf("input %d was not logged, because %w", s.applier.Input, err))
			err = s.broken
		}
	}()
	for i := range batch.Len {
		nanos := s.stamp
		given, data := batch.At(i)
		if !given.IsZero() {
			nanos = given.UnixNano()
		}
		s.records = record.AppendInput(s.records, nanos, data)
		if err := s.applier.Apply(nanos, data); err != nil {
			return err
		}
	}
	return nil
}

func (s *Sequencer) commit(g *Group) error {
	var receipt Receipt
	err := s.use(func() (err error) {
		receipt, err = s.store.Commit(g.Inputs, g.Events)
		return err
	})
	if err != nil {
		return err
	}
	s.mu.Lock()
	before := s.durable
	s.durable = receipt.End
	s.mu.Unlock()
	s.watcher.Committed(Stats{
		Inputs: int(receipt.End.Input - before.Input), Events: int(receipt.End.Event - before.Event),
		Duration: time.Since(g.Began), Fsync: receipt.Fsync,
	})
	return nil
}

// View calls see when every applied input is durable, and keeps it so until see returns. It
// also works after Drain, for the shutdown snapshot.
func (s *Sequencer) View(ctx context.Context, see func(State)) error {
	end, err := s.turn.share(ctx, s.queue.Flush)
	if err != nil {
		return err
	}
	defer end()
	s.mu.Lock()
	at, err := s.durable, cmp.Or(s.broken, ctx.Err())
	s.mu.Unlock()
	if err == nil {
		see(State{Machine: s.applier.Machine, At: at, Stamp: s.stamp})
	}
	return err
}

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
