package cluster

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/daybook/daybook/internal/commit"
	"github.com/daybook/daybook/internal/consensus"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/peer"
	"github.com/daybook/daybook/internal/peerfs"
	"github.com/daybook/daybook/internal/quorum"
)

// What peers send each other. The request of every call after helloCall begins with the cluster's id.
const (
	raftMessage = peer.FirstKind + iota
	helloCall
	filesCall
	submitCall
	orderCall
)

// maxOrder bounds the JSON of an order, of which a cursor's two notes are the most.
const maxOrder = 1 << 20

var errNotHere = errors.New("that node does not run in this cluster now")

func (n *node) listen(ctx context.Context) error {
	address := cmp.Or(n.config.Listen, n.config.Peers[n.config.Name])
	listener, err := n.network.Listen(ctx, address)
	if err != nil {
		return fmt.Errorf("listen for peers: %w", err)
	}
	n.workers.Go(func() { peer.Serve(n.life, listener, n.logger, func() peer.Session { return newSession(n) }) })
	return nil
}

func (n *node) describe(change func(*hello)) {
	for {
		old := n.self.Load()
		h := *old
		if change(&h); n.self.CompareAndSwap(old, &h) {
			return
		}
	}
}

func (n *node) hello() hello {
	h := *n.self.Load()
	if h.Running = n.isRunning(); h.Running {
		r := n.reign.Load()
		view, leader := r.view, n.leaderOf(r)
		if c := n.peers.contact(leader); c.lost() && c.asked.After(r.since) {
			h.Astray = fmt.Sprintf("it cannot reach the leader, %s: %v", leader, c.err)
		}
		h.Written, h.Input, h.Full = n.store.Written().Input, n.store.Applied().Input, n.store.Full()
		h.Pruned = n.pruned.Load()
		h.Leads, h.Term, h.Roster, h.Refusing = view.Leads(), view.Term, view.Roster, n.Refusal() != nil
		h.Pace = n.demand()
	}
	return h
}

// A session serves one connection from a peer.
type session struct {
	*node
	// from is the id that Raft's messages have come from, if any have.
	from uint64
	// files holds the server of this node's folder, or nil until that is first needed.
	files chan *peerfs.Server
}

func newSession(n *node) *session {
	s := &session{node: n, files: make(chan *peerfs.Server, 1)}
	s.files <- nil
	return s
}

func (s *session) Message(ctx context.Context, kind peer.Kind, payload []byte) error {
	if kind != raftMessage || !s.isRunning() {
		return nil // another kind is from a later release, which must get by without it
	}
	m := new(pb.Message)
	if err := proto.Unmarshal(payload, m); err != nil {
		return err
	}
	if err := consensus.Verify(m); err != nil {
		return err
	}
	if group := s.reign.Load().group; group != nil {
		s.from = m.GetFrom()
		group.Deliver(ctx, m)
	}
	return nil
}

func (s *session) Call(ctx context.Context, kind peer.Kind, request []byte) ([]byte, error) {
	if kind == helloCall {
		return json.Marshal(s.hello())
	}
	ours := s.isRunning()
	if ours {
		request, ours = bytes.CutPrefix(request, s.membership.Cluster[:])
	}
	switch {
	case kind == filesCall && ours:
		return s.fileServer().Handle(request), nil
	case kind == filesCall:
		return nil, errNotHere
	case kind != submitCall && kind != orderCall:
		return nil, fmt.Errorf("the call of kind %d is from a later release", kind)
	case !ours:
		return encodeFailure(commit.ErrNotLeader), nil
	case kind == submitCall:
		return s.serveSubmit(ctx, request), nil
	}
	return s.serveOrder(ctx, request), nil
}

func (s *session) fileServer() *peerfs.Server {
	server := <-s.files
	if server == nil {
		server = peerfs.NewServer(s.folder.FS, s.folder.Dir)
	}
	s.files <- server
	return server
}

func (s *session) Ended() {
	if s.from == 0 {
		return
	}
	if group := s.reign.Load().group; group != nil {
		group.Disconnected(s.life, s.from)
	}
}

func (s *session) Close() {
	if server := <-s.files; server != nil {
		server.Close()
	}
}

// siteOf returns where a peer's folder can be read until ctx ends.
func (n *node) siteOf(ctx context.Context, name string) journal.Site {
	cluster, client, dir := n.membership.Cluster, n.peers.lanesTo(name).files, string(filepath.Separator)+"node "+name
	call := func(ctx context.Context, request []byte) ([]byte, error) {
		ctx, cancel := context.WithTimeout(ctx, fileWait)
		defer cancel()
		return client.Call(ctx, filesCall, append(cluster[:], request...))
	}
	return journal.Site{FS: peerfs.New(ctx, call, dir), Dir: dir, Connect: n.site.Connect, Keys: n.site.Keys}
}

// sources opens the folders of the peers that run, the furthest first.
func (n *node) sources(ctx context.Context) (all []quorum.Source) {
	n.peers.refresh(ctx)
	if len(n.peers.fellows()) == 0 {
		n.peers.pollAll(ctx) // they may have started since the last poll
	}
	for _, h := range n.peers.fellows() {
		if f, err := journal.FindForReader(n.siteOf(ctx, h.Name)); err == nil && f.ID == n.membership.Journal {
			all = append(all, quorum.Source{Folder: f, Written: h.Written})
		}
	}
	return all
}
