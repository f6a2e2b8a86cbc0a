package entropy

import "math"

// Costs are in bits. They only guide the encoder's choices, so they may be rough.
const (
	// What it takes to describe a table, and each token in it.
	tableCost, tokenCost = 40, 5
)

var smallLogs = func() (logs [1 << 10]float32) {
	for n := 1; n < len(logs); n++ {
		logs[n] = float32(math.Log2(float64(n)))
	}
	return logs
}()

func log2(n uint32) float32 {
	if n < uint32(len(smallLogs)) {
		return smallLogs[n]
	}
	return float32(math.Log2(float64(n)))
}

// A histogram counts tokens.
type histogram []uint32

// cost returns the size of the tokens with a table of their own, the table apart.
func (h histogram) cost() (coded, table float32) {
	var total, used uint32
	for _, n := range h {
		if n > 0 {
			total, used = total+n, used+1
			coded -= float32(n) * log2(n)
		}
	}
	return coded + float32(total)*log2(total), tableCost + tokenCost*float32(used)
}

func (h histogram) totalCost() float32 {
	coded, table := h.cost()
	return coded + table
}

// Cost estimates the bits that a series of n values takes without contexts, from a
// sample of them.
func Cost(sample []uint64, n int) float32 {
	if len(sample) == 0 {
		return 0
	}
	var counts [tokens]uint32
	raw := 0
	for _, v := range sample {
		t := tokenOf(v)
		counts[t]++
		raw += int(rawBits[t])
	}
	coded, table := histogram(counts[:]).cost()
	return (coded+float32(raw))*float32(n)/float32(len(sample)) + table
}
