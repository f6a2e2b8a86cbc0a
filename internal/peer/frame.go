// Package peer carries messages and calls between the nodes of a cluster.
//
// A connection begins with a greeting each way, and then carries frames. A message is one frame, which may be
// lost. A call is a frame that gets another in answer, and many calls share a connection.
package peer

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/daybook/daybook/internal/segment"
)

const (
	// MaxPayload bounds a message, a request and an answer.
	MaxPayload = 96 << 20

	// A greeting names the newest and the oldest version of the protocol that its sender speaks.
	magic                        = "DAYBKPEE"
	newestVersion, oldestVersion = 1, 1
	greetingSize                 = len(magic) + 4

	// A frame's header is its payload's length, a checksum of all that follows, its kind, and a call's number.
	headerSize = 17
)

// A Kind says what a frame is for. Those from [FirstKind] on are for this package's user to define.
type Kind byte

const (
	ping Kind = iota
	answer
	// failure answers a call with the text of an error.
	failure
	// FirstKind is the lowest that this package does not use itself.
	FirstKind
)

// ErrVersion means that two nodes are too many releases apart to talk.
var ErrVersion = errors.New("the peer speaks another version of the protocol")

var le = binary.LittleEndian

type frame struct {
	kind Kind
	// call is 0 in a message.
	call    uint64
	payload []byte
}

func greeting() []byte {
	return le.AppendUint16(le.AppendUint16([]byte(magic), newestVersion), oldestVersion)
}

func readGreeting(r io.Reader) error {
	b := make([]byte, greetingSize)
	if _, err := io.ReadFull(r, b); err != nil {
		return fmt.Errorf("no greeting came, as from an HTTP port, or when only one side has certificates: %w", err)
	}
	if !bytes.HasPrefix(b, []byte(magic)) {
		return errors.New("what is at that address is no node, or has certificates where this one has none")
	}
	if newest, oldest := le.Uint16(b[len(magic):]), le.Uint16(b[len(magic)+2:]); oldest > newestVersion || newest < oldestVersion {
		return fmt.Errorf("%w: %d to %d, and this node speaks %d to %d", ErrVersion, oldest, newest, oldestVersion, newestVersion)
	}
	return nil
}

func appendFrame(dst []byte, f frame) []byte {
	start := len(dst)
	dst = le.AppendUint32(le.AppendUint32(dst, uint32(len(f.payload))), 0)
	dst = append(le.AppendUint64(append(dst, byte(f.kind)), f.call), f.payload...)
	le.PutUint32(dst[start+4:], segment.Checksum(0, dst[start+8:]))
	return dst
}

// readFrame takes memory as the bytes arrive, and not on the word of the header.
func readFrame(r *bufio.Reader) (frame, error) {
	header, err := r.Peek(headerSize)
	if err != nil {
		return frame{}, err
	}
	size, want, crc := int(le.Uint32(header)), le.Uint32(header[4:]), segment.Checksum(0, header[8:])
	f := frame{kind: Kind(header[8]), call: le.Uint64(header[9:])}
	if size > MaxPayload || size < 0 {
		return frame{}, fmt.Errorf("a frame has %d bytes, and the limit is %d", size, MaxPayload)
	}
	_, _ = r.Discard(headerSize) // they are buffered
	for len(f.payload) < size {
		have := len(f.payload)
		f.payload = append(f.payload, make([]byte, min(size-have, max(have, 2<<20)))...)
		if _, err := io.ReadFull(r, f.payload[have:]); err != nil {
			return frame{}, err
		}
	}
	if segment.Checksum(crc, f.payload) != want {
		return frame{}, errors.New("a frame fails its checksum")
	}
	return f, nil
}
