package fields

import "slices"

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
func (s *Splitter) takeSurvey(records []Record, mostVarying int) bool {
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
			return !s.full && s.unshared() < size*2/3 && int64(s.varying())*int64(total) <= int64(mostVarying)*int64(size)
		}
	}
}

// varying counts the sample's values in fields that are not constant.
func (s *Splitter) varying() (n int) {
	for _, t := range s.tokens {
		s.fields[t.field].some = t.value
	}
	for _, t := range s.tokens {
		f := &s.fields[t.field]
		f.varies = f.varies || t.value != f.some
	}
	for _, f := range s.fields {
		if f.varies {
			n += f.count
		}
	}
	return n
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
