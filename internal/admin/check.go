package admin

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/daybook/daybook/internal/digest"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/machine"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot/archived"
)

// The replay check cuts history into ranges at its archived snapshots. A range begins with a machine that is
// restored from one, and must end in the state of the next. Its result counts only once every range before
// it has passed, so no snapshot is trusted.
//
// One job goes through the very same ranges as many do, each with a new machine. So their number cannot change
// the verdict, even for a machine whose snapshots leave something out.

// A CheckRequest says what to check. Package daybook documents its fields.
type CheckRequest struct {
	FromSnapshot bool
	From, To     uint64
	Jobs         int
	Against      []digest.Digest
}

// Checked says how far the replay check has come.
type Checked struct {
	// From is the input after which it began. Inputs and Events count what it has replayed.
	From, Inputs, Events uint64
	// SHA256 is empty unless it has reached the end.
	SHA256 string
	// Agreement counts the kept snapshots, and Archived the archived ones that held the replayed state.
	machine.Agreement
	Archived int
	// Problems lists the damaged snapshots and cursors.
	Problems []journal.Problem
	// Audit is the verdict on the digests.
	Audit Audited
}

// A checker is what the ranges of one check share. Nothing in it changes once they have begun.
type checker struct {
	program machine.Program
	view    journal.ConsistentView
	// The inputs after from are checked, up to and including to. The first range may begin sooner.
	from, to uint64
	// cuts are the archived snapshots that come after the first range's start.
	cuts archived.List
	// audit is changed only between ranges, which use nothing of it but its stops.
	audit *audit
}

// Check is the replay check.
func Check(ctx context.Context, h journal.History, def machine.Definition, request CheckRequest) (Checked, error) {
	if err := request.check(); err != nil {
		return Checked{}, err
	}
	a, err := beginAudit(ctx, h, request.Against)
	if err != nil {
		return Checked{}, err
	}
	c, err := replayAll(ctx, h, def, request, a)
	if err != nil && !a.replayed && !segment.IsDamage(err) {
		return c, err
	}
	// What the replay has not come to is hashed from the logs. That also tells an edit from a machine that has changed.
	var errAudit error
	if c.Audit, errAudit = a.finish(ctx, false); errAudit != nil || len(c.Audit.Mismatches) == 0 {
		return c, cmp.Or(err, errAudit)
	}
	return c, errors.Join(c.Audit.err(), err)
}

// replayAll gives a the leaves of the inputs up to the last that it has replayed.
func replayAll(ctx context.Context, h journal.History, def machine.Definition, request CheckRequest, a *audit) (c Checked, _ error) {
	program, err := machine.Load(ctx, h, def)
	if err != nil {
		return c, err
	}
	var damage []error
	list, err := listArchived(ctx, h, &damage)
	if err != nil {
		return c, err
	}
	k := &checker{program: program, audit: a}
	if k.view, err = h.ConsistentView(ctx); err != nil {
		return c, err
	}
	defer k.view.Close()
	c.Problems = k.view.Problems()
	start, err := h.Start()
	if err != nil {
		return c, err
	}
	for _, seq := range []uint64{request.From, request.To} {
		if err := start.CheckInput(seq); seq > 0 && err != nil {
			return c, err
		}
	}
	k.from, k.to = max(request.From, start.Input+1)-1, cmp.Or(request.To, k.view.LastInput)
	if beyond := max(request.From, request.To); beyond > max(k.view.LastInput, 1) || request.To > k.view.LastInput {
		return c, fmt.Errorf("input %d is %w: the last is %d", beyond, journal.ErrPastEnd, k.view.LastInput)
	}

	first, err := k.begin(ctx, list, request.FromSnapshot)
	if err != nil {
		return c, err
	}
	if err := a.readTo(ctx, first.replay.Input, false); err != nil {
		first.replay.Close()
		return c, err
	}
	c.From, a.replayed = k.from, true
	jobs := request.Jobs
	if jobs == 0 {
		jobs = affordableJobs(largestState(ctx, h.Archived, k.view.Snapshots, first.replay.Input, k.to))
	}
	var eventsBefore uint64
	err = k.run(ctx, first, jobs, func(r *rangeResult) {
		a.join(r.leaves)
		if r.counting {
			eventsBefore = cmp.Or(eventsBefore, r.eventsBefore+1)
			c.Inputs, c.Events = r.input-k.from, r.event-(eventsBefore-1)
		}
		c.Agreed, c.Archived, c.LastAgreed = c.Agreed+r.Agreed-r.archived, c.Archived+r.archived, r.LastAgreed
		c.Skipped, damage = append(c.Skipped, r.Skipped...), append(damage, r.damage...)
		if r.sum != nil {
			c.SHA256 = hex.EncodeToString(r.sum)
		}
	})
	for _, err := range damage {
		c.Problems = append(c.Problems, journal.ProblemOf("", err))
	}
	return c, cmp.Or(slices.Concat([]error{err, k.view.FirstDamage()}, damage)...)
}

