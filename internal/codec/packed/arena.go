package packed

// An arena hands out slices that all end together. Once it has seen its largest
// load it allocates no more.
type arena[T uint8 | uint16 | uint32 | uint64] struct {
	buf  []T
	used int
}

// take returns n elements that hold anything.
func (a *arena[T]) take(n int) []T {
	start := a.used
	a.used += n
	if a.used > len(a.buf) {
		return make([]T, n)
	}
	return a.buf[start:a.used:a.used]
}

func (a *arena[T]) reset() {
	if a.used > len(a.buf) {
		a.buf = make([]T, a.used+a.used/8)
	}
	a.used = 0
}

// resize returns n elements that hold anything, in s's memory if that is enough.
func resize[T any](s []T, n int) []T {
	if cap(s) < n {
		return make([]T, n, n+n/8)
	}
	return s[:n]
}
