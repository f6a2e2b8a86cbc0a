package serve

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/link"
	"github.com/daybook/daybook/internal/recordjson"
	"github.com/daybook/daybook/internal/retry"
	"github.com/daybook/daybook/kafka"
)

// A publication is the Kafka publisher that runs now, if one does. In a cluster only the leader has one.
type publication struct {
	current atomic.Pointer[kafka.Publisher]
}

func (p *publication) failure() *daybook.Failure {
	if publisher := p.current.Load(); publisher != nil {
		return publisher.Failure()
	}
	return nil
}

func (p *publication) err() error {
	if publisher := p.current.Load(); publisher != nil {
		return publisher.Err()
	}
	return nil
}

// preparePublishing returns what publishes until its context ends. A publisher that gives up says so in the
// log, the status and the metrics, and the service goes on.
func (s *service) preparePublishing(ctx context.Context, reader *daybook.Reader) (run func(context.Context), _ error) {
	if s.publishing == nil {
		if seq, err := reader.Cursor(link.AllowStale(ctx), "kafka"); err == nil {
			s.log.Warn("without --kafka nothing moves the cursor kafka, which keeps later events live: drop it if Kafka is gone for good", "seq", seq)
		}
		return func(context.Context) {}, nil
	}
	s.publishing.Key = s.machine.KafkaKey
	s.publishing.Value = func(dst []byte, event daybook.Event) ([]byte, error) {
		return recordjson.AppendEvent(dst, &event, s.app.Definition.EventJSON), nil
	}
	s.publishing.Logger, s.publishing.Observer = s.log, s.metrics.Observer()
	s.metrics.WatchTask(kafka.Task, s.publication.err)
	if s.node != nil {
		return func(ctx context.Context) {
			s.node.WhileLeading(ctx, func(leading context.Context) { s.publishAsLeader(leading, reader) })
		}, nil
	}
	publisher, err := kafka.New(ctx, reader, *s.publishing)
	s.publication.current.Store(publisher)
	return func(ctx context.Context) { _ = publisher.Run(ctx) }, err
}

// publishAsLeader goes on from the cursor, which the last leader has stored.
func (s *service) publishAsLeader(leading context.Context, reader *daybook.Reader) {
	for pauses := (retry.Policy{First: 100 * time.Millisecond, Max: 10 * time.Second}).Start(); ; {
		publisher, err := kafka.New(leading, reader, *s.publishing)
		if err == nil {
			s.publication.current.Store(publisher)
			_ = publisher.Run(leading)
			<-leading.Done() // the reason why it gave up stays on show
			s.publication.current.Store(nil)
			return
		}
		if pauses.Wait(leading) != nil {
			return
		}
		s.log.Warn("cannot begin to publish to Kafka, so it is tried again", "error", err)
		s.publishing.Observer.Task(daybook.TaskRun{Task: kafka.Task, Err: err})
	}
}
