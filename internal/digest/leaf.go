package digest

import (
	"crypto/sha256"
	"hash"

	"github.com/daybook/daybook/internal/record"
)

// A Leaf hashes one input after another. The zero value is ready for use.
type Leaf struct {
	// Small fields gather in buffer, since one long write is quicker than many short ones.
	buffer []byte
	// long is set once a field has not fitted there.
	long hash.Hash
}

const leafBuffer = 32 << 10

// Setup returns the range that has only leaf 0. That covers the machine's name and its setup, and no more
// of input 0, since a restore rewrites the rest.
func Setup(machine string, setup []byte) (r Range) {
	l := Leaf{buffer: le.AppendUint64([]byte{leafPrefix}, 0)}
	l.field([]byte(machine))
	l.field(setup)
	r.Append(l.sum())
	return r
}

// Of returns the leaf of an input. input is its record without the length, and events are its whole event records.
func (l *Leaf) Of(seq uint64, input, events []byte) Hash {
	l.begin(seq, input)
	for event := range record.Events(events) {
		l.field(event[record.EventPrefix:])
	}
	return l.sum()
}

// begin leaves out the tag of an idempotency key, which says how an input was sent and has no part in what it did.
func (l *Leaf) begin(seq uint64, input []byte) (nanos int64) {
	nanos, data := record.SplitInput(input)
	l.buffer, l.long = le.AppendUint64(le.AppendUint64(append(l.buffer[:0], leafPrefix), seq), uint64(nanos)), nil
	l.field(data)
	return nanos
}

func (l *Leaf) field(data []byte) {
	l.buffer = le.AppendUint32(l.buffer, uint32(len(data)))
	if len(l.buffer)+len(data) <= leafBuffer {
		l.buffer = append(l.buffer, data...)
		return
	}
	if l.long == nil {
		l.long = sha256.New()
	}
	l.long.Write(l.buffer)
	l.long.Write(data)
	l.buffer = l.buffer[:0]
}

func (l *Leaf) sum() Hash {
	if l.long == nil {
		return sha256.Sum256(l.buffer)
	}
	l.long.Write(l.buffer)
	return Hash(l.long.Sum(nil))
}
