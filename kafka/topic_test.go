package kafka

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/must"
)

// Kafka 2.4 has no topic ids, 3.9 has them in metadata, and the newest checks them in each batch.
func inEachVersion(t *testing.T, test func(*rig)) {
	t.Parallel()
	for name, versions := range map[string]*kversion.Versions{"2.4": kversion.V2_4_0(), "3.9": kversion.V3_9_0(), "newest": kversion.Stable()} {
		t.Run(name, func(t *testing.T) { test(newRig(t, kfake.MaxVersions(versions))) })
	}
}

// publish adds n events, and runs a publisher until the topic has the last.
func (r *rig) publish(n int) {
	r.Helper()
	if n > 0 {
		r.fill(n)
	}
	p := r.start()
	r.awaitCursor(len(r.events))
	r.stop(p)
}

func (r *rig) wantRecords(n int) {
	r.Helper()
	if got := len(r.consume()); got != n {
		r.Fatalf("the topic has %d records, want %d; the log has:\n%s", got, n, r.log)
	}
}

// fillWithOthers puts n records of another journal into the topic.
func (r *rig) fillWithOthers(n int) {
	r.Helper()
	must.Succeed(r, r.cluster.CreateTopic(r.opts.Topic, 4, nil))
	client, err := kgo.NewClient(append(r.consumer, kgo.SeedBrokers(r.opts.Brokers...), kgo.DisableClientMetrics(), kgo.DisableIdempotentWrite())...)
	must.Succeed(r, err)
	defer client.Close()
	for seq := 1; seq <= n; seq++ {
		must.Succeed(r, client.ProduceSync(r.Context(), &kgo.Record{Topic: r.opts.Topic, Headers: []kgo.RecordHeader{
			{Key: "journal", Value: []byte("another")}, {Key: "seq", Value: fmt.Append(nil, seq)},
		}}).FirstErr())
	}
}

// asInRelease1 leaves only the cursor's own file.
func (r *rig) asInRelease1() {
	r.Helper()
	files, err := filepath.Glob(filepath.Join(r.dir, "cursors", "kafka?*"))
	must.Succeed(r, err)
	for _, file := range files {
		must.Succeed(r, os.RemoveAll(file))
	}
}

func TestAnotherTopicGetsAllHistoryAndTheOldOneGoesOn(t *testing.T) {
	inEachVersion(t, func(r *rig) {
		r.publish(30)
		r.opts.Topic = "second"
		r.publish(0)
		r.wantAll()
		r.publish(10)

		r.opts.Topic = topic
		r.publish(5)
		r.wantAll()
		r.wantRecords(45)
		status, err := r.reader.Status(r.Context(), daybook.StatusOptions{})
		if must.Succeed(r, err); len(status.Cursors) != 1 {
			r.Errorf("the event log is held by %v", status.Cursors)
		}
	})
}

func TestATopicOfTheSameNameInAnotherClusterGetsAllHistory(t *testing.T) {
	r := newRig(t)
	r.publish(30)
	first := r.cluster
	r.startCluster()
	r.fillWithOthers(50)
	r.publish(10)
	r.wantRecords(50 + 40)

	r.cluster, r.opts.Brokers = first, first.ListenAddrs()
	r.publish(5)
	r.wantAll()
	r.wantRecords(45)
}

func TestATopicThatIsMadeAgainGetsAllHistory(t *testing.T) {
	inEachVersion(t, func(r *rig) {
		remake := func() {
			must.Succeed(r, r.cluster.DeleteTopic(topic))
			_ = r.cluster.CreateTopic(topic, 4, nil) // the publisher may have been quicker
		}
		r.timing.probe = time.Hour
		r.publish(30)
		remake()
		r.fill(10)
		p := r.start()
		r.wantAll()

		// No new event may land before the old ones, which a consumer would then drop.
		remake()
		r.fill(10)
		r.wantAll()
		must.Succeed(r, r.cluster.DeleteTopic(topic))
		r.fill(10)
		r.wantAll()
		r.stop(p)

		r.timing.probe = 5 * time.Millisecond
		r.start()
		r.fill(1)
		r.wantAll()
		remake()
		r.await("an idle publisher to fill the topic", func() bool { return len(r.consume()) >= len(r.events) })
		r.wantAll()
	})
}

func TestTheOperatorSaysWhereATopicBegins(t *testing.T) {
	r := newRig(t)
	r.fill(10)
	must.Succeed(r, r.reader.SetCursor(t.Context(), "kafka", 4))
	r.publish(10)
	r.wantReceived(span(5, 20)...)

	// Setting the cursor to where it stands counts too.
	must.Succeed(r, r.reader.SetCursor(t.Context(), "kafka", 20))
	r.opts.Topic = "second"
	r.publish(5)
	r.publish(5)
	r.wantReceived(span(21, 30)...)

	// That was said of the second topic only.
	r.opts.Topic = "third"
	r.publish(5)
	r.wantAll()
}

