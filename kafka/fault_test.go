package kafka

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

// failProduce makes these partitions, or all, answer with err until it is removed.
func (r *rig) failProduce(err *kerr.Error, partitions ...int32) *kfake.FaultHandle {
	return r.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Partitions: partitions, Err: err, Count: -1})
}

func partitionOf(key string) int32 {
	return int32(kgo.StickyKeyPartitioner(nil).ForTopic(topic).Partition(&kgo.Record{Key: []byte(key)}, 4))
}

// twoKeys returns keys of different partitions.
func twoKeys() (a, b string) {
	for b = "b"; partitionOf(b) == partitionOf("a"); {
		b += "b"
	}
	return "a", b
}

// noise returns text that does not compress.
func noise(size int) string {
	var text strings.Builder
	for text.Len() < size {
		text.WriteString(rand.Text())
	}
	return text.String()[:size]
}

func TestCursorStopsBeforeAFailingPartition(t *testing.T) {
	for _, code := range []*kerr.Error{kerr.NotEnoughReplicas, kerr.UnknownServerError, kerr.TopicAuthorizationFailed, kerr.CorruptMessage} {
		t.Run(code.Message, func(t *testing.T) {
			r := newRig(t, kfake.NumBrokers(3))
			good, bad := twoKeys()
			fault := r.failProduce(code, partitionOf(bad))
			r.submit(good+":1", good+":2", bad+":3", good+":4", bad+":5", good+":6")
			p := r.start()
			r.awaitFailure(p, code.Message)
			r.await("later events to land", func() bool { return len(r.consume()) >= 2 })
			r.stop(p)
			r.wantCursor(2)
			if got := r.received(); slices.Contains(got, 3) || slices.Contains(got, 5) {
				t.Fatalf("the failing partition got events: %v", got)
			}

			p = r.start()
			r.awaitFailure(p, "cannot send event 3 to partition")
			r.wantCursor(2)
			fault.Remove()
			r.wantAll()
			r.await("the failure to clear", func() bool { return p.Failure() == nil })
		})
	}
}

func TestALeaderThatMovesIsNoFailureAtFirst(t *testing.T) {
	r := newRig(t, kfake.NumBrokers(3), kfake.SeedTopics(4, topic))
	r.timing.election = time.Hour
	fault := r.failProduce(kerr.NotLeaderForPartition)
	r.fill(10)
	p := r.start()
	must.Succeed(r, fault.Wait(t.Context(), 12))
	r.stop(p)
	r.wantLogged("level=WARN", 0)

	r.timing.election = 10 * time.Millisecond
	r.awaitFailure(r.start(), "NOT_LEADER_FOR_PARTITION")
	fault.Remove()
	r.wantAll()
}

func TestStopBetweenTwoEventsOfOneInput(t *testing.T) {
	r := newRig(t)
	good, bad := twoKeys()
	fault := r.failProduce(kerr.NotEnoughReplicas, partitionOf(bad))
	r.submit(good+":first", bad+":second", bad+":third")
	p := r.start()
	r.awaitCursor(1)
	r.stop(p)
	r.wantReceived(1)

	fault.Remove()
	must.Succeed(r, r.journal.Close())
	var err error
	r.reader, err = daybook.OpenReader(r.dir, daybook.ReadOptions{})
	must.Succeed(r, err)
	r.start()
	r.wantAll()
}

// The publisher's own timeouts, and the client's, are ten seconds or more.
func (r *rig) stopAtOnce(p *running) {
	r.Helper()
	p.cancel()
	select {
	case <-p.ended:
		must.Succeed(r, p.err)
	case <-time.After(5 * time.Second):
		r.Fatal("Run waits for the broker")
	}
}

