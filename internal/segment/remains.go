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
	remains := Remains{End: stop.Offset}
	for offset := stop.Offset; ; {
		window, err := source.Window(offset, BatchBytes)
		if err != nil {
			return Remains{}, err
		}
		if !allZero(window) {
			used := len(bytes.TrimRight(window, "\x00"))
			remains.End = offset + int64(used)
			for i := range used {
				at := offset + int64(i)
				if h, ok := f.Parse(window[i:], at); ok && at > stop.Offset && h.covers(stop.Next) {
					return Remains{Durable: true}, nil
				}
			}
		}
		if len(window) < BatchBytes || offset+int64(len(window)-BatchHeaderSize) >= zerosFrom {
			return remains, nil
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
