package packed

import (
	"slices"

	"github.com/daybook/daybook/internal/codec/packed/entropy"
	"github.com/daybook/daybook/internal/codec/packed/fields"
	"github.com/daybook/daybook/internal/cores"
)

const noField = -1

// A fieldPlanner finds which fields refer to earlier records and which echo those, and puts
// them in an order in which a decoder has what each needs.
type fieldPlanner struct {
	all    []fields.Field
	fields []fieldPlan
	search *search

	// The nominator sees each field as a group with one column.
	nominator nominator
	groups    []group
	drafts    []draft
	listed    []*group

	matcher     matcher
	rows        arena[uint16]
	cells       arena[uint64]
	order, near []int
	sorted      []int
	links       [trialRows]uint16
	ranks, rest [trialRows]uint64
	missed      []uint16
}

type fieldPlan struct {
	distinct int
	// source is the field that this one may refer to.
	source int
	once   bool
	// leads says that others echo it, so that it must refer. Then links and ranks are set.
	leads bool
	links []uint16
	ranks []uint64
	// It may echo the field held, in the record that the field via refers to.
	via, held int
	state     uint8
}

// The states of a field while the order is found.
const (
	waiting = iota
	placing
	placed
)

// make returns the order to write the fields in. quick looks for no references.
func (p *fieldPlanner) make(all []fields.Field, s *search, quick bool) []int {
	p.all, p.search, p.fields, p.sorted = all, s, resize(p.fields, len(all)), p.sorted[:0]
	p.rows.reset()
	p.cells.reset()
	for n, f := range all {
		s.census.take(sampleOf(f.Values), sampleRows)
		p.fields[n] = fieldPlan{distinct: len(s.census.entries), source: noField, via: noField}
		p.sorted = append(p.sorted, n)
	}
	if !quick {
		p.nominate()
		slices.SortStableFunc(p.sorted, func(a, b int) int { return p.fields[b].distinct - p.fields[a].distinct })
		const mostTrials = 24
		for i, trials := 0, 0; i < len(p.sorted) && trials < mostTrials; i++ {
			if n := p.sorted[i]; len(p.drafts[n].nominees) > 0 {
				p.refer(n)
				trials++
			}
		}
	}
	// Enums come first, then names, since they make the keys and contexts of the rest.
	rank := func(n int) int {
		if d := p.fields[n].distinct; d <= veryFewValues || all[n].Kind == fields.String {
			return d
		}
		return sampleRows + p.fields[n].distinct
	}
	slices.SortFunc(p.sorted, func(a, b int) int { return (rank(a)-rank(b))*len(all) + a - b })
	p.order = p.order[:0]
	for _, n := range p.sorted {
		p.place(n)
	}
	return p.order
}

// place puts n in the order, after the fields that it needs. Of fields that need each other, the
// last gives up its need.
func (p *fieldPlanner) place(n int) {
	f := &p.fields[n]
	if f.state != waiting {
		return
	}
	f.state = placing
	has := func(other int) bool {
		p.place(other)
		return other == n || p.fields[other].state == placed
	}
	if f.source != noField && !has(f.source) {
		f.source, f.leads = noField, false
	}
	if f.via != noField && (!has(f.via) || !p.fields[f.via].leads || !has(f.held)) {
		f.via = noField
	}
	f.state, p.order = placed, append(p.order, n)
}

func (p *fieldPlanner) nominate() {
	const fewestRows = 32
	p.groups, p.drafts, p.listed = resize(p.groups, len(p.all)), resize(p.drafts, len(p.all)), p.listed[:0]
	for n, f := range p.all {
		g := &p.groups[n]
		*g = group{table: table{records: f.Records}, drafts: p.drafts[n : n+1], number: n}
		p.drafts[n] = draft{group: g, values: f.Values, distinct: p.fields[n].distinct, nominees: p.drafts[n].nominees[:0]}
		if len(f.Values) >= fewestRows {
			p.listed = append(p.listed, g)
		}
	}
	p.nominator.nominate(p.listed)
}

// link gives values, which are in these records, their ranks and their links to a source.
func (p *fieldPlanner) link(links []uint16, ranks, values []uint64, records []uint16, source int, once bool) {
	cores.Yield()
	// The rows after the last record are of no use, and would only take time.
	f := &p.all[source]
	n, _ := slices.BinarySearch(f.Records, records[len(records)-1])
	ref := reference{source: &table{records: f.Records[:n], columns: []column{{values: f.Values}}}, once: once}
	ref.apply(links, ranks, values, &table{records: records}, &p.matcher)
}

