// Package kafka publishes a journal's events to a Kafka topic, at least once and in
// order for each key.
//
//	p, err := kafka.New(ctx, j.Reader(), kafka.Options{Brokers: []string{"localhost:9092"}})
//	err = p.Run(ctx)
//
// A [Publisher] follows the event log from its cursor, and moves the cursor only over
// events that Kafka has all acknowledged. While Kafka is away the journal goes on, and
// the events wait in the event log, not in memory. While Kafka works but the publisher is
// far behind, inputs are slowed to its rate: see [daybook.Options.MaxBacklog].
//
// The cursor remembers which topic it is for. Any other topic gets all history: one of
// another name, one in another cluster, or one that was deleted and made again. To begin
// elsewhere, call [daybook.Reader.SetCursor] between [New] and [Publisher.Run].
//
// Each record has the headers "journal", "seq" in decimal, and "checksum" in hex, which
// are its event's [daybook.Checkpoint]. So "journal" names the journal that first wrote the
// event. A consumer that drops a record whose seq is not above the highest that it has seen
// for that journal and key, or partition, gets each event once, even across a fork.
package kafka

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/retry"
)

// Task is the publisher's name in a [daybook.Failure] and a [daybook.TaskRun].
const Task = "kafka"

// ErrUnpublishable means that Kafka refuses an event for what it is, or that
// [Options.Key] or [Options.Value] failed on it. The cursor stands just before it.
var ErrUnpublishable = errors.New("cannot be published")

// ErrDiverged means that the topic has events under the journal's id that the journal has
// not, because its folder was rolled back or copied. The publisher needs the right to read
// the topic to see that. Publish to a new topic, and let consumers start afresh.
var ErrDiverged = errors.New("the Kafka topic has another history than the journal")

// A timing is the publisher's pace, which tests quicken.
type timing struct {
	// checkpoint is how often the cursor is looked at and stored.
	checkpoint time.Duration
	// linger is the least time between rounds that are not full.
	linger time.Duration
	// retry gives the pauses after failed tries.
	retry retry.Policy
	// probe is how often an idle publisher checks that its topic is still there.
	probe time.Duration
	// try bounds one try, connecting included.
	try time.Duration
	// election is how long a partition may lack its leader before that is a failure.
	election time.Duration
	// remind is the least time between two log lines about failures.
	remind time.Duration
}

var defaultTiming = timing{
	checkpoint: time.Second, linger: 10 * time.Millisecond,
	retry: retry.Policy{First: 100 * time.Millisecond, Max: 3 * time.Second}, probe: 5 * time.Second,
	try: 30 * time.Second, election: 2 * time.Second, remind: time.Minute,
}

// A Publisher sends one journal's events to one topic. Its methods may be called from
// many goroutines.
type Publisher struct {
	reader  *daybook.Reader
	opts    Options
	client  []kgo.Opt
	timing  timing
	health  health
	started atomic.Bool
	// encoding keeps two calls of [Options.Key] or [Options.Value] from running at once.
	encoding sync.Mutex
}

// New returns a publisher of r's events, and creates its cursor at 0 if there is none,
// so that the event log is held from now on. A cursor that stands for a topic of another
// name moves to this topic's place. New does not need Kafka to be up.
func New(ctx context.Context, r *daybook.Reader, opts Options) (*Publisher, error) {
	opts = opts.withDefaults()
	client, err := opts.clientOptions()
	if err != nil {
		return nil, err
	}
	p := &Publisher{reader: r, opts: opts, client: client, timing: defaultTiming}
	p.health = health{logger: opts.Logger.With("topic", opts.Topic), observe: opts.Observer.Task, remind: p.timing.remind}
	// A damaged cursor holds the log too. Run reports it, and waits until it is set.
	if err := (&checkpoint{Publisher: p}).load(ctx); err != nil && !isDamage(err) {
		return nil, err
	}
	return p, nil
}

