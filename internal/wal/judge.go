package wal

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

// A Proof shows that every record before the seq Next was once durable.
type Proof struct {
	Next uint64
	// Witness names what shows it, such as a file.
	Witness string
}

// String states the proof as a clause for a message.
func (p Proof) String() string {
	return fmt.Sprintf("%s shows that the log reached seq %d", p.Witness, p.Next-1)
}

// Evidence is what is known about a live segment from outside its own file.
type Evidence interface {
	// Successor describes the segment after the one that begins at first.
	Successor(first uint64) (_ Successor, exists bool, _ error)
	// Proof says how far the log is known to have reached.
	Proof(ctx context.Context) (Proof, error)
}

// A Successor is the segment that follows another.
type Successor struct {
	File  string
	First uint64
	Stage Stage
	// Last says that no further segment follows it.
	Last bool
}

// A Scan is a pass over the batches of one segment.
type Scan interface {
	// Position is where the next batch begins.
	Position() segment.Position
	// Scan is [segment.Scanner.Next].
	Scan(from uint64) (*segment.Batch, error)
}

// Judge decides whether the place where a scan of s has met a [*segment.Fault] is the end of
// the log, or damage. Readers, verification and recovery all decide that here.
//
// The place is damage if anything proves that it had been synced, and the error is then a
// Fault that names the proof. Otherwise the error is [io.EOF], and torn is how many bytes an
// interrupted write has left beyond the place. If a writer has filled the place meanwhile,
// Judge returns that batch.
func (s *Reader) Judge(ctx context.Context, h segment.Header, scan Scan, from uint64, evidence Evidence) (b *segment.Batch, torn int64, err error) {
	stop := scan.Position()
	witness, end, err := s.findWitness(ctx, h, stop, evidence)
	if err != nil {
		return nil, 0, err
	}
	if witness == "" {
		return nil, end - stop.Offset, io.EOF
	}
	// A writer may have passed the place since it was first read. This second read comes
	// after the witness was seen, so a fault now is certainly damage.
	b, err = scan.Scan(from)
	if fault, ok := errors.AsType[*segment.Fault](err); ok {
		fault.Reason += ", but " + witness
	}
	return b, 0, err
}

// findWitness looks for something that proves that the place where a scan stopped had been
// synced, and describes it. If nothing does, end is the offset after the last byte that was written.
func (s *Reader) findWitness(ctx context.Context, h segment.Header, stop segment.Position, evidence Evidence) (witness string, end int64, err error) {
	// A successor is created only after its predecessor's records are synced, and is
	// written to only after the predecessor's seal is.
	next, exists, err := evidence.Successor(h.First)
	if err != nil {
		return "", 0, err
	}
	if exists && (!next.Last || next.Stage == Begun || next.Stage == Created && next.First != stop.Next) {
		return next.File + " shows that this segment was finished", 0, nil
	}

	remains, err := s.scanRemains(h, stop)
	if err != nil {
		return "", 0, err
	}
	if remains.Durable {
		return "a later batch shows that this place had been synced", 0, nil
	}

	proof, err := evidence.Proof(ctx)
	if err != nil || proof.Next <= stop.Next {
		return "", remains.End, err
	}
	return proof.String(), 0, nil
}

// scanRemains searches the file from stop on. It leaves out the reserved room that the file
// system knows to be unwritten, which is most of a new segment.
func (s *Reader) scanRemains(h segment.Header, stop segment.Position) (segment.Remains, error) {
	file := s.file
	end, err := vfs.DataEnd(file)
	if err != nil {
		return segment.Remains{}, err
	}
	rest := NewReader(file)
	defer rest.Release()
	remains, err := h.Framer().ScanUpTo(rest, stop, end)
	if sparse, ok := file.(vfs.Sparse); ok && err == nil && !remains.Durable {
		sparse.DropZeros(remains.End + mostZeros) // the writer still needs the zeros before that
	}
	return remains, err
}
