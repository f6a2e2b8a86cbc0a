package daybook

import (
	"cmp"
	"context"

	"github.com/daybook/daybook/internal/admin"
)

// CheckOptions are the settings of [Reader.Check]. The zero value checks all of history.
type CheckOptions struct {
	// FromSnapshot begins at the oldest kept snapshot instead of seq 1. That is
	// quicker, and it catches state that a snapshot leaves out.
	FromSnapshot bool
	// From and To are the first and the last input to check, if set. The replay begins at the nearest
	// archived snapshot before From, and takes it on trust: the check of the inputs before From proves it.
	From, To uint64
	// Jobs is how many machines replay at once, each its own range. Unless set, it is one for each core,
	// as far as the free memory, the container's limit and GOMEMLIMIT allow. It has no effect on the result.
	Jobs int
	// Against lists digests that history must begin with, or the check gives [ErrDigestMismatch]. The jobs hash what
	// they replay, and any inputs outside the check's range are hashed without a replay.
	Against []Digest
}

// A CheckReport says what the replay check covered.
type CheckReport struct {
	// From is the input after which the check began.
	From uint64 `json:"from"`
	// Inputs and Events count what was replayed from there on.
	Inputs uint64 `json:"inputs"`
	Events uint64 `json:"events"`
	// SHA256 is a hash, in hex, of each of those events' length (4 bytes, little-endian)
	// and data. It tells whether two replays gave the same events, and is no evidence
	// against edits, as a [Digest] is. It is empty if the replay did not reach the end.
	SHA256 string `json:"sha256"`
	// Snapshots and ArchivedSnapshots count the kept and the archived ones that held the replayed state.
	Snapshots         int `json:"snapshots"`
	ArchivedSnapshots int `json:"archived_snapshots,omitempty"`
	// LastAgreed is the input of the newest of them, or 0 if there is none. After a
	// divergence at a snapshot, look for its cause in the inputs that follow this one.
	LastAgreed uint64 `json:"last_agreed,omitempty"`
	// Problems lists the damaged snapshots and cursors.
	Problems []Problem `json:"problems,omitempty"`
	// Warnings lists the snapshots of another version that the machine cannot restore.
	Warnings []Problem `json:"warnings,omitempty"`
	// Against is the verdict on [CheckOptions.Against].
	Against *Audit `json:"against,omitempty"`
}

// Check is the replay check. It replays every input, compares each event with the event
// log, and compares each snapshot with the replayed state. It writes nothing.
//
// The archived snapshots cut history into ranges, which are replayed side by side. Each has a
// machine of its own, restored from the snapshot that the range before must end in. So together
// they prove the history from input 1. Machines must share no state, since several run at once.
//
// It fails with a [*DivergenceError] or a [*DamageError], and the report then says how
// far it came. A damaged snapshot or cursor does not stop the replay, but is a
// [*DamageError] at its end.
func (r *Reader) Check(ctx context.Context, def Definition, opts CheckOptions) (CheckReport, error) {
	h, err := r.history(ctx)
	if err = cmp.Or(def.check(), err); err != nil {
		return CheckReport{}, err
	}
	c, err := admin.Check(ctx, h, def.internal(), admin.CheckRequest{
		FromSnapshot: opts.FromSnapshot, From: opts.From, To: opts.To, Jobs: opts.Jobs, Against: internalDigests(opts.Against),
	})
	return CheckReport{
		From: c.From, Inputs: c.Inputs, Events: c.Events, SHA256: c.SHA256, Snapshots: c.Agreed, ArchivedSnapshots: c.Archived,
		LastAgreed: c.LastAgreed, Problems: problems(c.Problems), Warnings: problems(c.Skipped), Against: auditOf(c.Audit),
	}, err
}

// A Range is the inputs from From to To, both included.
type Range struct {
	From uint64 `json:"from"`
	To   uint64 `json:"to"`
}

// PlanCheck divides history into n ranges of about equal size, for [CheckOptions] on as many hosts. If
// every one passes, so would a check of the whole. Each range but the first begins after an archived
// snapshot, so there are fewer than n if those are too few.
func (r *Reader) PlanCheck(ctx context.Context, n int) ([]Range, error) {
	h, err := r.history(ctx)
	if err != nil {
		return nil, err
	}
	ranges, err := admin.PlanCheck(ctx, h, n)
	return listed(convert(ranges, func(r admin.Range) Range { return Range(r) })), err
}
