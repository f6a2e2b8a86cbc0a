package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/daybook/daybook/internal/digest"
	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/machine"
	"github.com/daybook/daybook/internal/segment"
)

// ErrDigestMismatch means that history does not begin with that of a digest.
var ErrDigestMismatch = errors.New("history does not match")

// A Mismatch is a digest that history does not bear out. Package daybook documents its fields.
type Mismatch struct {
	Digest       digest.Digest
	Cause, Error string
}

// Audited is the verdict on some digests.
type Audited struct {
	// Matched counts those that history begins with, and Proven is the most inputs that one of them has.
	Matched int
	Proven  uint64
	// Pruned is the last input for which stored hashes have stood in.
	Pruned     uint64
	Mismatches []Mismatch
}

func (a Audited) err() error {
	if len(a.Mismatches) == 0 {
		return nil
	}
	first := a.Mismatches[0]
	return fmt.Errorf("%w the digest at input %d: %s", ErrDigestMismatch, first.Digest.Inputs, first.Error)
}

// An audit hashes history once, and notes the root wherever a digest ends.
type audit struct {
	history journal.History
	lineage journal.Lineage
	// digests are in order of their inputs. stops are the inputs of those that are worth hashing for.
	digests []digest.Digest
	stops   []uint64

	// pruned is the input after which the hashing of records began.
	pruned uint64
	// at is how far history has been hashed, and roots has the hash at each stop up to there.
	at    digest.Point
	roots map[uint64]string
	// settled is the last input that has been hashed with all of its events for certain.
	settled uint64
	// short says that the input log ends with at, and damage is what else has stopped the hashing.
	short  bool
	damage error
	// replayed says that the replay check has begun to give it pieces.
	replayed bool
}

// Audit compares the records with some digests. It needs no machine.
func Audit(ctx context.Context, h journal.History, digests []digest.Digest) (Audited, error) {
	a, err := beginAudit(ctx, h, digests)
	if err != nil {
		return Audited{}, err
	}
	return a.finish(ctx, true)
}

func beginAudit(ctx context.Context, h journal.History, digests []digest.Digest) (*audit, error) {
	a := &audit{history: h, roots: map[uint64]string{}}
	if len(digests) == 0 {
		return a, nil
	}
	for i, d := range digests {
		d, err := d.Canonical()
		if err != nil {
			return nil, journal.OptionError(fmt.Sprintf("digest %d of %d: %v", i+1, len(digests), err))
		}
		a.digests = append(a.digests, d)
	}
	slices.SortStableFunc(a.digests, func(a, b digest.Digest) int { return cmp.Compare(a.Inputs, b.Inputs) })
	var err error
	if a.lineage, err = h.Lineage(ctx); err == nil {
		a.at, err = h.DigestStart(ctx)
	}
	if err != nil {
		return a, a.noteDamage(err)
	}
	a.note(a.at.Range)
	a.pruned, a.settled = a.at.Input(), a.at.Input()
	for _, d := range a.digests {
		if a.lineage.Includes(d.Journal) && d.Inputs > a.at.Input() {
			a.stops = append(a.stops, d.Inputs)
		}
	}
	a.stops = slices.Compact(a.stops)
	return a, nil
}

func (a *audit) note(leaves digest.Range) {
	d := digest.Of(a.lineage.Journal, leaves)
	a.roots[d.Inputs] = d.Hash
}

// noteDamage returns any other error.
func (a *audit) noteDamage(err error) error {
	if !segment.IsDamage(err) {
		return err
	}
	a.damage = cmp.Or(a.damage, err)
	return nil
}

// stopsAfter returns the stops that come after an input.
func (a *audit) stopsAfter(input uint64) []uint64 {
	i, _ := slices.BinarySearch(a.stops, input+1)
	return a.stops[i:]
}

// readTo hashes the logs up to the input last, or to the last stop if that comes sooner. With andRest it also
// looks through the later events for one that claims to be older.
func (a *audit) readTo(ctx context.Context, last uint64, andRest bool) error {
	if a.damage != nil || a.short || len(a.stopsAfter(a.at.Input())) == 0 || last <= a.at.Input() {
		return nil
	}
	settled, err := settledInput(ctx, a.history)
	if err != nil && !segment.IsDamage(err) { // which may lie beyond every stop
		return err
	}
	a.settled = max(a.settled, settled)
	h := digest.NewHasher(ctx, a.history.Inputs, a.history.Events, a.at)
	defer h.Close()
	for _, stop := range a.stopsAfter(a.at.Input()) {
		if err = h.RunTo(min(stop, last)); err != nil || stop > last {
			break
		}
		a.note(h.Range)
	}
	if a.at = h.Point; err == nil && andRest {
		if err = h.CheckRest(); errors.Is(err, digest.ErrLateEvent) {
			clear(a.roots)
		}
	}
	if a.short = errors.Is(err, history.ErrShort); a.short {
		return nil
	}
	return a.noteDamage(err)
}