// Run publishes until ctx is done, or until the journal is closed and its last event is
// acknowledged. It then stores the cursor and returns nil. It does not wait for records
// in flight: the next run sends them again. Run may be called once.
//
// Whatever someone else can cure is tried again for ever, such as a broker that is down,
// a wrong password or a denied topic. Run gives up only with [ErrUnpublishable],
// [ErrDiverged], a [*daybook.DamageError] in the event log, a [*daybook.ForkError] if the
// journal loses events while it runs, or [daybook.ErrStopped].
//
// The cursor is stored once a second. If another process has set it meanwhile, Run goes
// on from there. If it was dropped, it comes back with the next acknowledgement.
func (p *Publisher) Run(ctx context.Context) error {
	if p.started.Swap(true) {
		return errors.New("a Kafka publisher runs only once")
	}
	ticker := time.NewTicker(p.timing.checkpoint)
	defer ticker.Stop()
	c := checkpoint{Publisher: p}
	var s *stream // nil until the cursor has been read
	for {
		var err error
		if s, err = p.step(ctx, &c, s); ctx.Err() == nil {
			p.health.report(storing, err)
		}
		select {
		case <-ticker.C:
			continue
		case <-s.done():
			if s.move != nil && ctx.Err() == nil {
				continue
			}
		case <-ctx.Done():
		}
		if err = s.stop(); s != nil {
			_, last := c.advance(context.WithoutCancel(ctx), s)
			// A node that has lost the lead leaves the cursor to its successor, who sends those events again.
			if !isAny(last, daybook.ErrNoMajority, daybook.ErrUnknownOutcome) {
				err = errors.Join(err, last)
			}
		}
		if err != nil {
			p.health.stop(err)
		}
		return err
	}
}

// step brings the cursor and the stream into agreement, and returns the stream that runs
// from now on. That is a new one if an operator has set the cursor or the topic has
// changed, and nil if the cursor is in the way.
func (p *Publisher) step(ctx context.Context, c *checkpoint, s *stream) (*stream, error) {
	if m := s.moved(); m != nil {
		_ = s.stop() // it has ended without an error
		overruled, err := c.store(ctx, m.to)
		if err != nil {
			return nil, err
		}
		if !overruled {
			if m.why != "" {
				p.health.logger.Warn(m.why)
			}
			if m.to.Seq != s.acked.Load() {
				p.health.logger.Info("publishing to Kafka", "from", m.to.Seq+1)
			}
			return p.startStream(ctx, m.to), nil
		}
	} else if s != nil {
		if overruled, err := c.advance(ctx, s); !overruled {
			return s, err
		}
		_ = s.stop() // if it had just given up, the new place may be the cure
	}
	if err := c.load(ctx); err != nil {
		return nil, err
	}
	p.health.logger.Info("publishing to Kafka", "from", c.state.Seq+1)
	return p.startStream(ctx, c.state), nil
}

// Failure returns what is keeping events from Kafka, or nil, in the form that
// [daybook.Status] lists.
func (p *Publisher) Failure() *daybook.Failure { return p.health.current() }

// Err returns the error that [Publisher.Run] gave up with, or nil.
func (p *Publisher) Err() error { return p.health.err() }

// A stream is the two goroutines that publish from one seq on: a follower, which fills
// a queue, and a sender, which empties it. A nil stream is one that has not begun.
type stream struct {
	// acked is the seq up to which every event is acknowledged.
	acked  atomic.Uint64
	cancel context.CancelFunc
	wg     sync.WaitGroup
	// ended is closed once the sender has set err or move.
	ended chan struct{}
	err   error
	move  *move
}

func (p *Publisher) startStream(ctx context.Context, from daybook.CursorState) *stream {
	s := &stream{ended: make(chan struct{})}
	s.acked.Store(from.Seq)
	ctx, s.cancel = context.WithCancel(ctx)
	q := newQueue()
	s.wg.Go(func() { q.close(p.follow(ctx, q, from.Seq)) })
	s.wg.Go(func() {
		defer close(s.ended)
		err := p.newSender(&s.acked, from.Note).run(ctx, q)
		if !errors.As(err, &s.move) && !errors.Is(err, daybook.ErrClosed) && !errors.Is(err, ctx.Err()) {
			s.err = err
		}
	})
	return s
}

func (s *stream) done() <-chan struct{} {
	if s == nil {
		return nil
	}
	return s.ended
}

// moved returns the move that the stream has ended with, if it has.
func (s *stream) moved() *move {
	select {
	case <-s.done():
		return s.move
	default:
		return nil
	}
}

// stop waits for the goroutines, and returns why they gave up, if they did.
func (s *stream) stop() error {
	if s == nil {
		return nil
	}
	s.cancel()
	s.wg.Wait()
	return s.err
}

func isDamage(err error) bool {
	_, damaged := errors.AsType[*daybook.DamageError](err)
	return damaged
}
