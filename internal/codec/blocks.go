package codec

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"sync"

	"github.com/daybook/daybook/internal/cores"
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
	passed  []entry // the blocks before the one that a seek has chosen
	// past is the end of the block before the current one.
	past []byte

	current *slot
	ahead   []*slot
	// mostAhead is lowered once decoders have grown large.
	mostAhead int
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
	entry         entry
	stored, bytes []byte
	err           error
	// waits says that the block cannot be decoded before the one that it follows.
	waits bool
	busy  sync.WaitGroup
}

func (r *blockReader) next() ([]byte, error) {
	if r.current == nil {
		r.current, r.mostAhead = r.codec.takeSlot(), maxAhead
		r.loadFirst(r.current, r.entries[0])
		r.entries = r.entries[1:]
		return r.current.result()
	}
	if r.current.err != nil {
		return nil, r.current.err
	}
	if len(r.ahead) == 0 && len(r.entries) == 0 {
		return nil, io.EOF
	}
	r.keepPast(r.current)
	// The slot that the caller is done with is the first to be filled again.
	free, depth := r.current, 0
	if d, grows := free.decoder.(growing); grows && d.Heavy() {
		r.mostAhead = 1
	}
	if cores.Spare() {
		depth = min(r.mostAhead, runtime.GOMAXPROCS(0))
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
	r.complete(r.current)
	return r.current.result()
}

// skip passes over the first n blocks. It must come before next.
func (r *blockReader) skip(n int) { r.passed, r.entries = r.entries[:n], r.entries[n:] }

// loadFirst goes back to a block that stands alone, and decodes from there up to e, unless e's past is known.
func (r *blockReader) loadFirst(s *slot, e entry) {
	if r.load(s, e); s.waits && len(r.past) > 0 {
		r.decode(s, r.past)
	}
	if !s.waits {
		return
	}
	chain := append(slices.Clip(r.passed), e)
	i := len(chain) - 1
	for ; s.waits && i > 0; r.load(s, chain[i]) {
		i--
	}
	for i++; i < len(chain) && s.err == nil; i++ {
		r.keepPast(s)
		r.load(s, chain[i])
		r.complete(s)
	}
}

func (r *blockReader) keepPast(s *slot) { r.past = r.codec.keepPast(r.past, s.bytes) }

// complete decodes a block that has waited for its past.
func (r *blockReader) complete(s *slot) {
	if s.busy.Wait(); s.waits {
		r.decode(s, r.past)
	}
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
	s.entry, s.waits = e, false
	s.stored, s.bytes = sized(s.stored, e.storedSize), sized(s.bytes, e.size)
	if s.err = readAt(r.file, s.stored, e.storedOffset); s.err != nil {
		return
	}
	if segment.Checksum(0, s.stored) != e.storedChecksum {
		s.fault("a block fails its checksum")
		return
	}
	r.decode(s, nil)
}

func (r *blockReader) decode(s *slot, past []byte) {
	e := s.entry
	s.err = s.decoder.decode(block{header: r.header, start: e.start, bytes: s.bytes, checksum: e.checksum, past: past}, s.stored)
	if s.waits = errors.Is(s.err, errNeedsPast); s.err != nil {
		s.fault(fmt.Sprintf("a block cannot be decoded: %v", s.err))
	} else if segment.Checksum(0, s.bytes) != e.checksum {
		s.fault(errWrongBytes.Error())
	}
}

func (s *slot) fault(reason string) {
	s.err = &segment.Fault{Offset: s.entry.storedOffset, Seq: s.entry.start.Next, Reason: reason}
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
