package remote

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/daybook/daybook/internal/cores"
	"github.com/daybook/daybook/internal/crypt"
	"github.com/daybook/daybook/internal/segment"
)

// Every object passes through this file, on its way up and down. Its callers know only the keys, the
// sizes and the bytes of clear objects, so no catalog or manifest changes when an object is encrypted.
//
// An encrypted object has crypt.Ext after its key. A slot of the tail does not, since its key is the fence.

const (
	// slotDir is the part of a key that makes it a slot of the tail, and slotMagic begins each that is clear.
	slotDir   = "/tail/"
	slotMagic = "DAYBK"

	// spoolMemory is the largest encrypted object that waits in memory to be sent.
	spoolMemory = 20 << 20
	// anySize is more than any object has.
	anySize = 1 << 40
)

func isSlot(key string) bool { return strings.Contains(key, slotDir) }

func encryptedKey(key string) string {
	if isSlot(key) {
		return key
	}
	return key + crypt.Ext
}

// listed returns the key and the size by which a stored object is known.
func listed(key string, size int64) (string, int64) {
	if key, encrypted := strings.CutSuffix(key, crypt.Ext); encrypted {
		return key, crypt.ClearSize(size)
	}
	return key, size
}

// WithKeys returns a client that decrypts with keys, and encrypts all that it writes. keys may be nil.
func (c *Client) WithKeys(keys crypt.Keyring) *Client {
	with := *c
	with.keys = keys
	return &with
}

// Keyring returns the client's keys, or nil.
func (c *Client) Keyring() crypt.Keyring { return c.keys }

// InClear returns a client that encrypts nothing. It is for objects that say nothing of the journal.
func (c *Client) InClear() *Client {
	with := *c
	with.inClear = true
	return &with
}

// cipher returns what to encrypt with, which has no keys if the object is to be clear.
func (c *Client) cipher() (cipher crypt.Cipher, err error) {
	if c.inClear {
		return cipher, nil
	}
	if c.recipients != nil {
		if cipher.To, err = c.recipients(); err != nil {
			return cipher, err
		}
	}
	switch cipher.Keys = c.keys; {
	case c.keys == nil && cipher.To.IsSet():
		err = crypt.NoKey("the journal")
	case !cipher.To.IsSet():
		cipher.To, err = cipher.To.Settle(c.keys)
	}
	return cipher, err
}

// send calls write with an object as it is to be stored. Every try of a request then has the same bytes.
func (c *Client) send(key string, body io.ReaderAt, size int64, write func(key string, body io.ReaderAt, size int64) error) error {
	cipher, err := c.cipher()
	if err != nil {
		return err
	}
	if cipher.Keys == nil {
		return write(key, body, size)
	}
	s, err := encrypt(cipher, size, func(w io.Writer) error {
		_, err := io.CopyN(cores.Yielding(w), io.NewSectionReader(body, 0, size), size)
		return err
	})
	if err != nil {
		return err
	}
	defer s.close()
	return write(encryptedKey(key), s, s.size)
}

// A spool holds an encrypted object until it has been sent.
type spool struct {
	// file is nil if the bytes are in memory.
	file   *os.File
	memory []byte
	size   int64
}

