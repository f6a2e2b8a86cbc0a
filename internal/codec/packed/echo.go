package packed

import "github.com/daybook/daybook/internal/codec/packed/entropy"

const maxOrigins = 3

// An echo takes a value from a record that an earlier column refers to. Once a trade
// has named its two orders, its accounts and its price are theirs, and its quantity
// is that of one or the other. Each row picks an origin, counted from 1, or none.
type echo struct {
	n       int
	origins [maxOrigins]origin
}

// An origin is a column of the table that the column via refers to.
type origin struct{ via, column int }

func (o origin) resolve(t *table) (links []uint16, held []uint64) {
	via := &t.columns[o.via]
	return via.links, via.source.columns[o.column].values
}

// contexts tells which origins each row can pick from.
func (e echo) contexts(dst []uint8, t *table) []uint8 {
	clear(dst)
	for k, o := range e.origins[:e.n] {
		for i, link := range t.columns[o.via].links[:len(dst)] {
			// Only noRow has the top bit.
			dst[i] |= uint8(^link>>15) << (k & 7)
		}
	}
	return dst
}

func (e echo) apply(picks, values []uint64, t *table) {
	clear(picks)
	for k, o := range e.origins[:e.n] {
		links, held := o.resolve(t)
		for i, link := range links {
			if picks[i] == 0 && link != noRow && held[link] == values[i] {
				picks[i] = uint64(k + 1)
			}
		}
	}
}

// undo fills in the values of the rows that pick an origin, and reports whether
// each has the one that it picks.
func (e echo) undo(values, picks []uint64, t *table) bool {
	var links [maxOrigins][]uint16
	var held [maxOrigins][]uint64
	for k, o := range e.origins[:e.n] {
		links[k], held[k] = o.resolve(t)
	}
	for i, pick := range picks {
		if pick == 0 {
			continue
		}
		if pick > uint64(e.n) || links[pick-1][i] == noRow {
			return false
		}
		values[i] = held[pick-1][links[pick-1][i]]
	}
	return true
}

func (e echo) write(w *entropy.Writer) {
	w.Count(e.n - 1)
	for _, o := range e.origins[:e.n] {
		w.Count(o.via)
		w.Count(o.column)
	}
}

// readEcho reads the echo of t's last column.
func readEcho(r *entropy.Reader, t *table) (e echo) {
	e.n = 1 + r.Count(maxOrigins-1)
	for k := range e.n {
		via := r.Count(len(t.columns) - 2)
		source := t.columns[via].source
		if source == nil {
			r.Fail()
			break
		}
		e.origins[k] = origin{via: via, column: r.Count(len(source.columns) - 1)}
	}
	return e
}
