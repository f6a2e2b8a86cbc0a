package fields

import (
	"math/bits"
	"slices"
)

// A survey is what a sample of the records tells about how to split all of them.
type survey struct {
	// taking is set while the sample is split.
	taking bool
	// objects describes the JSON objects at each path, and keys has each path and key.
	objects map[uint64]object
	keys    map[uint64]struct{}
	// maps are the paths of the objects whose keys are data, such as ids.
	maps []uint64
	// byPlace names the numbers of plain text by their order, not by the word before them.
	byPlace bool
	// opaque has the paths where Protobuf has held bytes that it could not look into.
	opaque map[uint64]struct{}
}

type object struct {
	count, members int
	// keys counts the different keys, and numbered those with a digit.
	keys, numbered int
}

// isMap tells keys that keep changing from those of a wide record, or of many kinds of record.
func (o object) isMap() bool {
	sparse := 2*o.members < o.keys*o.count
	return o.keys > 200 || o.keys > 16 && (o.members < 3*o.keys || sparse && 2*o.numbered > o.keys)
}

func (v *survey) addKey(parent, key uint64, name []byte) {
	o, known := v.objects[parent], len(v.keys)
	if v.keys[mix(parent, key)] = struct{}{}; len(v.keys) > known {
		if o.keys++; slices.ContainsFunc(name, isDigit) {
			o.numbered++
		}
	}
	o.members++
	v.objects[parent] = o
}

func (v *survey) addObject(path uint64) {
	o := v.objects[path]
	o.count++
	v.objects[path] = o
}

// takeSurvey reports whether the records are worth splitting.
func (s *Splitter) takeSurvey(records []Record, asMatches int) bool {
	v, total := &s.survey, 0
	for _, r := range records {
		total += len(r.Bytes)
	}
	if v.objects == nil {
		v.objects, v.keys, v.opaque = map[uint64]object{}, map[uint64]struct{}{}, map[uint64]struct{}{}
	}
	clear(v.opaque)
	v.maps, v.byPlace, v.taking = v.maps[:0], false, true
	defer func() { v.taking = false }()
	// Each finding changes the paths below it, so the sample may be split again.
	for round := 1; ; round++ {
		clear(v.objects)
		clear(v.keys)
		count, size := s.splitSample(records, total)
		found := len(v.maps)
		for path, o := range v.objects {
			if o.isMap() {
				v.maps = append(v.maps, path)
			}
		}
		scattered := !v.byPlace && !s.protobuf && len(v.objects) == 0 && len(s.fields) > max(16, count/2)
		if v.byPlace = v.byPlace || scattered; round == 3 || len(v.maps) == found && !scattered {
			return !s.full && s.unshared() < size*2/3 && s.beatsMatches(float64(asMatches)*float64(size)/float64(total))
		}
	}
}

// beatsMatches guesses whether columns do so clearly better on the sample than a search for
// matches that they are worth their time. asMatches is about what that spends on it.
func (s *Splitter) beatsMatches(asMatches float64) bool {
	leastBits, numbers := s.varying()
	// Where records mostly repeat, matches spend next to nothing on a value. They are then nearly
	// as small as columns, and many times quicker to read.
	if leastBits > 8*asMatches {
		return false
	}
	// Paths, names and sentences that have parts in common need that search anyway.
	text, digits := 0, 4*numbers
	for _, b := range s.strings.texts {
		text += len(b)
		for _, c := range b {
			if isDigit(c) {
				digits++
			}
		}
	}
	return s.protobuf || float64(text) < 3*asMatches || float64(digits) > asMatches/2
}

// varying guesses how few bits the sample's values could take, and counts those that are in
// fields of numbers that vary.
func (s *Splitter) varying() (leastBits float64, numbers int) {
	// Keys and predictors seldom leave less of a value than this.
	const mostBits = 3
	for _, t := range s.tokens {
		f := &s.fields[t.field()]
		if f.seen |= 1 << (t.value() * spread >> 58); t.value() != f.last {
			f.changes, f.last = f.changes+1, t.value()
		}
	}
	for i, f := range s.fields {
		if distinct := bits.OnesCount64(f.seen); distinct > 1 {
			if leastBits += float64(min(f.count, 2*f.changes) * min(bits.Len(uint(distinct-1)), mostBits)); s.layout.Fields[i].Kind != String {
				numbers += f.count
			}
		}
	}
	return leastBits, numbers
}

// splitSample splits records from all over, and returns their number and size.
func (s *Splitter) splitSample(records []Record, total int) (count, size int) {
	most, mostRecords := 16<<10, 192
	if s.inner {
		most, mostRecords = 4<<10, 64
	}
	s.reset()
	// An odd stride does not fall in step with records that take turns.
	stride := max(total/most, len(records)/mostRecords) | 1
	for i := 0; i < len(records) && size < 2*most && !s.full; i += stride {
		r := records[i]
		if !s.protobuf {
			r.Bytes = r.Bytes[:min(len(r.Bytes), most)]
		}
		s.record(r)
		count, size = count+1, size+len(r.Bytes)
	}
	return count, size
}