func TestShutdownDoesNotWaitForASilentBroker(t *testing.T) {
	t.Run("with a batch in flight", func(t *testing.T) {
		r := newRig(t)
		r.timing.checkpoint = time.Hour // so only the shutdown stores the cursor
		r.fill(5)
		p := r.start()
		r.await("the first events", func() bool { return len(r.consume()) == 5 })
		var swallowed atomic.Bool
		r.cluster.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
			swallowed.Store(true)
			return nil, nil, true
		})
		r.fill(5)
		r.await("a batch in flight", swallowed.Load)
		r.stopAtOnce(p)
		r.wantCursor(5)

		r.timing.checkpoint = time.Millisecond
		r.start()
		r.wantAll()
	})
	t.Run("while connecting", func(t *testing.T) {
		r := newRig(t)
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must.Succeed(r, err)
		defer listener.Close()
		r.opts.Brokers = []string{listener.Addr().String()}
		p := r.start()
		conn, err := listener.Accept()
		must.Succeed(r, err)
		defer conn.Close()
		_, err = io.ReadFull(conn, make([]byte, 4))
		must.Succeed(r, err)
		r.stopAtOnce(p)
	})
}

func TestASilentBrokerIsGivenUpOn(t *testing.T) {
	r := newRig(t)
	r.timing.try = 500 * time.Millisecond
	r.cluster.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) { return nil, nil, true })
	r.fill(5)
	r.start()
	r.wantAll()
	r.wantLogged("deadline exceeded", 1)
}

// A gate is a cluster's listener that hangs up on everyone while it is shut.
type gate struct {
	net.Listener
	shut atomic.Bool
}

func (g *gate) listen(network, address string) (_ net.Listener, err error) {
	g.Listener, err = net.Listen(network, address)
	return g, err
}

func (g *gate) Accept() (net.Conn, error) {
	for {
		conn, err := g.Listener.Accept()
		if err != nil || !g.shut.Load() {
			return conn, err
		}
		conn.Close()
	}
}

func TestOutageHoldsTheLogAndNotTheMemory(t *testing.T) {
	g := new(gate)
	g.shut.Store(true)
	r := newRig(t, kfake.ListenFn(g.listen))
	var read, failures atomic.Int64
	r.opts.Key = func(dst []byte, event daybook.Event) ([]byte, error) {
		read.Add(1)
		return keyOf(dst, event)
	}
	r.opts.Observer.Task = func(run daybook.TaskRun) {
		if run.Task == "kafka" && run.Err != nil {
			failures.Add(1)
		}
	}
	p := r.start()
	r.wantCursor(0)
	for range 30 {
		r.fill(1000)
	}
	_, err := r.journal.Snapshot(t.Context())
	must.Succeed(r, err)
	_, err = r.journal.Archive(t.Context())
	must.Succeed(r, err)
	r.awaitFailure(p, "cannot reach the Kafka topic daybook.events")
	status, err := r.reader.Status(t.Context(), daybook.StatusOptions{})
	must.Succeed(r, err)
	if status.Events.HeldBy != "cursor:kafka" || status.Events.Archived.Segments > 0 || status.Input.Archived.Segments == 0 {
		t.Errorf("in an outage the status is %+v", status)
	}
	if n := read.Load(); n > 2*roundSize/recordOverhead || failures.Load() < 2 {
		t.Errorf("in an outage %d events were read and %d failures observed", n, failures.Load())
	}
	r.wantLogged("publishing to Kafka fails", 1)

	g.shut.Store(false)
	r.wantAll()
	r.wantLogged("publishing to Kafka works again", 1)
	if f := p.Failure(); f != nil || p.Err() != nil {
		t.Errorf("after the outage the failure is %+v, and the error %v", f, p.Err())
	}
}

func TestOneLiveBrokerInTheListIsEnough(t *testing.T) {
	r := newRig(t)
	dead := new(gate)
	dead.shut.Store(true)
	other, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.ListenFn(dead.listen))
	must.Succeed(r, err)
	t.Cleanup(other.Close)
	r.opts.Brokers = append(other.ListenAddrs(), r.opts.Brokers...)
	r.fill(10)
	r.start()
	r.wantAll()
}

func TestBatchesShrinkToTheTopicsLimit(t *testing.T) {
	r := newRig(t)
	must.Succeed(r, r.cluster.CreateTopic(topic, 4, map[string]string{"max.message.bytes": "2000"}))
	for i := range 60 {
		r.submit(fmt.Sprintf("k%d:%s", i%2, noise(i*617%1500)))
	}
	r.start()
	r.wantAll()
	r.wantLogged("level=WARN", 0)
}