// encrypt returns what fill writes, which is about size bytes. The result must be closed.
func encrypt(cipher crypt.Cipher, size int64, fill func(io.Writer) error) (*spool, error) {
	s := new(spool)
	if size > spoolMemory {
		// Some containers have no folder for temporary files, and memory has to do.
		if f, err := os.CreateTemp("", "daybook-encrypted-"); err == nil {
			s.file, _ = f, os.Remove(f.Name()) // at worst it stays until that folder is cleaned
		}
	}
	if s.file == nil {
		s.memory = make([]byte, 0, crypt.StoredSize(size))
	}
	w, err := cipher.Encrypt(s)
	if err == nil {
		if err = fill(w); err == nil {
			err = w.Close()
		}
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *spool) Write(p []byte) (int, error) {
	s.size += int64(len(p))
	if s.file != nil {
		return s.file.Write(p)
	}
	s.memory = append(s.memory, p...)
	return len(p), nil
}

func (s *spool) ReadAt(p []byte, offset int64) (int, error) {
	if s.file != nil {
		return s.file.ReadAt(p, offset)
	}
	return bytes.NewReader(s.memory).ReadAt(p, offset)
}

func (s *spool) close() {
	if s.file != nil {
		s.file.Close()
	}
}

// inEitherForm reads an object that may be clear or encrypted, and tries the likelier first. Without
// keys it still looks for the encrypted one, so that a missing key does not pass for a missing object.
func (c *Client) inEitherForm(ctx context.Context, key string, readClear, readEncrypted func() error) error {
	if c.keys == nil {
		if err := readClear(); !errors.Is(err, ErrNoObject) {
			return err
		}
		if _, err := c.getStored(ctx, key+crypt.Ext, 0, 1, func([]byte) {}); err != nil {
			return err
		}
		return c.noKey(key)
	}
	err := ErrNoObject
	// The clear one may be replaced by an encrypted one between the first two tries.
	for _, read := range []func() error{readEncrypted, readClear, readEncrypted} {
		if err = read(); !errors.Is(err, ErrNoObject) {
			break
		}
	}
	return err
}

func (c *Client) noKey(key string) error { return crypt.NoKey(key + " at " + c.at.String()) }

// get gives out an object's first length bytes, or all that it has. With toEnd, length is the size that it
// should have, and one byte more is given if there is one.
func (c *Client) get(ctx context.Context, key string, length int64, toEnd bool, out func([]byte)) (n int64, _ error) {
	limit := length
	if toEnd {
		limit++
	}
	if isSlot(key) {
		return c.getSlot(ctx, key, length, limit, out)
	}
	err := c.inEitherForm(ctx, key, func() (err error) {
		n, err = c.getStored(ctx, key, 0, limit, out, length)
		return err
	}, func() (err error) {
		_, stored := crypt.Span(0, limit, anySize)
		n, err = c.decryptStored(ctx, key, key+crypt.Ext, stored+1, crypt.StoredSize(length), limit, out)
		return err
	})
	return n, err
}

// decryptStored fetches up to length bytes of an encrypted object, which likely has expected, and gives
// out up to limit of its contents.
func (c *Client) decryptStored(ctx context.Context, name, stored string, length, expected, limit int64, out func([]byte)) (int64, error) {
	ctx, cancel := context.WithCancel(ctx)
	r, w := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, err := c.getStored(ctx, stored, 0, length, func(b []byte) { _, _ = w.Write(b) }, expected) // it fails once the reader has enough
		w.CloseWithError(err)
	}()
	n, err := crypt.Decrypt(c.keys, name, r, limit, out)
	cancel()
	r.Close()
	<-done
	return n, err
}

// getSlot tells an encrypted entry by its first bytes. size may be that of either form.
func (c *Client) getSlot(ctx context.Context, key string, size, limit int64, out func([]byte)) (int64, error) {
	length := limit
	if c.keys != nil {
		length = anySize // a part of another writer's entry would pass for a spoilt one
	}
	stored := make([]byte, 0, crypt.StoredSize(size%anySize))
	_, err := c.getStored(ctx, key, 0, length, func(b []byte) { stored = append(stored, b...) }, size, crypt.StoredSize(size))
	switch {
	case err != nil:
		return 0, err
	case !crypt.IsEncrypted(stored) && c.keys != nil && !bytes.HasPrefix(stored, []byte(slotMagic)):
		return 0, &segment.DamageError{File: key, Reason: "the object is neither encrypted nor a clear entry or claim"}
	case !crypt.IsEncrypted(stored):
		stored = stored[:min(int64(len(stored)), limit)]
		out(stored)
		return int64(len(stored)), nil
	case c.keys == nil:
		return 0, c.noKey(key)
	}
	return crypt.Decrypt(c.keys, key, bytes.NewReader(stored), limit, out)
}
