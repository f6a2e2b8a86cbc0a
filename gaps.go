package daybook

import (
	"slices"

	"github.com/daybook/daybook/internal/store"
)

// eventGaps says which events of a damaged log a replay can still be compared with:
// those up to last that lie in no span.
type eventGaps struct {
	spans  []span
	last   uint64
	damage []*DamageError
}

// A span is the seqs from first up to next, which is not among them.
type span struct{ first, next uint64 }

func gapsOf(events store.Mending) eventGaps {
	g := eventGaps{last: events.Next - 1}
	for _, hole := range events.Holes {
		g.damage = append(g.damage, hole.Damage)
		if hole.Next == 0 {
			g.last = hole.From - 1
		} else {
			g.spans = append(g.spans, span{hole.From, hole.Next})
		}
	}
	for _, misfit := range events.Misfits {
		g.damage, g.last = append(g.damage, misfit), min(g.last, misfit.Seq-1)
	}
	return g
}

// endless reports whether a log's last hole has no segment after it.
func endless(log store.Mending) bool {
	return slices.ContainsFunc(log.Holes, func(h store.Hole) bool { return h.Next == 0 })
}

// inGap reports whether an event cannot be compared. It is asked of each in turn.
func (r *replay) inGap(seq uint64) bool {
	for len(r.gaps) > 0 && seq >= r.gaps[0].first {
		if seq < r.gaps[0].next {
			return true
		}
		r.gaps = r.gaps[1:]
		r.logged.Close()
		r.logged = r.folder.events.Read(r.ctx, seq)
	}
	return false
}
