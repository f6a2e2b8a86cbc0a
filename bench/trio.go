package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/daybook/daybook/cluster"
)

var nodeNames = [3]string{"a", "b", "c"}

// A system is what differs between Daybook, etcd and NATS.
type system interface {
	// command runs a node on a folder.
	command(node int, dir string) *exec.Cmd
	// leader fails unless all three nodes are up, follow one leader, and have caught up with it.
	leader(ctx context.Context) (node int, _ error)
}

// A store is a system that clients write to over the network.
type store interface {
	system
	// connect returns a client of one node.
	connect(node int) client
	// stored returns the writes that a node has.
	stored(ctx context.Context, node int, dir string) (map[writeID]bool, error)
}

// A client sends each write once. It takes one call at a time from each writer.
type client interface {
	write(ctx context.Context, id writeID) error
	close()
}

// A writeID names a writer's nth write.
type writeID struct{ writer, n uint32 }

// A trio is three processes of one system on loopback.
type trio[S system] struct {
	b      *bench
	name   string
	system S
	dir    string
	nodes  [3]*process
	// sent counts each writer's writes.
	sent [httpClients]uint32
}

func newTrio[S system](b *bench, name string, s S) *trio[S] {
	return &trio[S]{b: b, name: name, system: s, dir: b.scratch()}
}

func (t *trio[S]) folder(node int) string { return filepath.Join(t.dir, nodeNames[node]) }

func (t *trio[S]) start(nodes ...int) {
	for _, node := range nodes {
		t.nodes[node] = startProcess(t.system.command(node, t.folder(node)), t.folder(node)+".log")
	}
}

// leader waits until the nodes have settled, so that one turn's work does not spill into the next.
func (t *trio[S]) leader() (node int) {
	t.b.await(t.name+" to settle", func(ctx context.Context) (err error) {
		for i, p := range t.nodes {
			select {
			case <-p.ended:
				panic(fmt.Sprintf("node %s of %s has ended with %v", nodeNames[i], t.name, p.cmd.ProcessState))
			default:
			}
		}
		node, err = t.system.leader(ctx)
		return err
	})
	return node
}

// close must be deferred. If the run is failing, it shows how the nodes' logs end.
func (t *trio[S]) close() {
	failure := recover()
	signal := syscall.SIGKILL
	if t.b.profile != "" && failure == nil {
		signal = syscall.SIGTERM // the profiles are written at the end
	}
	var all sync.WaitGroup
	for i, p := range t.nodes {
		if p == nil {
			continue
		}
		if text, _ := os.ReadFile(t.folder(i) + ".log"); failure != nil {
			log.Printf("node %s of %s logged:\n%s", nodeNames[i], t.name, text[max(0, len(text)-3000):])
		}
		all.Go(func() { p.end(signal) })
	}
	all.Wait()
	check(os.RemoveAll(t.dir))
	if failure != nil {
		panic(failure)
	}
}

// peerList returns a=ADDRESS,b=ADDRESS,c=ADDRESS, with a prefix before each address.
func peerList(prefix string, addresses [3]string) string {
	var list []string
	for i, address := range addresses {
		list = append(list, nodeNames[i]+"="+prefix+address)
	}
	return strings.Join(list, ",")
}

// settledLeader is [system.leader] for Daybook, given a way to get each node's status.
func settledLeader(statusOf func(node int) (cluster.Status, error)) (int, error) {
	leader := -1
	for node := range nodeNames {
		status, err := statusOf(node)
		if err != nil {
			return 0, err
		}
		if status.History.Missing > 0 {
			return 0, fmt.Errorf("node %s is fetching history: %+v", status.Node, status.History)
		}
		for _, m := range status.Members {
			if status.Leader == "" || !m.Up || m.Lag > 0 || m.Role == cluster.Learner {
				return 0, fmt.Errorf("the status is %+v", status)
			}
		}
		if status.Leader == status.Node {
			leader = node
		}
	}
	if leader < 0 {
		return 0, errors.New("no node leads")
	}
	return leader, nil
}

// awaitAnswer returns when a client that dials a node again and again gets its first write through.
func awaitAnswer(t *trio[store], node int) {
	c := t.system.connect(node)
	defer c.close()
	ctx, cancel := context.WithTimeout(t.b.ctx, patience)
	defer cancel()
	for ; ; time.Sleep(time.Millisecond) {
		t.sent[0]++
		err := c.write(ctx, writeID{0, t.sent[0]})
		if err == nil || ctx.Err() != nil {
			check(err)
			return
		}
	}
}
