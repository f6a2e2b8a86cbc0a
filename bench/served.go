package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/cluster"
	"github.com/daybook/daybook/internal/exchange"
)

// servedStore is `daybook serve`. Each write is an order, with its trader's token.
type servedStore struct {
	b *bench
	// label names the nodes' profiles.
	label          string
	flags          []string
	keys           keysFile
	clients, peers [3]string
}

// startServed forms a cluster, of the journal in the folder history unless that is "".
func (b *bench) startServed(label, history string, flags ...string) (*trio[store], *servedStore) {
	s := &servedStore{b: b, label: label, flags: flags, keys: b.writeKeys(), clients: freeAddresses(), peers: freeAddresses()}
	t := newTrio[store](b, "Daybook", s)
	if history != "" {
		check(os.CopyFS(t.folder(0), os.DirFS(history)))
	}
	t.start(0, 1, 2)
	b.await("Daybook to list a symbol", func(ctx context.Context) error {
		_, err := s.call(ctx, 0, http.MethodPost, "/v1/commands", `{"type":"list","symbol":"ACME","tick":"0.01","lot":"1"}`)
		return err
	})
	return t, s
}

func (s *servedStore) command(node int, dir string) *exec.Cmd {
	args := append([]string{
		"serve", "--dir", dir, "--listen", s.clients[node], "--keys", s.keys.path, "--node", nodeNames[node], "--peers", peerList("", s.peers),
	}, s.flags...)
	if s.b.profile != "" { // the real binary has no profiler
		return s.b.helper("daybook", s.label+"-"+nodeNames[node], args...)
	}
	return exec.Command(s.b.buildBinary(), args...)
}

// operatorClient goes through no proxy, and keeps no connection to a node that may be killed.
var operatorClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

func (s *servedStore) call(ctx context.Context, node int, method, path, body string) ([]byte, error) {
	request := must(http.NewRequestWithContext(ctx, method, "http://"+s.clients[node]+path, strings.NewReader(body)))
	request.Header.Set("Authorization", "Bearer "+s.keys.operator)
	response, err := operatorClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s gave %s", path, answer)
	}
	return answer, err
}

func (s *servedStore) status(ctx context.Context, node int) (status cluster.Status, _ error) {
	answer, err := s.call(ctx, node, http.MethodGet, "/v1/cluster", "")
	if err == nil {
		err = json.Unmarshal(answer, &status)
	}
	return status, err
}

func (s *servedStore) leader(ctx context.Context) (int, error) {
	return settledLeader(func(node int) (cluster.Status, error) { return s.status(ctx, node) })
}

func (s *servedStore) stored(ctx context.Context, _ int, dir string) (map[writeID]bool, error) {
	writers := map[exchange.Name]uint32{}
	for i := range httpClients {
		writers[exchange.MustName(fmt.Sprint("T", i))] = uint32(i)
	}
	stored := map[writeID]bool{}
	for in, err := range must(daybook.OpenReader(dir, daybook.ReadOptions{})).Inputs(ctx, 1) {
		if err != nil {
			return nil, err
		}
		c := must(exchange.DecodeCommand(in.Data))
		if writer, known := writers[c.Account]; known {
			stored[writeID{writer, uint32(c.ID)}] = true
		}
	}
	return stored, nil
}

func (s *servedStore) connect(node int) client {
	c := &servedClient{address: s.clients[node]}
	for i, token := range s.keys.traders {
		c.traders = append(c.traders, &trader{number: i, token: token})
	}
	return c
}

// A servedClient has a connection for each writer, and makes a new one after a failure.
type servedClient struct {
	address string
	traders []*trader
}

func (c *servedClient) write(ctx context.Context, id writeID) (err error) {
	t := c.traders[id.writer]
	if t.conn == nil {
		if t.conn, err = new(net.Dialer).DialContext(ctx, "tcp", c.address); err != nil {
			return err
		}
		t.answers = bufio.NewReader(t.conn)
	}
	deadline, _ := ctx.Deadline()
	check(t.conn.SetDeadline(deadline))
	if err = t.send(int(id.n)); err != nil {
		t.conn.Close()
		t.conn = nil
	}
	return err
}

func (c *servedClient) close() {
	for _, t := range c.traders {
		if t.conn != nil {
			t.conn.Close()
		}
	}
}
