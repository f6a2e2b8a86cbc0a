package quorum

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/daybook/daybook/internal/consensus"
	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/pruned"
	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/retry"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot"
)

// A node that is further behind than the leader's Raft log goes reads the inputs from a peer's journal.

// fetchAttempts is how often that may fail in a row before it is logged.
const fetchAttempts = 6

var fetchRetry = retry.Policy{First: 2 * writeEvery, Max: 3 * time.Second}

// A Source is a peer's folder, whose logs were both complete up to the input Written when it was opened.
type Source struct {
	Folder  *journal.Folder
	Written uint64
}

// wanted is a point that the journal must reach before Raft may take a state.
type wanted struct {
	at    snapshot.Point
	again func()
}

// Fetch is as in [consensus.Host]. It keeps to one goal until that is reached, however many newer ones come.
func (s *Store) Fetch(to consensus.State, again func()) (there bool) {
	if s.Written().Input >= to.At.Input {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.wanted == nil {
		s.wanted = &wanted{to.At, again}
		signal(s.wake)
	}
	return false
}

// fetchWanted may give up, since the leader asks again.
func (a *applier) fetchWanted(ctx context.Context) error {
	a.mu.Lock()
	w := a.wanted
	a.mu.Unlock()
	if w == nil {
		return nil
	}
	there, err := a.fetch(ctx, w.at, fetchRetry.Start())
	if there {
		err = a.Flush(ctx)
	}
	a.mu.Lock()
	a.wanted = nil
	a.mu.Unlock()
	if there && err == nil {
		w.again()
	}
	return err
}

// fetchAtAnyCost is for inputs that the Raft log has let go of and the journal has lost, as after damage.
func (a *applier) fetchAtAnyCost(ctx context.Context, to snapshot.Point) error {
	for pauses := fetchRetry.Start(); ; {
		if there, err := a.fetch(ctx, to, pauses); there || err != nil {
			return err
		}
	}
}

// fetch gives an error only if the node cannot go on.
func (a *applier) fetch(ctx context.Context, to snapshot.Point, pauses *retry.Backoff) (there bool, _ error) {
	// The applier may wait long for a peer that has gone silent, and a leader could take no input meanwhile.
	a.fetching.Store(true)
	defer a.fetching.Store(false)
	var failure error
	for failed := 0; failed < fetchAttempts; failed++ {
		before := a.Applied()
		failure = a.fetchOnce(ctx, to.Input)
		switch at := a.Applied(); {
		case cmp.Or(ctx.Err(), a.Sequencer.Err(), a.scribe.now().err) != nil, errors.Is(failure, ErrOtherInputs):
			return false, cmp.Or(failure, ctx.Err(), a.Sequencer.Err(), a.scribe.now().err)
		case at == before && errors.Is(failure, pruned.Err):
			return false, fmt.Errorf("this node is behind all history that its peers keep, so start it again, which fills its folder afresh: %w", failure)
		case at.Input == to.Input && at != to:
			return false, differ(at, to)
		case at.Input >= to.Input:
			return true, nil
		case at != before:
			failed = 0
			pauses.Reset()
		}
		if err := pauses.Wait(ctx); err != nil {
			return false, err
		}
	}
	a.logger.Warn("this node is behind its cluster, and cannot fetch the inputs that it lacks: still trying",
		"from", a.Applied().Input+1, "to", to.Input, "error", cmp.Or(failure, errors.New("no peer that is up has them")))
	return false, nil
}

func (a *applier) fetchOnce(ctx context.Context, to uint64) (failure error) {
	if a.Applied().Input >= to {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for _, source := range a.Sources(ctx) {
		if end := min(to, source.Written); end > a.Applied().Input {
			if failure = a.fetchFrom(ctx, source.Folder, end); errors.Is(failure, ErrOtherInputs) {
				break
			}
		}
	}
	return failure
}

// fetchFrom applies a peer's inputs batch by batch, so the logs here are cut as they are there. It reads the
// peer's events as well, to hold this machine's against.
func (a *applier) fetchFrom(ctx context.Context, peer *journal.Folder, end uint64) error {
	at := a.Applied()
	inputs, events := peer.Inputs.Scan(ctx, at.Input+1), eventRuns{it: peer.Events.Scan(ctx, at.Event+1)}
	defer inputs.Close()
	defer events.it.Close()
	short := func() error {
		return cmp.Or(inputs.Err(), fmt.Errorf("%s has no input %d", peer.Dir, at.Input+1))
	}
	if crc, ok := inputs.Checksum(); !ok {
		return short()
	} else if crc != at.InputCRC {
		return fmt.Errorf("%w: up to seq %d they are not those of %s", ErrOtherInputs, at.Input, peer.Dir)
	}
	for looked := time.Now(); at.Input < end; {
		if time.Since(looked) >= lookEvery || a.full.Load() {
			err := a.Admit()
			a.full.Store(err != nil)
			if looked = time.Now(); err != nil {
				return err
			}
		}
		_, batch := inputs.NextRun()
		if len(batch) == 0 {
			return short()
		}
		at.Input, at.InputCRC = at.Input+uint64(record.CountInputs(batch)), segment.Checksum(at.InputCRC, batch)
		var err error
		if at, err = events.upTo(at); err != nil {
			return err
		}
		if err := a.follow(ctx, slices.Clone(batch), at); err != nil {
			return err
		}
	}
	return nil
}

// eventRuns reads an event log one run ahead.
type eventRuns struct {
	it   *history.Iterator
	rest []byte
}

// upTo moves a point over the events of the inputs up to its own.
func (r *eventRuns) upTo(at snapshot.Point) (snapshot.Point, error) {
	for {
		if len(r.rest) == 0 {
			if _, r.rest = r.it.NextRun(); len(r.rest) == 0 {
				return at, r.it.Err()
			}
		}
		theirs := record.EventsBefore(r.rest, at.Input+1)
		if at, r.rest = afterEvents(at, theirs), r.rest[len(theirs):]; len(r.rest) > 0 {
			return at, nil
		}
	}
}
