package kafka

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/daybook/daybook/internal/retry"
)

const (
	// brokerTimeout is how long a broker may take to replicate a batch or make a topic.
	brokerTimeout = 10 * time.Second
	// A topic that was just made is looked for this often, until the try's time is up.
	newTopicPoll = 50 * time.Millisecond
	// From this version on, a produce request names its topic by id.
	produceByID = 13
)

var errUnanswered = errors.New("the broker's answer leaves the partition out")

// A topicInfo is a topic as its cluster describes it.
type topicInfo struct {
	name, cluster string
	// id is topicID in hex, or empty if the cluster gives its topics none.
	id      string
	topicID [16]byte
	// leaders gives each partition's broker, or -1.
	leaders []int32
}

// A connection is a client, and the topic as the cluster described it at the start.
type connection struct {
	client     *kgo.Client
	compressor kgo.Compressor
	topicInfo
	created bool
	// records is how many records the topic is known to have taken.
	records int64
	// checksID says that the brokers refuse a batch if the topic has been made again.
	checksID bool
}

// dial finds the topic, and makes it if it is missing.
func dial(ctx context.Context, opts []kgo.Opt, topic string) (*connection, error) {
	compressor, err := kgo.DefaultCompressor(kgo.SnappyCompression())
	if err != nil {
		return nil, err
	}
	client, err := kgo.NewClient(opts...)
	if err != nil {
		return nil, err
	}
	c := &connection{client: client, compressor: compressor, topicInfo: topicInfo{name: topic}}
	if err = c.describe(ctx, &c.topicInfo); errors.Is(err, kerr.UnknownTopicOrPartition) {
		err = c.create(ctx)
	}
	if err != nil {
		client.Close()
		return nil, fmt.Errorf("cannot reach the Kafka topic %s: %w", topic, err)
	}
	return c, nil
}

func (c *connection) describe(ctx context.Context, into *topicInfo) error {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: &c.name}}
	resp, err := req.RequestWith(ctx, c.client)
	if err != nil {
		return err
	}
	if len(resp.Topics) != 1 {
		return fmt.Errorf("the broker describes %d topics in place of one", len(resp.Topics))
	}
	topic := resp.Topics[0]
	if err := kerr.ErrorForCode(topic.ErrorCode); err != nil {
		return err
	}
	if len(topic.Partitions) == 0 {
		return kerr.LeaderNotAvailable
	}
	t := topicInfo{name: c.name, topicID: topic.TopicID, leaders: make([]int32, len(topic.Partitions))}
	if resp.ClusterID != nil {
		t.cluster = *resp.ClusterID
	}
	if t.topicID != [16]byte{} {
		t.id = hex.EncodeToString(t.topicID[:])
	}
	for _, p := range topic.Partitions {
		if p.Partition < 0 || int(p.Partition) >= len(t.leaders) {
			return fmt.Errorf("the broker describes partition %d of %d", p.Partition, len(t.leaders))
		}
		t.leaders[p.Partition] = p.Leader
	}
	*into = t
	return nil
}

// unchanged reports whether the topic is still the one that the connection found.
func (c *connection) unchanged(ctx context.Context) (bool, error) {
	if c.id == "" {
		ends, err := c.endOffsets(ctx)
		return err == nil && sum(ends) >= c.records, err
	}
	var now topicInfo
	if err := c.describe(ctx, &now); err != nil {
		return false, fmt.Errorf("cannot reach the Kafka topic %s: %w", c.name, err)
	}
	return now.id == c.id, nil
}

func (c *connection) create(ctx context.Context) error {
	req := kmsg.NewPtrCreateTopicsRequest()
	req.TimeoutMillis = int32(brokerTimeout.Milliseconds())
	req.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: c.name, NumPartitions: -1, ReplicationFactor: -1}}
	resp, err := req.RequestWith(ctx, c.client)
	if err == nil && len(resp.Topics) == 1 {
		err = brokerError(resp.Topics[0].ErrorCode, resp.Topics[0].ErrorMessage)
	}
	if c.created = err == nil; err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
		return fmt.Errorf("it is missing, and cannot be created: %w", err)
	}
	for {
		// The brokers hear of it a moment after the controller has answered.
		if err := c.describe(ctx, &c.topicInfo); !kerr.IsRetriable(err) || retry.Sleep(ctx, newTopicPoll) != nil {
			return err
		}
	}
}

// produce sends the batches to their leaders, all at once, and sets each one's err.
func (c *connection) produce(ctx context.Context, batches []*batch) {
	byLeader := map[int32][]*batch{}
	for _, b := range batches {
		if leader := c.leaders[b.partition]; leader >= 0 {
			byLeader[leader] = append(byLeader[leader], b)
		} else {
			b.err = kerr.LeaderNotAvailable
		}
	}
	var wg sync.WaitGroup
	var byName atomic.Bool
	for leader, batches := range byLeader {
		wg.Go(func() {
			if c.produceTo(ctx, leader, batches) < produceByID {
				byName.Store(true)
			}
		})
	}
	wg.Wait()
	c.checksID = !byName.Load()
}

// produceTo returns the protocol version that the broker answered in, or 0.
func (c *connection) produceTo(ctx context.Context, leader int32, batches []*batch) (version int16) {
	topic := kmsg.ProduceRequestTopic{Topic: c.name, TopicID: c.topicID}
	now := time.Now()
	for _, b := range batches {
		topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Partition: b.partition, Records: b.encode(c.compressor, now)})
	}
	req := kmsg.NewPtrProduceRequest()
	req.Acks, req.TimeoutMillis = -1, int32(brokerTimeout.Milliseconds())
	req.Topics = []kmsg.ProduceRequestTopic{topic}
	// A broker closes a connection that has been idle, which is no outage. Sending the
	// same batches again keeps the sender's rule.
	resp, err := c.client.Broker(int(leader)).RetriableRequest(ctx, req)

	answers := map[int32]error{}
	if resp, ok := resp.(*kmsg.ProduceResponse); ok && err == nil {
		version, err = resp.Version, errUnanswered
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				answers[p.Partition] = brokerError(p.ErrorCode, p.ErrorMessage)
			}
		}
	}
	for _, b := range batches {
		var answered bool
		if b.err, answered = answers[b.partition]; !answered {
			b.err = err
		}
	}
	return version
}

// brokerError is the error of a code, with the broker's own words if they add to it.
func brokerError(code int16, message *string) error {
	err := kerr.TypedErrorForCode(code)
	switch {
	case err == nil:
		return nil
	case message == nil || *message == "" || *message == err.Description:
		return err
	}
	return fmt.Errorf("%w (%.500s)", err, *message)
}
