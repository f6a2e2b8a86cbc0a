package history

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/wal"
)

const (
	// Each survey looks again at so many of the finished files that it remembers, in turn.
	recheckFiles = 64
	// What it remembers of the catalog and the last segment is good for this long.
	recheckAfter = time.Minute
)

// An Info describes a segment by its nearest copy.
type Info struct {
	Copy
	// Count is 1, unless the Info sums up a run of remote segments from Copy on.
	Count int
	// Next is the seq after its last record.
	Next uint64
	// Bytes is the size of the segment, and Stored the size of the file. A last
	// segment's file also holds the room that is reserved for it.
	Bytes, Stored int64
	// Uploaded says that the catalog lists it.
	Uploaded bool
	// Damage is what the segment's two ends show to be wrong with it, or to be missing before it.
	// The other fields may then be guesses.
	Damage *segment.DamageError
}

// Survey is [Surveyor.Survey] of each segment, with nothing remembered.
func (l *Log) Survey(ctx context.Context, report func(Info)) error {
	return new(Surveyor).Survey(ctx, l, false, report)
}

// A Surveyor describes the segments of one log, and is meant to be asked repeatedly. It remembers
// what only damage can change, so it notices damage late. The zero value is ready, and safe for
// concurrent use.
type Surveyor struct {
	mu sync.Mutex
	// finished has the sound, finished files of the last survey, oldest first. turn is the
	// index from which they are looked at again.
	finished []finishedFile
	turn     int

	since time.Time
	runs  map[runID]remoteRun
	last  bookmark
}

type finishedFile struct {
	copy   Copy
	end    segment.Position
	stored int64
}

// A runID is a place in a catalog, and a remoteRun the entries from there up to stop.
type (
	runID struct {
		edition uint64
		start   int
	}
	remoteRun struct {
		Info
		stop int
	}
)

// Survey describes each segment, oldest first, and if brief, each run of remote ones
// as a whole. It reads the last segment through, and only the two ends of the other
// files. It sends no request to the bucket. Its own error is never damage.
func (v *Surveyor) Survey(ctx context.Context, l *Log, brief bool, report func(Info)) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if time.Since(v.since) >= recheckAfter {
		v.since, v.runs, v.last = time.Now(), map[runID]remoteRun{}, bookmark{}
	}
	floor, _ := l.Segments.Floor() // the listing meets any error again
	local, err := l.Segments.ListBorn(ctx)
	if damage, ok := errors.AsType[*segment.DamageError](err); ok {
		report(Info{Copy: Copy{First: floor.Next}, Count: 1, Next: floor.Next, Damage: damage})
		return nil
	}
	if err != nil {
		return err
	}
	ls, err := l.Segments.listWith(local, 0)
	if err != nil {
		return err
	}
	defer ls.catalog.Close()

	if n := len(v.finished); n > 0 && !stillEnds(l, local, v.finished[n-1]) {
		v.finished = nil
	}
	known := v.due()
	v.finished = make([]finishedFile, 0, len(local))
	for next := floor.Next; ctx.Err() == nil; {
		var info Info
		sealed := true
		if ls.remoteOnly() {
			info = v.describeRun(ls, brief)
		} else if s, ok := ls.next(); !ok {
			return ls.catalog.Err()
		} else if info, sealed, err = v.describe(ctx, l, s, &known); err != nil && l.Segments.isPruned(s.First) {
			continue
		} else if err != nil {
			info.Damage, _ = errors.AsType[*segment.DamageError](err)
			if info.Damage == nil {
				return err
			}
			info.Next = max(info.Damage.Seq, s.First)
			if ls.remoteOnly() {
				info.Next = ls.coming.First
			} else if len(ls.local) > 0 {
				info.Next = ls.local[0].First
			}
		}
		var err error
		switch {
		case info.First < next:
			info.Damage = l.Segments.overlap(info.Copy, next)
		case info.First > next:
			info.Damage, err = l.Segments.confirmGap(ctx, next)
		case sealed && len(ls.local) == 0 && !ls.remoteOnly():
			info.Damage, err = l.Segments.confirmGap(ctx, info.Next)
		}
		if err != nil && !segment.IsDamage(err) {
			return err
		}
		report(info)
		next = info.Next
	}
	return ctx.Err()
}

// Each is Survey of every segment as a sequence. It works on a copy of what v remembers, so
// a slow caller holds up no other survey.
func (v *Surveyor) Each(ctx context.Context, l *Log) iter.Seq2[Info, error] {
	return func(yield func(Info, error) bool) {
		v.mu.Lock()
		own := &Surveyor{finished: slices.Clone(v.finished), turn: v.turn, since: v.since, last: v.last}
		v.mu.Unlock()

		ctx, stop := context.WithCancel(ctx)
		defer stop()
		wanted := true
		err := own.Survey(ctx, l, false, func(info Info) {
			wanted = yield(info, nil)
			if !wanted {
				stop()
			}
		})
		switch {
		case !wanted:
		case err != nil:
			yield(Info{}, err)
		default:
			v.mu.Lock()
			defer v.mu.Unlock()
			v.finished, v.turn = own.finished, own.turn
		}
	}
}

