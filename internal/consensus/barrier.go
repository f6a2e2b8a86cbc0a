package consensus

import (
	"context"
	"slices"

	"go.etcd.io/raft/v3"
)

// barrierRetry is after how many ticks a question to the leader counts as lost.
const barrierRetry = 8

// barriers gathers the readers that wait to learn the leader's commit index. One question serves all that
// were waiting when it was asked, and none that came later.
type barriers struct {
	// number names the question in hand. It begins at random, so that a late answer to an earlier
	// process cannot pass for one to this.
	number        uint64
	asked, queued []reader
	age           int
}

type reader struct {
	ctx   context.Context
	index chan<- uint64
}

// Barrier returns an index that every entry which was committed before the call is at or before. A majority
// has confirmed the leader since, so a leader that has been paused cannot give a stale one.
func (g *Group) Barrier(ctx context.Context) (uint64, error) {
	index := make(chan uint64, 1)
	if err := g.do(ctx, func() { g.barriers.queued = append(g.barriers.queued, reader{ctx, index}) }); err != nil {
		return 0, err
	}
	return await(ctx, g, index)
}

func (g *Group) askForBarrier() {
	switch b := &g.barriers; {
	case g.leader == 0:
		return
	case len(b.asked) == 0 && len(b.queued) > 0:
		b.number++
		b.asked, b.queued = b.queued, nil
	case len(b.asked) == 0 || b.age < barrierRetry:
		return
	}
	// A question that seems lost is asked again under its number, so a slow answer still counts.
	g.barriers.age = 0
	g.node.ReadIndex(le.AppendUint64(nil, g.barriers.number))
}

func (b *barriers) release(answers []raft.ReadState) {
	for _, a := range answers {
		if len(a.RequestCtx) == 8 && le.Uint64(a.RequestCtx) == b.number {
			for _, r := range b.asked {
				r.index <- a.Index
			}
			b.asked = nil
		}
	}
}

// tick lets go of the readers that have given up.
func (b *barriers) tick() {
	gone := func(r reader) bool { return r.ctx.Err() != nil }
	b.asked, b.queued = slices.DeleteFunc(b.asked, gone), slices.DeleteFunc(b.queued, gone)
	b.age++
}

// retry makes the readers of the question in hand wait for the next.
func (b *barriers) retry() { b.asked, b.queued = nil, append(b.asked, b.queued...) }
