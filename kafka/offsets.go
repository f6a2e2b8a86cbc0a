package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// latestOffset is the timestamp that asks a broker for the end of a partition.
const latestOffset = -1

// unknownEnd stands for the end of a partition that did not answer.
const unknownEnd = -1

// errUnreadable means that the broker refuses for good to let the publisher read the topic.
var errUnreadable = errors.New("the Kafka topic may not be read")

// endOffsets returns how many records each partition has ever taken, which retention and
// compaction do not lower. It needs the right to Describe, which comes with Write. With
// an error it still returns the ends of the partitions that answered.
func (c *connection) endOffsets(ctx context.Context) (ends []int64, failure error) {
	ends = slices.Repeat([]int64{unknownEnd}, len(c.leaders))
	byLeader := map[int32][]kmsg.ListOffsetsRequestTopicPartition{}
	for partition, leader := range c.leaders {
		asked := kmsg.NewListOffsetsRequestTopicPartition()
		asked.Partition, asked.Timestamp = int32(partition), latestOffset
		byLeader[leader] = append(byLeader[leader], asked)
	}
	for leader, partitions := range byLeader {
		if err := c.askOffsets(ctx, leader, partitions, ends); err != nil {
			failure = fmt.Errorf("cannot find the end of the Kafka topic %s: %w", c.name, err)
		}
	}
	return ends, failure
}

func (c *connection) askOffsets(ctx context.Context, leader int32, partitions []kmsg.ListOffsetsRequestTopicPartition, ends []int64) error {
	if leader < 0 {
		return kerr.LeaderNotAvailable
	}
	req := kmsg.NewPtrListOffsetsRequest()
	req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: c.name, Partitions: partitions}}
	resp, err := req.RequestWith(ctx, retrying{c.client.Broker(int(leader))})
	if err != nil {
		return err
	}
	if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != len(partitions) {
		return errUnanswered
	}
	var failure error
	for _, p := range resp.Topics[0].Partitions {
		if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
			failure = cmp.Or(failure, err)
			continue
		}
		if p.Partition < 0 || int(p.Partition) >= len(ends) || p.Offset < 0 {
			return errUnanswered
		}
		ends[p.Partition] = p.Offset
	}
	return failure
}

// fetch returns the records of one batch from an offset on. There are none if retention
// has deleted them.
func (c *connection) fetch(ctx context.Context, partition int32, offset int64) ([]*kgo.Record, error) {
	asked := kmsg.NewFetchRequestTopicPartition()
	asked.Partition, asked.FetchOffset, asked.PartitionMaxBytes = partition, offset, 1 // a broker gives a whole batch anyway
	req := kmsg.NewPtrFetchRequest()
	req.Topics = []kmsg.FetchRequestTopic{{Topic: c.name, TopicID: c.topicID, Partitions: []kmsg.FetchRequestTopicPartition{asked}}}
	resp, err := req.RequestWith(ctx, retrying{c.client.Broker(int(c.leaders[partition]))})
	if err == nil && (len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1) {
		err = errUnanswered
	}
	var got kgo.FetchPartition
	if err == nil {
		opts := kgo.ProcessFetchPartitionOpts{Topic: c.name, Partition: partition, Offset: offset}
		got, _ = kgo.ProcessFetchPartition(opts, &resp.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
		err = got.Err
	}
	if refusal, ok := errors.AsType[*kerr.Error](err); ok && !refusal.Retriable && refusal != kerr.OffsetOutOfRange {
		return nil, errUnreadable
	}
	if err != nil && !errors.Is(err, kerr.OffsetOutOfRange) {
		return nil, fmt.Errorf("cannot read the end of the Kafka topic %s: %w", c.name, err)
	}
	return got.Records, nil
}

// A retrying broker is asked again if it has closed an idle connection.
type retrying struct{ broker *kgo.Broker }

func (r retrying) Request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	return r.broker.RetriableRequest(ctx, req)
}

func sum(ends []int64) (records int64) {
	for _, end := range ends {
		records += end
	}
	return records
}
