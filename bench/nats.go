package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// natsStore is one JetStream stream in files, with three replicas.
type natsStore struct {
	program        string
	clients, peers [3]string
}

// By default NATS syncs every two minutes, and so answers for writes that a power cut would lose.
const natsConfig = `server_name: %q
listen: %q
jetstream {store_dir: %q, sync_interval: always}
cluster {name: bench, listen: %q, routes: ["nats://%s", "nats://%s", "nats://%s"]}
`

const natsStream = "writes"

func (b *bench) startNATS() *trio[store] {
	t := newTrio[store](b, "NATS JetStream", natsStore{tool("nats-server"), freeAddresses(), freeAddresses()})
	t.start(0, 1, 2)
	return t
}

func (s natsStore) command(node int, dir string) *exec.Cmd {
	config := fmt.Appendf(nil, natsConfig, nodeNames[node], s.clients[node], dir, s.peers[node], s.peers[0], s.peers[1], s.peers[2])
	check(os.WriteFile(dir+".conf", config, 0o600))
	return exec.Command(s.program, "--config", dir+".conf")
}

func (s natsStore) dial(node int) (natsClient, error) {
	conn, err := nats.Connect("nats://"+s.clients[node], nats.NoReconnect())
	if err != nil {
		return natsClient{}, err
	}
	return natsClient{must(jetstream.New(conn))}, nil
}

// leader also creates the stream, which changes nothing if it exists.
func (s natsStore) leader(ctx context.Context) (int, error) {
	c, err := s.dial(0)
	if err != nil {
		return 0, err
	}
	defer c.close()
	stream, err := c.CreateStream(ctx, jetstream.StreamConfig{Name: natsStream, Replicas: 3, Storage: jetstream.FileStorage})
	if err != nil {
		return 0, err
	}
	info, err := stream.Info(ctx)
	if err != nil {
		return 0, err
	}
	leader := slices.Index(nodeNames[:], info.Cluster.Leader)
	behind := slices.ContainsFunc(info.Cluster.Replicas, func(p *jetstream.PeerInfo) bool { return !p.Current || p.Offline || p.Lag > 0 })
	if leader < 0 || len(info.Cluster.Replicas) != 2 || behind {
		return 0, fmt.Errorf("the leader is %q, and a replica is missing or behind", info.Cluster.Leader)
	}
	return leader, nil
}

func (s natsStore) stored(ctx context.Context, node int, _ string) (map[writeID]bool, error) {
	c := must(s.dial(node))
	defer c.close()
	stream, err := c.Stream(ctx, natsStream)
	if err != nil {
		return nil, err
	}
	consumer, err := stream.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{})
	if err != nil {
		return nil, err
	}
	messages, err := consumer.Messages(jetstream.PullMaxMessages(5000))
	if err != nil {
		return nil, err
	}
	defer messages.Stop()
	stored := map[writeID]bool{}
	for range stream.CachedInfo().State.Msgs {
		message, err := messages.Next(jetstream.NextContext(ctx))
		if err != nil {
			return nil, err
		}
		stored[idOfRecord(message.Data())] = true
	}
	return stored, nil
}

func (s natsStore) connect(node int) client { return must(s.dial(node)) }

type natsClient struct{ jetstream.JetStream }

func (c natsClient) write(ctx context.Context, id writeID) error {
	_, err := c.Publish(ctx, natsStream, id.record(), jetstream.WithRetryAttempts(0))
	return err
}

func (c natsClient) close() { c.Conn().Close() }
