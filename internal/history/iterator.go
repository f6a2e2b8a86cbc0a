package history

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
)

const (
	// A follower of another process's writer polls, at first quickly.
	minPoll = time.Millisecond
	maxPoll = 50 * time.Millisecond
	// Telling the end from damage means reading the rest of a segment, so a follower that is
	// waiting at the end does it only this often.
	judgeEvery = 5 * time.Second
)

// An Iterator reads a log's records in order, from wherever they live. It is for
// one goroutine, and must be closed.
type Iterator struct {
	// batch holds the records of the batch in hand, and rest those not yet given.
	batch, rest []byte
	record      []byte
	next        uint64 // the seq of the record after record
	end         uint64 // the seq after batch
	crc         uint32 // the running checksum before batch

	ctx    context.Context
	log    *Log
	follow bool
	err    error

	// list is the segments around the one in hand. hinted says that it came from the cache, and
	// doubted that the next listing must not.
	list            []Segment
	hinted, doubted bool
	reader          *Reader
	// fetcher is made for the first remote segment, or sooner for a scan.
	fetcher *remote.Fetcher
	scan    bool
	// first names the segment that is being read, once placed is set.
	first  uint64
	placed bool
	// endCRC is the running checksum after batch, once chained is set.
	endCRC  uint32
	chained bool
	judged  time.Time
	// displaced is set only in a follower that polls.
	displaced *displacement
	// standIn is set while the records come from another copy of the log. reader is then nil.
	standIn *Iterator
}

// Read returns an iterator over the records from seq from to the log's end.
func (l *Log) Read(ctx context.Context, from uint64) *Iterator {
	return &Iterator{ctx: ctx, log: l, next: max(from, l.Origin)}
}

// Scan is Read for a caller that will read far. It fetches remote segments ahead from
// the start, where Read first waits to see that it is worth it.
func (l *Log) Scan(ctx context.Context, from uint64) *Iterator {
	it := l.Read(ctx, from)
	it.scan = true
	return it
}

// Follow is Read that waits at the log's end for more, until ctx is done.
func (l *Log) Follow(ctx context.Context, from uint64) *Iterator {
	it := l.Read(ctx, from)
	it.follow = true
	return it
}

// Next moves to the next record. It returns false at the end or on an error.
func (it *Iterator) Next() bool {
	if len(it.rest) == 0 && !it.fill() {
		return false
	}
	it.record, it.rest = segment.Cut(it.rest, it.log.Prefix)
	it.next++
	return true
}

// NextRun is Next for a caller that cuts the records apart itself, which is quicker. It
// moves over one record or more, and returns them end to end with the seq of the first.
// They are empty at the end or on an error.
func (it *Iterator) NextRun() (first uint64, records []byte) {
	if len(it.rest) == 0 && !it.fill() {
		return 0, nil
	}
	first, records = it.next, it.rest
	it.next, it.rest = it.end, it.rest[len(records):]
	return first, records
}

// Ready reports whether Next would give a record without waiting. Unless records of the batch
// in hand are left, it ends the validity of the last one.
func (it *Iterator) Ready() bool {
	// A follower whose file has been replaced finds the new one at its second look.
	return len(it.rest) > 0 || it.look() || it.displaced != nil && it.look()
}

// Wait returns once the iterator is Ready or has ended.
func (it *Iterator) Wait() {
	if len(it.rest) == 0 {
		it.fill()
	}
}

// EndsBatch reports whether the record is the last of its batch.
func (it *Iterator) EndsBatch() bool { return len(it.rest) == 0 }

// Seq returns the record's seq.
func (it *Iterator) Seq() uint64 { return it.next - 1 }

// Record returns the record's prefix and data, valid until the next call of Next.
func (it *Iterator) Record() []byte { return it.record }

// Err returns what stopped the iterator, or nil if it was the log's end.
func (it *Iterator) Err() error {
	if errors.Is(it.err, io.EOF) {
		return nil
	}
	return it.err
}

// Checksum returns the running checksum of every record that comes before the
// one that Next would give. ok is false if the log ends or fails sooner.
// A follower must be Ready.
func (it *Iterator) Checksum() (crc uint32, ok bool) {
	if len(it.rest) > 0 || it.fill() {
		return segment.Checksum(it.crc, it.batch[:len(it.batch)-len(it.rest)]), true
	}
	if it.standIn != nil {
		return it.endCRC, true
	}
	if it.reader == nil {
		return 0, it.Err() == nil && it.next == it.log.Origin
	}
	end := it.reader.Position()
	return end.CRC, end.Next == it.next
}

// Progress is where an iterator stands.
type Progress struct {
	// Next is the seq of the record that comes next. CRC is the running checksum before it,
	// provided that the last call was of NextRun.
	Next uint64
	CRC  uint32
	// Segment is the first seq of the segment in hand, and Compressed says that it is being
	// read from an archive or an object.
	Segment    uint64
	Compressed bool
}

