package copies

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"slices"

	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/wal"
)

// A Mirror brings a copy of a log up to date, while the original's writer may be running. The
// caller holds the copy's lock. Remote segments become archives in the copy, so it needs no bucket.
//
// Stage does the slow work in temporary files, which no reader of the copy looks at, and Commit
// only renames them. So the copy is incomplete only during Commit.
type Mirror struct {
	From *history.Log
	To   history.Local
	// Floor is where the segments to copy begin. Any that the copy has before it stay as they are.
	Floor segment.Position
	// Quick checks only the two ends of a finished segment that the copy has already, and does not
	// read it through.
	Quick bool
	// Eager commits each segment as soon as it is staged, so that an interrupted run keeps its
	// work. It is for a copy that is incomplete anyway.
	Eager bool

	// Files and Bytes count what was copied.
	Files int
	Bytes int64
	// SetAside names the copy's files that were damaged or out of place.
	SetAside []string

	moves []move
}

// A move is the change to one segment of the copy.
type move struct {
	// staged, if set, is renamed into place. The copies in bad are set aside before that, and those
	// in drop are removed after it.
	staged    *history.Copy
	drop, bad []history.Copy
}

// Stage copies what the copy lacks of the records before until, which must be the
// end of a batch.
func (m *Mirror) Stage(ctx context.Context, until uint64) error {
	m.moves = nil
	for _, dir := range []string{m.To.Folder.Dir, m.To.Folder.ArchivePath()} {
		if err := vfs.RemoveTemps(m.To.Folder.FS, dir, m.To.Name+"-"); err != nil {
			return err
		}
	}
	list, err := m.From.Segments.ListBorn(ctx)
	if err != nil {
		return err
	}
	if list, err = m.From.Segments.Widen(list, 0, math.MaxInt32); err != nil {
		return err
	}
	list = list[:history.Locate(list, until)+1]
	have, err := m.To.Source.List()
	if err != nil {
		return err
	}

	before := func(s history.Segment) bool { return s.First < m.Floor.Next }
	list, have = slices.DeleteFunc(list, before), slices.DeleteFunc(have, before)
	end := m.Floor
	for i, s := range list {
		var old []history.Copy
		for ; len(have) > 0 && have[0].First <= s.First; have = have[1:] {
			old = have[0].Copies
			if have[0].First < s.First {
				m.moves, old = append(m.moves, move{bad: old}), nil
			}
		}
		want, err := m.describe(ctx, &s, until, i+1 == len(list))
		if err != nil {
			return err
		}
		if damage := m.From.Segments.CheckFit(list, end, want); damage != nil {
			return damage
		}
		if err := m.stageSegment(ctx, s, want, old); err != nil {
			return err
		}
		end = want.End
		if m.Eager {
			if err := m.Commit(); err != nil {
				return err
			}
		}
	}
	for _, s := range have {
		m.moves = append(m.moves, move{bad: s.Copies})
	}
	return nil
}

// describe says what the copy of a segment must hold. The last ends at until, and has
// no seal even if the original has one by now.
func (m *Mirror) describe(ctx context.Context, s *history.Segment, until uint64, last bool) (*history.Extent, error) {
	if c := s.Copies[0]; c.Place() == history.Remote && !last {
		want := history.CatalogExtent(m.From, c)
		want.Copy = c.AsFile()
		return want, nil
	}
	r, err := history.OpenNearest(ctx, m.From, s)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	want := &history.Extent{Copy: r.Copy.AsFile(), Extent: wal.Extent{Header: r.Header, Sealed: !last}}
	if !last {
		want.End, err = r.FinishedEnd(ctx)
		return want, err
	}
	want.Copy.Codec, want.End.Next = nil, until
	want.End.CRC, err = m.From.ChecksumBefore(ctx, until)
	return want, err
}

func (m *Mirror) stageSegment(ctx context.Context, s history.Segment, want *history.Extent, old []history.Copy) error {
	var mv move
	held := false
	for _, c := range old {
		same, err := m.holds(ctx, c, want)
		switch {
		case segment.IsDamage(err):
			mv.bad = append(mv.bad, c)
		case err != nil:
			return err
		case same && !held && c.Place() == want.Copy.Place():
			held = true
		default:
			mv.drop = append(mv.drop, c)
		}
	}
	if !held {
		r, err := history.OpenNearest(ctx, m.From, &s)
		if err != nil {
			return err
		}
		defer r.Close()
		if want.Sealed {
			want.Copy = r.Copy.AsFile()
		}
		if err := m.copy(ctx, r, want); err != nil {
			return fmt.Errorf("copy %s to %s: %w", m.From.File(r.Copy), m.To.Folder.Dir, err)
		}
		mv.staged = &want.Copy
	}
	if mv.staged != nil || len(old) > 1 {
		m.moves = append(m.moves, mv)
	}
	return nil
}

// holds reports whether c, of the copy, is what is wanted.
func (m *Mirror) holds(ctx context.Context, c history.Copy, want *history.Extent) (bool, error) {
	r, err := history.OpenFile(m.To.Log, c)
	if err != nil {
		return false, err
	}
	defer r.Close()
	end, sealed, err := r.End()
	if err == nil && (!sealed || !m.Quick) {
		end, sealed, err = readCopy(ctx, r)
	}
	return sameHeader(r.Header, want.Header) && sealed == want.Sealed && end.Next == want.End.Next && end.CRC == want.End.CRC, err
}

