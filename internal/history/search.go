package history

import (
	"context"
	"errors"
	"math"

	"github.com/daybook/daybook/internal/segment"
)

const (
	// scanBelow is the number of records that cost less to read through than to bisect.
	scanBelow = 1024
	// A search steps over this many damaged segments one at a time, and then in strides.
	singleSteps = 8
)

// A Hit is a record, and the copy that it was read from.
type Hit struct {
	Copy
	Seq uint64
	// NextSegment is where the following segment begins, or 0 if there is none.
	NextSegment uint64
}

// Locate reads the record at seq. ok is false if the log ends before it.
func (l *Log) Locate(ctx context.Context, seq uint64) (_ Hit, ok bool, err error) {
	it := l.Read(ctx, seq)
	defer it.Close()
	if !it.Next() {
		return Hit{}, false, it.Err()
	}
	return it.Hit(it.Seq()), true, nil
}

// Search finds the first record, from the seq from on, that has reached some point:
// reached must be false up to it and true ever after.
//
// It reads some dozens of blocks and at most one live segment. It steps around damage, and
// fails only if the record may lie in it.
func (l *Log) Search(ctx context.Context, from uint64, reached func(record []byte) bool) (_ Hit, ok bool, err error) {
	s := search{ctx: ctx, log: l, reached: reached}
	if from, err = s.narrow(from); err != nil {
		return Hit{}, false, l.Explain(err)
	}
	for {
		hit, ok, stop, err := s.scan(from)
		if !segment.IsDamage(err) {
			return hit, ok, err
		}
		beyond, early, errBeyond := s.earlyFrom(stop, math.MaxUint64)
		if !early {
			return Hit{}, false, errors.Join(err, errBeyond)
		}
		from = beyond + 1
	}
}

// A search looks for the first record that has reached a point. Those before it are early.
type search struct {
	ctx     context.Context
	log     *Log
	reached func(record []byte) bool
}

// narrow bisects the log for a seq shortly before the record.
func (s search) narrow(from uint64) (uint64, error) {
	l := s.log
	list, err := listToEnd(s.ctx, l)
	if err != nil {
		return 0, err
	}
	// First the local segment, by the record that each begins with. Then within it, and
	// the remote ones that follow it.
	low, high := Locate(list, from), len(list)
	for high-low > 1 {
		middle, limit := low+(high-low)/2, uint64(math.MaxUint64)
		if high < len(list) {
			limit = list[high].First
		}
		switch seq, early, err := s.earlyFrom(list[middle].First, limit); {
		case err != nil:
			return 0, err
		case early:
			from, low = seq, Locate(list, seq)
		default:
			high = middle
		}
	}
	if high == len(list) {
		return from, nil
	}
	end := list[high].First
	// With stand-ins, many segments that the folder lacks may lie between the two.
	if low >= 0 && l.Segments.exists(Copy{First: list[low].First}) && !l.Segments.remoteWithin(from, end) && (l.standIns == nil || l.endsAt(list[low].First, end)) {
		return from, nil // a live segment has no index, so each seek in it would be a scan
	}
	for end-from > scanBelow {
		middle := from + (end-from)/2
		switch seq, early, err := s.earlyFrom(middle, end); {
		case err != nil:
			return 0, err
		case early:
			from = seq
		default:
			end = middle
		}
	}
	return from, nil
}

// scan reads on until it finds the record. Otherwise stop is the seq that it came to.
func (s search) scan(from uint64) (_ Hit, ok bool, stop uint64, _ error) {
	it := s.log.Read(s.ctx, from)
	defer it.Close()
	for it.Next() {
		if s.reached(it.Record()) {
			return it.Hit(it.Seq()), true, 0, nil
		}
	}
	return Hit{}, false, it.next, it.Err()
}

// earlyFrom reports whether the record at seq is early. If that one cannot be read for
// damage, it looks for an early one beyond the damage and before limit, and returns its seq.
func (s search) earlyFrom(seq, limit uint64) (_ uint64, early bool, _ error) {
	for start, steps := seq, 0; seq < limit; steps++ {
		p, err := s.probe(seq)
		if !segment.IsDamage(err) {
			return seq, p.early, err
		}
		end := min(p.nextSegment, limit)
		// The blocks of a file that opens are damaged one by one, so later ones may be sound.
		for low, high := seq, min(end, seq+math.MaxUint32); p.opened && high-low > 1; {
			middle := low + (high-low)/2
			switch q, err := s.probe(middle); {
			case segment.IsDamage(err):
				low = middle
			case err != nil || q.early:
				return middle, q.early, err
			default:
				high, limit = middle, middle
			}
		}
		seq = end
		if steps >= singleSteps && end < limit {
			seq += min(end-start, limit-end)
		}
	}
	return 0, false, nil
}

// A probe is what reading one record showed.
type probe struct {
	early bool
	// After damage, opened says that it lies inside a file that could be opened, and
	// nextSegment is where the next segment begins.
	opened      bool
	nextSegment uint64
}

func (s search) probe(seq uint64) (probe, error) {
	it := s.log.Read(s.ctx, seq)
	defer it.Close()
	p := probe{early: it.Next() && !s.reached(it.Record()), nextSegment: math.MaxUint64}
	if damage, ok := errors.AsType[*segment.DamageError](it.Err()); ok {
		p.opened = it.reader != nil && damage.File == s.log.File(it.reader.Copy)
		if i := Locate(it.list, seq) + 1; i < len(it.list) {
			p.nextSegment = it.list[i].First
		}
	}
	return p, it.Err()
}

// Hit describes the record at seq, which the last call of Next or NextRun must have given.
func (it *Iterator) Hit(seq uint64) Hit {
	if it.standIn != nil {
		return it.standIn.Hit(seq)
	}
	h := Hit{Copy: it.reader.Copy, Seq: seq}
	if i := Locate(it.list, h.Seq) + 1; i < len(it.list) {
		h.NextSegment = it.list[i].First
	}
	return h
}