func TestAnEventLargerThanARoundGoesAlone(t *testing.T) {
	r := newRig(t)
	must.Succeed(r, r.cluster.CreateTopic(topic, 4, map[string]string{"max.message.bytes": "4000000"}))
	r.submit("a:before", "a:"+noise(3*roundSize), "a:after", "", ":no key")
	r.start()
	r.wantAll()
}

func TestAnUnpublishableEventStopsThePublisher(t *testing.T) {
	errValue := errors.New("no JSON for this")
	isBad := func(data []byte) bool { return len(data) > 3000 }
	for name, c := range map[string]struct {
		arrange func(*rig)
		cause   error
	}{
		"over the topic's limit": {func(r *rig) {
			must.Succeed(r, r.cluster.CreateTopic(topic, 4, map[string]string{"max.message.bytes": "2000"}))
		}, kerr.MessageTooLarge},
		"invalid to the broker": {func(r *rig) {
			r.cluster.Fault(kfake.Fault{
				Keys: []kmsg.Key{kmsg.Produce}, Partitions: []int32{partitionOf("k1")}, Err: kerr.InvalidRecord, Count: -1,
				When: func(req kmsg.Request) bool {
					return slices.ContainsFunc(req.(*kmsg.ProduceRequest).Topics[0].Partitions,
						func(p kmsg.ProduceRequestTopicPartition) bool { return isBad(p.Records) })
				},
			})
		}, kerr.InvalidRecord},
		"with no value": {func(r *rig) {
			r.opts.Value = func(dst []byte, event daybook.Event) ([]byte, error) {
				if isBad(event.Data) {
					return nil, errValue
				}
				return append(dst, event.Data...), nil
			}
		}, errValue},
		"with a key that panics": {func(r *rig) {
			key := r.opts.Key
			r.opts.Key = func(dst []byte, event daybook.Event) ([]byte, error) {
				if isBad(event.Data) {
					panic("in the key")
				}
				return key(dst, event)
			}
		}, ErrUnpublishable},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			c.arrange(r)
			r.fill(20)
			r.submit("k1:" + noise(4000))
			r.fill(20)
			for range 2 { // a restart does not skip it either
				p := r.start()
				err := r.end(p)
				if !errors.Is(err, ErrUnpublishable) || !errors.Is(err, c.cause) || !strings.HasPrefix(err.Error(), "event 21 ") {
					t.Fatalf("Run returned %v", err)
				}
				if f := p.Failure(); !errors.Is(p.Err(), err) || f == nil || f.Error != "stopped: "+err.Error() {
					t.Errorf("the error is %v, and the failure %+v", p.Err(), f)
				}
				r.wantCursor(20)
			}
			r.wantLogged(`level=ERROR msg="the Kafka publisher has stopped"`, 2)
			for _, seq := range r.received() {
				if seq > 20 && strings.HasPrefix(r.events[seq-1], "k1:") {
					t.Errorf("event %d has passed event 21, of the same key", seq)
				}
			}

			// This is what the error advises.
			must.Succeed(r, r.reader.SetCursor(t.Context(), "kafka", 21))
			r.start()
			r.awaitCursor(41)
			r.wantReceived(append(span(1, 20), span(22, 41)...)...)
		})
	}
}

func TestWaitsForATopicThatItMayNotCreate(t *testing.T) {
	r := newRig(t)
	r.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.CreateTopics}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	r.fill(10)
	r.awaitFailure(r.start(), "it is missing, and cannot be created: TOPIC_AUTHORIZATION_FAILED")
	must.Succeed(r, r.cluster.CreateTopic(topic, 3, nil))
	r.wantAll()
}

func TestDamageInTheEventLogStopsThePublisher(t *testing.T) {
	r := newRig(t)
	for range 40 {
		r.fill(100)
	}
	must.Succeed(r, r.journal.Close())
	files, err := filepath.Glob(filepath.Join(r.dir, "events-*.log"))
	must.Succeed(r, err)
	data, err := os.ReadFile(files[0])
	must.Succeed(r, err)
	data[bytes.Index(data, []byte("event 350"))] ^= 1
	must.Succeed(r, os.WriteFile(files[0], data, 0o600))
	r.reader, err = daybook.OpenReader(r.dir, daybook.ReadOptions{})
	must.Succeed(r, err)

	if err := r.end(r.start()); !isDamage(err) {
		t.Fatalf("Run returned %v", err)
	}
	r.wantCursor(300)
	r.wantReceived(span(1, 300)...)

	// The operator skips the damaged segment.
	var next int
	must.Get(fmt.Sscanf(filepath.Base(files[1]), "events-%d.log", &next))
	must.Succeed(r, r.reader.SetCursor(t.Context(), "kafka", uint64(next-1)))
	r.publish(0)
	r.wantReceived(append(span(1, 300), span(next, len(r.events))...)...)
}

