package codec

import (
	"sync"
	"weak"
)

// spares keeps large things from one segment to the next, until the collector takes
// them. A sync.Pool hides one from every other core, so on many cores it would come
// to hold many.
type spares[T any] struct {
	mu   sync.Mutex
	idle []weak.Pointer[T]
}

// take returns nil if there is none.
func (s *spares[T]) take() (spare *T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for spare == nil && len(s.idle) > 0 {
		last := len(s.idle) - 1
		spare, s.idle = s.idle[last].Value(), s.idle[:last]
	}
	return spare
}

func (s *spares[T]) put(spare *T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idle = append(s.idle, weak.Make(spare))
}
