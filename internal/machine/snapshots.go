package machine

import (
	"fmt"
	"time"

	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/snapshot"
)

// A SnapshotRule is what a replay demands of each snapshot that it passes.
type SnapshotRule func(*Replay, *snapshot.File) error

// An Agreement says how the snapshots that a replay has passed compared with its state.
type Agreement struct {
	// Agreed counts those that held the replayed state, and LastAgreed is the input of the newest.
	Agreed     int
	LastAgreed uint64
	// Skipped lists those of another version that the machine cannot restore.
	Skipped []journal.Problem
}

// MustMatch demands that a snapshot is of this history, and holds the replayed state.
func MustMatch(r *Replay, s *snapshot.File) error {
	if err := r.checkMatchesLogs(s); err != nil {
		return err
	}
	return MustHoldState(r, s)
}

// MustNotContradict is MustMatch, but passes a snapshot if the machine fails to compare it. A
// journal can start without that snapshot.
func MustNotContradict(r *Replay, s *snapshot.File) error {
	if err := r.checkMatchesLogs(s); err != nil {
		return err
	}
	replayed, err := hashState(r.Machine)
	if err != nil {
		return nil //nolint:nilerr // the next snapshot fails in the same way, and reports it
	}
	stored, err := r.hashSnapshot(s)
	if err != nil {
		return nil //nolint:nilerr // as above
	}
	return r.compare(s, replayed == stored, nil)
}

// MustHoldState is MustMatch without a look at the logs, which may be damaged.
func MustHoldState(r *Replay, s *snapshot.File) error {
	replayed, err := hashState(r.Machine)
	if err != nil {
		return fmt.Errorf("snapshot the replayed state at input %d: %w", s.Input, err)
	}
	stored, err := r.hashSnapshot(s)
	if err != nil && s.Version != r.program.Version {
		r.Skipped = append(r.Skipped, journal.ProblemOf(s.Name, fmt.Errorf("it is of version %q: %w", s.Version, err)))
		return nil
	}
	return r.compare(s, err == nil && replayed == stored, err)
}

// MayDiffer demands nothing.
func MayDiffer(*Replay, *snapshot.File) error { return nil }

// hashSnapshot puts a snapshot through today's code first, so that one in an older encoding
// still counts as equal.
func (r *Replay) hashSnapshot(s *snapshot.File) (string, error) {
	restored, err := r.program.Restore(r.program.Info.Setup, s)
	if err != nil {
		return "", err
	}
	return hashState(restored)
}

func (r *Replay) compare(s *snapshot.File, same bool, cause error) error {
	if !same {
		return r.diverged(Divergence{Snapshot: s.Name, Event: s.Event, LastAgreed: r.LastAgreed, Cause: cause}, s.Input)
	}
	r.Agreed++
	r.LastAgreed = s.Input
	return nil
}

// checkMatchesLogs checks that a snapshot at the replay's input was taken of this history.
func (r *Replay) checkMatchesLogs(s *snapshot.File) error {
	if err := journal.CheckSnapshotMatchesLog(s, "input", r.inputs, s.InputCRC); err != nil {
		return err
	}
	if s.Event > r.Event {
		return r.leftOver()
	}
	return journal.CheckSnapshotMatchesLog(s, "event", r.logged, s.EventCRC)
}

// SnapshotHeader returns the header for a snapshot that is taken now. stamp is the latest
// time that an input has been stamped with. The header's time is never before it, because
// the next start goes by that time even if the clock has been set back.
func SnapshotHeader(version string, at snapshot.Point, stamp int64) snapshot.Header {
	return snapshot.Header{Point: at, Version: version, Time: record.Time(max(time.Now().UnixNano(), stamp))}
}
