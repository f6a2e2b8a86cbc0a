package main

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"math"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/cluster"
	"github.com/daybook/daybook/internal/exchange"
)

// An embedded system is three copies of this program, each of which opens a node with package cluster, and does the
// jobs that come on its standard input.
type embedded struct {
	b     *bench
	label string
	peers [3]string
	nodes *[3]*process
}

// A job is a load to put on the journal. With no writers, it asks for the cluster's status.
type job struct{ Writers, Appends, Records int }

type jobResult struct {
	Took   time.Duration
	Status cluster.Status
}

func (b *bench) startEmbedded(label string) *trio[*embedded] {
	t := newTrio(b, "Daybook", &embedded{b: b, label: label, peers: freeAddresses()})
	t.system.nodes = &t.nodes
	t.start(0, 1, 2)
	return t
}

func (e *embedded) command(node int, dir string) *exec.Cmd {
	return e.b.helper("embedded", e.label+"-"+nodeNames[node], append([]string{dir, nodeNames[node]}, e.peers[:]...)...)
}

func (e *embedded) leader(context.Context) (int, error) {
	return settledLeader(func(node int) (cluster.Status, error) { return e.nodes[node].do(job{}).Status, nil })
}

// startAlone starts the same program as the first node, with a journal that has no peers.
func (b *bench) startAlone(label string) *trio[*embedded] {
	t := newTrio(b, "Daybook alone", &embedded{})
	t.nodes[0] = startProcess(b.helper("embedded", label+"-alone", t.folder(0)), t.folder(0)+".log")
	return t
}

func (p *process) do(j job) (result jobResult) {
	check(json.NewEncoder(p.in).Encode(j))
	if err := json.NewDecoder(p.out).Decode(&result); err != nil {
		panic(fmt.Sprintf("%v has not done its job: %v", p.cmd, err))
	}
	return result
}

// runEmbedded takes a folder, and for a node also its name and the three peers' addresses.
func runEmbedded() int {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	dir, opts := os.Args[1], manual(fullSegment)
	var journal *daybook.Journal
	var node *cluster.Node
	if len(os.Args) == 2 {
		journal = must(daybook.Open(ctx, dir, exchange.Definition(), opts))
	} else {
		config := cluster.Config{Name: os.Args[2], Peers: map[string]string{}}
		for i, address := range os.Args[3:] {
			config.Peers[nodeNames[i]] = address
		}
		node = must(cluster.Open(ctx, dir, exchange.Definition(), opts, config))
		journal = node.Journal
	}
	defer journal.Close()

	go func() {
		next, _ := iter.Pull(market(math.MaxInt))
		for jobs, results := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout); ; {
			var j job
			check(jobs.Decode(&j))
			if j.Writers == 0 {
				check(results.Encode(jobResult{Status: node.Status(ctx)}))
			} else {
				check(results.Encode(jobResult{Took: j.run(ctx, journal, next)}))
			}
		}
	}()
	<-ctx.Done()
	return 0
}

func (j job) total() int { return j.Writers * j.Appends * j.Records }

func (j job) run(ctx context.Context, journal *daybook.Journal, next func() (daybook.Input, bool)) time.Duration {
	inputs := make([]daybook.Input, j.total())
	for i := range inputs {
		in, _ := next()
		inputs[i].Data = in.Data
	}
	calls := slices.Collect(slices.Chunk(inputs, j.Records))
	return timed(func() {
		dealOut(j.Writers, len(calls), func(n int) {
			if j.Records == 1 {
				must(journal.Submit(ctx, calls[n][0].Data))
			} else {
				must(journal.SubmitBatch(ctx, calls[n]))
			}
		})
	})
}
