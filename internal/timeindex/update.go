package timeindex

import (
	"context"
	"errors"

	"github.com/daybook/daybook/internal/history"
)

// hurriedSpans bounds how many spans of archived records an update reads when it is in a hurry.
const hurriedSpans = 256

// Update brings the time index up to the end of the segments that a safe point covers,
// and reports whether it got there. The caller holds the writer's lock.
//
// It stops without an error where history is damaged or out of reach, since look-ups read
// whatever the index lacks. In a hurry it also stops if it has many archives to catch up on.
func (x *Index) Update(ctx context.Context, l *history.Log, safePoint uint64, hurry bool) (complete bool, _ error) {
	live, err := l.Segments.ListLive()
	if err != nil || len(live) == 0 {
		return false, err
	}
	until := live[max(history.Locate(live, safePoint+1), 0)].First
	index := x.open()
	defer index.close()
	count, err := x.usableEntries(ctx, l, index)
	if err != nil {
		return false, err
	}

	last, points := index.before(count), []point(nil)
	// What look-ups have read, in the bucket too, need not be read again.
	cache := &x.cache
	for _, p := range cache.between(last.next, until) {
		last, points = p, append(points, p)
	}
	start, _ := l.Source.Start() // the listing has read it too
	if max(last.next, start.Input+1) < until {
		var more []point
		more, err = findPoints(ctx, l, last, until, hurry)
		for _, p := range more {
			last, points = p, append(points, p)
			cache.add(p) // in case the disk is too full to take it
		}
	}
	if len(points) > 0 || count < index.count {
		if err := x.write(index, count, points); err != nil {
			return false, err
		}
		cache.dropThrough(last.next)
	}
	return max(last.next, start.Input+1) >= until, err
}

// findPoints reads the log for the points after from, up to the seq until.
func findPoints(ctx context.Context, l *history.Log, from point, until uint64, hurry bool) (points []point, _ error) {
	s, ok, err := startScan(ctx, l, from)
	if ok {
		defer s.Close()
		archived := 0
		s.run(func(int64) bool { return false }, func(p point) bool {
			points = append(points, p)
			if s.Progress().Compressed {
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

// usableEntries counts the leading entries to keep. It leaves out those from before a rollback. It
// also leaves out those from a damaged one on, if the records to regenerate them can be read.
func (x *Index) usableEntries(ctx context.Context, l *history.Log, index *indexFile) (int, error) {
	sound := 0
	if x.checked.Swap(true) {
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
		case err != nil && !errors.Is(err, history.ErrShort):
			return 0, err
		default:
			shared, err := sharedPoints(ctx, l, index, count)
			if unreadable(err) {
				err = nil
			}
			return shared, err
		}
	}
	return index.count, nil
}

// write puts points after the first count entries of an index.
func (x *Index) write(index *indexFile, count int, points []point) error {
	var entries []byte
	for _, p := range points {
		entries = index.appendEntry(entries, p)
	}
	open, offset := x.files.FS.OpenWrite, entryOffset(count)
	if count == 0 {
		open, offset, entries = x.files.FS.Create, 0, append(x.header(), entries...)
	}
	f, err := open(x.path())
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := f.WriteAt(entries, offset); err != nil {
		return err
	}
	return f.Truncate(offset + int64(len(entries)))
}
