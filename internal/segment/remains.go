package segment

import (
	"bytes"
	"math"
)

// Remains is what lies between the last good batch of a segment and its end.
type Remains struct {
	// End is the offset after the last byte that is not zero.
	End int64
	// Durable says that a later batch proves that the place had been synced, so
	// no interrupted write can explain it. End is then not measured.
	Durable bool
}

// ScanOn searches the rest of a segment, from the place where a scanner stopped,
// for batches that survived. Lengths cannot be trusted there, so it tries every
// offset.
func (f Framer) ScanOn(source Source, stop Position) (Remains, error) {
	return f.ScanUpTo(source, stop, math.MaxInt64)
}

// ScanUpTo is ScanOn for a segment that is known to hold only zeros from an offset on.
func (f Framer) ScanUpTo(source Source, stop Position, zerosFrom int64) (Remains, error) {
	found, err := f.search(source, stop.Offset, zerosFrom, func(h BatchHeader, at int64) bool { return at > stop.Offset && h.covers(stop.Next) })
	return Remains{End: found.End, Durable: found.OK}, err
}

// Found is the result of a search for a batch header.
type Found struct {
	// OK says that Header lies at Offset.
	OK     bool
	Header BatchHeader
	Offset int64
	// End is as in [Remains], if there is no such header.
	End int64
}

// FindBatch searches for the first sound batch header from an offset on.
func (f Framer) FindBatch(source Source, from int64) (Found, error) {
	return f.search(source, from, math.MaxInt64, func(BatchHeader, int64) bool { return true })
}

func (f Framer) search(source Source, from, zerosFrom int64, wanted func(h BatchHeader, at int64) bool) (Found, error) {
	for offset, end := from, from; ; {
		window, err := source.Window(offset, BatchBytes)
		if err != nil {
			return Found{}, err
		}
		if !allZero(window) {
			used := len(bytes.TrimRight(window, "\x00"))
			end = offset + int64(used)
			for i := range used {
				at := offset + int64(i)
				if h, ok := f.Parse(window[i:], at); ok && wanted(h, at) {
					return Found{OK: true, Header: h, Offset: at}, nil
				}
			}
		}
		if len(window) < BatchBytes || offset+int64(len(window)-BatchHeaderSize) >= zerosFrom {
			return Found{End: end}, nil
		}
		// The overlap lets the next window see a header that this one cuts.
		offset += int64(len(window) - BatchHeaderSize)
	}
}

// covers reports whether h was written after an earlier place, where seq is due,
// had been synced. If h itself begins at seq then that place held a mark, and a
// mark is synced before anything follows it.
func (h BatchHeader) covers(seq uint64) bool { return h.Durable > seq || h.First == seq }

var zeros [4096]byte

func allZero(b []byte) bool {
	for len(b) > 0 {
		n := min(len(b), len(zeros))
		if !bytes.Equal(b[:n], zeros[:n]) {
			return false
		}
		b = b[n:]
	}
	return true
}
