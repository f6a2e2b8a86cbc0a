package heal

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/daybook/daybook/internal/copies"
	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
)

// A logSeeder is the part of a [Seed] that concerns one log.
type logSeeder struct {
	*seeder
	peer *history.Log
	// own reads the folder's files for what they are, without a catalog or any other evidence.
	own history.Local

	// held has the sealed segments that the folder is known to share with the peer, and last is
	// where the unsealed one begins.
	held map[uint64]span
	last uint64
	// floor is where the log begins.
	floor segment.Position
	// leftGap says that older segments are missing.
	leftGap bool
}

func (s *seeder) logSeeder(from, to history.Local) *logSeeder {
	own := history.Open(history.Folder{Files: to.Folder.Files, Tier: remote.NoBucket{}}, history.Config{})
	return &logSeeder{seeder: s, peer: from.Log, own: own, held: map[uint64]span{}, last: to.Origin}
}

// run copies the segment that holds seq and all later ones, and sorts out the folder's other files.
func (l *logSeeder) run(ctx context.Context, seq uint64) error {
	if err := copies.RemoveFetchDrafts(l.own); err != nil {
		return err
	}
	floor, err := l.own.Segments.Floor()
	if err != nil {
		return err
	}
	l.floor, seq = floor, max(seq, floor.Next)
	all, err := l.peer.Segments.ListBorn(ctx)
	if err == nil {
		all, err = l.peer.Segments.Widen(all, seq, math.MaxInt32)
	}
	if err != nil {
		return err
	}
	have, err := l.own.Source.List()
	if err != nil {
		return err
	}
	needed := all[max(history.Locate(all, seq), 0):]
	start, err := l.copySegments(ctx, needed)
	if err != nil {
		return err
	}
	older := 0
	for _, s := range have {
		_, copied := l.held[s.First]
		switch {
		case s.First < start.Next:
			older++
		case !copied && (s.First != l.last || len(needed) == 0):
			if err := l.discard(ctx, s.Copies...); err != nil {
				return err
			}
		}
	}
	if err := l.keepOlder(ctx, have[:older], start); err != nil {
		return err
	}
	// A journal cannot start without input 0, which is its setup, unless its start has that.
	if _, held := l.held[0]; l.floor.Next == 0 && !held && start.Next > 0 {
		return l.copySetup(ctx)
	}
	return nil
}

func (l *logSeeder) copySetup(ctx context.Context) error {
	first, err := l.peer.Segments.LookUp(0)
	if err != nil {
		return err
	}
	if len(first.Copies) == 0 {
		return &segment.DamageError{File: l.peer.File(history.Copy{}), Reason: "the segment is missing"}
	}
	_, err = l.copySegment(ctx, first, false, nil)
	return err
}

// copySegments copies the end of the peer's log, and returns where that begins.
func (l *logSeeder) copySegments(ctx context.Context, list []history.Segment) (start segment.Position, _ error) {
	start = l.floor
	var end *segment.Position
	for i, s := range list {
		fits := func(h segment.Header) error {
			if end == nil {
				return nil
			}
			next := &history.Extent{Copy: s.Copies[0]}
			next.Header = h
			if damage := l.peer.Segments.CheckFit(list, *end, next); damage != nil {
				return damage
			}
			return nil
		}
		got, err := l.copySegment(ctx, s, i+1 == len(list), fits)
		if err != nil {
			return start, err
		}
		if i == 0 {
			start = got.Header.Start()
		}
		if !got.Sealed {
			l.last = s.First
			break
		}
		end = &got.End
	}
	return start, nil
}

// copySegment leaves one verified copy of a peer's segment in the folder. It is unsealed if it is
// the last, or if the peer's writer has yet to seal it.
func (l *logSeeder) copySegment(ctx context.Context, s history.Segment, last bool, fits func(segment.Header) error) (copies.Fetched, error) {
	r, err := history.OpenNearest(ctx, l.peer, &s)
	if err != nil {
		return copies.Fetched{}, err
	}
	defer r.Close()
	if fits != nil {
		if err := fits(r.Header); err != nil {
			return copies.Fetched{}, err
		}
	}
	old := l.own.Segments.Probe(s.First)
	end, sealed, err := r.End()
	if err != nil {
		return copies.Fetched{}, err
	}
	if want := (span{r.Header, end}); sealed && !last {
		if kept, err := l.keepSame(ctx, old, want); kept || err != nil {
			return copies.Fetched{Header: r.Header, End: end, Sealed: true}, err
		}
	}
	fetch := copies.Fetch{From: l.peer, To: l.own, Unsealed: last, Accept: func(copies.Fetched) error { return l.discard(ctx, old...) }}
	got, err := fetch.Run(ctx, r)
	if err == nil && got.Sealed {
		l.held[s.First] = span{got.Header, got.End}
	}
	return got, err
}

