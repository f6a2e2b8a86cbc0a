package packed

import (
	"slices"

	"github.com/daybook/daybook/internal/cores"
)

const (
	// probesPerDraft values of a column are traced back to where they first appear.
	probesPerDraft = 32
	maxProbes      = 1 << 11
	maxNominees    = 2
)

// A nominator guesses which columns refer to which, in one pass over the block
// rather than one for each pair of columns.
type nominator struct {
	// slots is a hash table of chains of probes, by their place plus one.
	slots  [1 << 14]uint16
	probes []probe
}

// A probe is one value of a column, and the first record that holds it.
type probe struct {
	value  uint64
	record uint16
	next   uint16
	origin *draft
}

// namesThings reports whether d has so many values that they could be ids.
func (d *draft) namesThings() bool { return d.distinct > max(4, len(sampleOf(d.values))/4) }

func (n *nominator) slot(v uint64) *uint16 { return &n.slots[v*spread>>(64-14)] }

// nominate gives drafts their nominees, and puts groups that are referred to before
// those that refer to them.
func (n *nominator) nominate(groups []*group) {
	drafts := func(yield func(*draft) bool) {
		for _, g := range groups {
			for i := range g.drafts {
				if d := &g.drafts[i]; d.namesThings() && !yield(d) {
					return
				}
			}
		}
	}
	clear(n.slots[:])
	n.probes = n.probes[:0]
	for d := range drafts {
		n.place(d)
	}
	for d := range drafts {
		n.trace(d)
	}
	probes := n.probes
	for d := range drafts {
		own := min(len(probes), probesPerDraft)
		d.elect(probes[:own])
		probes = probes[own:]
	}
	slices.SortStableFunc(groups, func(a, b *group) int { return b.standing - a.standing })
}

// place takes probes from d's later rows, whose origins are likelier to be in the
// block.
func (n *nominator) place(d *draft) {
	for i := 0; i < probesPerDraft && len(n.probes) < maxProbes; i++ {
		row := len(d.values) - 1 - i*len(d.values)*3/4/probesPerDraft
		slot := n.slot(d.values[row])
		n.probes = append(n.probes, probe{value: d.values[row], record: d.group.records[row], next: *slot})
		*slot = uint16(len(n.probes))
	}
}

func (n *nominator) trace(d *draft) {
	cores.Yield()
	for row, v := range d.values {
		// A value that fills a column would make its chain long, for no news.
		for i, steps := *n.slot(v), 0; i != 0 && steps < 16; steps++ {
			p := &n.probes[i-1]
			if record := d.group.records[row]; p.value == v && record < p.record {
				p.record, p.origin = record, d
			}
			i = p.next
		}
	}
}

func (d *draft) elect(probes []probe) {
	for len(d.nominees) < maxNominees {
		var best *draft
		most := probesPerDraft/8 - 1
		for _, p := range probes {
			if p.origin == nil || p.origin == best || slices.Contains(d.nominees, p.origin) {
				continue
			}
			votes := 0
			for _, other := range probes {
				if other.origin == p.origin {
					votes++
				}
			}
			if votes > most {
				best, most = p.origin, votes
			}
		}
		if best == nil {
			return
		}
		d.nominees = append(d.nominees, best)
		weight := most * d.distinct * (1 + len(d.values)/sampleRows)
		best.group.standing += weight
		d.group.standing -= weight
	}
}
