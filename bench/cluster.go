package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/daybook/daybook/internal/command"
)

// perMillion makes trials of different lengths comparable.
const perMillion = 1_000_000

// flatOut writes to a trio's leader, which is every system's best case. It gives the time that a million writes take.
func flatOut(t *trio[store]) trial {
	const warmUp, length = 300 * time.Millisecond, 1500 * time.Millisecond
	return func() time.Duration {
		settle()
		f := startTraffic(t, patiently, t.leader())
		time.Sleep(warmUp)
		before, began := f.acked.Load(), time.Now()
		time.Sleep(length)
		writes, took := f.acked.Load()-before, time.Since(began)
		f.stop()
		check(f.lastFailure())
		t.leader()
		return took * perMillion / time.Duration(max(writes, 1))
	}
}

// onLeader gives the time that a million inputs of a job take.
func onLeader(t *trio[*embedded], j job) trial {
	return func() time.Duration {
		defer t.leader()
		return t.nodes[t.leader()].do(j).Took * perMillion / time.Duration(j.total())
	}
}

func (b *bench) clusterOrders() {
	served, _ := b.startServed("orders", "")
	defer served.close()
	etcd := b.startEtcd()
	defer etcd.close()
	nats := b.startNATS()
	defer nats.close()
	etcd.leader()
	nats.leader()

	took := interleave(5, flatOut(served), flatOut(etcd), flatOut(nats))
	t := b.report.table(fmt.Sprintf("Three nodes: writes a second from %d clients", httpClients), "system", "writes a second")
	for i, name := range []string{"Daybook, orders over HTTP", "etcd, puts over gRPC", "NATS JetStream, publishes"} {
		t.add(name, perSecond(perMillion, took[i]))
	}
	b.report.atLeast("three nodes: orders a second over HTTP ÷ etcd", ratio(took[1], took[0]), 2)
	b.report.atLeast("three nodes: orders a second over HTTP ÷ NATS", ratio(took[2], took[0]), 1)
}

func (b *bench) clusterSubmit() {
	nodes := b.startEmbedded("submit")
	defer nodes.close()
	nats := b.startNATS()
	defer nats.close()
	nats.leader()

	took := interleave(5, onLeader(nodes, job{httpClients, 1500, 1}), flatOut(nats))
	t := b.report.table(fmt.Sprintf("Three nodes: writes a second from %d writers", httpClients), "system", "writes a second")
	t.add("Daybook, `Submit` in the leader's process, with no client protocol", perSecond(perMillion, took[0]))
	t.add("NATS JetStream, publishes from another process", perSecond(perMillion, took[1]))
	b.report.atLeast("three nodes: `Submit` on the leader (no client protocol) ÷ NATS", ratio(took[1], took[0]), 3)
}

func (b *bench) clusterBatches() {
	nodes := b.startEmbedded("batches")
	defer nodes.close()
	alone := b.startAlone("batches")
	defer alone.close()

	batches := job{1, 300, 1000}
	took := interleave(7, onLeader(nodes, batches), func() time.Duration {
		return alone.nodes[0].do(batches).Took * perMillion / time.Duration(batches.total())
	})
	t := b.report.table("`SubmitBatch` of 1,000 commands, from one writer", "journal", "commands a second")
	t.add("three nodes", perSecond(perMillion, took[0]))
	t.add("one node", perSecond(perMillion, took[1]))
	b.report.atLeast("three nodes: batches of 1,000 ÷ one node", ratio(took[1], took[0]), 0.3)
}

// An outage is what the clients of the other two nodes saw when the leader was ended.
type outage struct {
	gap           time.Duration
	acked, failed int64
	failure       error
}

// endLeader signals the leader under load, checks that no acknowledged write is lost, and starts it again.
func endLeader(t *trio[store], signal syscall.Signal, timeout func(int) time.Duration) outage {
	const before, after = 400 * time.Millisecond, 200 * time.Millisecond
	settle()
	leader := t.leader()
	others := []int{(leader + 1) % 3, (leader + 2) % 3}
	f := startTraffic(t, timeout, others...)
	time.Sleep(before)
	signalled := time.Now()
	t.nodes[leader].end(signal)
	f.awaitAnswersAfter(time.Now())
	time.Sleep(after)
	f.stop()
	f.requireStored(others[0])
	t.start(leader)
	t.leader()
	return outage{f.longestGap(signalled), f.acked.Load(), f.failed.Load(), f.lastFailure()}
}

// outages sums up some rounds of endLeader.
type outages struct {
	gaps          []time.Duration
	acked, failed int64
}

func (all *outages) add(o outage) time.Duration {
	all.gaps, all.acked, all.failed = append(all.gaps, o.gap), all.acked+o.acked, all.failed+o.failed
	return o.gap
}

// cells gives the rounds, and the shortest, median and longest gap.
func (all *outages) cells() []string {
	return []string{strconv.Itoa(len(all.gaps)), millis(slices.Min(all.gaps)), millis(quantile(all.gaps, 0.5)), millis(slices.Max(all.gaps))}
}

