package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/consensus"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/quorum"
	"github.com/daybook/daybook/internal/raftlog"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

// LeaveOptions are the settings of [Leave].
type LeaveOptions struct {
	// Apply makes the change. Without it, Leave only reports.
	Apply bool
	// Logger gets warnings: [slog.Default] unless set.
	Logger *slog.Logger

	disk //nolint:unused // vfs.Of reads it
}

// disk lets this module's tests replace the file system.
type disk = vfs.Choice //nolint:unused // see LeaveOptions

// A LeaveReport says what a folder holds, or would hold, once it has left its cluster.
type LeaveReport struct {
	Node    string `json:"node"`
	Applied bool   `json:"applied"`
	// InputSeq is its last input. FromRaftLog of them were only in the Raft log, and may never have been answered.
	InputSeq    uint64 `json:"input_seq"`
	FromRaftLog uint64 `json:"from_raft_log"`
	// Term is that of the Raft log's last entry. Of several folders, take the one with the highest Term, and then
	// the highest InputSeq. But one that has lost its Raft log has no term, and inputs outside that log are all
	// committed: so a folder whose InputSeq less FromRaftLog is above that one's InputSeq is the better.
	Term uint64 `json:"term"`
	// Warning says why the Raft log could not be used, if so.
	Warning string `json:"warning,omitempty"`
}

// Leave makes the folder of a node that is not running an ordinary journal again, with all inputs that the node
// had. It is the way back after a majority has been lost for good: start the folder alone, or with empty peers
// to form a new cluster.
//
// Inputs that only the lost nodes had are gone, so the journal takes a new id when it is next opened, as a
// backup does. No other node of the old cluster may run again.
func Leave(ctx context.Context, dir string, opts LeaveOptions) (report LeaveReport, _ error) {
	f, lock, err := journal.Lock(journal.Site{FS: vfs.Of(opts), Dir: dir})
	if err != nil {
		return report, err
	}
	defer lock.Close()
	if member, err := f.IsMember(); !member {
		return report, cmp.Or(err, fmt.Errorf("%w: %s belongs to no cluster", daybook.ErrInvalid, dir))
	}
	m, err := f.Membership()
	place := raftlog.Place{Site: f.Site, Cluster: m.Cluster, Logger: cmp.Or(opts.Logger, slog.Default())}
	var logged []consensus.Inputs
	if report.Node = m.Node; err == nil {
		logged, report.Term, err = readLog(ctx, place)
	}
	if segment.IsDamage(err) || errors.Is(err, raftlog.ErrNone) && m.Stage != journal.Leaving {
		report.Warning = "the newest inputs may be missing, because " + err.Error()
	} else if err != nil && !errors.Is(err, raftlog.ErrNone) {
		return report, err
	}
	rest, err := quorum.Unwritten(ctx, f, logged)
	if errors.Is(err, quorum.ErrOtherInputs) {
		report.Warning, err = "the newest inputs may be missing, because "+err.Error(), nil
	}
	if report.InputSeq, report.FromRaftLog = rest.Last+rest.Count, rest.Count; err != nil || !opts.Apply {
		return report, err
	}

	// From here on the journal may hold what was never committed, so the node must not run again.
	m.Stage = journal.Leaving
	if err := f.SetMembership(m); err != nil {
		return report, err
	}
	if err := rest.Write(f, m.SegmentSize, place.Logger); err != nil {
		return report, err
	}
	if err := f.SetRole(journal.RoleBackup); err != nil {
		return report, err
	}
	if err := place.Discard(); err != nil {
		return report, err
	}
	report.Applied = true
	return report, f.EndMembership()
}

func readLog(ctx context.Context, place raftlog.Place) (_ []consensus.Inputs, term uint64, _ error) {
	saved, err := place.Read(ctx)
	if err != nil {
		return nil, 0, err
	}
	state, err := consensus.StateOf(saved.Base)
	if err != nil {
		return nil, 0, err
	}
	if term = state.Term; len(saved.Entries) > 0 {
		term = saved.Entries[len(saved.Entries)-1].GetTerm()
	}
	inputs, err := consensus.InputsOf(saved.Entries)
	return append([]consensus.Inputs{{From: state.At, To: state.At}}, inputs...), term, err
}
