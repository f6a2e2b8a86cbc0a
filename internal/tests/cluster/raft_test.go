package cluster

import (
	"context"
	"sync/atomic"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/peer"
	"github.com/daybook/daybook/internal/peer/simnet"
	"github.com/daybook/daybook/internal/raftlog"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

// This file lets a test look at Raft's log and messages, and forge them.

const raftMessage = peer.FirstKind

func logPlace(disk *simfs.Disk) raftlog.Place {
	site := journal.Site{FS: disk.Start(), Dir: dir}
	return raftlog.Place{Site: site, Cluster: must.Get(site.Membership()).Cluster}
}

func (h *host) raftLog() raftlog.Contents {
	return must.Get(logPlace(h.image()).Read(context.Background()))
}

// countMessages counts those of a type from now on.
func (w *world) countMessages(kind pb.MessageType) *atomic.Int64 {
	count := new(atomic.Int64)
	w.network.Filter(func(f simnet.Frame) bool {
		if m := new(pb.Message); f.Kind == raftMessage && proto.Unmarshal(f.Payload, m) == nil && m.GetType() == kind {
			count.Add(1)
		}
		return true
	})
	return count
}

// asStranger gives use a connection to a node from outside the cluster.
func (w *world) asStranger(to *host, use func(*peer.Client)) {
	ctx, hangUp := context.WithCancel(w.Context())
	client := peer.NewClient(ctx, w.network.Attach("stranger"), to.address())
	defer client.Wait()
	defer hangUp()
	client.Warm()
	time.Sleep(time.Millisecond)
	use(client)
	time.Sleep(10 * time.Millisecond)
}

func (w *world) inject(to *host, m *pb.Message) {
	w.asStranger(to, func(c *peer.Client) { c.Send(raftMessage, must.Get(proto.Marshal(m))) })
}
