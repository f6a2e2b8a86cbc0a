package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/retry"
)

// A sender gets rounds into the topic, one after the other.
//
// Order rests on one rule: a partition is sent one batch at a time, and that batch
// begins with its first unacknowledged event. Kafka appends a batch whole or not at all.
// So whichever batches land, however late and however often, no event is in a partition
// before an earlier one. The client's own producer cannot promise that: when it fails a
// batch, it goes on with the records that it is handed next.
type sender struct {
	*Publisher
	// acked and note are the state that the cursor is to have.
	acked       *atomic.Uint64
	note        string
	partitioner kgo.TopicPartitioner
	pacer       *daybook.Pacer

	// conn is nil after a failure, so that the next try finds the cluster afresh.
	conn *connection
	// batchSize bounds a batch of several records. It halves when one is refused, which
	// finds the topic's own limit, or the one record that is to blame.
	batchSize int
	// checked holds the end that each partition had when it was found to be of this history.
	checked map[int]int64
	// info is read at each connection, since the journal may fork under a reader in another process.
	info daybook.Info
}

func (p *Publisher) newSender(acked *atomic.Uint64, note string) *sender {
	return &sender{
		Publisher: p, acked: acked, note: note, checked: map[int]int64{}, batchSize: roundSize, pacer: p.reader.Pacer(p.opts.Cursor),
		// This hashes keys as Kafka's Java client does.
		partitioner: kgo.StickyKeyPartitioner(nil).ForTopic(p.opts.Topic),
	}
}

// run sends what q gives, and returns why it ended. The first round is empty: it only
// connects, so that the topic is made and a fault shows before there is any event. An
// idle queue gives more empty rounds, which check that the topic is still there.
func (s *sender) run(ctx context.Context, q *queue) error {
	defer s.disconnect()
	defer s.pacer.Release()
	var r round
	for {
		began := time.Now()
		err := s.deliver(ctx, r.records)
		if err == nil && r.size < roundSize/2 {
			err = retry.Sleep(ctx, s.timing.linger-time.Since(began))
		}
		if err == nil {
			r, err = q.take(ctx, r, s.timing.probe)
		}
		if err != nil {
			return err
		}
	}
}

// deliver tries until every record is acknowledged, one never can be, the cursor has to
// move, or ctx ends.
func (s *sender) deliver(ctx context.Context, pending []record) error {
	var last uint64
	if len(pending) > 0 {
		last = pending[len(pending)-1].Seq
	}
	routineUntil := time.Now().Add(s.timing.election)
	for pauses := s.timing.retry.Start(); ; {
		began := time.Now()
		var err error
		if pending, err = s.try(ctx, pending); len(pending) > 0 {
			s.acked.Store(pending[0].Seq - 1)
		} else if last > 0 {
			s.acked.Store(last)
		}
		if err == nil {
			s.pacer.Reached(s.acked.Load())
		} else {
			s.pacer.Release()
		}
		if _, moved := errors.AsType[*move](err); moved || isAny(err, ErrUnpublishable, ErrDiverged) {
			return err
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if !leaderless(err) || began.After(routineUntil) {
			s.health.tried(time.Since(began), err)
		}
		if err == nil && len(pending) == 0 {
			return nil
		}
		if err != nil {
			s.disconnect()
			if err := pauses.Wait(ctx); err != nil {
				return err
			}
		}
	}
}

// try sends each partition one batch, and returns the records that are still pending.
func (s *sender) try(ctx context.Context, pending []record) ([]record, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timing.try)
	defer cancel()
	if err := s.connect(ctx, len(pending) == 0); err != nil || len(pending) == 0 {
		return pending, err
	}
	batches, homes := s.cut(pending)
	s.conn.produce(ctx, batches)

	var failure error
	for _, b := range batches {
		switch {
		case b.err == nil:
			s.conn.records += int64(b.count)
		case refused(b.err) && b.count > 1:
			s.batchSize = min(s.batchSize, b.size/2)
		case refused(b.err) && b.first == pending[0].Seq:
			failure = s.unpublishable(b.first, fmt.Errorf("its key and value have %d bytes, and the broker says %w", b.size-recordOverhead, b.err))
		case refused(b.err):
			// The events before it go first, so that the cursor comes to stand right at it.
		case failure == nil:
			failure = fmt.Errorf("cannot send event %d to partition %d of the Kafka topic %s: %w", b.first, b.partition, s.opts.Topic, b.err)
		}
	}
	rest := pending[:0]
	for i, r := range pending {
		if b := homes[i]; b == nil || b.err != nil {
			rest = append(rest, r)
		}
	}
	return rest, failure
}

// cut makes a batch of each partition's first records. homes gives each record's batch,
// or nil if it has to wait.
func (s *sender) cut(pending []record) (batches, homes []*batch) {
	homes = make([]*batch, len(pending))
	open := map[int]*batch{}
	var keyed kgo.Record
	for i, r := range pending {
		// The key is never nil, which would let the partitioner choose freely: a repeat
		// must go where the first copy went.
		keyed.Key = r.key
		partition := s.partitioner.Partition(&keyed, len(s.conn.leaders))
		b := open[partition]
		if b == nil {
			b = &batch{partition: int32(partition), first: r.Seq}
			open[partition], batches = b, append(batches, b)
		} else if b.full = b.full || b.size+r.size() > s.batchSize; b.full {
			continue
		}
		b.size += r.size()
		homes[i] = b
	}
	for i, b := range homes {
		if b != nil {
			b.add(pending[i])
		}
	}
	return batches, homes
}

// refused says that a broker turned a batch down for what is in it.
func refused(err error) bool {
	return isAny(err, kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord)
}

// leaderless says that a partition's leader has moved, or has yet to hear of a new topic.
func leaderless(err error) bool {
	return isAny(err, kerr.NotLeaderForPartition, kerr.LeaderNotAvailable, kerr.UnknownTopicOrPartition, kerr.UnknownTopicID, kerr.OffsetNotAvailable)
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// connect leaves the sender with a connection to the topic that the cursor stands for.
//
// A broker before Kafka 4.1 takes a batch by the topic's name alone. If the topic had been
// made again, new events would land ahead of its history, which consumers would then drop
// as repeats. So with such a broker the topic is checked before each try.
func (s *sender) connect(ctx context.Context, idle bool) error {
	if s.conn != nil {
		if s.conn.checksID && !idle {
			return nil
		}
		if same, err := s.conn.unchanged(ctx); same || err != nil {
			return err
		}
		s.disconnect()
	}
	conn, err := dial(ctx, s.client, s.opts.Topic)
	if err != nil {
		return err
	}
	if conn.created {
		s.health.logger.Info("created the Kafka topic", "partitions", len(conn.leaders))
	}
	if err := s.examine(ctx, conn); err != nil {
		conn.client.Close()
		return err
	}
	s.conn, s.batchSize = conn, roundSize
	return nil
}

// examine makes sure that the topic is the cursor's, and that it has no other history.
func (s *sender) examine(ctx context.Context, c *connection) (err error) {
	if s.info, err = s.reader.Info(ctx); err != nil {
		return err
	}
	ends, errEnds := c.endOffsets(ctx)
	if err := s.identify(ctx, c, ends, errEnds); err != nil {
		return err
	}
	return s.checkHistory(ctx, c, ends)
}

func (s *sender) disconnect() {
	if s.conn != nil {
		s.conn.client.Close()
		s.conn = nil
	}
}