// stillEnds reports whether the segment of a remembered file still ends as it did. Its running
// checksum stands for all before it, so otherwise the folder may have been rolled back.
func stillEnds(l *Log, local []Segment, f finishedFile) bool {
	i := Locate(local, f.copy.First)
	if i < 0 {
		return false
	}
	r, err := OpenFile(l, local[i].Copies[0])
	if err != nil {
		return false
	}
	defer r.Close()
	end, sealed, err := r.End()
	return err == nil && sealed && end == f.end
}

// due returns the remembered files, but for those whose turn it is to be looked at.
func (v *Surveyor) due() []finishedFile {
	if v.turn >= len(v.finished) || len(v.finished) <= recheckFiles {
		v.turn = 0
	}
	from := v.turn
	v.turn += recheckFiles
	return slices.Delete(v.finished, from, min(v.turn, len(v.finished)))
}

func infoOf(e remote.Entry) Info {
	return Info{Copy: ObjectCopy(e), Count: 1, Next: e.End.Next, Bytes: e.End.Offset, Stored: e.Stored, Uploaded: true}
}

// describeRun takes the coming segment, and if brief, those that follow it without a gap
// and have no local copy either.
func (v *Surveyor) describeRun(ls *listing, brief bool) Info {
	id := runID{ls.catalog.Edition(), ls.index}
	run, known := v.runs[id]
	if !brief || !known || run.stop > ls.catalog.Count() || len(ls.local) > 0 && ls.local[0].First < run.Next {
		run = remoteRun{Info: infoOf(ls.coming), stop: ls.index + 1}
	}
	for ls.skipTo(run.stop); brief && ls.remoteOnly() && ls.coming.First == run.Next; ls.skipTo(run.stop) {
		e := ls.coming
		run.Count, run.Next, run.Bytes, run.Stored = run.Count+1, e.End.Next, run.Bytes+e.End.Offset, run.Stored+e.Stored
		run.stop = ls.index + 1
	}
	if brief {
		v.runs[id] = run
	}
	return run.Info
}

// describe takes a segment that had a local copy when it was listed. It drops from known
// the files before it.
func (v *Surveyor) describe(ctx context.Context, l *Log, s Segment, known *[]finishedFile) (info Info, sealed bool, err error) {
	info = Info{Copy: s.Copies[0], Count: 1, Uploaded: len(s.Files()) < len(s.Copies)}
	for ; len(*known) > 0 && (*known)[0].copy.First <= s.First; *known = (*known)[1:] {
		if f := (*known)[0]; f.copy == info.Copy {
			v.finished = append(v.finished, f)
			info.Next, info.Bytes, info.Stored = f.end.Next, f.end.Offset, f.stored
			return info, true, nil
		}
	}
	if info.Place() == Remote {
		return infoOf(info.Entry()), true, nil
	}
	r, err := OpenFile(l, info.Copy)
	if errors.Is(err, fs.ErrNotExist) {
		moved, lookErr := l.Segments.LookUp(s.First)
		if len(moved.Copies) > 0 && moved.Copies[0] != info.Copy {
			return v.describe(ctx, l, moved, known)
		}
		err = errors.Join(err, lookErr)
	}
	if err != nil {
		return info, false, err
	}
	defer r.Close()
	end, sealed, err := r.End()
	remember := sealed
	if err == nil && !sealed {
		end, sealed, err = v.readOn(ctx, r)
	}
	var errSize error
	info.Stored, errSize = r.File.Size()
	info.Next, info.Bytes = end.Next, end.Offset
	if remember && err == nil && errSize == nil {
		v.finished = append(v.finished, finishedFile{info.Copy, end, info.Stored})
	}
	return info, sealed, errors.Join(err, errSize)
}

// readOn finds the end of a copy that does not say where its end is. When it resumes from a
// bookmark it accepts zeros as the end, which saves reading the rest of the file and looking for a
// proof.
func (v *Surveyor) readOn(ctx context.Context, r *Reader) (end segment.Position, sealed bool, err error) {
	size, err := r.File.Size()
	if err != nil {
		return end, false, err
	}
	// A small file costs too little to be worth resuming, unless there are many files: judging
	// its end lists them all again.
	resumed := r.live != nil && (size > wal.SmallFile || len(v.finished) > recheckFiles) && v.last.resume(r)
	for ctx.Err() == nil {
		b, err := r.Scan(0)
		if resumed && r.mayBeEnd(err) {
			if blank, errHead := r.live.BlankAt(r.Position().Offset); errHead != nil {
				err = errHead
			} else if blank {
				err = io.EOF
			}
		}
		if r.mayBeEnd(err) {
			b, _, err = r.Next(ctx, 0)
		}
		switch {
		case errors.Is(err, io.EOF):
			// The bookmark is kept only at a confirmed end. Otherwise the next survey could take
			// for the end what this one calls damage.
			if r.live != nil {
				v.last = r.bookmark()
			}
			return r.Position(), false, nil
		case err != nil:
			return r.Position(), false, r.blame(err)
		case b.Kind == segment.Seal:
			return r.Position(), true, nil
		}
	}
	return end, false, ctx.Err()
}
