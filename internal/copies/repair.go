package copies

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"slices"

	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

// An Assessment says how much of a log's damage can be cured from the copies that are left.
type Assessment struct {
	// Surplus is the damage that is cured by setting its file aside, because the segment has a
	// sound copy or the file is another journal's.
	Surplus []*segment.DamageError
	// Merged are the holes that are closed by merging the sound parts of several copies.
	Merged []Hole
	// Holes are the runs of records that no file gives, oldest first.
	Holes []Hole
	// Misfits are sound segments that do not continue the one before. Only an operator can tell
	// which of the two is right.
	Misfits []*segment.DamageError
	// Next is the seq after the last record, unless the last hole has no end.
	Next uint64
}

// Unrepaired returns the assessment for a reader of the log as it is, to which what could be merged is a hole too.
func (a Assessment) Unrepaired() Assessment {
	a.Holes, a.Merged = slices.Concat(a.Holes, a.Merged), nil
	slices.SortFunc(a.Holes, func(a, b Hole) int { return cmp.Compare(a.First, b.First) })
	return a
}

// A Hole is a segment that is damaged or missing.
type Hole struct {
	history.Segment
	Damage *segment.DamageError
	// Next is the seq at which the following segment begins, or 0 if there is none.
	Next uint64
	// From is the first record that cannot be read. Resume, unless it is 0, follows the last that is damaged.
	From, Resume uint64
	// Anchor, if set, is the last place beyond From whose running checksum is known.
	Anchor segment.Position

	// merge is the attempt that fell short, if it came further than From.
	merge *merge
}

// Assess finds out how far a log's damage can be cured from its other copies, and from those in
// backups, each up to its [history.Limit]. It changes nothing.
func Assess(ctx context.Context, l *history.Log, backups ...*history.Log) (Assessment, error) {
	return (&repairer{log: l, backups: backups, changes: dryRun{}}).run(ctx)
}

// Repair is [Assess] that also cures what it can. It deletes nothing.
func Repair(ctx context.Context, l history.Local, backups ...*history.Log) (Assessment, error) {
	return (&repairer{log: l.Log, backups: backups, changes: inFolder{l}}).run(ctx)
}

type repairer struct {
	Assessment
	log     *history.Log
	backups []*history.Log
	changes changes
	// The segment before the one in hand is the copy sound, or else it ended at end.
	// Both are nil after a hole.
	sound *history.Copy
	end   *segment.Position
	// branch is that of the last segment before it whose header could be read.
	branch uint32
}

// changes are the three things that a repair does to a log.
type changes interface {
	// exclude takes a file out of the log, and returns the log without it.
	exclude(l *history.Log, foreign history.Copy) (*history.Log, error)
	// keepOnly sets aside the bad copies of a segment that has a sound one.
	keepOnly(sound history.Copy, bad []history.Copy) error
	// rewrite puts a new live file in place of a segment's copies.
	rewrite(s history.Segment, write func(vfs.File) error) error
}

type dryRun struct{}

func (dryRun) exclude(l *history.Log, foreign history.Copy) (*history.Log, error) {
	return l.WithSource(history.Without(l.Source, foreign)), nil
}

func (dryRun) keepOnly(history.Copy, []history.Copy) error         { return nil }
func (dryRun) rewrite(history.Segment, func(vfs.File) error) error { return nil }

type inFolder struct{ local history.Local }

func (f inFolder) exclude(l *history.Log, foreign history.Copy) (*history.Log, error) {
	return l, setAside(f.local, []history.Copy{foreign})
}

func (f inFolder) keepOnly(sound history.Copy, bad []history.Copy) (err error) {
	// The copy that stays may be one that an interrupted run did not make durable.
	if sound.Place() == history.Remote {
		err = catalogOf(f.local).Secure()
	} else {
		err = syncCopy(f.local, sound)
	}
	if err != nil {
		return err
	}
	return setAside(f.local, bad)
}

func (f inFolder) rewrite(s history.Segment, write func(vfs.File) error) error {
	return replace(f.local, s, write)
}

func (m *repairer) run(ctx context.Context) (Assessment, error) {
	if err := m.excludeForeign(); err != nil {
		return Assessment{}, err
	}
	var findings []history.Finding
	if err := m.log.Verify(ctx, func(f history.Finding) { findings = append(findings, f) }); err != nil {
		return Assessment{}, err
	}
	floor, err := m.log.Segments.Floor()
	if err != nil {
		return Assessment{}, err
	}
	m.Next, m.end = floor.Next, &floor
	for i, f := range findings {
		var err error
		switch {
		case len(f.Sound) > 0:
			err = m.keepSound(f)
		case i+1 < len(findings):
			err = m.mergeCopies(ctx, f, &findings[i+1])
		default:
			err = m.mergeCopies(ctx, f, nil)
		}
		if err != nil {
			return Assessment{}, err
		}
	}
	return m.Assessment, nil
}

// excludeForeign comes first, because a file of another journal makes its neighbours look wrong.
func (m *repairer) excludeForeign() error {
	l := m.log
	list, err := l.Source.List()
	if err != nil {
		return err
	}
	for _, s := range list {
		for _, c := range s.Copies {
			r, err := history.OpenUnchecked(l, c)
			if err != nil {
				continue // Verify meets it again
			}
			foreign, why := r.Header.Journal != l.Journal, r.CheckHeader()
			r.Close()
			if !foreign {
				continue
			}
			damage, _ := errors.AsType[*segment.DamageError](segment.Blame(l.File(c), c.First, why))
			m.Surplus = append(m.Surplus, damage)
			if m.log, err = m.changes.exclude(m.log, c); err != nil {
				return err
			}
		}
	}
	return nil
}

