package packed

import "slices"

// An aligner lets a field lean on columns that have other rows than its own. The k-th value
// of the field in a record goes with the k-th value of the other column in that record, or
// with the last one before that.
type aligner struct {
	columns []column
	// records are those of the field in hand.
	records []uint16
	aligned [][]uint64
	memory  arena[uint64]
	places  []uint16
}

// placeColumn has no values of its own. It gives each value's place within its record.
const placeColumn = 0

func (a *aligner) begin(columns []column, records []uint16) {
	a.columns, a.records = columns, records
	a.aligned = resize(a.aligned, len(columns))
	clear(a.aligned)
	a.memory.reset()
}

// show makes v show the columns at some of the field's rows, or at all of them for nil.
func (a *aligner) show(v *view, rows []uint16) {
	v.show(a.columns, rows)
	v.aligner = a
}

func (a *aligner) column(i int) []uint64 {
	if a.aligned[i] != nil {
		return a.aligned[i]
	}
	c := &a.columns[i]
	if i != placeColumn && sameRows(c.records, a.records) {
		a.aligned[i] = c.values
		return c.values
	}
	values := a.memory.take(len(a.records))
	a.aligned[i] = values
	if i == placeColumn {
		var place uint64
		for row, record := range a.records {
			if place++; row == 0 || record != a.records[row-1] {
				place = 0
			}
			values[row] = place
		}
		return values
	}
	a.places = align(a.places, a.records, c.records)
	for row, place := range a.places {
		if values[row] = 0; place != noRow {
			values[row] = c.values[place]
		}
	}
	return values
}

func sameRows(a, b []uint16) bool {
	return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0] || slices.Equal(a, b))
}

// align returns, in dst's memory, the row of other that goes with each row of own, or noRow.
func align(dst, own, other []uint16) []uint16 {
	dst = resize(dst, len(own))
	next := 0
	for row, record := range own {
		for next < len(other) && other[next] < record {
			next++
		}
		if next < len(other) && other[next] == record {
			next++
		}
		dst[row] = uint16(next - 1)
	}
	return dst
}

// alignWithin is align, but gives noRow for a row of another record.
func alignWithin(dst, own, other []uint16) []uint16 {
	dst = align(dst, own, other)
	for row, place := range dst {
		if place != noRow && other[place] != own[row] {
			dst[row] = noRow
		}
	}
	return dst
}

// alignOne is alignWithin for one row, which may be noRow.
func alignOne(row uint16, own, other []uint16) uint16 {
	if row == noRow {
		return noRow
	}
	record := own[row]
	first, found := slices.BinarySearch(other, record)
	if !found {
		return noRow
	}
	ownFirst, _ := slices.BinarySearch(own[:row], record)
	place := min(first+int(row)-ownFirst, len(other)-1)
	if other[place] != record {
		place, _ = slices.BinarySearch(other, record+1)
		place--
	}
	return uint16(place)
}

// A trail is the memory to find the rows that an echo between fields copies from.
type trail struct{ toVia, toHeld []uint16 }

// follow returns, for each of own's rows, the row of held in the record that via refers to.
// via's links lead to rows of source.
func (t *trail) follow(own, via, links, source, held []uint16) []uint16 {
	if sameRows(own, via) {
		t.toVia = append(t.toVia[:0], links...)
	} else {
		t.toVia = alignWithin(t.toVia, own, via)
		forward(t.toVia, links)
	}
	if !sameRows(source, held) {
		t.toHeld = alignWithin(t.toHeld, source, held)
		forward(t.toVia, t.toHeld)
	}
	return t.toVia
}

// forward replaces each row with its link.
func forward(rows, links []uint16) {
	for i, row := range rows {
		rows[i] = linked(noRow, links, row)
	}
}
