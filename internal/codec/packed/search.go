package packed

import (
	"github.com/daybook/daybook/internal/codec/packed/entropy"
	"github.com/daybook/daybook/internal/cores"
)

// sampleRows is how many leading rows a choice is judged by.
const sampleRows = 512

func sampleOf(values []uint64) []uint64 { return values[:min(len(values), sampleRows)] }

// A recipe is the steps that turn a series into small numbers, in their order.
type recipe struct {
	// beside is a column to subtract, or -1. A time in a record's data is close to
	// the time in its prefix.
	beside     int
	scale      scale
	dictionary dictionary
	predictor  predictor

	// values have been through all steps but the predictor.
	values []uint64
	// cost includes dictionaryCost.
	cost, dictionaryCost float32
}

// A search finds recipes. A recipe's memory is the search's, until its next use.
type search struct {
	hints   hints
	census  census
	history history

	// ordered is the last series in a form that keeps close values close.
	ordered recipe

	scaled, offsets  []uint64
	byCount, byValue listing
	trial            [sampleRows]uint64
}

type listing struct {
	dictionary dictionary
	places     []uint64
}

// cost estimates the bits of a series that leans on no other column.
func (s *search) cost(values []uint64) float32 {
	cores.Yield()
	if len(values) == 0 {
		return 0
	}
	return s.alone(values).cost
}

// alone returns the best recipe that needs no other column.
func (s *search) alone(values []uint64) recipe {
	r := recipe{beside: -1, scale: scaleOf(values)}
	if r.scale.unit == 0 {
		return r
	}
	n := len(values)
	s.scaled = r.scale.apply(resize(s.scaled, n), values)
	r.values, r.cost = s.scaled, entropy.Cost(sampleOf(s.scaled), n)
	s.ordered = r
	s.try(&r, s.ordered, predictor{on: true}, nil)

	if !s.census.take(sampleOf(s.scaled), sampleRows*3/4) || !s.census.take(s.scaled, n/2) {
		return r
	}
	stepsCost := r.cost
	if d := s.listed(r, &s.byCount, byCount); d.cost < r.cost {
		r = d
	}
	// Few values that lie far apart may still be an even scale in disguise.
	if len(r.dictionary) > veryFewValues && r.cost < stepsCost/2 {
		s.ordered = s.listed(r, &s.byValue, byValue)
		s.try(&r, s.ordered, predictor{on: true}, nil)
	}
	return r
}

// listed returns r with a dictionary of the values that the census has taken.
func (s *search) listed(r recipe, l *listing, order func(a, b entry) int) recipe {
	l.places = resize(l.places, len(r.values))
	l.dictionary = s.census.apply(l.dictionary, l.places, order)
	r.dictionary, r.predictor, r.values = l.dictionary, predictor{}, l.places
	r.dictionaryCost = entropy.Cost(l.dictionary, len(l.dictionary))
	r.cost = r.dictionaryCost + entropy.Cost(sampleOf(l.places), len(l.places))
	return r
}

// try makes base with p the best recipe if it is clearly cheaper.
func (s *search) try(best *recipe, base recipe, p predictor, v *view) {
	cost := entropy.Cost(p.apply(s.trial[:], sampleOf(base.values), v, &s.history), len(base.values))
	if cost += base.dictionaryCost + 16*float32(p.n); cost < best.cost*0.99 {
		*best = base
		best.predictor, best.cost = p, cost
	}
}

// best returns the best recipe that it can find for the values of the rows in v.
func (s *search) best(values []uint64, v *view) recipe {
	cores.Yield()
	r := s.alone(values)
	if r.scale.unit == 0 {
		return r
	}
	for _, k := range s.hints.keys {
		s.try(&r, s.ordered, predictor{}.with(k), v)
	}
	// A second key can only help if there is something left to save.
	if first := r.predictor; first.n == 1 && r.cost > float32(len(values)) {
		for _, k := range s.hints.keys {
			if k.column != first.keys[0].column {
				s.try(&r, s.ordered, first.with(k), v)
			}
		}
	}

	beside, cost := -1, r.cost*0.9
	for _, column := range s.hints.besides {
		offsets := subtract(s.trial[:], sampleOf(values), v.column(column))
		if c := entropy.Cost(scaleOf(offsets).apply(offsets, offsets), len(values)); c < cost {
			beside, cost = column, c
		}
	}
	if beside >= 0 {
		s.offsets = subtract(resize(s.offsets, len(values)), values, v.column(beside))
		r = s.alone(s.offsets)
		r.beside = beside
	}
	return r
}

func subtract(dst, values, others []uint64) []uint64 {
	dst, others = dst[:len(values)], others[:len(values)]
	for i, v := range values {
		dst[i] = v - others[i]
	}
	return dst
}