// Progress returns where the iterator stands.
func (it *Iterator) Progress() Progress {
	if it.standIn != nil {
		return Progress{Next: it.next, CRC: it.endCRC, Segment: it.first, Compressed: it.standIn.Progress().Compressed}
	}
	return Progress{Next: it.next, CRC: it.endCRC, Segment: it.first, Compressed: it.reader != nil && it.reader.Archive != nil}
}

// Close releases the iterator's file, buffers and requests.
func (it *Iterator) Close() {
	it.leave()
	if it.standIn != nil {
		it.standIn.Close()
		it.standIn = nil
	}
	if it.fetcher != nil {
		it.fetcher.Close()
		it.fetcher = nil
	}
}

func (it *Iterator) leave() {
	it.batch, it.rest, it.record = nil, nil, nil
	if it.reader != nil {
		it.reader.leaveBookmark()
		it.reader.Close()
		it.reader = nil
	}
}

// fill gets the batch that holds it.next.
func (it *Iterator) fill() bool {
	for pause := minPoll; !it.look(); pause = min(2*pause, maxPoll) {
		if it.err != nil {
			return false
		}
		it.err = it.log.Limit.wait(it.ctx, it.next, pause)
	}
	return true
}

// look is fill without the wait. The log's end stops any iterator but a follower.
func (it *Iterator) look() bool {
	for next := it.log.successor.Load(); next != nil && (it.err == nil || errors.Is(it.err, ErrSuperseded)); next = next.successor.Load() {
		it.Close()
		it.log, it.list, it.placed, it.err = next, nil, false, nil
	}
	if it.err != nil {
		return false
	}
	switch err := it.log.explainLoss(it.next, it.stepAnywhere()); {
	case err == nil:
		return true
	case it.polls():
		it.err = it.reconsider(err)
	case errors.Is(err, io.EOF) && it.reader == nil: // an emptied folder is no empty log
		it.err = cmp.Or(it.log.cache.identify(), err)
	default:
		it.err = it.log.Explain(err)
	}
	if it.follow && errors.Is(it.err, io.EOF) {
		it.err = nil
	}
	return false
}

// step is advance, with a second look before any damage is reported: files come
// and go beside a reader, and another copy of the segment may be sound.
func (it *Iterator) step() error {
	err := it.advance(0)
	if !segment.IsDamage(err) {
		return err
	}
	it.noteDisplacement()
	it.Close()
	it.distrustList()
	if err = it.advance(0); !segment.IsDamage(err) {
		return err
	}
	if i := Locate(it.list, it.first); it.placed && i >= 0 {
		for nth, copies := 1, len(it.list[i].Copies); nth < copies; nth++ {
			it.Close()
			if other := it.advance(nth); errors.Is(other, remote.ErrBucket) {
				return errors.Join(err, other)
			} else if !segment.IsDamage(other) {
				return other
			}
		}
	}
	return err
}

// distrustList makes the iterator list the folder again.
func (it *Iterator) distrustList() {
	it.list, it.doubted = nil, true
	if !it.chained || it.displaced != nil {
		it.placed = false
	}
}

// advance reads on to the batch that holds it.next. If it has to open the
// segment that it is in, it opens the nth copy.
func (it *Iterator) advance(nth int) error {
	for {
		if err := it.ctx.Err(); err != nil {
			return err
		}
		if it.reader == nil {
			if err := it.open(nth); err != nil {
				return err
			}
		}
		b, err := it.nextBatch()
		switch {
		case err != nil:
			return err
		case b.Kind == segment.Seal:
			if err := it.moveOn(b.First); err != nil {
				return err
			}
			nth = 0
		case b.Kind == segment.Records && b.Bytes != nil:
			return it.take(b)
		}
	}
}

func (it *Iterator) nextBatch() (*segment.Batch, error) {
	r := it.reader
	if it.log.Limit.holdsBack(r.Position().Next) {
		return nil, io.EOF
	}
	if it.polls() {
		b, err := r.Scan(it.next)
		if !r.mayBeEnd(err) {
			return b, r.blame(err)
		}
		if time.Since(it.judged) < judgeEvery {
			return nil, io.EOF
		}
	}
	b, _, err := r.Next(it.ctx, it.next)
	if it.polls() && !segment.IsDamage(err) {
		it.judged = time.Now()
	}
	return b, err
}

func (it *Iterator) take(b *segment.Batch) error {
	batch := b.Records()
	skip := 0
	for range it.next - b.First {
		skip += segment.RecordSize(batch[skip:], it.log.Prefix)
	}
	if it.chained && segment.Checksum(b.Start.CRC, batch[:skip]) != it.endCRC {
		if it.displaced != nil && it.displaced.seq == it.next {
			return it.diverged()
		}
		return it.log.Segments.misfit(it.reader.Copy)
	}
	if it.displaced != nil {
		it.displaced.giveUp = time.Time{}
	}
	it.batch, it.rest, it.end = batch, batch[skip:], b.First+uint64(b.Count)
	it.crc, it.endCRC, it.chained = b.Start.CRC, b.CRC, true
	return nil
}
