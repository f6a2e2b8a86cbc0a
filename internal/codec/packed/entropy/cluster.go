package entropy

import (
	"cmp"
	"slices"
)

// A cluster is some contexts that share a table.
type cluster struct {
	contexts uint64 // a set
	counts   histogram
	mean     float32
	cost     float32
	// joined is the cost of one table for this cluster and the next.
	joined float32
}

// cluster gives a table only to contexts that differ by more than it costs. It lines
// them up by their mean token and joins neighbours, the most alike first, which does
// nearly as well as trying every pair.
func (e *Encoder) cluster(contexts []uint8) []cluster {
	clusters := e.clusters[:0]
	for context := range e.countBy(contexts) {
		counts := e.countsIn(context)
		var total, sum uint32
		for symbol, n := range counts {
			total, sum = total+n, sum+n*uint32(symbol)
		}
		if total > 0 {
			mean := float32(sum) / float32(total)
			clusters = append(clusters, cluster{contexts: 1 << context, counts: counts, mean: mean, cost: counts.totalCost()})
		}
	}
	slices.SortStableFunc(clusters, func(a, b cluster) int { return cmp.Compare(a.mean, b.mean) })

	var buf [tokens]uint32
	price := func(i int) {
		if i >= 0 && i+1 < len(clusters) {
			both := histogram(buf[:copy(buf[:], clusters[i].counts)])
			both.add(clusters[i+1].counts)
			clusters[i].joined = both.totalCost()
		}
	}
	loss := func(i int) float32 { return clusters[i].joined - clusters[i].cost - clusters[i+1].cost }
	for i := range clusters {
		price(i)
	}
	for len(clusters) > 1 {
		best := 0
		for i := range len(clusters) - 1 {
			if loss(i) < loss(best) {
				best = i
			}
		}
		if loss(best) > buildCost && len(clusters) <= maxTables {
			break
		}
		c, next := &clusters[best], clusters[best+1]
		c.counts.add(next.counts)
		c.contexts, c.cost = c.contexts|next.contexts, c.joined
		clusters = slices.Delete(clusters, best+1, best+2)
		price(best - 1)
		price(best)
	}
	return clusters
}

// buildCost is what a table must save to be worth a decoder's time to build it.
const buildCost = 128

func (h histogram) add(other histogram) {
	for i, n := range other {
		h[i] += n
	}
}

// mapOf lets a context that never occurs continue the run before it.
func mapOf(clusters []cluster) (m tableMap) {
	table := 0
	for context := range m {
		if i := slices.IndexFunc(clusters, func(c cluster) bool { return c.contexts>>context&1 == 1 }); i >= 0 {
			table = i
		}
		m[context] = uint8(table)
	}
	return m
}