// A piece is the leaves of the inputs that one range of the replay check has replayed.
type piece struct {
	digest.Point
	leaf digest.Leaf
	// ahead are the stops that have not been reached, and passed has the leaves up to each that has.
	ahead  []uint64
	passed []digest.Range
}

// pieceAfter may be called from any goroutine.
func (a *audit) pieceAfter(input uint64) piece {
	return piece{Point: digest.Point{Range: digest.EmptyAt(input + 1)}, ahead: a.stopsAfter(input)}
}

// add takes the events that the machine gave. They are the logged ones, and any that a crash has cost the log.
func (p *piece) add(r *machine.Replay) {
	if len(p.ahead) == 0 {
		return
	}
	p.Append(p.leaf.Of(r.Input, r.Record(), r.Events))
	if p.Event = r.Event; r.Input == p.ahead[0] {
		p.ahead, p.passed = p.ahead[1:], append(p.passed, p.Clone())
	}
}

// join goes on with a piece. One that does not fit follows damage, which has been noted.
func (a *audit) join(p piece) {
	if p.Begin() == p.End() {
		return
	}
	for _, part := range p.passed {
		if leaves := a.at.Clone(); leaves.Merge(part) == nil {
			a.note(leaves)
		}
	}
	if a.at.Merge(p.Range) == nil {
		a.at.Event, a.settled = p.Event, max(a.settled, p.Input())
	}
}

// finish hashes what is left, and judges every digest.
func (a *audit) finish(ctx context.Context, andRest bool) (verdict Audited, _ error) {
	if len(a.stops) > 0 {
		if err := a.readTo(ctx, a.stops[len(a.stops)-1], andRest); err != nil {
			return verdict, err
		}
	}
	verdict.Pruned = a.pruned
	firstOpen := uint64(0) // the first input that no shorter digest has proven
	for i, d := range a.digests {
		if verdict.Matched > 0 && d.Inputs > a.digests[i-1].Inputs {
			firstOpen = verdict.Proven + 1
		}
		if a.lineage.Includes(d.Journal) && a.roots[d.Inputs] == d.Hash {
			verdict.Matched, verdict.Proven = verdict.Matched+1, d.Inputs
			continue
		}
		cause, reason := a.explain(d, firstOpen)
		verdict.Mismatches = append(verdict.Mismatches, Mismatch{d, cause, reason})
	}
	return verdict, nil
}

func (a *audit) explain(d digest.Digest, firstOpen uint64) (cause, reason string) {
	_, hashed := a.roots[d.Inputs]
	ancestor, isAncestor := a.lineage.Ancestor(d.Journal)
	switch {
	case a.lineage.Journal != "" && !a.lineage.Includes(d.Journal):
		return "unrelated", fmt.Sprintf("it is of another journal, %s, and this one, %s, does not come from that", d.Journal, a.lineage.Journal)
	case isAncestor && d.Inputs > ancestor.Input:
		return "forked", fmt.Sprintf("it is of journal %s, from which this one forked after input %d, so they share no later input", d.Journal, ancestor.Input)
	case !hashed && a.damage != nil:
		return "damaged", fmt.Sprintf("damage keeps its inputs from being hashed: %v", a.damage)
	case !hashed && d.Inputs > a.at.Input():
		return "truncated", fmt.Sprintf("history has been cut short, or this is an older copy: it ends at input %d", a.at.Input())
	case !hashed:
		return "pruned", "it ends before the oldest input that is still kept, so only a later digest can be checked"
	case d.Inputs > a.settled:
		return "incomplete", fmt.Sprintf("history has been edited, or the events after input %d are missing. "+
			"A crash can leave that, and the replay check then makes them again", a.settled)
	case firstOpen > 0:
		return "edited", fmt.Sprintf("history has been edited: something in inputs %d to %d or their events is not as it was", firstOpen, d.Inputs)
	}
	return "edited", fmt.Sprintf("history has been edited: something in the setup, the inputs up to %d or their events is not as it was", d.Inputs)
}
