package exchange

import (
	"bufio"
	"errors"
	"fmt"
	"io"
)

// Restore loads a snapshot into a new engine of the same setup. It refuses bytes
// that [Engine.Snapshot] would not write, and books that break the rules. No count
// in the snapshot sizes an allocation, so memory grows only with the bytes read.
func (e *Engine) Restore(snapshot io.Reader) error {
	r := restorer{e: e, src: bufio.NewReaderSize(snapshot, snapshotBuffer)}
	if err := r.all(); err != nil {
		return fmt.Errorf("exchange snapshot: %w", err)
	}
	return nil
}

type restorer struct {
	e   *Engine
	src *bufio.Reader
}

func (r *restorer) all() error {
	version, err := r.word()
	if err != nil {
		return err
	}
	if version != layoutPlain && version != layoutWithExpiries {
		return fmt.Errorf("its layout is version %d, and this program reads versions %d and %d", version, layoutPlain, layoutWithExpiries)
	}
	if err := r.setup(); err != nil {
		return err
	}
	if err := r.repeat(r.book); err != nil {
		return err
	}
	if err := r.repeat(r.recent); err != nil {
		return err
	}
	if version == layoutWithExpiries {
		if err := r.deadlines(); err != nil {
			return err
		}
	}
	switch _, err := r.src.ReadByte(); {
	case err == nil:
		return errors.New("bytes follow its end")
	case !errors.Is(err, io.EOF):
		return err
	}
	return nil
}

func (r *restorer) setup() error {
	data, err := r.next(setupSize)
	if err != nil {
		return err
	}
	setup, err := DecodeSetup(data)
	if err == nil && setup != r.e.setup {
		err = fmt.Errorf("it was taken with the setup %+v, not %+v", setup, r.e.setup)
	}
	return err
}

func (r *restorer) book() error {
	data, err := r.next(5 * wordSize)
	if err != nil {
		return err
	}
	e, halted := r.e, le.Uint64(data[32:])
	b := book{symbol: Name(data), tick: Decimal(le.Uint64(data[16:])), lot: Decimal(le.Uint64(data[24:])), halted: halted == 1}
	previous := e.books.get(e.books.len - 1).symbol
	switch {
	case !b.symbol.valid() || !b.tick.valid() || !b.lot.valid() || halted > 1:
		return fmt.Errorf("book %q is malformed", b.symbol)
	case compareNames(previous, b.symbol) >= 0:
		return fmt.Errorf("book %q is out of order", b.symbol)
	}
	bookRef := e.books.put(b)
	e.bySymbol[b.symbol] = bookRef

	if err := r.side(bookRef, Buy); err != nil {
		return err
	}
	if err := r.side(bookRef, Sell); err != nil {
		return err
	}
	bid, ask := e.levels.best(e.books.at(bookRef).bids.root), e.levels.best(e.books.at(bookRef).asks.root)
	if bid != 0 && ask != 0 && e.levels.at(bid).rank.price() >= e.levels.at(ask).rank.price() {
		return fmt.Errorf("book %q is crossed", b.symbol)
	}
	return nil
}

func (r *restorer) side(bookRef ref, side Side) error {
	e, b := r.e, r.e.books.at(bookRef)
	previous := -anyRank
	return r.repeat(func() error {
		key, err := r.key()
		if err != nil {
			return err
		}
		data, err := r.next(2 * wordSize)
		if err != nil {
			return err
		}
		qty, price := Decimal(le.Uint64(data)), Decimal(le.Uint64(data[wordSize:]))
		at := rankOf(side, price)
		switch {
		case !qty.valid() || !price.valid() || b.checkSteps(price, qty) != 0:
			return key.fault("has a price or quantity that its book would refuse")
		case at < previous:
			return key.fault("stands behind a worse price")
		case e.orders.find(key) != 0:
			return key.fault("is open twice")
		case e.open == e.setup.MaxOpenOrders:
			return key.fault("is beyond the limit of open orders")
		}
		e.rest(e.orders.add(key), bookRef, at, qty)
		previous = at
		return nil
	})
}

func (r *restorer) recent() error {
	key, err := r.key()
	if err != nil {
		return err
	}
	orders := &r.e.orders
	found := orders.find(key)
	switch {
	case int(orders.window.len) == orders.windowSize:
		return key.fault("is beyond the id window")
	case orders.at(found).recent:
		return key.fault("is in the id window twice")
	case found == 0:
		found = orders.add(key)
	}
	orders.markRecent(found)
	return nil
}

func (r *restorer) deadlines() error {
	e := r.e
	var previous Expiry
	err := r.repeat(func() error {
		key, err := r.key()
		if err != nil {
			return err
		}
		nanos, err := r.word()
		if err != nil {
			return err
		}
		found, at := e.orders.find(key), expiryOfUnixNano(int64(nanos))
		switch {
		case !e.orders.at(found).isOpen():
			return key.fault("expires, but is not open")
		case e.expiries.has(found):
			return key.fault("expires twice")
		case at == 0:
			return key.fault("has an expiry that is out of range")
		case at < previous:
			return key.fault("stands behind an order that expires later")
		}
		e.expiries.add(found, at)
		previous = at
		return nil
	})
	if err == nil && previous == 0 {
		return errors.New("its layout is the one with expiries, and it has none")
	}
	return err
}

func (k orderKey) fault(problem string) error {
	return fmt.Errorf("order %d of account %q %s", k.id, k.account, problem)
}

// repeat reads a count, and calls item that many times.
func (r *restorer) repeat(item func() error) error {
	count, err := r.word()
	for ; count > 0 && err == nil; count-- {
		err = item()
	}
	return err
}

func (r *restorer) key() (orderKey, error) {
	data, err := r.next(3 * wordSize)
	if err != nil {
		return orderKey{}, err
	}
	key := orderKey{account: Name(data), id: le.Uint64(data[16:])}
	if !key.account.valid() || key.id == 0 || key.id > MaxID {
		return key, key.fault("is malformed")
	}
	return key, nil
}

func (r *restorer) word() (uint64, error) {
	data, err := r.next(wordSize)
	if err != nil {
		return 0, err
	}
	return le.Uint64(data), nil
}

// next returns n bytes, which are valid until the next read.
func (r *restorer) next(n int) ([]byte, error) {
	data, err := r.src.Peek(n)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err == nil {
		_, err = r.src.Discard(n)
	}
	return data, err
}
