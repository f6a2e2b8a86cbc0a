package heal

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/retry"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot/archived"
)

// The peers are asked for their archived snapshots every shareEvery, or less often if that would otherwise
// take more than one part in surveyShare of the time.
const shareEvery = 2 * time.Second

// ShareSnapshots calls [Healer.FetchSnapshots] again and again until ctx ends, once no older segment is missing.
func (h *Healer) ShareSnapshots(ctx context.Context) {
	_ = h.own.Archived.RemoveDraft(archived.FetchDraft) // it only takes room, and is written over if it is needed
	select {
	case <-h.whole:
	case <-ctx.Done():
	}
	for pause := shareEvery; retry.Sleep(ctx, pause) == nil; {
		began := time.Now()
		if err := h.FetchSnapshots(ctx); err != nil && ctx.Err() == nil {
			h.logger.Debug("cannot copy every archived snapshot from the peers", "error", err)
		}
		pause = min(max(shareEvery, surveyShare*time.Since(began)), time.Minute)
	}
}

// FetchSnapshots copies the archived snapshots that a peer has on its disk and this node has not, but for
// those that it would evict. Only a leader archives any, so this is how the other nodes come by them.
func (h *Healer) FetchSnapshots(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var failures []error
	for _, peer := range h.peers(ctx) {
		failures = append(failures, h.fetchSnapshotsFrom(ctx, peer))
	}
	return errors.Join(failures...)
}

func (h *Healer) fetchSnapshotsFrom(ctx context.Context, peer *journal.Folder) error {
	theirs, err := peer.Archived.Files()
	if err != nil || len(theirs) == 0 {
		return err
	}
	own, err := h.own.Archived.List(ctx)
	if err != nil && !segment.IsDamage(err) {
		return err
	}
	files := slices.DeleteFunc(slices.Clone(own), func(e archived.Entry) bool { return !e.Local })
	if theirs = slices.DeleteFunc(theirs, func(e archived.Entry) bool { return files.Covers(e.ID) }); len(theirs) == 0 {
		return nil
	}
	segments, err := h.own.Inputs.Source.List()
	if err != nil {
		return err
	}
	var failures []error
	for _, e := range slices.Backward(theirs) {
		if own.Covers(e.ID) {
			if _, evicted, err := archived.LocateInputs(h.own.Inputs.Log, segments, e.Input); err != nil {
				return err
			} else if evicted {
				continue
			}
		}
		switch err := h.fetchSnapshot(ctx, peer, e); {
		case segment.IsDamage(err):
			failures = append(failures, err)
		case err != nil && !errors.Is(err, fs.ErrNotExist):
			return err
		}
	}
	return errors.Join(failures...)
}

// fetchSnapshot passes over one that is of other inputs, or of inputs that this node has yet to get.
func (h *Healer) fetchSnapshot(ctx context.Context, peer *journal.Folder, e archived.Entry) error {
	if owns, err := h.own.History().Owns(ctx, e.ID); !owns {
		return err
	}
	c, err := peer.Archived.Offline().Open(ctx, e)
	if err != nil {
		return err
	}
	defer c.Close()
	return h.own.Archived.Copy(ctx, archived.FetchDraft, c)
}

// scrubArchived sets damaged files aside, after which they are fetched again or read from the bucket.
func (h *Healer) scrubArchived(ctx context.Context, pace *pacer) {
	store := h.own.Archived
	files, _ := store.Files()
	for _, e := range files {
		switch c, err := store.Offline().Open(ctx, e); {
		case err == nil:
			c.Close()
		case segment.IsDamage(err) && store.SetAside(e.ID) == nil:
			h.updateStats(func(s *Stats) { s.Repaired++ })
			h.logger.Warn("set aside a damaged archived snapshot", "file", e.File(), "error", err)
		}
		if pace.rest(ctx, 0) != nil {
			return
		}
	}
}