func (b *bench) failover() {
	served, _ := b.startServed("failover", "")
	defer served.close()
	etcd := b.startEtcd()
	defer etcd.close()
	nats := b.startNATS()
	defer nats.close()
	etcd.leader()
	nats.leader()

	trios := []*trio[store]{served, etcd, nats}
	seen := make([]outages, len(trios))
	kill := func(i int) trial {
		return func() time.Duration { return seen[i].add(endLeader(trios[i], syscall.SIGKILL, impatiently)) }
	}
	took := interleave(5, kill(0), kill(1))
	interleave(3, kill(2)) // its elections are slow, and no target depends on them
	t := b.report.table("Three nodes: time without service after `kill -9` of the leader",
		"system", "kills", "shortest", "median", "longest", "acknowledged writes, all found afterwards")
	for i, s := range seen {
		t.add(slices.Concat([]string{trios[i].name}, s.cells(), []string{command.Count(s.acked)})...)
	}
	b.report.atMost("three nodes: time without service after `kill -9` of the leader ÷ etcd's", ratio(took[0], took[1]), 0.5)
}

func (b *bench) handover() {
	const bound = 100 * time.Millisecond
	served, _ := b.startServed("handover", "")
	defer served.close()

	var seen outages
	took := interleave(5, func() time.Duration {
		o := endLeader(served, syscall.SIGTERM, patiently)
		if o.failed > 0 {
			log.Printf("%d requests failed in a handover, the last with: %v", o.failed, o.failure)
		}
		return seen.add(o)
	})
	t := b.report.table("Three nodes: the longest gap between answers after SIGTERM to the leader",
		"handovers", "shortest", "median", "longest", "answers", "failed requests")
	t.add(append(seen.cells(), command.Count(seen.acked), command.Count(seen.failed))...)
	b.report.atMost("three nodes: the longest gap in a planned handover ÷ 100 ms", ratio(took[0], bound), 1)
	b.report.atMost("three nodes: requests ÷ answers across planned handovers", ratio(seen.acked+seen.failed, seen.acked), 1)
}

// needlessElections counts the Raft terms that begin while no node fails, and all of them are short of processor time.
func (b *bench) needlessElections() {
	const length = 15 * time.Second
	served, s := b.startServed("elections", "")
	defer served.close()
	term := func() (term uint64) {
		leader := served.leader()
		b.await("the leader's term", func(ctx context.Context) error {
			status, err := s.status(ctx, leader)
			term = status.Term
			return err
		})
		return term
	}

	first := term()
	spinner := startProcess(b.helper("spin", ""), os.DevNull)
	defer spinner.end(syscall.SIGKILL)
	f := startTraffic(served, patiently, 0, 1, 2)
	time.Sleep(length)
	f.stop()
	spinner.end(syscall.SIGKILL)
	elections := term() - first

	t := b.report.table(fmt.Sprintf("Three nodes: %v of orders beside two busy loops for each core", length), "answers", "failed requests", "elections")
	t.add(command.Count(f.acked.Load()), command.Count(f.failed.Load()), command.Count(elections))
	b.report.atMost("three nodes: Raft terms while every core is saturated ÷ 1", float64(1+elections), 1)
}

// runSpinner keeps two threads busy for each core, until it is killed.
func runSpinner() int {
	threads := 2 * runtime.NumCPU()
	runtime.GOMAXPROCS(threads)
	dealOut(threads, threads, func(int) {
		for { //nolint:revive,staticcheck // using the processor is its purpose
		}
	})
	return 0
}

// join wipes a follower, and times its way back. Both clusters have about as many inputs after their last snapshot.
func (b *bench) join() {
	const short, tail, segmentSize = 300_000, 50_000, 4 * mebibyte
	var trials []trial
	var whole [2][]time.Duration
	for i, history := range []int{short, 10 * short} {
		served, _ := b.startServed(fmt.Sprint("join-", history), b.history(historySpec{history, segmentSize, formPacked}),
			"--segment-size", strconv.Itoa(segmentSize), "--codec", formPacked)
		defer served.close()
		f := startTraffic(served, patiently, served.leader())
		b.await("the inputs after the snapshot", func(context.Context) error {
			if acked := f.acked.Load(); acked < tail {
				return fmt.Errorf("there are %d", acked)
			}
			return nil
		})
		f.stop()
		trials = append(trials, func() time.Duration {
			node := (served.leader() + 1) % 3
			served.nodes[node].end(syscall.SIGKILL)
			check(os.RemoveAll(served.folder(node)))
			var began time.Time
			took := timed(func() {
				began = time.Now()
				served.start(node)
				awaitAnswer(served, node)
			})
			served.leader()
			whole[i] = append(whole[i], time.Since(began))
			return took
		})
	}
	took := interleave(5, trials...)
	t := b.report.table("Three nodes: an empty node joins, with "+command.Count(tail)+" inputs after the snapshot",
		"inputs before it", "until its first answer", "until it votes and has all history")
	for i, history := range []int{short, 10 * short} {
		t.add(command.Count(history), millis(took[i]), millis(quantile(whole[i], 0.5)))
	}
	b.report.atMost("three nodes: time for an empty node to serve, with ten times the history", ratio(took[1], took[0]), 1.2)
}