func (r CheckRequest) check() error {
	switch {
	case r.Jobs < 0:
		return journal.OptionError(fmt.Sprintf("a check cannot have %d jobs", r.Jobs))
	case r.FromSnapshot && r.From > 0:
		return journal.OptionError("a check takes From or FromSnapshot, not both")
	case r.To > 0 && r.From > r.To:
		return journal.OptionError(fmt.Sprintf("a check from input %d cannot end at %d", r.From, r.To))
	}
	return nil
}

func (k *checker) starter() *starter {
	return &starter{program: k.program, plan: machine.Plan{LastLogged: k.view.LastEvent, Ahead: k.view.Snapshots.Sound, Rule: machine.MustMatch}}
}

// begin opens the first range, and settles from and cuts. What is wrong with an archived snapshot that it has
// to pass over is reported when the replay comes to that.
func (k *checker) begin(ctx context.Context, list archived.List, fromKept bool) (r *rangeRun, err error) {
	r = &rangeRun{checker: k, latest: math.MinInt64, knowsLatest: true}
	if fromKept {
		if r.replay, err = k.beginAtOldest(ctx); err == nil {
			k.from, r.knowsLatest = r.replay.Input, r.replay.Input == 0
		}
	} else {
		before, _ := list.Split(k.from)
		var start archived.ID
		if r.replay, start, err = k.starter().atNewest(ctx, before); start.Input > 0 {
			r.latest = start.Latest
		}
	}
	if err != nil {
		return nil, err
	}
	if r.replay.Input > k.from {
		r.replay.Close()
		return nil, errPrunedMeanwhile
	}
	_, list = list.Split(r.replay.Input)
	k.cuts, _ = list.Split(k.to)
	return r, nil
}

// beginAtOldest begins at the oldest kept snapshot that the machine can restore.
func (k *checker) beginAtOldest(ctx context.Context) (*machine.Replay, error) {
	p, plan := k.program, k.starter().plan
	var skipped []journal.Problem
	for _, s := range plan.Ahead {
		if s.Input > k.to && k.to < k.view.LastInput {
			break
		}
		m, err := p.Restore(p.Info.Setup, s)
		if err == nil {
			plan.From, plan.Machine, plan.Ahead = s, m, plan.Ahead[1:]
			break
		}
		if s.Version == p.Version {
			break // a replay from input 1 reports that as a divergence
		}
		skipped, plan.Ahead = append(skipped, journal.ProblemOf(s.Name, err)), plan.Ahead[1:]
	}
	replay, err := p.Replay(ctx, plan)
	if err == nil {
		replay.Skipped = skipped
	}
	return replay, err
}

// A Range is the inputs from From to To, both included.
type Range struct{ From, To uint64 }

// PlanCheck divides history into at most n ranges of about equal numbers of records. Each after the first
// begins after an archived snapshot.
func PlanCheck(ctx context.Context, h journal.History, n int) (ranges []Range, _ error) {
	if n < 1 {
		return nil, journal.OptionError(fmt.Sprintf("a plan cannot have %d ranges", n))
	}
	list, err := h.Archived.List(ctx)
	if err != nil {
		return nil, err
	}
	lastEvent, err := h.Events.LastSeq(ctx)
	if err != nil {
		return nil, err
	}
	last, err := h.Inputs.LastSeq(ctx)
	if err != nil {
		return nil, err
	}
	first, err := h.Start()
	if err != nil || last <= first.Input {
		return nil, err
	}
	_, cuts := list.Split(first.Input)
	cuts, _ = cuts.Split(last - 1)
	cuts = slices.CompactFunc(cuts, func(a, b archived.Entry) bool { return a.Input == b.Input })
	records := func(at archived.ID) float64 { return float64(at.Input) + float64(at.Event) }
	start := archived.ID{Input: first.Input, Event: first.Event}
	for left := min(n, len(cuts)+1); left > 1; left-- {
		// It takes the cut that is nearest to an equal share of the rest, and leaves one for each later range.
		ideal, i := records(start)+(float64(last+lastEvent)-records(start))/float64(left), 0
		for i+left <= len(cuts) && math.Abs(records(cuts[i+1].ID)-ideal) < math.Abs(records(cuts[i].ID)-ideal) {
			i++
		}
		ranges = append(ranges, Range{start.Input + 1, cuts[i].Input})
		start, cuts = cuts[i].ID, cuts[i+1:]
	}
	return append(ranges, Range{start.Input + 1, last}), nil
}
