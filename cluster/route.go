package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/commit"
	"github.com/daybook/daybook/internal/consensus"
	"github.com/daybook/daybook/internal/link"
	"github.com/daybook/daybook/internal/peer"
	"github.com/daybook/daybook/internal/quorum"
	"github.com/daybook/daybook/internal/retry"
)

const (
	// electionWait is how long after the loss of a leader calls wait for the next. Later ones fail at once.
	electionWait = 2 * time.Second
	// patience is how long a call goes on trying a leader that is known, and does not take it.
	patience = 5 * time.Second
	// grace is how long the answer of a leader is still waited for, once there is another or none.
	grace = 500 * time.Millisecond
)

var (
	leaderRetry = retry.Policy{First: 2 * time.Millisecond, Max: 50 * time.Millisecond}

	errLeaderChanged = errors.New("the leader has changed")
)

type answer = link.Answer[daybook.Result]

// A reign is the time for which this node knows of one leader in one term, or of none.
type reign struct {
	// group is nil while the node has no Raft log.
	group *consensus.Group
	view  consensus.View
	// since is when it began. For one without a leader, that is when the last leader was lost.
	since time.Time
	// over ends when the next reign begins, and answers a little later.
	over, answers       context.Context
	endOver, endAnswers context.CancelCauseFunc
}

// beginReign takes a group's new view. Only one goroutine at a time calls it.
func (n *node) beginReign(group *consensus.Group) {
	old, next := n.reign.Load(), &reign{group: group, since: time.Now()}
	if group != nil {
		next.view = group.View()
		n.peers.learn(next.view.Roster)
	}
	if old != nil && old.group == group && old.view.Leader == next.view.Leader && old.view.Term == next.view.Term {
		same := *old
		same.view = next.view
		n.reign.Store(&same)
		return
	}
	if old != nil && old.view.Leader == 0 && next.view.Leader == 0 {
		next.since = old.since
	}
	next.over, next.endOver = context.WithCancelCause(n.life)
	next.answers, next.endAnswers = context.WithCancelCause(n.life)
	if n.reign.Store(next); old == nil {
		return
	}
	old.endOver(errLeaderChanged)
	time.AfterFunc(grace, func() { old.endAnswers(errLeaderChanged) })
	switch {
	case next.view.Leader != 0:
		if n.electedIn.Swap(next.view.Term) != next.view.Term { // it may only have lost its connection
			n.elections.Add(1)
		}
		n.describe(func(h *hello) { h.Copied = false })
		n.logger.Info("the cluster has a leader", "leader", n.leaderOf(next), "term", next.view.Term)
	case old.view.Leader != 0 && n.life.Err() == nil:
		n.logger.Info("the cluster has no leader", "was", n.leaderOf(old))
	}
}

// leaderOf returns "" if there is no leader, or its name is not known yet.
func (n *node) leaderOf(r *reign) string {
	return cmp.Or(r.view.Roster.WithID(r.view.Leader).Name, n.peers.nameOf(r.view.Leader))
}

// withLeader calls try while there is a leader, until it asks for no more tries.
func (n *node) withLeader(ctx context.Context, try func(*reign) (again bool, _ error)) error {
	var (
		pauses *retry.Backoff
		giveUp time.Time
		last   error
	)
	for {
		r := n.reign.Load()
		if r.view.Leader != 0 && n.life.Err() == nil {
			var again bool
			if again, last = try(r); !again {
				return last
			}
		}
		if err := cmp.Or(n.journal.Sequencer.Err(), ctx.Err()); err != nil {
			return err
		}
		if pauses == nil {
			pauses, giveUp = leaderRetry.Start(), time.Now().Add(patience)
		}
		switch now := n.reign.Load(); {
		case n.life.Err() != nil:
			return commit.ErrClosed
		case now.view.Leader == 0 && (time.Since(now.since) > electionWait || n.cutOff(now.since)):
			return link.ErrNoMajority
		case n.Refusal() != nil && time.Since(now.since) > electionWait && errors.Is(last, commit.ErrNotLeader):
			// Its leader cannot commit, and so cannot look up a key either. ErrLowDisk would say that it has.
			return fmt.Errorf("%w: %v", link.ErrNoMajority, n.Refusal()) //nolint:errorlint // only the text is of use
		case time.Now().After(giveUp):
			return fmt.Errorf("%w: its leader has not taken the call within %v: %v", link.ErrNoMajority, patience, last) //nolint:errorlint // only the text is of use
		}
		select {
		case <-r.over.Done():
			pauses.Reset()
		case <-time.After(pauses.Next()):
		case <-ctx.Done():
		}
	}
}

// cutOff reports whether too few voters answer for an election to be worth waiting for. A node that has yet to
// meet a leader does wait, since its peers may be starting too. Only a question since the loss of the leader
// counts, because a peer that did not answer before that may be back.
func (n *node) cutOff(since time.Time) bool {
	voters, reached := 0, 0
	for _, m := range n.peers.members().Members {
		if m.Voter {
			voters++
			if c := n.peers.contact(m.Name); m.Name == n.config.Name || c.up() || c.asked.Before(since) {
				reached++
			}
		}
	}
	return reached <= voters/2 && n.elections.Load() > 0
}

