package packed

import (
	"math/bits"
	"slices"

	"github.com/daybook/daybook/internal/codec/packed/fields"
)

// A trait is what a column may be good for.
type trait struct {
	// field is the one that the column belongs to, or noField.
	field int
	// distinct counts the different values of a sample, and few says that they repeat a lot.
	distinct int
	few      bool
}

func (w *layoutWriter) addColumn(c column, field int) {
	census, sample := &w.out.search.census, sampleOf(c.values)
	few := census.take(sample, 2+len(sample)*2/3)
	w.columns, w.traits = append(w.columns, c), append(w.traits, trait{field: field, distinct: len(census.entries), few: few})
}

// lookAround aligns the columns so far with field n, and picks the few that are worth trying for it.
func (w *layoutWriter) lookAround(n int) {
	const (
		fewestRows                           = 24
		mostKeys, mostContexts, mostOfOthers = 5, 4, 2
	)
	f, h := &w.layout.Fields[n], &w.out.search.hints
	w.aligner.begin(w.columns, f.Records)
	if h.reset(); len(f.Values) < fewestRows || f.Kind == fields.Hex || w.plan.fields[n].distinct == 1 && f.Forms == nil {
		return
	}
	if int(f.Records[len(f.Records)-1]-f.Records[0]) < len(f.Records)*7/8 {
		h.keys, h.contexts = append(h.keys, key{column: placeColumn}), append(h.contexts, context{kind: valueOf, column: placeColumn})
	}
	steps := 0
	for _, i := range w.neighbours(n) {
		t, values := w.traits[i], w.columns[i].values
		if t.few && len(h.keys) < mostKeys {
			h.keys = append(h.keys, key{column: i})
		}
		if t.distinct <= fewValues/2 && t.few && len(h.contexts)-steps < mostContexts {
			h.contexts = append(h.contexts, context{kind: valueOf, column: i})
		}
		if t.distinct > veryFewValues && len(h.besides) < mostOfOthers && alike(values, f.Values) {
			h.besides = append(h.besides, i)
		}
		if !t.few && steps < mostOfOthers {
			h.contexts, steps = append(h.contexts, context{kind: stepOf, column: i}), steps+1
		}
	}
}

// alike guesses whether two columns hold the same kind of number.
func alike(a, b []uint64) bool {
	difference := bits.Len64(a[len(a)/2]) - bits.Len64(b[len(b)/2])
	return -3 <= difference && difference <= 3
}

// neighbours lists the columns that vary and are common enough to tell about field n, nearest
// first. Fields are numbered as they appear, so near ones are often about the same thing.
func (w *layoutWriter) neighbours(n int) []int {
	const most = 16
	rows := len(w.layout.Fields[n].Values)
	distance := func(i int) int {
		t := w.traits[i]
		if t.field == noField {
			return 1
		}
		d := 2 * max(t.field-n, n-t.field)
		if len(w.columns[i].values) != rows {
			d += 8
		}
		// What has very few values is often the type of the record.
		if t.distinct <= veryFewValues {
			d /= 2
		}
		return d
	}
	list := w.plan.near[:0]
	for i, t := range w.traits {
		if other := w.columns[i].records; t.distinct > 1 && (len(other) >= rows/2 || len(other) > int(w.layout.Fields[n].Records[rows-1])/2) {
			d := distance(i)
			if at, _ := slices.BinarySearchFunc(list, d+1, func(j, d int) int { return distance(j) - d }); at < most {
				list = slices.Insert(list[:min(len(list), most-1)], at, i)
			}
		}
	}
	w.plan.near = list
	return list
}