// sameHeader allows for a header that is known only from a catalog, which does not list branches.
func sameHeader(have, want segment.Header) bool { return have == want || have.Unbranched() == want }

// readCopy reads through a file that a Mirror wrote, which ends with its last batch.
func readCopy(ctx context.Context, r *history.Reader) (end segment.Position, sealed bool, err error) {
	size, err := r.File.Size()
	for err == nil && !sealed && (r.Archive != nil || r.Position().Offset < size) {
		var b *segment.Batch
		if b, err = r.NextFinished(ctx); err == nil {
			sealed = b.Kind == segment.Seal
		}
	}
	return r.Position(), sealed, err
}

// copy stages what r reads, and reads the result back.
func (m *Mirror) copy(ctx context.Context, r *history.Reader, want *history.Extent) error {
	path := m.To.Folder.Path(want.Copy)
	if want.Copy.Place() == history.Archived {
		if err := vfs.MakeDir(m.To.Folder.FS, filepath.Dir(path)); err != nil {
			return err
		}
	}
	return vfs.Publish(m.To.Folder.FS, vfs.Draft{
		// It stays a draft until Commit.
		Path: path + vfs.TempSuffix, Temp: path + vfs.TempSuffix,
		Write: func(f vfs.File) error {
			if want.Copy.Place() == history.Live {
				return copyBatches(ctx, r, &vfs.Stream{File: f}, want)
			}
			size, err := r.File.Size()
			if err != nil {
				return err
			}
			return wal.CopyRange(&vfs.Stream{File: f}, r.File, 0, size)
		},
		Check: func(f vfs.File) error {
			back, err := history.NewReader(m.To.Log, want.Copy, borrowed{f})
			if err != nil {
				return err
			}
			defer back.Close()
			end, sealed, err := readCopy(ctx, back)
			if err == nil && (!sameHeader(back.Header, want.Header) || sealed != want.Sealed || end.Next != want.End.Next || end.CRC != want.End.CRC) {
				return errReadBack
			}
			size, errSize := f.Size()
			m.Files, m.Bytes = m.Files+1, m.Bytes+size
			return errors.Join(err, errSize)
		},
	})
}

// A borrowed file is closed by its owner.
type borrowed struct{ vfs.File }

func (borrowed) Close() error { return nil }

// copyBatches writes a segment as it stands in the original, as far as is wanted.
func copyBatches(ctx context.Context, r *history.Reader, to io.Writer, want *history.Extent) error {
	if _, err := to.Write(r.Header.Append(nil)); err != nil {
		return err
	}
	for want.Sealed || r.Position().Next < want.End.Next {
		if err := ctx.Err(); err != nil {
			return err
		}
		b, _, err := r.Next(ctx, 0)
		if errors.Is(err, io.EOF) {
			break // its writer is about to seal it
		}
		if err != nil {
			return err
		}
		if _, err := to.Write(b.Bytes); err != nil || b.Kind == segment.Seal {
			return err
		}
	}
	end := r.Position()
	return writeEnd(to, r.Header, &end, want.Sealed)
}

// Commit puts the staged segments in place, oldest first. If it is interrupted the
// copy holds a sound first part of the history, and shows that more is missing.
func (m *Mirror) Commit() error {
	fsys := m.To.Folder.FS
	for ; len(m.moves) > 0; m.moves = m.moves[1:] {
		mv := m.moves[0]
		for _, c := range mv.bad {
			if _, err := vfs.SetAside(fsys, m.To.Folder.Path(c)); err != nil {
				return err
			}
			m.SetAside = append(m.SetAside, m.To.File(c))
		}
		if mv.staged != nil {
			path := m.To.Folder.Path(*mv.staged)
			if err := fsys.Rename(path+vfs.TempSuffix, path); err != nil {
				return err
			}
			if err := fsys.SyncDir(filepath.Dir(path)); err != nil {
				return err
			}
		}
		for _, c := range mv.drop {
			if mv.staged != nil && c == *mv.staged {
				continue // the rename has replaced it
			}
			if err := fsys.Remove(m.To.Folder.Path(c)); err != nil {
				return err
			}
			if err := fsys.SyncDir(filepath.Dir(m.To.Folder.Path(c))); err != nil {
				return err
			}
		}
	}
	return nil
}

// OnlyInBucket reports whether the segment that begins at first has an object and no file.
func OnlyInBucket(l *history.Log, first uint64) (bool, error) {
	s, err := l.Segments.LookUp(first)
	return len(s.Copies) > 0 && s.Copies[0].Place() == history.Remote, err
}

// Download makes an archive of the segment that begins at first, if it is only in the bucket.
func Download(ctx context.Context, l history.Local, first uint64) error {
	s, err := l.Segments.LookUp(first)
	if len(s.Copies) == 0 || s.Copies[0].Place() != history.Remote {
		return err
	}
	m := Mirror{From: l.Log, To: l}
	want, err := m.describe(ctx, &s, 0, false)
	if err != nil {
		return err
	}
	if err := m.stageSegment(ctx, s, want, nil); err != nil {
		return err
	}
	return m.Commit()
}
