package history

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"github.com/daybook/daybook/internal/segment"
)

// settleTime is how long a follower whose file was replaced waits for the folder's files to fit
// together again. A backup or a repair renames several files, one after another.
const settleTime = 2 * time.Second

// A displacement is what a follower knows once a file that it was reading has been removed,
// replaced or written over. It lasts until the follower has reached the log's end again.
type displacement struct {
	// seq is the record that was due then.
	seq uint64
	// giveUp is set while the folder's files do not fit together. It is when the follower stops
	// waiting for that to pass.
	giveUp time.Time
}

// polls reports whether the iterator follows a log that other processes change.
func (it *Iterator) polls() bool { return it.follow && !it.log.Limit.WriterIsHere() }

// noteDisplacement reports whether a follower's open file is no longer part of the log.
func (it *Iterator) noteDisplacement() bool {
	r := it.reader
	if !it.polls() || r == nil || r.live == nil || r.live.CheckPath() == nil && r.bookmark().isIn(r) {
		return false
	}
	if it.displaced == nil {
		it.displaced = new(displacement)
	}
	it.displaced.seq = it.next
	return true
}

// reconsider is given the error that has stopped a polling follower, which may be io.EOF. It
// returns io.EOF if the follower should wait and look again, and otherwise the error to end with.
func (it *Iterator) reconsider(err error) error {
	if !errors.Is(err, io.EOF) {
		if (segment.IsDamage(err) || errors.Is(err, fs.ErrNotExist)) && it.settling() {
			it.startOver()
			return io.EOF
		}
		return it.log.Explain(err)
	}
	if it.noteDisplacement() {
		it.startOver()
		return io.EOF
	}

	next, crc := it.log.Origin, uint32(0)
	var changed error
	if it.reader != nil {
		next, crc = it.reader.Position().Next, it.reader.Position().CRC
	} else {
		changed = it.log.cache.identify()
	}
	switch {
	case changed != nil:
	case !it.chained:
		// A follower that begins at the end goes on from records that its caller has read.
		it.endCRC, it.chained = crc, it.reader != nil && next == it.next
	case next < it.next:
		changed = fmt.Errorf("%w: the %s log in %s has been rolled back to seq %d, and it had been read up to seq %d",
			ErrChanged, it.log.Name, it.log.Source, max(next, 1)-1, it.next-1)
	case next == it.next && crc != it.endCRC:
		return it.diverged()
	}
	if changed == nil {
		it.displaced = nil
	} else if !it.settling() {
		return changed
	}
	return io.EOF
}

// settling reports whether a displacement is so recent that an error may only be due to files that
// are still being renamed.
func (it *Iterator) settling() bool {
	d := it.displaced
	if d != nil && d.giveUp.IsZero() {
		d.giveUp = time.Now().Add(settleTime)
	}
	return d != nil && time.Now().Before(d.giveUp)
}

// startOver makes the iterator look for its next record by the seq, in whichever files there
// are now. The running checksum shows whether they continue what it has given.
func (it *Iterator) startOver() {
	it.Close()
	it.list, it.placed, it.judged = nil, false, time.Time{}
}

func (it *Iterator) diverged() error {
	return fmt.Errorf("%w: the %s log in %s now has other records up to seq %d than those that were read from it",
		ErrChanged, it.log.Name, it.log.Source, it.next-1)
}
