package packed

import "slices"

// A reference gives a value as the rank of an earlier record that holds it, counted
// back from the newest. A cancel's id was an order's id, and most often a recent
// one's. Rank zero is for a value that no record in reach holds.
type reference struct {
	source *table
	column int
	// once takes a record out of the ranks when it has been referred to: an order
	// is cancelled only once. Otherwise it moves to the front: an order that has
	// traded is likely to trade again.
	once bool
}

// A queue is the rows of a source that can be referred to, with rank 1 last.
type queue []uint16

// use returns the row of a rank.
func (q *queue) use(rank int, once bool) uint16 {
	tail := (*q)[len(*q)-rank:]
	row := tail[0]
	if rank > 1 {
		copy(tail, tail[1:])
	}
	if once {
		*q = (*q)[:len(*q)-1]
	} else {
		tail[rank-1] = row
	}
	return row
}

// queueSlack is how far [reference.undo] may write beyond the end of a queue.
const queueSlack = 16

// undo finds the row that each of t's rows refers to. It reports whether all ranks
// exist. q is memory for as many rows as the source has, and queueSlack more.
//
// It does what [queue.use] does, but a few rows at a time whether they are needed or not, since
// branches on how many would be mispredicted.
func (r reference) undo(links []uint16, ranks []uint64, t *table, q queue) bool {
	records, own, links := r.source.records, t.records[:len(ranks)], links[:len(ranks)]
	next, end, taken := 0, 0, 0
	if r.once {
		taken = 1
	}
	for i, rank := range ranks {
		record := own[i]
		if next+4 <= len(records) {
			four, row := (*[4]uint16)(records[next:]), uint16(next)
			*(*[4]uint16)(q[end:]) = [4]uint16{row, row + 1, row + 2, row + 3}
			n := below(four[0], record) + below(four[1], record) + below(four[2], record) + below(four[3], record)
			next, end = next+n, end+n
		}
		for ; next < len(records) && records[next] < record; next, end = next+1, end+1 {
			q[end] = uint16(next)
		}
		if rank-1 >= uint64(end) {
			if links[i] = noRow; rank > 0 {
				return false
			}
			continue
		}
		tail := q[end-int(rank):]
		row := tail[0]
		if rank <= queueSlack {
			a, b := [queueSlack / 2]uint16(tail[1:]), [queueSlack / 2]uint16(tail[1+queueSlack/2:])
			*(*[queueSlack / 2]uint16)(tail), *(*[queueSlack / 2]uint16)(tail[queueSlack/2:]) = a, b
		} else {
			copy(tail, tail[1:rank])
		}
		links[i], q[end-1], end = row, row, end-taken
	}
	return true
}

// below returns 1 if a < b, and else 0.
func below(a, b uint16) int { return int((uint32(a) - uint32(b)) >> 31) }

// reach bounds the encoder's search, and so its time for each value.
const reach, nearReach = 2048, 256

// A matcher is the memory to find references with.
type matcher struct {
	// newest is a hash table of the source's rows, plus one.
	newest []uint16
	used   []bool
	queue  queue
	// near limits a slow search to a shorter reach, for a trial.
	near bool
}

// apply gives each of t's values its rank and its link.
func (r reference) apply(links []uint16, ranks, values []uint64, t *table, m *matcher) {
	records, held := r.source.records, r.source.columns[r.column].values
	shift := uint(64 - 4)
	for 1<<(64-shift) < 2*len(records) {
		shift--
	}
	m.newest, m.used = resize(m.newest, 1<<(64-shift)), resize(m.used, len(records))
	clear(m.newest)
	clear(m.used)
	find := func(v uint64) *uint16 {
		slot := v * spread >> (shift & 63)
		for m.newest[slot] != 0 && held[m.newest[slot]-1] != v {
			slot = (slot + 1) & uint64(len(m.newest)-1)
		}
		return &m.newest[slot]
	}

	q, next, most := m.queue[:0], 0, reach
	if m.near && !r.once {
		most = nearReach
	}
	for i, v := range values {
		for record := t.records[i]; next < len(records) && records[next] < record; next++ {
			q, *find(held[next]) = append(q, uint16(next)), uint16(next+1)
		}
		ranks[i], links[i] = 0, noRow
		if row := *find(v) - 1; row != noRow && !m.used[row] {
			if rank := q.rankOf(row, most, r.once); rank > 0 {
				ranks[i], links[i], m.used[row] = uint64(rank), q.use(rank, r.once), r.once
			}
		}
	}
	m.queue = q
}

// rankOf returns 0 for a row beyond the most. A queue whose rows never move is sorted.
func (q queue) rankOf(row uint16, most int, sorted bool) int {
	if sorted && len(q) > 0 && q[len(q)-1] != row {
		if i, found := slices.BinarySearch(q, row); found && len(q)-i <= most {
			return len(q) - i
		}
		return 0
	}
	for i, end := len(q)-1, max(0, len(q)-most); i >= end; i-- {
		if q[i] == row {
			return len(q) - i
		}
	}
	return 0
}

// linked returns the value that a link leads to, or own for noRow. It does so without a branch,
// which would be mispredicted.
func linked[T uint16 | uint64](own T, held []T, link uint16) T {
	// Only noRow has the top bit.
	none := int16(link) >> 15
	return own&T(none) | held[link&^uint16(none)]&^T(none)
}

// follow fills in the values of the rows that have a link. It goes in order, since a
// column may be its own source.
func follow(values, held []uint64, links []uint16) {
	for i, link := range links[:len(values)] {
		values[i] = linked(values[i], held, link)
	}
}