// refer finds the best source for field n, and makes it lead if others gain by echoing it.
func (p *fieldPlanner) refer(n int) {
	f, plan := &p.all[n], &p.fields[n]
	rows := min(len(f.Values), trialRows)
	values, links, ranks := f.Values[:rows], p.links[:rows], p.ranks[:rows]
	alone := p.search.cost(values)
	least := 1.25 * alone
	p.matcher.near = true
	for _, nominee := range p.drafts[n].nominees {
		source := nominee.group.number
		if (p.all[source].Kind == fields.String) != (f.Kind == fields.String) {
			continue
		}
		for _, once := range [...]bool{true, false} {
			if source == n && !once {
				continue
			}
			p.link(links, ranks, values, f.Records[:rows], source, once)
			p.missed = zeroRows(p.missed, ranks)
			if cost := entropy.Cost(ranks, rows) + p.search.cost(gather(p.rest[:], values, p.missed)); cost < least {
				plan.source, plan.once, least = source, once, cost
			}
		}
	}
	if p.matcher.near = false; plan.source == noField {
		return
	}
	if plan.via == noField {
		plan.links, plan.ranks = p.rows.take(len(f.Values)), p.cells.take(len(f.Values))
		link := func(near bool) {
			p.matcher.near = near
			p.link(plan.links, plan.ranks, f.Values, f.Records, plan.source, plan.once)
			p.matcher.near = false
		}
		// Values that come again by chance take long to rank, and nothing echoes them.
		doubtful := !plan.once && least > referenceMargin*alone
		link(doubtful)
		needed := (least - referenceMargin*alone) * float32(len(f.Values)) / float32(rows)
		if plan.leads = p.findEchoes(n, needed); plan.leads && doubtful {
			link(false)
		}
	}
	if !plan.leads && plan.via == noField && least > alone {
		plan.source = noField
	}
}

// findEchoes lets the fields near via echo it, if they would save more than the bits needed.
func (p *fieldPlanner) findEchoes(via int, needed float32) bool {
	const around = 10
	var gain float32
	source := p.fields[via].source
	first, end := max(0, via-2*around), min(len(p.all), via+2*around)
	for n := first; n < end; n++ {
		f, plan := &p.all[n], &p.fields[n]
		if n == via || plan.via != noField || plan.leads || plan.distinct == 1 || len(f.Values) < len(p.all[via].Values)/8 {
			continue
		}
		held, most := n, p.echoShare(n, via, n)
		for other := max(0, source-around); source != via && most < 0.5 && other < min(len(p.all), source+around); other++ {
			if p.all[other].Kind != f.Kind || other == source || other == via {
				continue
			}
			if share := p.echoShare(n, via, other); share > most {
				held, most = other, share
			}
		}
		if most > 0 {
			plan.via, plan.held = via, held
			gain += most * p.search.cost(sampleOf(f.Values)) * float32(len(f.Values)) / float32(len(sampleOf(f.Values)))
		}
	}
	if gain > max(needed, 0) {
		return true
	}
	for n := first; n < end; n++ {
		if p.fields[n].via == via {
			p.fields[n].via = noField
		}
	}
	return false
}

// echoShare estimates what share of field n's values an echo would give, or 0 if it is no better
// than a guess from another row.
func (p *fieldPlanner) echoShare(n, via, held int) float32 {
	const probes = 40
	own, from, plan := &p.all[n], &p.all[held], &p.fields[via]
	var tried, linked, hits, lucky int
	for row := len(own.Values) - 1; row > 0 && (linked < 8 || hits > linked/4); row -= 1 + len(own.Values)/probes {
		tried++
		link := alignOne(uint16(row), own.Records, p.all[via].Records)
		if link != noRow {
			link = alignOne(plan.links[link], p.all[plan.source].Records, from.Records)
		}
		if link == noRow {
			continue
		}
		if linked++; from.Values[link] == own.Values[row] {
			hits++
		}
		if own.Values[row/2] == own.Values[row] {
			lucky++
		}
	}
	if hits < 4 || hits <= linked/2 || hits < lucky+(linked-lucky)/2+2 {
		return 0
	}
	return float32(hits) / float32(tried)
}
