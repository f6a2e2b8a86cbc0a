package codec

import (
	"fmt"
	"io"
	"runtime"
	"sync"

	"github.com/daybook/daybook/internal/segment"
)

// maxAhead bounds the blocks that one reader decodes ahead, and so its memory,
// on any number of cores.
const maxAhead = 2

// A blockReader decodes an archive's blocks in order. It decodes the first alone,
// since a seek wants no more. A caller that comes back for a second is scanning,
// and from then on other cores work ahead of it.
type blockReader struct {
	codec   *Codec
	file    io.ReaderAt
	header  segment.Header
	entries []entry // the blocks not yet begun
	busy    Busy

	current *slot
	ahead   []*slot
	// waiting has the blocks ahead that no goroutine has begun.
	waiting chan job
}

type job struct {
	slot  *slot
	entry entry
}

// A slot is the memory to decode one block in.
type slot struct {
	decoder       decoder
	stored, bytes []byte
	err           error
	busy          sync.WaitGroup
}

func (r *blockReader) next() ([]byte, error) {
	if r.current == nil {
		r.current = r.codec.takeSlot()
		r.load(r.current, r.entries[0])
		r.entries = r.entries[1:]
		return r.current.result()
	}
	if r.current.err != nil {
		return nil, r.current.err
	}
	if len(r.ahead) == 0 && len(r.entries) == 0 {
		return nil, io.EOF
	}
	// The slot that the caller is done with is the first to be filled again.
	free, depth := r.current, 0
	if r.busy.sparesCore() {
		depth = min(maxAhead, runtime.GOMAXPROCS(0))
	}
	for len(r.entries) > 0 && len(r.ahead) <= depth {
		s, e := free, r.entries[0]
		if free = nil; s == nil {
			s = r.codec.takeSlot()
		}
		if depth == 0 {
			r.load(s, e)
		} else {
			r.loadAhead(s, e)
		}
		r.ahead, r.entries = append(r.ahead, s), r.entries[1:]
	}
	if free != nil {
		r.codec.slots.put(free)
	}
	r.current = r.ahead[0]
	r.ahead = append(r.ahead[:0], r.ahead[1:]...)
	return r.current.result()
}

// loadAhead starts a goroutine, which loads whichever block has waited longest. The scheduler
// runs the newest goroutine first, so with a block of its own for each, the caller would wait for
// an old block while a core that had finished the newer ones stood idle.
func (r *blockReader) loadAhead(s *slot, e entry) {
	if r.waiting == nil {
		r.waiting = make(chan job, maxAhead+1)
	}
	s.busy.Add(1)
	r.waiting <- job{s, e}
	go func() {
		j := <-r.waiting
		defer j.slot.busy.Done()
		r.load(j.slot, j.entry)
	}()
}

func (r *blockReader) close() {
	if r.current != nil {
		r.ahead = append(r.ahead, r.current)
	}
	for _, s := range r.ahead {
		s.busy.Wait()
		r.codec.slots.put(s)
	}
	r.current, r.ahead = nil, nil
}

func (r *blockReader) load(s *slot, e entry) {
	fault := func(reason string) error {
		return &segment.Fault{Offset: e.storedOffset, Seq: e.start.Next, Reason: reason}
	}
	s.stored, s.bytes = sized(s.stored, e.storedSize), sized(s.bytes, e.size)
	if s.err = readAt(r.file, s.stored, e.storedOffset); s.err != nil {
		return
	}
	if segment.Checksum(0, s.stored) != e.storedChecksum {
		s.err = fault("a block fails its checksum")
	} else if err := s.decoder.decode(block{header: r.header, start: e.start, bytes: s.bytes, checksum: e.checksum}, s.stored); err != nil {
		s.err = fault(fmt.Sprintf("a block cannot be decoded: %v", err))
	} else if segment.Checksum(0, s.bytes) != e.checksum {
		s.err = fault(errWrongBytes.Error())
	}
}

func (s *slot) result() ([]byte, error) {
	if s.busy.Wait(); s.err != nil {
		return nil, s.err
	}
	return s.bytes, nil
}

func (c *Codec) takeSlot() *slot {
	if s := c.slots.take(); s != nil {
		return s
	}
	return &slot{decoder: c.newDecoder()}
}
