package admin

import (
	"context"
	"errors"

	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
)

// A Verification is what [Verify] has found, and how many files and objects it has checked.
type Verification struct {
	Problems                                        []journal.Problem
	Segments, Snapshots, ArchivedSnapshots, Cursors int
}

// Verify checks every checksum in every copy of every file, and that nothing is missing. Of
// a history that is offline, it takes the catalog's word for the objects.
func Verify(ctx context.Context, h journal.History) (Verification, error) {
	// Nothing can be judged without knowing where history begins.
	if _, err := h.PrunedHashes(); segment.IsDamage(err) {
		return Verification{Problems: []journal.Problem{journal.ProblemOf("", err)}}, nil
	}
	markers, err := h.Markers(ctx)
	if err != nil {
		return Verification{}, err
	}
	defer markers.Close()
	v := Verification{Snapshots: len(markers.Snapshots.Sound) + len(markers.Snapshots.Bad), Cursors: len(markers.Cursors)}
	for _, log := range []*history.Log{h.Events, h.Inputs} {
		if err := v.verifyLog(ctx, log); err != nil {
			return Verification{}, err
		}
	}
	if _, err := h.Forks(ctx); v.note(err) != nil {
		return Verification{}, err
	}
	v.Problems = append(v.Problems, markers.Problems()...)

	online := h.Inputs.Source.MaySendRequests()
	failed := func(err error) bool { return err != nil && (online || !errors.Is(err, remote.ErrBucket)) }
	for _, s := range markers.Snapshots.Sound {
		if err := v.note(h.CheckSnapshotMatchesLogs(ctx, s)); failed(err) {
			return Verification{}, err
		}
	}
	if err := v.note(h.CheckCursors(ctx, markers.Cursors)); failed(err) {
		return Verification{}, err
	}
	examined, err := examineArchived(ctx, h)
	if err != nil {
		return Verification{}, err
	}
	v.ArchivedSnapshots, v.Problems = examined.copies, append(v.Problems, examined.problems()...)
	return v, nil
}

func (v *Verification) verifyLog(ctx context.Context, log *history.Log) error {
	if err := v.note(log.CheckCatalog(true)); err != nil {
		return err
	}
	return log.Verify(ctx, func(found history.Finding) {
		for _, c := range found.Copies {
			if c.Place() != history.Remote || log.Source.MaySendRequests() {
				v.Segments++
			}
		}
		for _, damage := range found.Damage {
			if damage.File != remote.LocationFile { // which is noted already, once for all objects
				v.Problems = append(v.Problems, journal.ProblemOf("", damage))
			}
		}
	})
}

// note keeps damage that is not known yet, and returns any other error.
func (v *Verification) note(err error) error {
	if !segment.IsDamage(err) {
		return err
	}
	v.Problems = journal.AppendNew(v.Problems, journal.ProblemOf("", err))
	return nil
}
