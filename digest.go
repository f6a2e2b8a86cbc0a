package daybook

import (
	"context"
	"errors"
	"fmt"

	"github.com/daybook/daybook/internal/admin"
	"github.com/daybook/daybook/internal/digest"
	"github.com/daybook/daybook/internal/journal"
)

// Errors of digests, to match with [errors.Is].
var (
	// ErrDigestMismatch means that history does not begin with that of a digest in [CheckOptions.Against].
	ErrDigestMismatch = admin.ErrDigestMismatch
	// ErrEventsPending means that a digest was asked for at an input after the last event and the last snapshot. Only
	// the writer knows whether that input has no events, or whether they have yet to be written.
	ErrEventsPending = admin.ErrEventsPending
	// ErrHashing means that [Journal.Digest] has stopped waiting, and that the journal goes on hashing its history.
	ErrHashing = errors.New("history is being hashed")
)

// A Digest stands for a journal's history up to one input. Kept where the journal's operators cannot change it, it
// later proves that this history has not been edited: see [VerifyOptions.Against] and [CheckOptions.Against].
type Digest struct {
	// Journal is the id that the journal had.
	Journal string `json:"journal"`
	// Inputs counts the inputs that it covers, and so is the seq of the last.
	Inputs uint64 `json:"inputs"`
	// Hash is the root of an RFC 6962 tree, in hex. Its leaves cover the machine's name and setup, and each input's
	// seq, time, data and events. How they are stored has no part in it.
	Hash string `json:"digest"`
}

// String gives the three lines that the digest command prints, without the end of the last.
func (d Digest) String() string { return digest.Digest(d).String() }

// ParseDigests reads every digest in a UTF-8 text, each as [Digest.String] or as JSON. Blank lines, titles and
// comments that begin with # may stand between them. A malformed digest, or none at all, is [ErrInvalid].
func ParseDigests(text []byte) ([]Digest, error) {
	digests, err := digest.Parse(text)
	if err != nil {
		return nil, journal.OptionError(err.Error())
	}
	return convert(digests, func(d digest.Digest) Digest { return Digest(d) }), nil
}

// Digest hashes all of history, wherever it is kept. It needs no machine.
//
// Unless this is the writer's own reader, it ends at the last event or snapshot, since the events of later inputs may
// not have been written yet. In a journal that was closed, that is the last input.
func (r *Reader) Digest(ctx context.Context) (Digest, error) { return r.digest(ctx, nil) }

// DigestAt returns the digest that history had after an input. It gives [ErrPastEnd] or [ErrEventsPending] beyond the
// input at which [Reader.Digest] ends.
func (r *Reader) DigestAt(ctx context.Context, input uint64) (Digest, error) {
	return r.digest(ctx, &input)
}

func (r *Reader) digest(ctx context.Context, at *uint64) (Digest, error) {
	h, err := r.history(ctx)
	if err != nil {
		return Digest{}, err
	}
	d, err := admin.Digest(ctx, h, at, r.settled(ctx))
	return Digest(d), err
}

// settled returns an input up to which the writer vouches for the events, or 0.
func (r *Reader) settled(ctx context.Context) uint64 {
	if own, ok := r.writer.(ownWriter); ok {
		if at, err := own.journal.Sync(ctx); err == nil {
			return at.Input
		}
	}
	return 0
}

// Digest returns a digest of every input that had been answered before the call, by any node of a cluster. The
// journal hashes its segments as it archives them, so this reads only the newest inputs, and holds none up.
//
// A folder that was resumed, restored or filled from a peer, or that release 1 wrote, may have to read all of its
// history once. If ctx ends first, the error also matches [ErrHashing], and the work goes on. Calls share it.
func (j *Journal) Digest(ctx context.Context) (Digest, error) {
	at, err := j.Sync(ctx)
	if err != nil {
		return Digest{}, err
	}
	d, err := j.background.Digest(ctx, j.reader.folder().History(), at.Input)
	if err != nil && errors.Is(err, ctx.Err()) {
		return Digest{}, fmt.Errorf("%w, which has reached input %d of %d: %w", ErrHashing, j.background.DigestSeq(), at.Input, err)
	}
	return Digest(d), err
}

// An Audit is the verdict on the digests that history was compared with.
type Audit struct {
	// Matched counts the digests that history begins with. Proven is the last input that one of them covers.
	Matched int    `json:"matched"`
	Proven  uint64 `json:"proven"`
	// Pruned is the last input that [Prune] has deleted, or 0. A match proves only the stored hashes of those inputs, and
	// not the state that they are said to have left.
	Pruned uint64 `json:"pruned,omitzero"`
	// Mismatches lists the others, in order of their inputs.
	Mismatches []Mismatch `json:"mismatches"`
}

// A Mismatch is a digest that history does not bear out.
type Mismatch struct {
	Digest
	// Cause is one of:
	//
	//	"edited"      the inputs are there, and have another hash
	//	"truncated"   history ends sooner
	//	"unrelated"   the digest is neither of this journal nor of an ancestor
	//	"forked"      it is of an ancestor, and goes beyond the fork
	//	"damaged"     some of its records cannot be read
	//	"incomplete"  the hash differs, and the event log may lack its end, as after a crash
	//	"pruned"      it ends before the oldest input that is kept
	Cause string `json:"cause"`
	// Error says that in words.
	Error string `json:"error"`
}

func (m Mismatch) String() string {
	return fmt.Sprintf("the digest at input %d: %s", m.Inputs, m.Error)
}

func internalDigests(digests []Digest) []digest.Digest {
	return convert(digests, func(d Digest) digest.Digest { return digest.Digest(d) })
}

// auditOf returns nil if no digest has been judged.
func auditOf(a admin.Audited) *Audit {
	if a.Matched+len(a.Mismatches) == 0 {
		return nil
	}
	return &Audit{a.Matched, a.Proven, a.Pruned, listed(convert(a.Mismatches, func(m admin.Mismatch) Mismatch { return Mismatch{Digest(m.Digest), m.Cause, m.Error} }))}
}
