// Package tail follows a journal's event log for all of a server's readers at once.
package tail

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/daybook/daybook"
)

// A tail keeps the newest MaxEvents, or fewer if they have more than maxBytes of data.
const (
	MaxEvents = 1 << 15
	maxBytes  = 4 << 20
)

// A Journal is what a tail follows.
type Journal interface {
	Reader() *daybook.Reader
	Sync(context.Context) (daybook.Position, error)
	Done() <-chan struct{}
	Err() error
}

// A Tail keeps the newest events, so that a client who is keeping up opens no file. The
// journal does not know of it, and never waits for it.
type Tail struct {
	journal Journal
	see     func(daybook.Event) error

	mu sync.Mutex
	// slots is a ring of the events from first up to next, and data one of their bytes.
	// Neither holds a pointer, so they cost the garbage collector nothing.
	slots       []slot
	data        []byte
	first, next uint64
	// whole is the first event after the last whole input. Readers get none from there on.
	whole uint64
	// written counts the bytes that have gone through data.
	written uint64
	// grown is made by the first reader to wait.
	grown chan struct{}
}

type slot struct {
	input, start   uint64
	unixNano       int64
	size, checksum uint32
	last           bool
}

// New returns a tail of the events after the seq after. see, unless it is nil, is given each
// event before any reader is. If it fails, it is given the same event again later.
func New(journal Journal, after uint64, see func(daybook.Event) error) *Tail {
	return &Tail{journal: journal, see: see, slots: make([]slot, MaxEvents), data: make([]byte, maxBytes), first: after + 1, next: after + 1, whole: after + 1}
}

// Follow runs until ctx is done or the journal has ended.
func (t *Tail) Follow(ctx context.Context, log *slog.Logger) {
	for pause := time.Second; ; pause = min(2*pause, time.Minute) {
		err := t.read(ctx)
		if ctx.Err() != nil || t.journal.Err() != nil {
			return
		}
		log.Error("cannot follow the event log, so streams and pages stand still", "error", err, "retry_in", pause)
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

func (t *Tail) read(ctx context.Context) error {
	events, err := SubscribeAfter(ctx, t.journal.Reader(), t.next-1)
	if err != nil {
		return err
	}
	defer events.Close()
	for events.Next() {
		event := events.Event()
		if t.see != nil {
			if err := t.see(event); err != nil {
				return err
			}
		}
		t.add(&event, events.Checkpoint().Checksum)
	}
	return events.Err()
}

// SubscribeAfter follows the events after seq, which must exist.
func SubscribeAfter(ctx context.Context, reader *daybook.Reader, seq uint64) (*daybook.Subscription, error) {
	at, err := reader.CheckpointAt(ctx, seq)
	if err != nil {
		return nil, err
	}
	return reader.Subscribe(ctx, at)
}

func (t *Tail) add(event *daybook.Event, checksum uint32) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.slots[t.next%MaxEvents] = slot{
		input: event.Input, unixNano: event.Time.UnixNano(), last: event.Last,
		start: t.written, size: uint32(len(event.Data)), checksum: checksum,
	}
	beforeWrap := copy(t.data[t.written%maxBytes:], event.Data)
	copy(t.data, event.Data[beforeWrap:])
	t.written += uint64(len(event.Data))
	t.next++
	for t.first < t.next && (t.next-t.first > MaxEvents || t.written-t.slots[t.first%MaxEvents].start > maxBytes) {
		t.first++
	}
	if !event.Last {
		return
	}
	t.whole = t.next
	if t.grown != nil {
		close(t.grown)
		t.grown = nil
	}
}

// Reached returns nil if the tail has come to seq, and else a channel that is closed
// when it has come further.
func (t *Tail) Reached(seq uint64) <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	if seq < t.whole {
		return nil
	}
	if t.grown == nil {
		t.grown = make(chan struct{})
	}
	return t.grown
}

// CatchUp waits for all that is durable now, on any node of a cluster, so that a client reads its
// own writes. It returns the end of that.
func (t *Tail) CatchUp(ctx context.Context) (daybook.Position, error) {
	end, err := t.journal.Sync(ctx)
	if err != nil {
		return end, err
	}
	for {
		grown := t.Reached(end.Event)
		if grown == nil {
			return end, t.journal.Err()
		}
		select {
		case <-grown:
		case <-t.journal.Done():
			return end, t.journal.Err()
		case <-ctx.Done():
			return end, ctx.Err()
		}
	}
}

// An Entry is an event, and the log's running checksum after it.
type Entry struct {
	daybook.Event
	Checksum uint32
}

// Read calls each for the events from seq on, until it returns false or there are no more.
// The entry is valid only during the call, and the tail is not locked then. Read returns false
// if it came to an event that is no longer in memory.
func (t *Tail) Read(seq uint64, each func(*Entry) bool) bool {
	p := pieces.Get().(*piece)
	defer pieces.Put(p)
	for t.copyPiece(p, seq) {
		for i := range p.entries {
			if !each(&p.entries[i]) {
				return true
			}
		}
		if len(p.entries) == 0 {
			return true
		}
		seq += uint64(len(p.entries))
	}
	return false
}

// A piece is a copy of some consecutive events.
type piece struct {
	entries []Entry
	data    []byte
}

const pieceEvents, pieceBytes = 128, 16 << 10

var pieces = sync.Pool{New: func() any { return new(piece) }}

func (t *Tail) copyPiece(p *piece, seq uint64) (inMemory bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if seq < t.first {
		return false
	}
	p.entries, p.data = p.entries[:0], p.data[:0]
	for ; seq < t.whole && len(p.entries) < pieceEvents && len(p.data) < pieceBytes; seq++ {
		s, start := &t.slots[seq%MaxEvents], len(p.data)
		from := s.start % maxBytes
		beforeWrap := min(uint64(s.size), maxBytes-from)
		p.data = append(append(p.data, t.data[from:from+beforeWrap]...), t.data[:uint64(s.size)-beforeWrap]...)
		event := daybook.Event{Seq: seq, Input: s.input, Time: time.Unix(0, s.unixNano).UTC(), Last: s.last, Data: slices.Clip(p.data[start:])}
		p.entries = append(p.entries, Entry{event, s.checksum})
	}
	return true
}
