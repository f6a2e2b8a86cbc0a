package kafka_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"os"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/kafka"
)

// A publisher needs only a reader, so it can be a process of its own, beside the journal's writer.
// Here each event begins with an account and a space, and one account's events stay in order.
func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "payments")) // stands in for Kafka
	exitOn(err)
	defer cluster.Close()
	dir := journalWithEvents("alice pays 5", "bob pays 7", "alice pays 2")
	defer os.RemoveAll(dir)

	r, err := daybook.OpenReader(dir, daybook.ReadOptions{})
	exitOn(err)
	p, err := kafka.New(ctx, r, kafka.Options{
		Brokers: cluster.ListenAddrs(),
		Topic:   "payments",
		Key: func(dst []byte, event daybook.Event) ([]byte, error) {
			account, _, _ := bytes.Cut(event.Data, []byte(" "))
			return append(dst, account...), nil
		},
	})
	exitOn(err)
	ended := make(chan error)
	go func() { ended <- p.Run(ctx) }()

	consumer, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.ConsumeTopics("payments"))
	exitOn(err)
	defer consumer.Close()
	for left := 3; left > 0; {
		fetches := consumer.PollRecords(ctx, left)
		exitOn(fetches.Err())
		for _, record := range fetches.Records() {
			fmt.Printf("%s: %s\n", record.Key, record.Value)
			left--
		}
	}
	stop()
	exitOn(<-ended)
	// Output:
	// alice: alice pays 5
	// bob: bob pays 7
	// alice: alice pays 2
}

// journalWithEvents returns the folder of a new journal.
func journalWithEvents(events ...string) string {
	dir, err := os.MkdirTemp("", "journal")
	exitOn(err)
	j, err := daybook.Open(context.Background(), dir, fixture.Echo.Define("payments"), daybook.Options{})
	exitOn(err)
	for _, event := range events {
		_, err := j.Submit(context.Background(), []byte(event))
		exitOn(err)
	}
	exitOn(j.Close())
	return dir
}

func exitOn(err error) {
	if err != nil {
		log.Panic(err)
	}
}
