package remote

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/daybook/daybook/internal/crypt"
	"github.com/daybook/daybook/internal/segment"
)

// A piece is some of the stored bytes of an object.
type piece struct {
	offset int64
	data   []byte
}

// pieces is an object of which only some parts are at hand.
type pieces []piece

func (all pieces) ReadAt(p []byte, offset int64) (n int, _ error) {
	for _, part := range all {
		if offset >= part.offset && offset-part.offset < int64(len(part.data)) {
			n = max(n, copy(p, part.data[offset-part.offset:]))
		}
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

// getPiece returns less than is asked for only if the object ends sooner.
func (c *Client) getPiece(ctx context.Context, stored string, from, to int64) (piece, error) {
	p := piece{from, make([]byte, 0, to-from)}
	_, err := c.getStored(ctx, stored, from, to-from, func(b []byte) { p.data = append(p.data, b...) })
	return p, err
}

// A part is a range of an object's contents.
type part struct {
	key              string
	start, end, size int64
}

// getPart returns less than a part only if a clear object ends sooner.
//
// No part of an encrypted object can be read without its two ends: the head and the last chunk. They are
// fetched beside the part and returned, unless borrow gives those that came with another part.
func (c *Client) getPart(ctx context.Context, p part, borrow func() pieces) (data []byte, ends pieces, _ error) {
	err := c.inEitherForm(ctx, p.key, func() error {
		got, err := c.getPiece(ctx, p.key, p.start, p.end)
		data = got.data
		return err
	}, func() (err error) {
		// An object that has been encrypted again between two requests only seems to be damaged.
		if data, ends, err = c.decryptPart(ctx, p, borrow); segment.IsDamage(err) {
			data, ends, err = c.decryptPart(ctx, p, nil)
		}
		return err
	})
	return data, ends, err
}

func (c *Client) decryptPart(ctx context.Context, p part, borrow func() pieces) (data []byte, ends pieces, _ error) {
	from, to := crypt.Span(p.start, p.end, p.size)
	last, stored := crypt.Span(max(p.size-1, 0), p.size, p.size)
	if from == crypt.HeadSize {
		from = 0
	}
	var (
		have     [3]piece
		errs     [3]error
		requests sync.WaitGroup
	)
	ask := func(i int, from, to int64) {
		requests.Go(func() { have[i], errs[i] = c.getPiece(ctx, encryptedKey(p.key), from, to) })
	}
	ask(0, from, to)
	if borrow != nil {
		ends = borrow()
	}
	if ends == nil && from > 0 {
		ask(1, 0, crypt.HeadSize)
	}
	if ends == nil && to < stored {
		ask(2, last, stored)
	}
	requests.Wait()
	for _, err := range errs {
		if err != nil {
			return nil, nil, err
		}
	}
	all := append(pieces(have[:]), ends...)
	contents, err := crypt.DecryptAt(c.keys, p.key, all, stored)
	if err != nil {
		return nil, nil, err
	}
	data = make([]byte, p.end-p.start)
	if _, err := contents.ReadAt(data, p.start); err != nil {
		return nil, nil, err
	}
	if ends == nil {
		ends = pieces{all.cut(0, crypt.HeadSize), all.cut(last, stored)}
	}
	return data, ends, nil
}

// cut copies a range that is known to be at hand.
func (all pieces) cut(from, to int64) piece {
	p := piece{from, make([]byte, to-from)}
	all.ReadAt(p.data, from) //nolint:errcheck // it has been decrypted
	return p
}

// ReadEnd returns the last length bytes of an object that this client has just written, with size in all.
// It returns fewer or more if the object has another size.
func (c *Client) ReadEnd(ctx context.Context, key string, size, length int64) (end []byte, err error) {
	if c.keys != nil && !c.inClear {
		end, _, err = c.decryptPart(ctx, part{key, size - length, size, size}, nil)
		return end, err
	}
	_, err = c.getStored(ctx, key, size-length, length+1, func(b []byte) { end = append(end, b...) }, length)
	return end, err
}

// atSeq gives damage from decrypting the seq that the object begins at.
func atSeq(err error, seq uint64) error {
	if damage, ok := errors.AsType[*segment.DamageError](err); ok {
		damage.Seq = seq
	}
	return err
}
