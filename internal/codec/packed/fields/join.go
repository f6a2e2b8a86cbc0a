package fields

import (
	"encoding/binary"
	"slices"
)

// A Joiner puts records together again. It keeps only memory from one layout to the next.
type Joiner struct{ cursors []cursor }

// A cursor is what is left of a field.
type cursor struct {
	Field
	next  int
	clock clock
}

// Join appends the records of a layout that has been located to dst, and their sizes to
// sizes. It reports whether the layout is sound and dst stays within limit.
func (j *Joiner) Join(dst []byte, sizes []uint64, l *Layout, limit int) ([]byte, []uint64, bool) {
	j.cursors = resize(j.cursors, len(l.Fields))
	for i, f := range l.Fields {
		j.cursors[i] = cursor{Field: f}
	}
	var open [maxDepth]int
	depth, start := 0, len(dst)
	for i, t := range l.Runs {
		template := l.Templates[t]
		for range 1 + l.Repeats[i] {
			for _, s := range template {
				step := &l.Steps[s]
				if len(dst)+len(step.Literal) > limit {
					return dst, sizes, false
				}
				dst = appendShort(dst, step.Literal)
				switch {
				case step.Action >= FirstField:
					c := &j.cursors[step.Action-FirstField]
					v, form := c.Values[c.next], c.Form
					if c.Forms != nil {
						form = c.Forms[c.next]
					}
					c.next++
					switch c.Kind {
					case String:
						if v >= uint64(len(l.Strings)) || len(dst)+len(l.Strings[v]) > limit {
							return dst, sizes, false
						}
						dst = appendShort(dst, l.Strings[v])
					case Decimal:
						dst = appendDecimal(dst, v, form)
					case Time:
						dst = c.clock.append(dst, v, form)
					case Hex:
						dst = appendHex(dst, v, form)
					case Varint:
						dst = binary.AppendUvarint(dst, v)
					case Fixed32:
						dst = le.AppendUint32(dst, uint32(fixedBits(Fixed32, v, form)))
					default:
						dst = le.AppendUint64(dst, fixedBits(Fixed64, v, form))
					}
				case step.Action == End && depth == 0:
					sizes, start = append(sizes, uint64(len(dst)-start)), len(dst)
				case step.Action == Open && depth < maxDepth:
					dst = append(dst, 0)
					open[depth], depth = len(dst), depth+1
				case step.Action == Close && depth > 0:
					depth--
					dst = closeSection(dst, open[depth])
				default:
					return dst, sizes, false
				}
			}
		}
	}
	return dst, sizes, start == len(dst) && len(dst) <= limit
}

// appendShort spares the call of a general copy where both sides have room for a wide move.
func appendShort(dst, b []byte) []byte {
	const wide = 16
	if n := len(dst); len(b) <= wide && cap(b) >= wide && cap(dst)-n >= wide {
		*(*[wide]byte)(dst[n : n+wide]) = [wide]byte(b[:wide])
		return dst[:n+len(b)]
	}
	return append(dst, b...)
}

// closeSection puts the length of dst[start:] before it, where there is room for one byte.
func closeSection(dst []byte, start int) []byte {
	size := len(dst) - start
	if size < 0x80 {
		dst[start-1] = byte(size)
		return dst
	}
	var buf [binary.MaxVarintLen64]byte
	return slices.Replace(dst, start-1, start, binary.AppendUvarint(buf[:0], uint64(size))...)
}
