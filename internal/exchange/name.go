package exchange

import (
	"bytes"
	"errors"
)

// A Name is a symbol or an account: 1 to 16 characters, padded with zero bytes.
// The zero Name stands for none. Letter case matters.
type Name [16]byte

var errName = errors.New("must be 1 to 16 characters of A-Z a-z 0-9 . _ - /")

var isNameChar = func() (is [256]bool) {
	for _, c := range "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-/" {
		is[c] = true
	}
	return is
}()

// ParseName checks text and makes a Name of it. An error reads as the end of a
// sentence whose subject the caller supplies.
func ParseName[T string | []byte](text T) (Name, error) {
	var n Name
	if copy(n[:], text) < len(text) || !n.valid() || n[len(text)-1] == 0 {
		return Name{}, errName
	}
	return n, nil
}

// MustName is [ParseName] for constants. It panics on a bad name.
func MustName(text string) Name {
	n, err := ParseName(text)
	if err != nil {
		panic("exchange: name " + text + " " + err.Error())
	}
	return n
}

var errDotSegment = errors.New(`must not be "." or "..", or have either as a part before or after a slash, because a URL cannot hold such a name`)

// CheckNewSymbol says why a symbol may not be listed from now on, as the end of a sentence about
// it. A symbol is part of its book's URL, from which browsers and HTTP clients remove the
// segments "." and "..". The engine does not check this, since a journal may hold such a symbol.
func CheckNewSymbol(symbol Name) error {
	for part := range bytes.SplitSeq(symbol.text(), []byte("/")) {
		if string(part) == "." || string(part) == ".." {
			return errDotSegment
		}
	}
	return nil
}

func (n Name) String() string { return string(n.text()) }

func (n *Name) text() []byte {
	if end := bytes.IndexByte(n[:], 0); end >= 0 {
		return n[:end]
	}
	return n[:]
}

func (n *Name) valid() bool {
	length := 0
	for length < len(n) && isNameChar[n[length]] {
		length++
	}
	// The padding is checked a word at a time. A shift by 64 or more gives 0.
	padding := le.Uint64(n[:])>>(8*length) | le.Uint64(n[8:])>>(8*max(length-8, 0))
	return length > 0 && padding == 0
}
