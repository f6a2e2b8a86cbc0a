package packed

import (
	"slices"

	"github.com/daybook/daybook/internal/codec/packed/entropy"
	"github.com/daybook/daybook/internal/cores"
)

// A planner decides in what order a group's columns are written, and which of them
// come from earlier records.
type planner struct {
	out     *columnWriter
	matcher matcher
	rows    arena[uint16]

	// later prices a series against others: columns that are yet to be written.
	later  search
	others []column

	order  []*draft
	links  [trialRows]uint16
	picks  []uint64
	missed []uint16
	rest   []uint64
}

const (
	// trialRows is how many leading rows a reference is judged by. It takes more than
	// other choices, since the first rows refer to records before the block.
	trialRows = 1024
	// A reference is the slowest coding to undo, so it must win clearly.
	referenceMargin = 0.9
)

// write writes references first, so that all other columns can echo them. Then come
// the columns with few values, which make the keys and contexts of the rest.
func (p *planner) write(g *group) {
	p.order = p.order[:0]
	for i := range g.drafts {
		p.order = append(p.order, &g.drafts[i])
	}
	p.out.Count(len(g.drafts))
	slices.SortStableFunc(p.order, func(a, b *draft) int { return b.distinct - a.distinct })
	for _, d := range p.order {
		if len(d.nominees) > 0 {
			p.refer(d)
		}
	}
	slices.SortStableFunc(p.order, func(a, b *draft) int { return a.distinct - b.distinct })
	for _, d := range p.order {
		if d.column >= 0 {
			continue
		}
		e, ok := p.echoFor(d)
		d.write(&p.out.Writer)
		if ok {
			p.out.echoed(d.values, e, p.picks)
		} else {
			p.out.plain(d.values)
		}
		d.column = len(g.columns) - 1
	}
}

// refer writes d as a reference, if that pays.
func (p *planner) refer(d *draft) {
	g := d.group
	if _, ok := p.echoFor(d); ok {
		return
	}
	// A column may refer to itself, so it stands in its table while it is tried.
	d.column, g.columns = len(g.columns), append(g.columns, column{values: d.values})
	var best reference
	var source *group
	values := d.values[:min(len(d.values), trialRows)]
	least := referenceMargin * p.out.search.cost(values)
	for _, nominee := range d.nominees {
		for _, once := range []bool{true, false} {
			// A row that refers to its own column replaces the one referred to.
			if nominee.column < 0 || nominee == d && !once {
				continue
			}
			ref := reference{source: &nominee.group.table, column: nominee.column, once: once}
			if cost := p.try(ref, d, values); cost < least {
				best, source, least = ref, nominee.group, cost
			}
		}
	}
	if source == nil || least > referenceMargin*p.costWithKeys(d, values) {
		g.columns, d.column = g.columns[:d.column], -1
		return
	}
	links := p.rows.take(len(d.values))
	p.picks = resize(p.picks, len(d.values))
	best.apply(links, p.picks, d.values, &g.table, &p.matcher)
	g.columns = g.columns[:d.column]
	d.write(&p.out.Writer)
	p.out.referred(column{values: d.values, source: best.source, links: links}, best, source.number, p.picks)
}

// try prices a reference for the leading values of d, less what other columns would
// save by echoing it.
func (p *planner) try(ref reference, d *draft, values []uint64) float32 {
	cores.Yield()
	n := len(values)
	links := p.links[:n]
	p.picks = resize(p.picks, n)
	ref.apply(links, p.picks, values, &d.group.table, &p.matcher)
	cost := entropy.Cost(p.picks, n) + p.costLeftOut(values, p.picks)
	linkedShare := float32(n-len(p.missed)) / float32(n)
	for i := range d.group.drafts {
		other := &d.group.drafts[i]
		if other.column >= 0 || other.distinct >= d.distinct {
			continue
		}
		echoes := func(c column) bool {
			hits, linked := agreement(other.values[:n], c.values, links)
			return hits > linked*7/8
		}
		if slices.ContainsFunc(ref.source.columns, echoes) || ref.source == &d.group.table && echoes(column{values: other.values}) {
			cost -= linkedShare * p.out.search.cost(other.values[:n])
		}
	}
	return cost
}

// costWithKeys prices the leading values of d as a series that comes after the
// columns with few values, as it will if it is no reference.
func (p *planner) costWithKeys(d *draft, values []uint64) float32 {
	p.later.hints.reset()
	p.others = p.others[:0]
	for i := range d.group.drafts {
		if other := &d.group.drafts[i]; other.distinct < d.distinct {
			p.later.hint(len(p.others), other.values)
			p.others = append(p.others, column{values: other.values})
		}
	}
	p.out.view.show(p.others, nil)
	return p.later.best(values, &p.out.view).cost
}

func (p *planner) costLeftOut(values, picks []uint64) float32 {
	p.missed = zeroRows(p.missed, picks)
	p.rest = gather(resize(p.rest, len(p.missed)), values, p.missed)
	return p.out.search.cost(p.rest)
}

// agreement counts, in a sample, the rows that have a link and those of them whose
// value it leads to.
func agreement(values, held []uint64, links []uint16) (hits, linked int) {
	for i := len(values) - 1; i >= 0; i -= 1 + len(values)/64 {
		if links[i] != noRow {
			linked++
			if held[links[i]] == values[i] {
				hits++
			}
		}
	}
	return hits, linked
}

// echoFor returns an echo for d if one pays, and leaves its picks in p.picks.
func (p *planner) echoFor(d *draft) (e echo, ok bool) {
	t := &d.group.table
	// Where a table refers to itself, a column's likeliest origin is that very column.
	t.columns = append(t.columns, column{values: d.values})
	defer func() { t.columns = t.columns[:len(t.columns)-1] }()
	var hitsOf [maxOrigins]int
	for via, c := range t.columns {
		if c.source == nil {
			continue
		}
		best, most := -1, 0
		for i, held := range c.source.columns {
			if hits, linked := agreement(d.values, held.values, c.links); hits > max(most, linked/4) {
				best, most = i, hits
			}
		}
		if best >= 0 && e.n < maxOrigins {
			// A row takes the first origin that fits, so the likeliest goes first.
			k := e.n
			for ; k > 0 && hitsOf[k-1] < most; k-- {
				e.origins[k], hitsOf[k] = e.origins[k-1], hitsOf[k-1]
			}
			e.origins[k], hitsOf[k], e.n = origin{via: via, column: best}, most, e.n+1
		}
	}
	if e.n == 0 {
		return e, false
	}
	p.picks = resize(p.picks, len(d.values))
	e.apply(p.picks, d.values, t)
	w := p.out
	w.contexts[0] = resize(w.contexts[0], len(d.values))
	w.numbers.Load(p.picks)
	cost := w.numbers.MostSaving() - w.numbers.Saving(e.contexts(w.contexts[0], t)) + p.costLeftOut(d.values, p.picks)
	w.view.show(t.columns, nil)
	return e, cost+64 < w.search.best(d.values, &w.view).cost
}
