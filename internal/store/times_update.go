package store

import (
	"context"
	"errors"
)

// hurriedSpans is how many spans of archived records an update reads that is in a hurry.
const hurriedSpans = 256

// IndexTimes brings the time index up to the end of the segments that a safe point covers,
// and reports whether it got there. The caller holds the writer's lock.
//
// It stops without an error where history is damaged or out of reach, since look-ups read
// whatever the index lacks. In a hurry it also stops if it has many archives to catch up on.
func (l *Log) IndexTimes(ctx context.Context, safePoint uint64, hurry bool) (complete bool, _ error) {
	live, err := l.listLive()
	if err != nil || len(live) == 0 {
		return false, err
	}
	until := live[max(locate(live, safePoint+1), 0)].First
	index := l.openTimeIndex()
	defer index.close()
	count, err := l.usableTimes(ctx, index)
	if err != nil {
		return false, err
	}

	last, points := index.before(count), []timePoint(nil)
	// What look-ups have read, in the bucket too, need not be read again.
	cache := l.timeCache()
	for _, p := range cache.between(last.next, until) {
		last, points = p, append(points, p)
	}
	if max(last.next, l.Origin+1) < until {
		var more []timePoint
		more, err = l.findTimes(ctx, last, until, hurry)
		for _, p := range more {
			last, points = p, append(points, p)
			cache.add(p) // in case the disk is too full to take it
		}
	}
	if len(points) > 0 || count < index.count {
		if err := l.writeTimes(index, count, points); err != nil {
			return false, err
		}
		cache.dropThrough(last.next)
	}
	return max(last.next, l.Origin+1) >= until, err
}

// findTimes reads the log for the points after from, up to the seq until.
func (l *Log) findTimes(ctx context.Context, from timePoint, until uint64, hurry bool) (points []timePoint, _ error) {
	s, ok, err := l.scanTimes(ctx, from)
	if ok {
		defer s.Close()
		archived := 0
		s.run(func(int64) bool { return false }, func(p timePoint) bool {
			points = append(points, p)
			if s.reader != nil && s.reader.archive != nil {
				archived++
			}
			return p.next < until && (!hurry || archived < hurriedSpans)
		})
		err = s.Err()
	}
	if unreadable(err) {
		return points, nil
	}
	return points, err
}

// usableTimes counts the entries to keep. It leaves out those from before a rollback, and those
// from a damaged one on if the history is at hand to make them again.
func (l *Log) usableTimes(ctx context.Context, index *timeIndex) (int, error) {
	sound := 0
	if l.timeCache().indexChecked.Swap(true) {
		sound = max(index.count-1, 0)
	}
	for ; sound < index.count; sound++ {
		if _, ok := index.entry(sound); !ok {
			break
		}
	}
	for _, count := range []int{sound, index.count} {
		p := index.before(count)
		if p.next == 0 && count == index.count {
			return 0, nil
		}
		switch crc, err := l.ChecksumBefore(ctx, max(p.next, l.Origin+1)); {
		case unreadable(err):
		case err == nil && (p.next == 0 || crc == p.crc):
			return count, nil
		case err != nil && !errors.Is(err, ErrShort):
			return 0, err
		default:
			shared, err := l.sharedPoints(ctx, index, count)
			if unreadable(err) {
				err = nil
			}
			return shared, err
		}
	}
	return index.count, nil
}

// writeTimes puts points after the first count entries of an index.
func (l *Log) writeTimes(index *timeIndex, count int, points []timePoint) error {
	var entries []byte
	for _, p := range points {
		entries = index.appendEntry(entries, p)
	}
	open, offset := l.FS.OpenWrite, timesOffset(count)
	if count == 0 {
		open, offset, entries = l.FS.Create, 0, append(l.timesHeader(), entries...)
	}
	f, err := open(l.timesPath())
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := f.WriteAt(entries, offset); err != nil {
		return err
	}
	return f.Truncate(offset + int64(len(entries)))
}
