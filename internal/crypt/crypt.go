// Package crypt knows the bytes of what leaves the machine encrypted, and to whom a journal encrypts.
// It has no cryptography of its own: a [Keyring] does that, so that only its users link age.
//
// An encrypted file is an age file whose header is padded to [HeadSize]. So its size follows from the
// size of its contents and the other way round, whoever the recipients are.
package crypt

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/daybook/daybook/internal/segment"
)

const (
	// Ext ends the name of an encrypted file or object.
	Ext = ".age"
	// HeadSize is the size of age's header and the nonce after it. It has room for ten post-quantum recipients.
	HeadSize = 16 << 10
	// ChunkSize is how many bytes age encrypts at a time, and tagSize what it adds to them.
	ChunkSize = 64 << 10
	tagSize   = 16

	// Magic begins every age file.
	Magic = "age-encryption.org/v1\n"
	// Label is the type of the stanza that pads a header. Its first argument is the recipients' [Fingerprint].
	Label = "daybook"
)

// ErrKey is exported and documented by package daybook.
var ErrKey = errors.New("the encryption key is missing or wrong")

// A Keyring holds secret keys. Package daybook says what is expected of one.
type Keyring interface {
	PublicKeys() []string
	Recipients() (further []string, chosen bool)
	Encrypt(dst io.Writer, recipients []string) (io.WriteCloser, error)
	Decrypt(src io.Reader) (io.Reader, error)
	DecryptAt(src io.ReaderAt, size int64) (io.ReaderAt, error)
}

// NoKey is the error for something that is encrypted, when there is no keyring.
func NoKey(what string) error {
	return fmt.Errorf("%w: %s is encrypted, and no age identity was given", ErrKey, what)
}

// StoredSize returns the size of so many bytes once they are encrypted.
func StoredSize(size int64) int64 {
	return HeadSize + size + max((size+ChunkSize-1)/ChunkSize, 1)*tagSize
}

// ClearSize is the inverse of [StoredSize]. For a size that no encrypted file has, it returns a near one.
func ClearSize(stored int64) int64 {
	body := stored - HeadSize
	return max(body-(body+ChunkSize+tagSize-1)/(ChunkSize+tagSize)*tagSize, 0)
}

// Span returns where the chunks lie that hold the bytes from start to end, of size in all.
func Span(start, end, size int64) (from, to int64) {
	const stored = ChunkSize + tagSize
	return HeadSize + start/ChunkSize*stored, min(HeadSize+(end+ChunkSize-1)/ChunkSize*stored, StoredSize(size))
}

// IsEncrypted reports whether some bytes begin as an age file does.
func IsEncrypted(start []byte) bool { return bytes.HasPrefix(start, []byte(Magic)) }

// A Cipher encrypts to some recipients.
type Cipher struct {
	Keys Keyring
	To   Recipients
}

// Encrypt returns a writer that must be closed. It leaves dst open.
func (c Cipher) Encrypt(dst io.Writer) (io.WriteCloser, error) {
	head := &counter{Writer: dst}
	w, err := c.Keys.Encrypt(head, c.To.Keys)
	if err == nil && head.n != HeadSize {
		return nil, fmt.Errorf("the keyring has written a header of %d bytes, and it must have %d", head.n, HeadSize)
	}
	return w, err
}

// IsCurrent reports whether the head of a file says that it is encrypted to just these recipients.
func (c Cipher) IsCurrent(head []byte) bool {
	return IsEncrypted(head) && bytes.Contains(head, []byte("\n-> "+Label+" "+Fingerprint(c.To.Keys)+" "))
}

type counter struct {
	io.Writer
	n int64
}

func (c *counter) Write(p []byte) (int, error) {
	c.n += int64(len(p))
	return c.Writer.Write(p)
}

// A sourceError is a failure to read encrypted bytes, which says nothing about them.
type sourceError struct{ error }

func fromSource(err error) error {
	if err == nil || err == io.EOF { //nolint:errorlint // a wrapped one is a failure
		return err
	}
	return sourceError{err}
}

type source struct{ io.Reader }

func (s source) Read(p []byte) (int, error) {
	n, err := s.Reader.Read(p)
	return n, fromSource(err)
}

type sourceAt struct{ io.ReaderAt }

func (s sourceAt) ReadAt(p []byte, offset int64) (int, error) {
	n, err := s.ReaderAt.ReadAt(p, offset)
	return n, fromSource(err)
}

// judge tells apart the three ways in which decrypting fails: the source, the key, and damage.
func judge(name string, offset int64, err error) error {
	if failed, ok := errors.AsType[sourceError](err); ok {
		return failed.error
	}
	if errors.Is(err, ErrKey) {
		return fmt.Errorf("%s: %w", name, err)
	}
	// The cause is left out, since it may quote any bytes of a damaged header.
	return &segment.DamageError{File: name, Offset: offset, Reason: "it cannot be decrypted: its encrypted bytes have been altered or cut short"}
}

// Decrypt gives out the contents of an encrypted stream in pieces, each of which is authentic, and
// stops after limit bytes. name is for errors.
func Decrypt(keys Keyring, name string, src io.Reader, limit int64, out func([]byte)) (n int64, _ error) {
	r, err := keys.Decrypt(source{src})
	if err != nil {
		return 0, judge(name, 0, err)
	}
	for buf := make([]byte, min(limit, 32<<10)); n < limit; {
		got, err := r.Read(buf[:min(int64(len(buf)), limit-n)])
		if got > 0 {
			out(buf[:got])
			n += int64(got)
		}
		if err == io.EOF {
			break
		} else if err != nil {
			return n, judge(name, n, err)
		}
	}
	return n, nil
}

// DecryptAt returns the contents of an encrypted file of some stored size. It reads the head and the
// last chunk, so a file that has been cut short is found at once.
func DecryptAt(keys Keyring, name string, src io.ReaderAt, stored int64) (io.ReaderAt, error) {
	r, err := keys.DecryptAt(sourceAt{src}, stored)
	if err != nil {
		return nil, judge(name, 0, err)
	}
	return contents{r, name, ClearSize(stored)}, nil
}

type contents struct {
	clear io.ReaderAt
	name  string
	size  int64
}

func (c contents) ReadAt(p []byte, offset int64) (int, error) {
	if offset >= c.size {
		return 0, io.EOF
	}
	n, err := c.clear.ReadAt(p, offset)
	switch {
	case n == len(p):
		return n, nil
	case offset+int64(n) == c.size:
		return n, io.EOF
	}
	return n, judge(c.name, offset+int64(n), err)
}
