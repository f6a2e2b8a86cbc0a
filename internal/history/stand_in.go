package history

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/daybook/daybook/internal/segment"
)

// StandIns returns other copies of a log, which an iterator reads where its own is damaged or missing.
type StandIns func(context.Context) []*Log

// WithStandIns returns the same log, whose iterators go on in a stand-in when they meet damage.
// Whatever looks at the files themselves, such as a survey or a verification, still reports it.
func (l Local) WithStandIns(standIns StandIns) Local {
	l.Log = l.WithSource(l.Source)
	l.standIns = standIns
	return l
}

// stepAnywhere is step, in the log itself or else in a stand-in.
func (it *Iterator) stepAnywhere() error {
	if s := it.standIn; s != nil {
		if it.log.Limit.holdsBack(it.next) {
			return io.EOF
		}
		// The log's own files are tried again as soon as one begins where the stand-in has come to.
		if s.fill() && (s.first == it.first || !it.log.Segments.has(s.first)) && it.borrow() == nil {
			return nil
		}
		it.Close()
	}
	damage := it.step()
	if it.log.standIns == nil || !segment.IsDamage(damage) || it.log.Segments.isPruned(it.next) {
		return damage
	}
	var failure error
	for _, other := range it.log.standIns(it.ctx) {
		it.Close()
		it.standIn, it.list, it.placed = other.Read(it.ctx, it.next), nil, false
		err := it.borrow()
		if err == nil {
			return nil
		}
		it.Close()
		failure = fmt.Errorf("%s cannot stand in: %s", other.Source, err.Error())
	}
	if err := it.ctx.Err(); err != nil {
		return err
	}
	if failure != nil {
		return fmt.Errorf("%w; %w", damage, failure)
	}
	return damage
}

var errOtherRecords = errors.New("its records do not continue those that were read, or go beyond them")

// borrow takes the next batch from the stand-in.
func (it *Iterator) borrow() error {
	s := it.standIn
	if len(s.rest) == 0 && !s.fill() {
		if err := s.Err(); err != nil {
			return err
		}
		return ErrShort
	}
	if crc, _ := s.Checksum(); it.chained && crc != it.endCRC || it.log.Limit.holdsBack(s.end-1) {
		return errOtherRecords
	}
	it.batch, it.rest, it.end, it.first = s.batch, s.rest, s.end, s.first
	it.crc, it.endCRC, it.chained = s.crc, s.endCRC, true
	s.NextRun()
	return nil
}

// endsAt reports whether the live segment that begins at first is sealed just before next.
func (l *Log) endsAt(first, next uint64) bool {
	r, err := OpenFile(l, Copy{First: first})
	if err != nil {
		return false
	}
	defer r.Close()
	end, sealed, err := r.End()
	return err == nil && sealed && end.Next == next
}

// has reports whether a segment begins at first, without listing the folder.
func (l *Lister) has(first uint64) bool {
	if _, found := l.probe(first); found {
		return true
	}
	list, _ := l.Widen(nil, first, 0)
	return len(list) > 0 && list[0].First == first
}
