package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

// This file holds the one rule that tells the end of a log from damage. Readers,
// verification and recovery all go through it.

// next returns the next batch, or io.EOF where the log ends for now. torn is
// then how many bytes an interrupted write has left beyond that place.
func (r *reader) next(ctx context.Context, from uint64) (b *segment.Batch, torn int64, err error) {
	if b, err = r.scan(from); !r.mayBeEnd(err) {
		return b, 0, r.blame(err)
	}
	stop := r.position()
	witness, end, err := r.witness(ctx, stop)
	if err != nil {
		return nil, 0, err
	}
	if witness == "" {
		return nil, end - stop.Offset, io.EOF
	}
	// A writer may have passed the place since it was read. Read after the
	// witness was seen, it is sound or it is damaged.
	if b, err = r.scan(from); r.mayBeEnd(err) {
		fault, _ := errors.AsType[*segment.Fault](err)
		fault.Reason += ", but " + witness
	}
	return b, 0, r.blame(err)
}

// mayBeEnd reports whether a scanner's error could be just the end of the log.
func (r *reader) mayBeEnd(err error) bool {
	_, fault := errors.AsType[*segment.Fault](err)
	return fault && r.live != nil
}

// witness looks for something that proves that the place where a scanner stopped
// had been synced, and describes it. If nothing does, end is the offset after
// the last byte that was written.
func (r *reader) witness(ctx context.Context, stop segment.Position) (witness string, end int64, err error) {
	l := r.log
	list, err := l.listThrough(r.copy.First)
	if err != nil {
		return "", 0, err
	}
	// A successor is made only after its predecessor's records are synced, and is
	// written to only after the seal is.
	if later := list[locate(list, r.copy.First)+1:]; len(later) > 0 {
		switch stage, err := l.stage(later[0]); {
		case err != nil:
			return "", 0, err
		case len(later) > 1 || stage == begun || stage == created && later[0].First != stop.Next:
			return l.File(later[0].Copies[0]) + " shows that this segment was finished", 0, nil
		}
	}

	remains, err := r.scanRemains(stop)
	if err != nil {
		return "", 0, err
	}
	if remains.Durable {
		return "a later batch shows that this place had been synced", 0, nil
	}

	proof, err := l.proof(ctx)
	if err != nil || proof.Next <= stop.Next {
		return "", remains.End, err
	}
	return proof.describe(), 0, nil
}

// scanRemains searches the file from stop on. It leaves out the reserved room that the file
// system knows to be unwritten, which is most of a new segment.
func (r *reader) scanRemains(stop segment.Position) (segment.Remains, error) {
	file := r.live.file
	end, err := vfs.DataEnd(file)
	if err != nil {
		return segment.Remains{}, err
	}
	rest := &liveSource{file: file}
	defer rest.release()
	remains, err := r.header.Framer().ScanUpTo(rest, stop, end)
	if sparse, ok := file.(vfs.Sparse); ok && err == nil && !remains.Durable {
		sparse.DropZeros(remains.End + zeroAhead) // the writer has a use for those before
	}
	return remains, err
}

func (p Proof) describe() string {
	return fmt.Sprintf("%s shows that the log reached seq %d", p.Witness, p.Next-1)
}

// A stage is how far a log's last segment has come.
type stage int

const (
	// unborn: the file has no whole header, and nothing after it.
	unborn stage = iota
	// created: the header is sound and nothing follows. The segment before it
	// may not have its seal yet.
	created
	// begun: something was written after the header, so the segment before it
	// is finished.
	begun
)

func (l *Log) stage(s Segment) (stage, error) {
	c := s.Copies[0]
	if c.Place() != Live || len(s.Copies) > 1 {
		return begun, nil
	}
	file, err := l.FS.Open(l.path(c))
	if errors.Is(err, fs.ErrNotExist) {
		// It has been archived, or else recovery has removed it as unborn.
		if s, err = l.lookUp(s.First); len(s.Copies) > 0 {
			return begun, nil
		}
		return unborn, err
	}
	if err != nil {
		return 0, err
	}
	defer file.Close()
	source := &liveSource{file: file}
	defer source.release()

	head, err := source.Window(0, segment.HeaderSize+segment.BatchHeaderSize)
	if err != nil {
		return 0, err
	}
	_, err = segment.ParseHeader(head)
	_, broken := errors.AsType[*segment.Fault](err)
	head = head[min(len(head), segment.HeaderSize):]
	switch {
	case !blank(head[:min(len(head), segment.BatchHeaderSize)]):
		return begun, nil
	case !broken:
		return created, nil
	}
	// A zeroed first sector must not make a full segment pass for unborn.
	remains, err := segment.Framer{}.ScanOn(source, segment.Position{Offset: segment.HeaderSize})
	if err != nil || remains.Durable || remains.End > segment.HeaderSize {
		return begun, err
	}
	return unborn, nil
}

// listBorn is List without a last segment that is unborn. It is empty only if
// nothing proves that the log has a record.
func (l *Log) listBorn(ctx context.Context) ([]Segment, error) {
	var proof Proof
	for looked := false; ; looked = true {
		list, err := l.list()
		if err == nil && len(list) > 0 {
			var last stage
			if last, err = l.stage(list[len(list)-1]); last == unborn {
				list = list[:len(list)-1]
			}
		}
		if n := len(list); err == nil && (n == 0 || list[n-1].Copies[0].Place() != Live) {
			list, err = l.widen(list, math.MaxUint64, 0) // the end is lost, and the bucket may have more
		}
		if err != nil || len(list) > 0 {
			return list, err
		}
		if looked {
			return nil, &DamageError{File: l.File(Copy{First: l.Origin}), Seq: l.Origin,
				Reason: "the segment is missing or empty, but " + proof.describe()}
		}
		if proof, err = l.proof(ctx); err != nil || proof.Next <= l.Origin {
			return nil, err
		}
	}
}
