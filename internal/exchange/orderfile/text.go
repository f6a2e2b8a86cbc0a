package orderfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// sniffSize is how many bytes tell the compression or the kind of file. It is less than
// any command, so waiting for them never holds up a pipe.
const sniffSize = 4

// otherFiles are the files that people most often try by mistake, by first bytes.
var otherFiles = map[string]string{
	"PK\x03\x04":       "a zip archive or an Excel workbook: unpack it, or save it as CSV",
	"\xd0\xcf\x11\xe0": "an Excel workbook: save it as CSV",
	"7z\xbc\xaf":       "a 7z archive: unpack it first",
	"\x28\xb5\x2f\xfd": "compressed with zstd: unpack it first",
	"\xfd7zX":          "compressed with xz: unpack it first",
	"BZh9":             "compressed with bzip2: unpack it first",
}

// openText returns the content of src, unpacked and in UTF-8.
func openText(src io.Reader) (io.Reader, error) {
	text, head, err := sniff(src)
	if err == nil && bytes.HasPrefix(head, []byte{0x1f, 0x8b}) {
		text, head, err = sniff(&gunzipper{src: errorTrap{Reader: text}})
	}
	if err != nil {
		return nil, err
	}
	if what, ok := otherFiles[string(head)]; ok {
		return nil, &Error{Err: errors.New("the file is " + what)}
	}
	return transform.NewReader(text, unicode.BOMOverride(transform.Nop)), nil
}

var errZeroBytes = errors.New("the line has zero bytes, as UTF-32 does, and UTF-16 without a byte order mark: " +
	"convert the file to UTF-8, for example with iconv -f UTF-16LE -t UTF-8")

// sniff returns the first bytes of src, and a reader of all of it.
func sniff(src io.Reader) (io.Reader, []byte, error) {
	buffered := bufio.NewReaderSize(src, readSize)
	head, err := buffered.Peek(sniffSize)
	if errors.Is(err, io.EOF) {
		return bytes.NewReader(head), head, nil // a terminal would not repeat the EOF
	}
	return buffered, head, err
}

// A gunzipper unpacks src, and tells damaged data from a failure to read it.
type gunzipper struct {
	src      errorTrap
	unpacked *gzip.Reader
}

func (g *gunzipper) Read(p []byte) (n int, err error) {
	if g.unpacked == nil {
		g.unpacked, err = gzip.NewReader(&g.src)
	}
	if err == nil {
		n, err = g.unpacked.Read(p)
	}
	switch {
	case err == nil:
	case g.src.err != nil:
		err = g.src.err
	case !errors.Is(err, io.EOF):
		err = &Error{Err: fmt.Errorf("the gzip data is damaged or cut short: %w", err)}
	}
	return n, err
}

// An errorTrap remembers that its Reader has failed.
type errorTrap struct {
	io.Reader
	err error
}

func (t *errorTrap) Read(p []byte) (int, error) {
	n, err := t.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		t.err = err
	}
	return n, err
}