func TestNewEventsNeedNoBucket(t *testing.T) {
	r := newRig(t)
	bucket := fixture.NewBucket()
	must.Succeed(r, r.journal.Close())
	r.journal = must.Get(daybook.Open(t.Context(), r.dir, definition, daybook.Options{SegmentSize: 4 << 10, Remote: bucket.Remote(), Logger: r.opts.Logger}))
	r.reader = r.journal.Reader()
	r.submit("rare:its partition gets no other event")
	for range 10 {
		r.submit(slices.Repeat([]string{"a:event"}, 200)...)
	}
	r.publish(0)
	must.Get(r.journal.Snapshot(t.Context()))
	must.Get(r.journal.Archive(t.Context()))
	r.await("the old segments to be evicted", func() bool {
		status := fixture.StatusOf(r.reader)
		return status.Input.Remote.Segments > 0 && status.Events.Remote.Segments > 0 && status.Events.Archived.Segments == 0
	})

	bucket.Inject(fixture.Outage)
	r.publish(10)
	r.wantAll()
}

// Batches are refused, or appended and then reported as failed. Leaders move, connections
// break, and the publisher restarts from a cursor that a crash has left behind.
func TestEveryEventArrivesInOrderThroughRandomFaults(t *testing.T) {
	codes := []*kerr.Error{
		kerr.NotEnoughReplicas, kerr.NotEnoughReplicasAfterAppend, kerr.RequestTimedOut, kerr.UnknownServerError,
		kerr.NotLeaderForPartition, kerr.KafkaStorageError, kerr.TopicAuthorizationFailed,
	}
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r := newRig(t, kfake.NumBrokers(3))
			must.Succeed(r, r.cluster.CreateTopic(topic, 4, map[string]string{"max.message.bytes": "600"}))
			random := mathrand.New(mathrand.NewPCG(seed, 0))
			tried := make(chan struct{}, 1)
			r.opts.Observer.Task = func(daybook.TaskRun) { wake(tried) }
			p := r.start()
			for range 60 {
				switch random.IntN(8) {
				case 0:
					behind := r.cursor()
					r.stop(p)
					must.Succeed(r, r.reader.SetCursor(t.Context(), "kafka", uint64(behind)))
					p = r.start()
				case 1:
					r.cluster.ShufflePartitionLeaders()
				case 2:
					r.cluster.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
						return nil, io.ErrClosedPipe, true
					})
				default:
					r.cluster.Fault(kfake.Fault{
						Keys: []kmsg.Key{kmsg.Produce}, Partitions: []int32{random.Int32N(4)},
						Err: codes[random.IntN(len(codes))], Count: 1 + random.IntN(2),
					})
				}
				r.fill(1 + random.IntN(80))
				select {
				case <-tried:
				case <-p.ended:
					t.Fatalf("Run returned %v", p.err)
				}
			}
			r.wantAll()
			if !strings.Contains(r.log.String(), "publishing to Kafka fails") {
				t.Error("no fault was met")
			}
		})
	}
}

// After SIGKILL a request can still be on its way, and land among the next run's.
func TestALateBatchFromAnEarlierRunIsOnlyARepeat(t *testing.T) {
	r := newRig(t)
	held, release := make(chan struct{}), make(chan struct{})
	free := sync.OnceFunc(func() { close(release) })
	defer free()
	r.cluster.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
		r.cluster.DropControl()
		select {
		case <-held:
		default:
			close(held)
			r.cluster.SleepControl(func() { <-release })
		}
		return nil, nil, false
	})
	r.fill(10)
	p := r.start()
	<-held
	r.stop(p)
	r.fill(10)
	r.start()
	r.wantAll()
	free()
	r.await("the late batch", func() bool { return len(r.consume()) > 20 })
	r.wantAll()
}