// keepSame keeps one of a segment's files and discards the others, if one is sound and is what is wanted.
func (l *logSeeder) keepSame(ctx context.Context, files []history.Copy, want span) (kept bool, _ error) {
	for i, c := range files {
		have, err := spanOf(ctx, l.own.Log, c)
		if err == nil && have == want {
			_, err = verifySealed(ctx, l.own.Log, c)
		}
		switch {
		case err != nil && !isBad(err):
			return false, err
		case err != nil || have != want:
			continue
		}
		f, err := l.own.Source.Open(c)
		if err != nil {
			return false, err
		}
		defer f.Close()
		l.held[c.First] = want
		return true, errors.Join(f.Sync(), l.discard(ctx, slices.Concat(files[:i], files[i+1:])...))
	}
	return false, nil
}

// keepOlder keeps the sealed segments before next that belong to the peer's history. It reads only
// their two ends, and asks the peer only about the newest of each run: a running checksum stands
// for all that comes before it. The scrub reads them through later.
func (l *logSeeder) keepOlder(ctx context.Context, older []history.Segment, next segment.Position) error {
	for _, s := range slices.Backward(older) {
		var kept *span
		for _, c := range s.Copies {
			have, fits, err := l.fitsBefore(ctx, c, next)
			if err == nil && !fits {
				err = l.discard(ctx, c)
			}
			if err != nil {
				return err
			}
			if fits {
				kept = &have
			}
		}
		if kept != nil {
			l.leftGap = l.leftGap || kept.end.Next != next.Next
			l.held[s.First], next = *kept, kept.header.Start()
		}
	}
	l.leftGap = l.leftGap || next.Next > l.floor.Next
	return nil
}

func (l *logSeeder) fitsBefore(ctx context.Context, c history.Copy, next segment.Position) (_ span, fits bool, _ error) {
	have, err := spanOf(ctx, l.own.Log, c)
	if err == nil && c.First == 0 {
		_, err = verifySealed(ctx, l.own.Log, c) // recovery reads input 0
	}
	switch {
	case isBad(err):
		return have, false, nil
	case err != nil || have.end.Next > next.Next:
		return have, false, err
	case have.end.Next == next.Next:
		return have, have.end.CRC == next.CRC, nil
	}
	theirs, err := l.peer.Segments.LookUp(c.First)
	if err != nil {
		return have, false, err
	}
	for _, other := range theirs.Copies {
		if want, err := spanOf(ctx, l.peer, other); !mayHaveMoved(err) {
			return have, have.sameRecords(want), err
		}
	}
	return have, false, nil
}

// discard deletes the files whose records are all on the peer, and sets the others aside.
func (l *logSeeder) discard(ctx context.Context, files ...history.Copy) error {
	for _, c := range files {
		doubt, err := l.doubt(ctx, c)
		switch {
		case err != nil:
		case doubt != "":
			err = l.setAside(l.own.File(c), doubt)
		default:
			err = l.own.Folder.FS.Remove(l.own.Folder.Path(c))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// doubt says why a file may hold something that the peer does not, or returns "".
func (l *logSeeder) doubt(ctx context.Context, c history.Copy) (string, error) {
	// The file is judged alone, since the segments that follow it by now are not its successors.
	alone := history.New(l.own.Identity, unlisted{l.own.Source}, history.Config{})
	e, err := history.VerifyCopy(ctx, alone, c)
	switch {
	case isBad(err):
		return err.Error(), nil
	case err != nil:
		return "", err
	case e.Tail().Torn > 0:
		return "it is damaged, or its end is torn", nil
	}
	crc, err := l.peer.Offline().ChecksumBefore(ctx, e.End.Next)
	switch {
	case err == nil && crc == e.End.CRC:
		return "", nil
	case err == nil:
		return "the peer has other records at its seqs", nil
	case errors.Is(err, history.ErrShort), mayHaveMoved(err):
		return "the peer does not have all of its records", nil
	}
	return "", err
}

// unlisted is a source whose files can be opened, and are in no listing.
type unlisted struct{ history.Source }

func (unlisted) List() ([]history.Segment, error) { return nil, nil }