func TestUpgradeFromACursorThatNamesNoTopic(t *testing.T) {
	// The publisher may only write, and the test's own client may do anything.
	writeOnly := func(t *testing.T) *rig {
		r := newRig(t, kfake.EnableSASL(), kfake.EnableACLs(), kfake.Superuser("PLAIN", "admin", "secret"),
			kfake.User("PLAIN", "writer", "secret", kfake.ACL{
				Resource: kmsg.ACLResourceTypeTopic, Name: "*", Pattern: kmsg.ACLResourcePatternTypeLiteral, Operation: kmsg.ACLOperationWrite, Allow: true,
			}))
		r.opts.SASL = SASL{Mechanism: "plain", User: "writer", Password: "secret"}
		r.consumer = []kgo.Opt{kgo.SASL(plain.Auth{User: "admin", Pass: "secret"}.AsMechanism())}
		return r
	}
	for rights, newRig := range map[string]func(*testing.T) *rig{"any": func(t *testing.T) *rig { return newRig(t) }, "write": writeOnly} {
		for name, c := range map[string]struct{ others, want int }{
			"the same topic": {-1, 40}, "an empty topic": {0, 40}, "a topic with few records": {7, 47}, "a topic with many records": {50, 90},
		} {
			t.Run(rights+"/"+name, func(t *testing.T) {
				r := newRig(t)
				r.fillWithOthers(0)
				r.publish(30)
				r.asInRelease1()
				if c.others >= 0 {
					r.opts.Topic = "second"
					r.fillWithOthers(c.others)
				}
				r.publish(10)
				r.wantRecords(c.want)
			})
		}
	}
	t.Run("the same topic, with repeats", func(t *testing.T) {
		r := newRig(t)
		r.publish(30)
		must.Succeed(r, r.reader.SetCursor(t.Context(), "kafka", 25))
		r.publish(0)
		r.asInRelease1()
		r.publish(10)
		r.wantRecords(45)
	})
	t.Run("as many records of another journal", func(t *testing.T) {
		r := newRig(t)
		r.publish(30)
		r.asInRelease1()
		r.opts.Topic = "second"
		r.fillWithOthers(30)
		r.publish(10)
		r.wantRecords(70)
	})
}

func TestATopicThatLostAcknowledgedRecordsGetsThemAgain(t *testing.T) {
	r := newRig(t, kfake.DefaultNumPartitions(1))
	r.publish(10)
	r.cluster.ControlKey(int16(kmsg.Produce), func(req kmsg.Request) (kmsg.Response, error, bool) {
		resp := req.ResponseKind().(*kmsg.ProduceResponse)
		sent := req.(*kmsg.ProduceRequest).Topics[0]
		resp.Topics = []kmsg.ProduceResponseTopic{{Topic: sent.Topic, TopicID: sent.TopicID, Partitions: []kmsg.ProduceResponseTopicPartition{{}}}}
		return resp, nil, true
	})
	r.publish(1)
	r.wantRecords(10)
	r.publish(5)
	r.wantAll()
}

func TestABackupRemembersTheCursorsTopic(t *testing.T) {
	r := newRig(t)
	r.publish(30)
	backup := filepath.Join(t.TempDir(), "backup")
	_, err := r.reader.Backup(t.Context(), backup, daybook.BackupOptions{})
	must.Succeed(r, err)
	r.reader, err = daybook.OpenReader(backup, daybook.ReadOptions{})
	must.Succeed(r, err)
	r.opts.Topic = "second"
	r.publish(0)
	r.wantAll()
}

func TestAnIdlePublisherNoticesAnOutage(t *testing.T) {
	r := newRig(t)
	r.timing.probe = 5 * time.Millisecond
	r.fill(1)
	p := r.start()
	r.wantAll()
	r.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Metadata}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	r.awaitFailure(p, "TOPIC_AUTHORIZATION_FAILED")
}

func TestAProgramSaysWhereItsOwnCursorBegins(t *testing.T) {
	r := newRig(t)
	r.opts.Cursor = "fills"
	r.fill(10)
	must.Succeed(r, r.reader.SetCursor(t.Context(), "fills", 2))
	p, err := New(t.Context(), r.reader, r.opts)
	must.Succeed(r, err)
	must.Succeed(r, r.reader.SetCursor(t.Context(), "fills", 6))
	must.Succeed(r, r.journal.Close())
	must.Succeed(r, p.Run(t.Context()))
	r.wantReceived(span(7, 10)...)
}
