package store

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"time"

	"github.com/daybook/daybook/internal/segment"
)

const (
	// A follower of another process's writer polls, at first quickly.
	minPoll = time.Millisecond
	maxPoll = 50 * time.Millisecond
	// Telling the end from damage reads the rest of a segment, so a follower that
	// is at the end does it only this often.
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

	// list is from the log's cache if hinted is set. doubted says that the next must not be.
	list            []Segment
	hinted, doubted bool
	reader          *reader
	// fetcher is made for the first remote segment, or sooner for a scan.
	fetcher *fetcher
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
// It is not for a follower.
func (it *Iterator) Checksum() (crc uint32, ok bool) {
	if len(it.rest) > 0 || it.fill() {
		return segment.Checksum(it.crc, it.batch[:len(it.batch)-len(it.rest)]), true
	}
	if it.reader == nil {
		return 0, it.Err() == nil && it.next == it.log.Origin
	}
	end := it.reader.position()
	return end.CRC, end.Next == it.next
}

// Close releases the iterator's file, buffers and requests.
func (it *Iterator) Close() {
	if it.leave(); it.fetcher != nil {
		it.fetcher.close()
		it.fetcher = nil
	}
}

func (it *Iterator) leave() {
	it.batch, it.rest, it.record = nil, nil, nil
	if it.reader != nil {
		it.reader.leaveBookmark()
		it.reader.close()
		it.reader = nil
	}
}

// fill gets the batch that holds it.next.
func (it *Iterator) fill() bool {
	for pause := minPoll; it.err == nil; pause = min(2*pause, maxPoll) {
		switch err := it.step(); {
		case err == nil:
			return true
		case it.polls():
			it.err = it.reconsider(err)
		case errors.Is(err, io.EOF) && it.reader == nil: // an emptied folder is no empty log
			it.err = cmp.Or(it.log.identify(), err)
		default:
			it.err = it.log.Explain(err)
		}
		if it.follow && errors.Is(it.err, io.EOF) {
			it.err = it.wait(pause)
		}
	}
	return false
}

func (it *Iterator) wait(pause time.Duration) error {
	if it.log.Horizon != nil {
		return it.log.Horizon.wait(it.ctx, it.next)
	}
	select {
	case <-time.After(pause):
		return nil
	case <-it.ctx.Done():
		return it.ctx.Err()
	}
}

// step is advance, with a second look before any damage is reported: files come
// and go beside a reader, and another copy of the segment may be sound.
func (it *Iterator) step() error {
	err := it.advance(0)
	if !IsDamage(err) {
		return err
	}
	it.noteDisplacement()
	it.Close()
	it.distrustList()
	if err = it.advance(0); !IsDamage(err) {
		return err
	}
	if i := locate(it.list, it.first); it.placed && i >= 0 {
		for nth, copies := 1, len(it.list[i].Copies); nth < copies; nth++ {
			it.Close()
			if other := it.advance(nth); errors.Is(other, ErrBucket) {
				return errors.Join(err, other)
			} else if !IsDamage(other) {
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
	r, horizon := it.reader, it.log.Horizon
	if horizon != nil && r.position().Next >= horizon.Next() {
		return nil, io.EOF
	}
	if it.polls() {
		b, err := r.scan(it.next)
		if !r.mayBeEnd(err) {
			return b, r.blame(err)
		}
		if time.Since(it.judged) < judgeEvery {
			return nil, io.EOF
		}
	}
	b, _, err := r.next(it.ctx, it.next)
	if it.polls() && !IsDamage(err) {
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
		return it.log.misfit(it.reader.copy)
	}
	if it.displaced != nil {
		it.displaced.giveUp = time.Time{}
	}
	it.batch, it.rest, it.end = batch, batch[skip:], b.First+uint64(b.Count)
	it.crc, it.endCRC, it.chained = b.Start.CRC, b.CRC, true
	return nil
}

// moveOn leaves a sealed segment for the one that begins at next.
func (it *Iterator) moveOn(next uint64) (err error) {
	if next == it.log.End {
		return io.EOF
	}
	i := locate(it.list, it.first) + 1
	if i == len(it.list) || it.list[i].First > next {
		if list := it.log.listedNear(next); len(list) > 0 && list[0].First == next {
			it.list, it.hinted, i = list, true, 0
		}
	}
	if i == len(it.list) || it.list[i].First != next {
		if it.list, err = it.log.listNear(it.first, listAhead); err != nil {
			return err
		}
		it.hinted = false
		i = locate(it.list, it.first) + 1
	}
	switch {
	case i == len(it.list) || it.list[i].First > next:
		return it.log.gap(it.list, next)
	case it.list[i].First < next:
		return it.log.overlap(it.list[i].Copies[0], next)
	}
	it.noteDisplacement()
	it.leave()
	it.first = next
	return nil
}

// open opens the segment that the iterator is in, or at first the one that holds
// it.next. If the file has moved since it was listed, it looks again.
func (it *Iterator) open(nth int) error {
	var vanished *Copy
	for {
		s, err := it.find()
		if err != nil {
			return err
		}
		c := s.Copies[min(nth, len(s.Copies)-1)]
		r, err := it.openCopy(c)
		if errors.Is(err, fs.ErrNotExist) && (vanished == nil || *vanished != c) {
			vanished, it.list = &c, nil
			continue
		}
		if err != nil {
			return err
		}
		if it.hinted && !it.agreesWithList(r) {
			r.close()
			it.distrustList()
			continue
		}
		it.reader = r
		r.seek(it.next)
		if it.log.Horizon == nil {
			return r.besideWriter(it.log.SyncReads)
		}
		return nil
	}
}

// agreesWithList reports whether r's segment ends where the next in the list begins.
func (it *Iterator) agreesWithList(r *reader) bool {
	end, sealed, err := r.end()
	following := it.list[locate(it.list, r.copy.First)+1:]
	switch {
	case err != nil:
		return false
	case !sealed:
		return len(following) == 0 || r.archive != nil // which plain gzip made
	case len(following) == 0:
		return it.chained // moveOn finds the next
	}
	return following[0].First == end.Next || it.chained && following[0].First > end.Next
}

func (it *Iterator) openCopy(c Copy) (*reader, error) {
	if it.fetcher == nil && it.log.Link != nil && (it.scan || c.Place() == Remote) {
		it.fetcher = it.log.newFetcher(it.ctx, it.scan)
	}
	if it.fetcher != nil {
		it.fetcher.steer(it.list[locate(it.list, c.First):])
	}
	if c.Place() != Remote {
		return it.log.open(c)
	}
	return checked(it.log.readerOf(c, &objectFile{fetcher: it.fetcher, copy: c}))
}

// useCachedList places the iterator at the first segment of a list from the cache, if it may.
func (it *Iterator) useCachedList() bool {
	seq, doubted := it.next, it.doubted
	if it.placed {
		seq = it.first
	}
	it.hinted, it.doubted = false, false
	if doubted {
		return false
	}
	list := it.log.listedNear(seq)
	if len(list) == 0 || it.placed && list[0].First != seq {
		return false
	}
	it.list, it.hinted, it.first, it.placed = list, true, list[0].First, true
	return true
}

func (it *Iterator) find() (_ Segment, err error) {
	if (it.list == nil || !it.placed) && it.useCachedList() {
		return it.list[0], nil
	}
	if it.placed {
		if it.list == nil {
			if it.list, err = it.log.listNear(it.first, listAhead); err != nil {
				return Segment{}, err
			}
		}
		i := locate(it.list, it.first)
		if i < 0 || it.list[i].First != it.first {
			return Segment{}, it.log.gap(it.list, it.first)
		}
		return it.list[i], nil
	}

	if it.list, err = it.log.listBorn(it.ctx); err != nil {
		return Segment{}, err
	}
	if len(it.list) == 0 {
		return Segment{}, io.EOF
	}
	if it.list, err = it.log.widen(it.list, it.next, listAhead); err != nil {
		return Segment{}, err
	}
	i := locate(it.list, it.next)
	if i < 0 {
		return Segment{}, it.log.gap(it.list, it.log.Origin)
	}
	it.first, it.placed = it.list[i].First, true
	return it.list[i], nil
}
