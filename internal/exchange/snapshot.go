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

// Snapshot freezes the state by copying a few slices that hold no pointers. All
// sorting and encoding is left to the result's WriteTo.
func (e *Engine) Snapshot() (io.WriterTo, error) {
	window, oldest := e.orders.window, e.orders.oldest
	return &frozen{
		setup:     e.setup,
		books:     slices.Clone(e.books.items[1:]),
		levels:    levelForest{slab[level]{items: slices.Clone(e.levels.items)}},
		orders:    slices.Clone(e.orders.items),
		recent:    slices.Concat(window[oldest:], window[:oldest]),
		deadlines: slices.Clone(e.expiries.heap),
	}, nil
}

type frozen struct {
	setup     Setup
	books     []book
	levels    levelForest
	orders    []order
	recent    []ref // oldest first
	deadlines []deadline
}

// WriteTo writes only what can affect later events, in an order that the state
// alone decides. Refs, tree shapes and the order of listing are left out, so
// engines that behave alike give the same bytes.
func (f *frozen) WriteTo(dst io.Writer) (int64, error) {
	w := wordWriter{dst: dst, buf: make([]byte, 0, snapshotBuffer)}
	if len(f.deadlines) == 0 {
		w.word(layoutPlain)
	} else {
		w.word(layoutWithExpiries)
	}
	w.buf = f.setup.Append(w.buf)

	slices.SortFunc(f.books, func(a, b book) int { return compareNames(a.symbol, b.symbol) })
	w.word(uint64(len(f.books)))
	for _, b := range f.books {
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

	w.word(uint64(len(f.recent)))
	for _, r := range f.recent {
		w.key(f.orders[r].orderKey)
	}
	if len(f.deadlines) > 0 {
		f.writeDeadlines(&w)
	}
	w.flush()
	return w.written, w.err
}

func (f *frozen) writeDeadlines(w *wordWriter) {
	slices.SortFunc(f.deadlines, compareDeadlines)
	w.word(uint64(len(f.deadlines)))
	for _, d := range f.deadlines {
		w.key(f.orders[d.order].orderKey)
		w.word(uint64(d.at.unixNano()))
	}
}

func (f *frozen) writeSide(w *wordWriter, side bookSide) {
	w.word(uint64(side.orders))
	for l := range f.levels.inOrder(side.root) {
		for r := l.head; r != 0 && w.err == nil; r = f.orders[r].next {
			w.key(f.orders[r].orderKey)
			w.word(uint64(f.orders[r].qty))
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
