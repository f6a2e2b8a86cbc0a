package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"os/exec"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

// etcdStore is etcd with its defaults, under which it syncs before it answers. Each write puts a new key.
type etcdStore struct {
	program        string
	clients, peers [3]string
}

func (b *bench) startEtcd() *trio[store] {
	t := newTrio[store](b, "etcd", etcdStore{tool("go.etcd.io/etcd/server/v3"), freeAddresses(), freeAddresses()})
	t.start(0, 1, 2)
	return t
}

func (s etcdStore) command(node int, dir string) *exec.Cmd {
	clients, peers := "http://"+s.clients[node], "http://"+s.peers[node]
	return exec.Command(s.program, "--name", nodeNames[node], "--data-dir", dir, "--log-level", "warn",
		"--listen-client-urls", clients, "--advertise-client-urls", clients,
		"--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers, "--initial-cluster", peerList("http://", s.peers))
}

func (s etcdStore) dial(node int) *clientv3.Client {
	return must(clientv3.New(clientv3.Config{Endpoints: []string{s.clients[node]}, Logger: zap.NewNop()}))
}

func (s etcdStore) leader(ctx context.Context) (int, error) {
	c := s.dial(0)
	defer c.Close()
	var all []*clientv3.StatusResponse
	for _, address := range s.clients {
		status, err := c.Status(ctx, address)
		if err != nil {
			return 0, err
		}
		all = append(all, status)
		if status.Leader != all[0].Leader || status.RaftAppliedIndex != all[0].RaftIndex {
			return 0, fmt.Errorf("the nodes say %v", all)
		}
	}
	leader := slices.IndexFunc(all, func(s *clientv3.StatusResponse) bool { return s.Header.MemberId == s.Leader })
	if leader < 0 {
		return 0, fmt.Errorf("no node leads: %v", all)
	}
	return leader, nil
}

func (s etcdStore) stored(ctx context.Context, node int, _ string) (map[writeID]bool, error) {
	c := s.dial(node)
	defer c.Close()
	found, err := c.Get(ctx, "", clientv3.WithPrefix(), clientv3.WithKeysOnly())
	if err != nil {
		return nil, err
	}
	stored := map[writeID]bool{}
	for _, pair := range found.Kvs {
		stored[idOfRecord(pair.Key)] = true
	}
	return stored, nil
}

func (s etcdStore) connect(node int) client { return etcdClient{s.dial(node)} }

type etcdClient struct{ *clientv3.Client }

func (c etcdClient) write(ctx context.Context, id writeID) error {
	record := string(id.record())
	_, err := c.Put(ctx, record[:8], record)
	return err
}

func (c etcdClient) close() { c.Close() }

// record is what etcd and NATS get in place of an order. Its first 8 bytes are the id.
func (id writeID) record() []byte {
	record := make([]byte, recordSize)
	binary.BigEndian.PutUint32(record, id.n)
	binary.BigEndian.PutUint32(record[4:], id.writer)
	return record
}

func idOfRecord(record []byte) writeID {
	return writeID{n: binary.BigEndian.Uint32(record), writer: binary.BigEndian.Uint32(record[4:])}
}
