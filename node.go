package daybook

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/daybook/daybook/internal/cursor"
	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/link"
)

// This file is what a journal does differently as a node of a cluster, which package cluster opens.

type (
	node   = link.Node[Request, Result]
	answer = link.Answer[Result]
	// membership lets package cluster put a node in the options.
	membership = link.Choice[Request, Result]
)

// syncWait is how long work that must also succeed without a majority waits for the leader.
const syncWait = 250 * time.Millisecond

func (j *Journal) join() {
	j.reader = newReader(j.node.Folder(), j.reader.writer)
	j.reader.node = j.node
	j.node.Run(link.Journal[Request, Result]{
		Sequencer: j.sequencer, Background: j.background, Submit: j.submitHere,
		Validate: func(r Request) error { return j.validate(batchOf(r.Caller, r.Inputs), r.Inputs) },
	})
}

// Sync returns a position that includes every input which any node of the cluster had answered before the
// call, once this node's readers can read that far. It gives [ErrNoMajority] if that cannot be known.
//
// [Journal.View] and [Reader] do this by themselves. It is for a program that keeps a copy of the events in
// memory. A journal that is alone returns [Journal.Durable] at once.
func (j *Journal) Sync(ctx context.Context) (Position, error) {
	if j.node == nil {
		return j.Durable(), nil
	}
	if err := j.node.CatchUp(ctx); err != nil {
		return Position{}, err
	}
	at := j.Durable()
	return at, j.node.Flush(ctx)
}

func (j *Journal) catchUp(ctx context.Context) error {
	if j.node == nil {
		return nil
	}
	return j.node.CatchUp(ctx)
}

// submitToLeader copies the request, since a call through an interface would move it to the heap even in a
// journal that is alone.
func (j *Journal) submitToLeader(ctx context.Context, r Request) (answer, error) {
	return j.node.Submit(ctx, Request{Caller: strings.Clone(r.Caller), Key: strings.Clone(r.Key), Inputs: slices.Clone(r.Inputs)})
}

// sync is [Journal.Sync] for a reader. A node that is closing can no longer learn where history ends, so it
// gives [ErrClosed], and does not pass off what it has for the whole.
func (r *Reader) sync(ctx context.Context) error {
	if r.node == nil {
		return nil
	}
	if err := r.node.CatchUp(ctx); err != nil {
		return err
	}
	return r.node.Flush(ctx)
}

// trySync is for an operator's work, which is needed most when there is no majority.
func (r *Reader) trySync(ctx context.Context) {
	if r.node == nil {
		return
	}
	for _, step := range []func(context.Context) error{r.node.CatchUp, r.node.Flush} {
		limited, cancel := context.WithTimeout(ctx, syncWait)
		_ = step(limited)
		cancel()
	}
}

// readToEnd asks the leader only when it has come to the end, so older history can be read without a
// majority. give reports whether its caller wants more.
func (r *Reader) readToEnd(ctx context.Context, log history.Local, from uint64, give func(*history.Iterator) bool) error {
	if err := log.CheckKept(from); err != nil {
		return err
	}
	it := log.Read(ctx, from)
	if !give(it) || r.node == nil {
		return nil
	}
	if err := r.sync(ctx); err != nil {
		return err
	}
	if end, _ := log.Limit.Known(); end > it.Seq()+1 {
		give(log.Read(ctx, it.Seq()+1))
	}
	return nil
}

// lookUp tries again after asking the leader, if what it looks for is past the end of what this node has.
func (r *Reader) lookUp(ctx context.Context, find func() (history.Hit, bool, error)) (history.Hit, bool, error) {
	hit, ok, err := find()
	if ok || err != nil || r.node == nil {
		return hit, ok, err
	}
	if err := r.sync(ctx); err != nil {
		return hit, false, err
	}
	return find()
}

// changeClusterCursor waits for this node's own copy too, so that its archiver has the change.
func (r *Reader) changeClusterCursor(ctx context.Context, c cursor.Change) (done bool, _ error) {
	done, err := r.node.ChangeCursor(ctx, c)
	if err == nil {
		r.trySync(ctx)
	}
	return done, err
}

func (r *Reader) clusterCursor(ctx context.Context, name string) (CursorState, error) {
	if err := (cursor.Change{Name: name}).Check(); err != nil {
		return CursorState{}, err
	}
	if err := r.node.CatchUp(ctx); err != nil {
		return CursorState{}, err
	}
	for _, c := range r.node.Cursors() {
		if c.Name == name {
			return CursorState{Seq: c.Seq, Note: c.Note, Manual: c.Manual}, nil
		}
	}
	return CursorState{}, fmt.Errorf("%w: the cluster has none named %q", ErrNoCursor, name)
}
