package command

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/daybook/daybook/cluster"
	"github.com/daybook/daybook/internal/retry"
)

// A demoNode is one of the demo's processes.
type demoNode struct {
	name, dir, address, peers string

	process *os.Process
	// ended is closed once the process has been waited for.
	ended chan struct{}
}

type demoNodes []*demoNode

// planNodes gives three nodes their folders, and ports that are free at the moment.
func planNodes(dir string) (nodes demoNodes, _ error) {
	names := []string{"a", "b", "c"}
	var addresses, peers []string
	for range 2 * len(names) {
		listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		addresses = append(addresses, listener.Addr().String())
	}
	for i, name := range names {
		peers = append(peers, name+"="+addresses[len(names)+i])
	}
	for i, name := range names {
		nodes = append(nodes, &demoNode{name: name, dir: filepath.Join(dir, name), address: addresses[i], peers: strings.Join(peers, ",")})
	}
	return nodes, nil
}

func (n *demoNode) start() error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	log, err := os.OpenFile(n.dir+".log", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(program, "serve", "--dir", n.dir, "--listen", n.address, "--node", n.name, "--peers", n.peers, //nolint:noctx // kill ends it
		"--segment-size", "1MiB", "--min-free", "0", "--drain", "0s")
	// The user's settings may name a real bucket or topic.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "DAYBOOK_") })
	cmd.Stderr, cmd.SysProcAttr = log, endWithParent()
	if err := cmd.Start(); err != nil {
		return err
	}
	ended := make(chan struct{})
	n.process, n.ended = cmd.Process, ended
	go func() {
		defer close(ended)
		_ = cmd.Wait() // its log says why it ended
	}()
	return nil
}

// kill returns once the process has gone.
func (n *demoNode) kill() {
	if n.process != nil {
		_ = n.process.Kill() // it may have ended by itself
		<-n.ended
	}
}

func (n *demoNode) get(ctx context.Context, path string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+n.address+path, nil)
	if err != nil {
		return nil, err
	}
	req.Close = true
	return http.DefaultClient.Do(req)
}

// awaitReady returns once the node has caught up with its cluster.
func (n *demoNode) awaitReady(ctx context.Context) error {
	for {
		if resp, err := n.get(ctx, "/readyz"); err == nil {
			resp.Body.Close()
			if resp.StatusCode == http.StatusOK {
				return nil
			}
		}
		select {
		case <-n.ended:
			log, _ := os.ReadFile(n.dir + ".log")
			return errors.Join(ctx.Err(), fmt.Errorf("the node %s has ended:\n%s", n.name, log[max(len(log)-2000, 0):]))
		default:
		}
		if err := retry.Sleep(ctx, 10*time.Millisecond); err != nil {
			return err
		}
	}
}

// leader asks one node who leads, until there is a leader and every member votes.
func (all demoNodes) leader(ctx context.Context, asked *demoNode) (*demoNode, error) {
	for {
		resp, err := asked.get(ctx, "/v1/cluster")
		if err != nil {
			return nil, err
		}
		var status cluster.Status
		err = json.NewDecoder(resp.Body).Decode(&status)
		resp.Body.Close()
		learning := slices.ContainsFunc(status.Members, func(m cluster.Member) bool { return m.Role == cluster.Learner })
		if i := slices.IndexFunc(all, func(n *demoNode) bool { return n.name == status.Leader }); i >= 0 && !learning {
			return all[i], nil
		}
		if err := errors.Join(err, retry.Sleep(ctx, 10*time.Millisecond)); err != nil {
			return nil, err
		}
	}
}

// balancer gives each new connection to the next node, alive or not, as the plainest load balancer does.
func (all demoNodes) balancer(connections int) *http.Transport {
	var turn atomic.Uint32
	return &http.Transport{MaxIdleConnsPerHost: connections, DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, all[turn.Add(1)%uint32(len(all))].address)
	}}
}
