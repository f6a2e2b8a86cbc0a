package tiering

import (
	"context"
	"errors"
	"io"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot"
	"github.com/daybook/daybook/internal/snapshot/archived"
)

// ArchiveSnapshot archives the oldest kept snapshot, if the history before it pays for that. It stands at the
// safe point, so all of that history is due for the archiver. It is read through an open file, and may be
// dropped meanwhile.
func (m *Mover) ArchiveSnapshot(ctx context.Context) (taken bool, _ error) {
	if m.spacer.Share == 0 {
		return false, nil
	}
	kept, err := m.folder.RecentSnapshots().Load(ctx)
	if err != nil || len(kept.Sound) == 0 {
		return false, err
	}
	defer kept.Close()
	s := kept.Sound[0]
	taken, err = m.Offer(ctx, archived.Candidate{
		Input: s.Input, Event: s.Event, RawSize: s.Size(),
		Take: func(before archived.List) (snapshot.Header, int64, io.WriterTo, error) {
			// This copy is for good, so it does not go by what is remembered of the file.
			if err := s.Verify(ctx); err != nil {
				return snapshot.Header{}, 0, nil, err
			}
			if err := m.folder.History().CheckSnapshotMatchesLogs(ctx, s); err != nil {
				return snapshot.Header{}, 0, nil, err
			}
			latest, err := m.folder.Times.LatestBefore(ctx, m.folder.Inputs.Log, m.folder.Archived.Times(ctx, before), s.Input+1)
			return s.Header, latest, s.State(), err
		},
	})
	if segment.IsDamage(err) {
		m.policy.Logger.Warn("damage keeps a snapshot from being archived", "file", s.Name, "error", err)
		return false, nil
	}
	return taken, err
}

// Offer archives a state of the journal, if the history before it pays for that.
func (m *Mover) Offer(ctx context.Context, c archived.Candidate) (taken bool, _ error) {
	f := m.folder
	if m.spacer.Share == 0 {
		return false, nil
	}
	if !m.tidied {
		if err := f.Archived.RemoveDraft(archived.WriterDraft); err != nil {
			return false, err
		}
		m.tidied = true
	}
	list, _, err := f.Archived.Survey(ctx)
	if err != nil {
		return false, err
	}
	upTo, _ := list.Split(c.Input)
	if upTo.Last().Input == c.Input {
		return false, nil
	}
	ruler, err := archived.NewRuler(ctx, f.Inputs.Log, f.Events.Log, upTo.Last().ID, true)
	if err != nil {
		return false, err
	}
	_, taken, err = m.spacer.Offer(ctx, ruler, list, c)
	return taken, err
}

// moveSnapshots makes the archived snapshots follow the archives. With send, it may write to the bucket.
func (u *uplink) moveSnapshots(ctx context.Context, send bool) error {
	store := u.folder.Archived
	// A member's catalog may lack what the last leader uploaded at the end.
	if send && (u.shared() && !u.listedSnapshots || !store.HasCatalog()) {
		if err := store.Learn(ctx); err != nil {
			return err
		}
		u.listedSnapshots = true
	}
	damage, err := archived.Upload{Store: store, Inputs: u.folder.Inputs.Log, Send: send, Evict: u.bucket.KeepLocal != nil, Logger: u.logger}.Run(ctx)
	return errors.Join(append(damage, err)...)
}
