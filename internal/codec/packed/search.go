package packed

import "github.com/daybook/daybook/internal/codec/packed/entropy"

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
	cost   float32
}

// A search finds recipes. A recipe's memory is the search's, until its next use.
type search struct {
	hints   hints
	census  census
	history history

	scaled, places, offsets []uint64
	dictionary              dictionary
	trial                   [sampleRows]uint64
}

// cost estimates the bits of a series that leans on no other column.
func (s *search) cost(values []uint64) float32 {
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
	s.try(&r, r, predictor{on: true}, nil)

	if s.census.take(sampleOf(s.scaled), sampleRows*3/4) && s.census.take(s.scaled, n/2) {
		s.places = resize(s.places, n)
		s.dictionary = s.census.apply(s.dictionary, s.places, byCount)
		cost := entropy.Cost(sampleOf(s.places), n) + entropy.Cost(s.dictionary, len(s.dictionary))
		if cost < r.cost {
			r.dictionary, r.predictor, r.values, r.cost = s.dictionary, predictor{}, s.places, cost
		}
	}
	return r
}

// try makes base with p the best recipe if it is clearly cheaper.
func (s *search) try(best *recipe, base recipe, p predictor, v *view) {
	cost := entropy.Cost(p.apply(s.trial[:], sampleOf(base.values), v, &s.history), len(base.values))
	if cost += 16 * float32(p.n); cost < best.cost*0.99 {
		*best = base
		best.predictor, best.cost = p, cost
	}
}

// best returns the best recipe that it can find for the values of the rows in v.
func (s *search) best(values []uint64, v *view) recipe {
	r := s.alone(values)
	if r.scale.unit == 0 {
		return r
	}
	scaled := recipe{beside: -1, scale: r.scale, values: s.scaled}
	for _, k := range s.hints.keys {
		s.try(&r, scaled, predictor{}.with(k), v)
	}
	// A second key can only help if there is something left to save.
	if first := r.predictor; first.n == 1 && r.cost > float32(len(values)) {
		for _, k := range s.hints.keys {
			if k.column != first.keys[0].column {
				s.try(&r, scaled, first.with(k), v)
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