// CatchUp implements [link.Node].
func (n *node) CatchUp(ctx context.Context) error {
	if link.AllowsStale(ctx) {
		return nil
	}
	return n.withLeader(ctx, func(r *reign) (again bool, _ error) {
		ctx, cancel := within(ctx, r.over)
		defer cancel()
		ctx, stop := n.whileShortOfRoom(ctx)
		defer stop()
		index, err := r.group.Barrier(ctx)
		if err == nil {
			err = n.store.AwaitIndex(ctx, index)
		}
		return err != nil && !errors.Is(err, daybook.ErrLowDisk), err
	})
}

// Submit implements [link.Node]. It sends a request again only if that cannot apply it twice.
func (n *node) Submit(ctx context.Context, request daybook.Request) (a answer, _ error) {
	n.calls.Add(1)
	defer n.calls.Add(-1)
	if n.closing.Load() {
		return a, cmp.Or(n.journal.Sequencer.Err(), commit.ErrClosed)
	}
	inDoubt := false
	err := n.withLeader(ctx, func(r *reign) (again bool, err error) {
		if r.view.Leads() {
			a, err = n.submitHere(ctx, request)
		} else {
			a, err = n.forward(ctx, r, request)
		}
		if errors.Is(err, daybook.ErrUnknownOutcome) {
			inDoubt = true
			return request.Key != "" && (errors.Is(err, commit.ErrNotLeader) || errors.Is(err, errNoAnswer)), err
		}
		return errors.Is(err, commit.ErrNotLeader), err
	})
	if err != nil && inDoubt && !errors.Is(err, daybook.ErrUnknownOutcome) && !errors.Is(err, daybook.ErrKeyReused) {
		err = fmt.Errorf("%w: %w", daybook.ErrUnknownOutcome, err)
	}
	return a, err
}

func (n *node) submitHere(ctx context.Context, request daybook.Request) (answer, error) {
	if !n.store.Leads() {
		return answer{}, commit.ErrNotLeader
	}
	a, err := n.journal.Submit(ctx, request)
	// A call with a key may have been waiting for an earlier one, which was proposed.
	if request.Key == "" && errors.Is(err, quorum.ErrNeverProposed) {
		err = commit.ErrNotLeader
	}
	return a, err
}

// errNoAnswer is in the error of a call that may have reached the leader.
var errNoAnswer = errors.New("the leader has not answered")

// call makes one call to a peer that is taken for the leader, and returns the answer after its status.
func (n *node) call(ctx context.Context, leader string, kind peer.Kind, request []byte) ([]byte, error) {
	if leader == "" {
		return nil, commit.ErrNotLeader
	}
	reply, err := n.peers.lanesTo(leader).calls.Call(ctx, kind, request)
	_, refused := errors.AsType[peer.Refusal](err)
	switch {
	case errors.Is(err, peer.ErrNotSent):
		return nil, fmt.Errorf("%w, and %v", commit.ErrNotLeader, err) //nolint:errorlint // only the text is of use
	case refused:
		return nil, fmt.Errorf("%w: %w", daybook.ErrUnknownOutcome, err)
	case err != nil:
		return nil, fmt.Errorf("%w: %w: %w", daybook.ErrUnknownOutcome, errNoAnswer, err)
	}
	return cutStatus(reply)
}

func (n *node) forward(ctx context.Context, r *reign, request daybook.Request) (answer, error) {
	if len(request.Inputs) > maxForwarded {
		return answer{}, fmt.Errorf("the batch is %w: %d inputs", daybook.ErrTooLarge, len(request.Inputs))
	}
	payload := appendRequest(n.membership.Cluster, request)
	if len(payload) > peer.MaxPayload {
		return answer{}, cmp.Or(n.journal.Validate(request), fmt.Errorf("the request is %w: %d bytes", daybook.ErrTooLarge, len(payload)))
	}
	ctx, cancel := within(ctx, r.answers)
	defer cancel()
	reply, err := n.call(ctx, n.leaderOf(r), submitCall, payload)
	if errors.Is(err, daybook.ErrInvalid) && !errors.Is(err, daybook.ErrUnknownOutcome) {
		// Only here does the error have the machine's own type.
		if own := n.journal.Validate(request); errors.Is(own, daybook.ErrInvalid) {
			err = own
		}
	}
	if err != nil {
		return answer{}, err
	}
	a, err := parseAnswer(reply, len(request.Inputs))
	if err != nil {
		err = fmt.Errorf("%w: %w", daybook.ErrUnknownOutcome, err)
	}
	return a, err
}

func (n *node) serveSubmit(ctx context.Context, payload []byte) []byte {
	request, err := parseRequest(payload)
	if err != nil {
		return encodeFailure(err)
	}
	a, err := n.submitHere(ctx, request)
	if err != nil {
		return encodeFailure(err)
	}
	return appendAnswer(a)
}
