package heal

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/retry"
)

// An uploadsCopy is the last step of a backfill. It copies the segments that are in the bucket and
// that a peer still keeps on its disk, so that this node depends on the bucket no more than they do.
type uploadsCopy struct {
	// below is the oldest segment that has been dealt with. None is fetched twice, since this node
	// may evict it again.
	below uint64
	done  bool

	due    time.Time
	pauses *retry.Backoff
}

func (l *logHealer) copyUploads(ctx context.Context) progress {
	u := &l.uploads
	if u.done || time.Now().Before(u.due) {
		return idle
	}
	switch err := l.copySomeUploads(ctx); {
	case err == nil:
		u.done = true
		return finished
	case errors.Is(err, errTurnOver):
		return unfinished
	}
	// Nothing is missing, so this is no failure to report.
	u.due = time.Now().Add(u.pauses.Next())
	return idle
}

// An offer is one peer's files of a segment.
type offer struct {
	peer *history.Log
	history.Segment
}

func (l *logHealer) copySomeUploads(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	began := time.Now()
	offers, err := l.findOffers(ctx)
	if err != nil {
		return err
	}
	until := turnEnd(began)
	for _, first := range slices.Backward(slices.Sorted(maps.Keys(offers))) {
		if err := l.copyUpload(ctx, first, offers[first]); err != nil {
			return err
		}
		l.uploads.below = first
		if time.Now().After(until) {
			return errTurnOver
		}
	}
	return nil
}

// findOffers returns the peers' files of the segments that have none here.
func (l *logHealer) findOffers(ctx context.Context) (map[uint64][]offer, error) {
	catalog, err := l.own.Source.OpenCatalog()
	if err != nil {
		return nil, err
	}
	catalog.Close()
	have, err := l.own.Segments.List()
	if err != nil || len(have) == 0 || catalog.Count() == 0 {
		return nil, err
	}
	peers := l.peers(ctx)
	if len(peers) == 0 {
		return nil, errNoPeer
	}
	below, offers := min(l.uploads.below, have[len(have)-1].First), map[uint64][]offer{}
	for _, peer := range peers {
		log := peer.Logs()[l.index].Log
		list, err := log.Segments.List()
		if err != nil {
			return nil, err
		}
		for _, s := range list {
			if i := history.Locate(have, s.First); s.First < below && (i < 0 || have[i].First != s.First) {
				offers[s.First] = append(offers[s.First], offer{log, s})
			}
		}
	}
	return offers, nil
}

// copyUpload passes over a segment of which no peer has a sound file, since the bucket has one.
func (l *logHealer) copyUpload(ctx context.Context, first uint64, offers []offer) error {
	listed, err := l.own.Segments.Widen(nil, first, 0)
	if err != nil || len(listed) == 0 || listed[0].First != first {
		return err
	}
	want := spanOfEntry(l.own.Identity, listed[0].Copies[0].Entry())
	for _, o := range offers {
		switch _, err := l.install(ctx, o.peer, o.Segment, nil, want.sameRecords); {
		case err == nil:
			l.updateStats(func(s *Stats) { s.Fetched++ })
			return nil
		case !mayHaveMoved(err) && !errors.Is(err, errMisfit) && !errors.Is(err, errLacks):
			return err
		}
	}
	return nil
}
