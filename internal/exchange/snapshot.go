package exchange

import (
	"bytes"
	"io"
	"slices"
)

// The first word of a snapshot is the version of its layout. The second version adds the
// expiries at the end, and is used only if there are any.
const (
	layoutPlain        = 1
	layoutWithExpiries = 2
)

// snapshotBuffer is how much of a snapshot is written or read at once.
const snapshotBuffer = 64 << 10

// Snapshot freezes the state without copying it: the result shares the engine's pages, and the
// engine copies each one before it next writes to it. All sorting and encoding is left to WriteTo.
func (e *Engine) Snapshot() (io.WriterTo, error) {
	return &frozen{
		setup:     e.setup,
		books:     e.books.freeze(),
		levels:    levelForest{slab[level]{pagedList: e.levels.freeze()}},
		orders:    e.orders.freeze(),
		recent:    e.orders.window.freeze(),
		oldest:    e.orders.oldest,
		deadlines: e.expiries.heap.freeze(),
	}, nil
}

type frozen struct {
	setup  Setup
	books  pagedList[ref, book]
	levels levelForest
	orders pagedList[ref, order]
	// recent is a ring that starts at oldest.
	recent    pagedList[uint32, ref]
	oldest    uint32
	deadlines pagedList[uint32, deadline]
}

// WriteTo writes only what can affect later events, in an order that the state
// alone decides. Refs, tree shapes and the order of listing are left out, so
// engines that behave alike give the same bytes.
func (f *frozen) WriteTo(dst io.Writer) (int64, error) {
	w := wordWriter{dst: dst, buf: make([]byte, 0, snapshotBuffer)}
	if f.deadlines.len == 0 {
		w.word(layoutPlain)
	} else {
		w.word(layoutWithExpiries)
	}
	w.buf = f.setup.Append(w.buf)

	books := slices.SortedFunc(f.books.from(1), func(a, b book) int { return compareNames(a.symbol, b.symbol) })
	w.word(uint64(len(books)))
	for _, b := range books {
		var halted uint64
		if b.halted {
			halted = 1
		}
		w.name(b.symbol)
		w.word(uint64(b.tick))
		w.word(uint64(b.lot))
		w.word(halted)
		f.writeSide(&w, b.bids)
		f.writeSide(&w, b.asks)
	}

	w.word(uint64(f.recent.len))
	for i := range f.recent.len {
		r := *f.recent.get((f.oldest + i) % f.recent.len)
		w.key(f.orders.get(r).orderKey)
	}
	if f.deadlines.len > 0 {
		f.writeDeadlines(&w)
	}
	w.flush()
	return w.written, w.err
}

func (f *frozen) writeDeadlines(w *wordWriter) {
	deadlines := slices.AppendSeq(make([]deadline, 0, f.deadlines.len), f.deadlines.from(0))
	slices.SortFunc(deadlines, compareDeadlines)
	w.word(uint64(len(deadlines)))
	for _, d := range deadlines {
		w.key(f.orders.get(d.order).orderKey)
		w.word(uint64(d.at.unixNano()))
	}
}

func (f *frozen) writeSide(w *wordWriter, side bookSide) {
	w.word(uint64(side.orders))
	for l := range f.levels.inOrder(side.root) {
		for r := l.head; r != 0 && w.err == nil; r = f.orders.get(r).next {
			w.key(f.orders.get(r).orderKey)
			w.word(uint64(f.orders.get(r).qty))
			w.word(uint64(l.rank.price()))
		}
	}
}

func compareNames(a, b Name) int { return bytes.Compare(a[:], b[:]) }

// A wordWriter buffers words. After an error it writes no more.
type wordWriter struct {
	dst     io.Writer
	buf     []byte
	written int64
	err     error
}

func (w *wordWriter) word(v uint64) {
	if len(w.buf) == snapshotBuffer {
		w.flush()
	}
	w.buf = le.AppendUint64(w.buf, v)
}

func (w *wordWriter) name(n Name) {
	w.word(le.Uint64(n[:]))
	w.word(le.Uint64(n[wordSize:]))
}

func (w *wordWriter) key(k orderKey) {
	w.name(k.account)
	w.word(k.id)
}

func (w *wordWriter) flush() {
	if w.err == nil {
		var n int
		n, w.err = w.dst.Write(w.buf)
		w.written += int64(n)
	}
	w.buf = w.buf[:0]
}
