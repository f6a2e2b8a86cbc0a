package segment

const (
	// LengthSize is the size of the field that begins a record: the length of
	// its data. The log's prefix and the data follow it.
	LengthSize = 4
	// MaxData is the most data that the format allows in one record.
	MaxData = 1 << 30
)

// AppendLength begins a record of n bytes of data. The caller appends the
// prefix and the data.
func AppendLength(dst []byte, n int) []byte { return le.AppendUint32(dst, uint32(n)) }

// RecordSize returns the whole size of the first of some well-formed records.
func RecordSize(records []byte, prefix int) int {
	return LengthSize + prefix + int(le.Uint32(records))
}

// Cut splits the prefix and data of the first of some well-formed records from the rest.
func Cut(records []byte, prefix int) (record, rest []byte) {
	size := RecordSize(records, prefix)
	return records[LengthSize:size:size], records[size:]
}

// lastRecord returns the offset of the last record, or false unless records are
// exactly count whole records.
func lastRecord(records []byte, prefix, count int) (offset int, ok bool) {
	if size, uniform := uniformSize(records, prefix, count); uniform {
		return len(records) - size, true
	}
	var end int64
	for range count {
		if end+LengthSize > int64(len(records)) {
			return 0, false
		}
		offset = int(end)
		end += int64(LengthSize+prefix) + int64(le.Uint32(records[offset:]))
	}
	return offset, end == int64(len(records))
}

// uniformSize reports whether records are count records of one size. Then no length has
// to be read before the next can be found, which is several times faster.
func uniformSize(records []byte, prefix, count int) (size int, uniform bool) {
	if len(records) < LengthSize {
		return 0, false
	}
	length := le.Uint32(records)
	if whole := int64(LengthSize+prefix) + int64(length); whole*int64(count) != int64(len(records)) {
		return 0, false
	}
	size = len(records) / count
	for at := size; at < len(records); at += size {
		if le.Uint32(records[at:]) != length {
			return 0, false
		}
	}
	return size, true
}

// WellFormed reports whether records are exactly count whole records.
func WellFormed(records []byte, prefix, count int) bool {
	_, ok := lastRecord(records, prefix, count)
	return ok
}
