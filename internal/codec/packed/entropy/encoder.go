package entropy

import (
	"math/bits"
	"slices"
)

// An Encoder writes series. It is loaded with one, asked what various contexts
// would save, and then told to write.
type Encoder struct {
	values []uint64
	// Symbols number the tokens in use without gaps, which keeps histograms short.
	symbols  []uint8
	alphabet []uint8
	counts   histogram

	chain            []uint8
	joint            [Contexts * tokens]uint32
	clusters         [Contexts]cluster
	coders           [maxTables]coder
	steps            []step
	table            table
	gaps, exceptions []uint64
}

// A coder is a table turned round: it finds the state that gives a token and leads
// to the state after it.
type coder struct {
	symbols [tokens]struct{ share, first uint16 }
	states  [1 << maxLog]uint16
}

// A step is the bits that take a decoder from one state to the next.
type step struct{ bits, n uint16 }

// Load takes a series, which must not change until it is written.
func (e *Encoder) Load(values []uint64) {
	e.values, e.symbols = values, slices.Grow(e.symbols[:0], len(values))[:len(values)]
	var counts [tokens]uint32
	for i, v := range values {
		t := tokenOf(v)
		e.symbols[i] = t
		counts[t]++
	}
	var symbolOf [tokens]uint8
	e.alphabet, e.counts = e.alphabet[:0], e.counts[:0]
	for i := range tokens {
		// In the order of their numbers, so that a mean symbol means something.
		t := uint8(i - negative)
		if i < negative {
			t = uint8(tokens - 1 - i)
		}
		if counts[t] > 0 {
			symbolOf[t] = uint8(len(e.alphabet))
			e.alphabet, e.counts = append(e.alphabet, t), append(e.counts, counts[t])
		}
	}
	for i, t := range e.symbols {
		e.symbols[i] = symbolOf[t]
	}
	e.chain = e.chain[:0]
}

// Cost estimates the bits of the series without contexts.
func (e *Encoder) Cost() float32 {
	cost := e.counts.totalCost()
	for symbol, n := range e.counts {
		cost += float32(n) * float32(rawBits[e.alphabet[symbol]])
	}
	return cost
}

// MostSaving returns the bits that perfect contexts would save.
func (e *Encoder) MostSaving() float32 {
	coded, _ := e.counts.cost()
	return coded
}

// Saving estimates the bits that some contexts would save. With nil, each value's
// context is the [Magnitude] of the one before.
func (e *Encoder) Saving(contexts []uint8) float32 {
	var price [tokens]float32
	all := log2(uint32(len(e.values)))
	for symbol, n := range e.counts {
		price[symbol] = all - log2(n)
	}
	var saving float32
	for context := range e.countBy(contexts) {
		var total, used uint32
		var gain float32
		for symbol, n := range e.countsIn(context) {
			if n > 0 {
				total, used = total+n, used+1
				gain += float32(n) * (price[uint8(symbol)] + log2(n))
			}
		}
		// Contexts will share tables, so each bears only a part of one.
		saving += max(0, gain-float32(total)*log2(total)-1.5*float32(used)-8)
	}
	return saving
}

func (e *Encoder) orChain(contexts []uint8) []uint8 {
	if contexts != nil {
		return contexts
	}
	if len(e.chain) == 0 {
		e.chain = slices.Grow(e.chain, len(e.values))[:len(e.values)]
		var before uint64
		for i, v := range e.values {
			e.chain[i], before = Magnitude(before), v
		}
	}
	return e.chain
}

// countBy makes a histogram for each context, and returns how many there are.
func (e *Encoder) countBy(contexts []uint8) int {
	contexts = e.orChain(contexts)[:len(e.symbols)]
	width := uint(len(e.alphabet))
	clear(e.joint[:Contexts*width])
	var seen uint64
	for i, symbol := range e.symbols {
		context := uint(contexts[i]) % Contexts
		e.joint[(context*width+uint(symbol))%uint(len(e.joint))]++
		seen |= 1 << context
	}
	return bits.Len64(seen)
}

func (e *Encoder) countsIn(context int) histogram {
	return e.joint[context*len(e.alphabet):][:len(e.alphabet)]
}

// Write writes the series. contexts are as for [Encoder.Saving].
func (e *Encoder) Write(w *Writer, contexts []uint8) {
	if !e.writeHabit(w, contexts) {
		e.writeEach(w, contexts)
	}
}

func (e *Encoder) writeEach(w *Writer, contexts []uint8) {
	if float32(8*len(e.values)) <= e.counts.totalCost() {
		w.Count(oneByOne)
		for _, v := range e.values {
			w.Number(v)
		}
		return
	}
	contexts = e.orChain(contexts)
	clusters := e.cluster(contexts)
	choice, log := mapOf(clusters), e.logFor(len(clusters))
	w.Count(1 + len(clusters))
	w.Count(int(log - minLog))
	if len(clusters) > 1 {
		choice.write(w)
	}
	for i, c := range clusters {
		var dist distribution
		for symbol, n := range c.counts {
			dist[e.alphabet[symbol]] = weightOf(n)
		}
		dist.write(w)
		e.table.build(&dist, log)
		e.coders[i].build(&e.table, log, e.alphabet)
	}

	// A decoder undoes the last step first, so the steps are found backwards.
	e.steps = slices.Grow(e.steps[:0], len(e.values))[:len(e.values)]
	x := uint(1) << log
	for i := len(e.values) - 1; i >= 0; i-- {
		c := &e.coders[choice[contexts[i]%Contexts]%maxTables]
		s := c.symbols[e.symbols[i]]
		n := (log + 1 - uint(bits.Len16(s.share))) & 63
		n -= (x>>n - uint(s.share)) >> (bits.UintSize - 1)
		e.steps[i] = step{bits: uint16(x & (1<<(n&63) - 1)), n: uint16(n)}
		x = uint(c.states[(uint(s.first)+x>>(n&63)-uint(s.share))%(1<<maxLog)])
	}
	w.Bits(uint64(x), log)
	for i, s := range e.steps {
		v, raw := e.values[i], uint(rawBits[e.alphabet[e.symbols[i]]])
		if raw > longRaw {
			w.Bits(uint64(s.bits), uint(s.n))
			w.Bits(v, raw)
		} else {
			w.Bits(uint64(s.bits)|v<<(s.n&63), uint(s.n)+raw)
		}
	}
}

// logFor weighs exact shares against the time to build tables for few values.
func (e *Encoder) logFor(tables int) uint {
	forValues := bits.Len(uint(len(e.values)/tables)) - 4
	forTokens := bits.Len(uint(3 * len(e.alphabet)))
	return uint(min(max(forValues, forTokens, minLog), maxLog))
}

func (c *coder) build(t *table, log uint, alphabet []uint8) {
	var next [tokens]uint16
	var first uint16
	for symbol, token := range alphabet {
		c.symbols[symbol].share, c.symbols[symbol].first = t.share[token], first
		next[token] = first
		first += t.share[token]
	}
	for state, token := range t.owner[:1<<log] {
		c.states[next[token]] = uint16(1<<log + state)
		next[token]++
	}
}
