package tiering

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/copies"
	"github.com/daybook/daybook/internal/cursor"
	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/snapshot/archived"
)

// A Policy says how a journal's segments are stored.
type Policy struct {
	Codec *codec.Codec
	// Rewrite also converts existing archives to Codec.
	Rewrite bool
	// SnapshotShare is the percentage that archived snapshots may add to the archives. With 0, none is taken.
	SnapshotShare int
	Bucket        Bucket
	Logger        *slog.Logger
}

// A Mover moves the segments of a locked journal from live to archived, and on to the bucket.
// Archiving and uploading may run beside each other, but neither beside itself.
type Mover struct {
	*uplink
	policy   Policy
	archiver copies.Archiver
	spacer   archived.Spacer
	digester *digester
	// tidied says that no draft of an archived snapshot is left from an earlier writer.
	tidied bool
	// member says that the journal belongs to a cluster. Its uplink is then never attached, and only evicts.
	member bool
	// frees is the seq that every cursor must reach to free one more segment, or 0 if it is
	// not a cursor that holds the next one.
	frees atomic.Uint64
}

// NewMover does no I/O.
func NewMover(f *journal.Folder, p Policy) *Mover {
	return &Mover{
		uplink: newUplink(f, p, nil), policy: p, archiver: copies.Archiver{Codec: p.Codec, Rewrite: p.Rewrite, Logger: p.Logger},
		spacer: archived.Spacer{Store: f.Archived, Draft: archived.WriterDraft, Share: p.SnapshotShare}, digester: newDigester(f, p.Logger),
	}
}

// Archive finds the safe points and archives up to them. It also brings the running digest up to date,
// and the index of input times, for which it reads through times: the input log, or an offline view of it.
func (m *Mover) Archive(ctx context.Context, times *history.Log, progress func()) (copies.ArchiveReport, error) {
	safe, err := m.findSafePoints(ctx)
	if err != nil {
		return copies.ArchiveReport{}, err
	}
	plan, err := m.archiver.Plan(m.targets(safe)...)
	if err != nil {
		return copies.ArchiveReport{}, err
	}
	// Times are indexed first, while the segments are cheap to read and cannot be evicted.
	// Look-ups are right without the index, so its failure must not stop the archiver.
	indexed, _ := m.folder.Times.Update(ctx, times.Offline(), safe.Input.Seq, true)
	finishHashing := m.digester.keepUp(ctx, m.folder.History(), plan, safe.Input.Seq)
	report, err := plan.Run(ctx, progress)
	finishHashing()
	if err == nil && !indexed {
		if _, err := m.folder.Times.Update(ctx, times, safe.Input.Seq, false); err != nil && ctx.Err() == nil {
			m.policy.Logger.Warn("the index of input times is behind, so look-ups by time read more", "error", err)
		}
	}
	return report, err
}

// ArchiveUpTo archives up to safe points that the caller vouches for.
func (m *Mover) ArchiveUpTo(ctx context.Context, safe SafePoints) (copies.ArchiveReport, error) {
	plan, err := m.archiver.Plan(m.targets(safe)...)
	if err != nil {
		return copies.ArchiveReport{}, err
	}
	return plan.Run(ctx, func() {})
}

func (m *Mover) targets(safe SafePoints) []copies.Target {
	return []copies.Target{{Log: m.folder.Inputs, SafePoint: safe.Input.Seq}, {Log: m.folder.Events, SafePoint: safe.Events.Seq}}
}

// findSafePoints also notes how far the cursors must move for more to be archived.
func (m *Mover) findSafePoints(ctx context.Context) (SafePoints, error) {
	m.frees.Store(0)
	markers, err := m.folder.RecentMarkers(ctx)
	if err != nil {
		return SafePoints{}, err
	}
	markers.Close()
	for _, bad := range markers.BadSnapshots() {
		m.policy.Logger.Warn("a bad snapshot does not count as kept", "file", bad.File, "error", bad.Error)
	}
	safe := FindSafePoints(markers.Oldest(), markers.Cursors)
	if safe.Events.Cursor == "" {
		return safe, nil
	}
	end, err := m.folder.Events.Segments.NextLiveEnd(safe.Events.Seq)
	if end <= markers.Oldest().Event {
		m.frees.Store(end)
	}
	return safe, err
}

// freed reports, once, that the cursors have let go of a segment since the last run began.
func (m *Mover) freed() bool {
	frees := m.frees.Load()
	if frees == 0 {
		return false
	}
	cursors, err := m.folder.Cursors.List()
	held := slices.ContainsFunc(cursors, func(c cursor.Cursor) bool { return c.Seq < frees })
	return err == nil && !held && m.frees.CompareAndSwap(frees, 0)
}