// keepSound deals with a segment that has a sound copy.
func (m *repairer) keepSound(f history.Finding) error {
	bad := slices.DeleteFunc(slices.Clone(f.Copies), func(c history.Copy) bool { return slices.Contains(f.Sound, c) })
	m.Surplus = append(m.Surplus, f.Damage[:len(bad)]...)
	m.Misfits = append(m.Misfits, f.Damage[len(bad):]...)
	m.Next, m.sound, m.end = f.Next, &f.Sound[0], nil
	if len(bad) == 0 {
		return nil
	}
	return m.changes.keepOnly(f.Sound[0], bad)
}

// mergeCopies deals with the records from a finding with no sound copy up to the following
// one. If files are missing, those may be several segments.
func (m *repairer) mergeCopies(ctx context.Context, f history.Finding, following *history.Finding) error {
	distrusted := uint64(math.MaxUint64)
	// A backup of another history may show itself only at the end, so nothing is written before a trial of the whole.
	if len(m.backups) > 0 {
		trial := *m
		trial.Assessment, trial.changes = Assessment{}, dryRun{}
		first, last, err := trial.mergeEach(ctx, f, following, distrusted)
		if err != nil {
			return err
		}
		// One that strays and yet joins the next segment has the same records, in other batches.
		if first != nil && (last.missesNext() || first.strayed && !last.joinsNext()) {
			distrusted = first.vouched.Next
		}
	}
	_, _, err := m.mergeEach(ctx, f, following, distrusted)
	return err
}

// mergeEach merges one segment after another, up to the following finding or a hole. It returns
// the first and the last merge that it has run, if any.
func (m *repairer) mergeEach(ctx context.Context, f history.Finding, following *history.Finding, distrusted uint64) (first, last *merge, _ error) {
	for s, damage := f.Segment, f.Damage[0]; ; s = (history.Segment{First: m.end.Next}) {
		p, err := m.begin(ctx, s, following)
		if err != nil {
			return nil, nil, err
		}
		if damage == nil {
			damage = &segment.DamageError{File: m.log.File(history.Copy{First: s.First}), Seq: s.First, Reason: "the segment is missing"}
		}
		hole := Hole{Segment: s, Damage: damage, From: s.First}
		if following != nil {
			hole.Next = following.First
		}
		m.sound, m.end = nil, nil
		if p == nil {
			m.Holes = append(m.Holes, hole)
			return first, last, nil
		}
		first, last, p.distrusted = cmp.Or(first, p), p, distrusted
		if err := p.run(ctx, io.Discard); errors.Is(err, errIncomplete) {
			err = p.outline(ctx, &hole)
			m.Holes = append(m.Holes, hole)
			return first, last, err
		} else if err != nil {
			return nil, nil, err
		}
		if err := m.changes.rewrite(s, func(f vfs.File) error { return p.run(ctx, &vfs.Stream{File: f}) }); err != nil {
			return nil, nil, err
		}
		hole.From = max(s.First, min(damage.Seq, p.at.Next))
		m.Merged, m.Next, m.end, damage = append(m.Merged, hole), p.at.Next, &p.at, nil
		if !p.sealed || p.at.Next == hole.Next {
			return first, last, nil
		}
	}
}

// begin gathers the files that may hold some of a segment. It returns nil if not even
// the segment's header can be known.
func (m *repairer) begin(ctx context.Context, s history.Segment, following *history.Finding) (*merge, error) {
	p := &merge{log: m.log}
	for _, c := range s.Copies {
		p.parts = append(p.parts, part{log: m.log, copy: c})
	}
	for _, backup := range m.backups {
		if isBeyond(backup, s.First) {
			continue
		}
		theirs, err := backup.Segments.LookUp(s.First)
		if err != nil {
			return nil, err
		}
		for _, c := range theirs.Copies {
			p.parts = append(p.parts, part{log: backup, copy: c})
		}
	}
	if following != nil {
		p.next = following.First
		// Its header may be sound even if the rest is not.
		var next []part
		for _, c := range slices.Concat(following.Sound, following.Copies) {
			next = append(next, part{log: m.log, copy: c})
		}
		h, found, err := findHeader(ctx, next)
		if err != nil {
			return nil, err
		}
		if found {
			p.nextCRC = &h.CRC
		}
	}

	// A segment's header can be worked out from the end of the one before, so a damaged header
	// loses nothing.
	if m.sound != nil {
		e, err := history.Measure(ctx, m.log, history.Segment{First: m.sound.First, Copies: []history.Copy{*m.sound}})
		if err != nil {
			return nil, err
		}
		m.end, m.branch = &e.End, e.Header.Branch
	}
	own, found, err := findHeader(ctx, p.parts)
	if found {
		m.branch = own.Branch
	}
	switch {
	case m.end != nil && m.end.Next == s.First:
		p.header = m.log.Header(s.First, m.end.CRC)
		p.header.Branch = m.branch
	case !found:
		return nil, err
	default:
		p.header = own
	}
	return p, p.survey(ctx)
}

// findHeader returns a segment's header from the first part that has it sound.
func findHeader(ctx context.Context, parts []part) (_ segment.Header, found bool, _ error) {
	for _, part := range parts {
		if r, err := history.OpenCopy(ctx, part.log, part.copy); err == nil {
			defer r.Close()
			return r.Header, true, nil
		} else if errors.Is(err, remote.ErrBucket) {
			return segment.Header{}, false, err
		}
	}
	return segment.Header{}, false, nil
}
