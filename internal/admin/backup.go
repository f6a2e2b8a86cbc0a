package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/daybook/daybook/internal/copies"
	"github.com/daybook/daybook/internal/cursor"
	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/pruned"
	"github.com/daybook/daybook/internal/segment"
)

// BackedUp says what a backup holds, and what this run has copied.
type BackedUp struct {
	Inputs, Events uint64
	Files          int
	Bytes          int64
	// FirstInput is where the backup's history begins.
	FirstInput uint64
	// LeftOut lists the journal's damaged snapshots and cursors, and SetAside the backup's own
	// segments that had to make way.
	LeftOut, SetAside []journal.Problem
	// Recipients is nil unless the backup is encrypted. Rekeyed counts the files that were for others.
	Recipients []string
	Rekeyed    int
}

// Backup makes the folder to a copy of a journal, or brings such a copy up to date. With
// quick, it does not read again the finished segments that earlier runs copied. With decrypt, the
// journal must be an encrypted backup, and the copy is clear.
func Backup(ctx context.Context, from *journal.Folder, to string, quick, decrypt bool) (BackedUp, error) {
	target, sealing, lock, err := lockTarget(from, to, decrypt)
	if err != nil {
		return BackedUp{}, err
	}
	defer lock.Close()
	b := &backup{from: from, to: target, quick: quick, sealing: sealing}
	if b.view, err = from.History().ConsistentView(ctx); err != nil {
		return BackedUp{}, err
	}
	defer b.view.Close()
	if err := b.run(ctx); err != nil {
		return BackedUp{}, err
	}
	return b.BackedUp, cmp.Or(b.view.FirstDamage(), b.archivedDamage)
}

type backup struct {
	BackedUp
	from, to *journal.Folder
	view     journal.ConsistentView
	quick    bool
	// start is where the history to copy begins: the later of the journal's start and the backup's own.
	start   pruned.Start
	sealing sealing

	// whole says that the target is a complete journal before this run.
	whole bool
	// onlyAdd is for a target without a role. It could yet be the original, so it loses no
	// snapshot or cursor.
	onlyAdd bool
	// archivedDamage is that of the first archived snapshot that had to be left out.
	archivedDamage error
}

func (b *backup) run(ctx context.Context) error {
	if err := b.checkSource(ctx); err != nil {
		return err
	}
	start, err := b.from.History().ReadStart()
	if err != nil {
		return err
	}
	if err := b.admitTarget(ctx, start.Start); err != nil {
		return err
	}
	if err := b.settleStart(start); err != nil {
		return err
	}
	if err := b.seal(ctx); err != nil {
		return err
	}
	b.Inputs, b.Events, b.LeftOut = b.view.LastInput, b.view.LastEvent, b.view.Problems()

	// Each part is copied before the parts that prove it, in the order that a writer has.
	if err := b.copyLineage(ctx); err != nil {
		return err
	}
	if err := b.copyLog(ctx, b.from.Inputs.Log, b.to.Inputs, b.Inputs); err != nil {
		return err
	}
	// The journal may have forked meanwhile, and its last segment would then say so.
	if err := b.copyLineage(ctx); err != nil {
		return err
	}
	if err := b.copyLog(ctx, b.from.Events.Log, b.to.Events, b.Events); err != nil {
		return err
	}
	if err := b.copySnapshots(ctx); err != nil {
		return err
	}
	if err := b.copyCursors(); err != nil {
		return err
	}
	if err := b.copyArchived(ctx); err != nil {
		return err
	}
	if err := b.checkStartSnapshot(ctx); err != nil {
		return err
	}
	return b.to.CheckInPlace()
}

// checkSource refuses a snapshot or a cursor that contradicts the logs, since it would spoil
// a good backup.
func (b *backup) checkSource(ctx context.Context) error {
	h := b.from.History()
	for _, s := range b.view.Snapshots.Sound {
		if err := h.CheckSnapshotMatchesLogs(ctx, s); err != nil {
			return err
		}
	}
	return h.CheckCursors(ctx, b.view.Cursors)
}

func (b *backup) copyLineage(ctx context.Context) error {
	forks, err := b.from.History().Forks(ctx)
	if err != nil || len(forks) == 0 {
		return err
	}
	if have, err := b.to.History().ReadForks(); err == nil && slices.Equal(have, forks) {
		return nil
	}
	b.Files, b.Bytes = b.Files+1, b.Bytes+int64(len(forks.Encode(b.to.ID)))
	return b.to.WriteForks(forks)
}

func (b *backup) copyLog(ctx context.Context, from *history.Log, to history.Local, last uint64) error {
	mirror := copies.Mirror{From: from, To: to, Floor: b.start.Floor(from.Identity), Quick: b.quick, Eager: !b.whole}
	err := mirror.Stage(ctx, last+1)
	if segment.IsDamage(err) {
		err = mirror.Stage(ctx, last+1) // a listing can miss a file that is moving
	}
	if err != nil {
		return err
	}
	if err := mirror.Commit(); err != nil {
		return err
	}
	b.Files, b.Bytes = b.Files+mirror.Files, b.Bytes+mirror.Bytes
	for _, file := range mirror.SetAside {
		b.SetAside = append(b.SetAside, journal.Problem{File: file, Error: "the backup's copy was damaged or out of place, and has been set aside"})
	}
	return nil
}

func (b *backup) copySnapshots(ctx context.Context) error {
	from, to := b.view.Snapshots, b.to.Snapshots
	if err := to.RemoveTemps(); err != nil {
		return err
	}
	for _, s := range from.Sound {
		if s.Input < b.FirstInput-1 {
			continue
		}
		size, err := to.Copy(ctx, s)
		if err != nil {
			return fmt.Errorf("copy %s to %s: %w", s.Name, b.to.Dir, err)
		}
		if size > 0 {
			b.Files, b.Bytes = b.Files+1, b.Bytes+size
		}
	}
	have, err := to.Load(ctx)
	if err != nil {
		return err
	}
	have.Close()
	for _, bad := range have.Bad {
		if _, err := to.SetAside(bad.Input); err != nil {
			return err
		}
	}
	if b.onlyAdd {
		return nil
	}
	// A damaged snapshot counts, so that the backup keeps an intact one in its place.
	return to.Prune(ctx, max(1, len(from.Sound)+len(from.Bad)))
}

// copyCursors gives the backup the journal's cursors, but keeps its own in place of a
// damaged one.
func (b *backup) copyCursors() error {
	to := b.to.Cursors
	if err := to.RemoveTemps(); err != nil {
		return err
	}
	have, err := to.List()
	if err != nil {
		return err
	}
	want := slices.Clone(b.view.Cursors)
	for _, own := range have {
		switch i := slices.IndexFunc(want, func(c cursor.Cursor) bool { return c.Name == own.Name }); {
		case i < 0 && b.onlyAdd:
			want = append(want, own)
		case i >= 0 && (want[i].Damage != nil || b.onlyAdd && want[i].Seq < own.Seq):
			want[i] = own
		}
	}
	return to.Mirror(want)
}
