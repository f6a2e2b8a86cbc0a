package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"path/filepath"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

// A Mirror brings a copy of a log up to date, beside the original's writer. The
// caller holds the copy's lock. Remote segments become archives there, so the copy
// stands by itself.
//
// Stage does the slow work where no reader of the copy looks, and Commit only
// renames. So the copy stays whole, but for that moment.
type Mirror struct {
	From, To *Log
	// Quick takes a finished segment that is there already on the word of its two
	// ends, without reading it through.
	Quick bool
	// Eager commits each segment as it is staged, so that an interrupted run keeps
	// what it did. It is for a copy that is not whole anyway.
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
	// staged, if set, is given its name. Then drop are removed and bad set aside.
	staged    *Copy
	drop, bad []Copy
}

// Stage copies what the copy lacks of the records before until, which must be the
// end of a batch.
func (m *Mirror) Stage(ctx context.Context, until uint64) error {
	m.moves = nil
	for _, dir := range []string{m.To.Dir, m.To.archiveDir()} {
		if err := vfs.RemoveTemps(m.To.FS, dir, m.To.Name+"-"); err != nil {
			return err
		}
	}
	list, err := m.From.listBorn(ctx)
	if err != nil {
		return err
	}
	if list, err = m.From.widen(list, 0, math.MaxInt32); err != nil {
		return err
	}
	list = list[:locate(list, until)+1]
	have, err := m.To.List()
	if err != nil {
		return err
	}

	end := segment.Position{Next: m.From.Origin}
	for i, s := range list {
		var old []Copy
		for ; len(have) > 0 && have[0].First <= s.First; have = have[1:] {
			if old = have[0].Copies; have[0].First < s.First {
				m.moves, old = append(m.moves, move{bad: old}), nil
			}
		}
		want, err := m.describe(ctx, &s, until, i+1 == len(list))
		if err != nil {
			return err
		}
		if damage := m.From.checkFit(list, end, want); damage != nil {
			return damage
		}
		if err := m.stage(ctx, s, want, old); err != nil {
			return err
		}
		if end = want.end; m.Eager {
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
func (m *Mirror) describe(ctx context.Context, s *Segment, until uint64, last bool) (*extent, error) {
	if c := s.Copies[0]; c.Place() == Remote && !last {
		want := m.From.extentOf(c)
		want.copy = c.file()
		return want, nil
	}
	r, err := m.From.openNearest(ctx, s)
	if err != nil {
		return nil, err
	}
	defer r.close()
	want := &extent{copy: r.copy.file(), header: r.header, sealed: !last}
	if !last {
		want.end, err = r.finishedEnd(ctx)
		return want, err
	}
	want.copy.Codec, want.end.Next = nil, until
	want.end.CRC, err = m.From.ChecksumBefore(ctx, until)
	return want, err
}

func (m *Mirror) stage(ctx context.Context, s Segment, want *extent, old []Copy) error {
	var mv move
	held := false
	for _, c := range old {
		same, err := m.holds(ctx, c, want)
		switch {
		case IsDamage(err):
			mv.bad = append(mv.bad, c)
		case err != nil:
			return err
		case same && !held && c.Place() == want.copy.Place():
			held = true
		default:
			mv.drop = append(mv.drop, c)
		}
	}
	if !held {
		r, err := m.From.openNearest(ctx, &s)
		if err != nil {
			return err
		}
		defer r.close()
		if want.sealed {
			want.copy = r.copy.file()
		}
		if err := m.copy(ctx, r, want); err != nil {
			return fmt.Errorf("copy %s to %s: %w", m.From.File(r.copy), m.To.Dir, err)
		}
		mv.staged = &want.copy
	}
	if mv.staged != nil || len(old) > 1 {
		m.moves = append(m.moves, mv)
	}
	return nil
}

// holds reports whether c, of the copy, is what is wanted.
func (m *Mirror) holds(ctx context.Context, c Copy, want *extent) (bool, error) {
	r, err := m.To.open(c)
	if err != nil {
		return false, err
	}
	defer r.close()
	end, sealed, err := r.end()
	if err == nil && (!sealed || !m.Quick) {
		end, sealed, err = r.readCopy(ctx)
	}
	return r.header == want.header && sealed == want.sealed && end.Next == want.end.Next && end.CRC == want.end.CRC, err
}

// readCopy reads through a file that a Mirror wrote, which ends with its last batch.
func (r *reader) readCopy(ctx context.Context) (end segment.Position, sealed bool, err error) {
	size, err := r.file.Size()
	for err == nil && !sealed && (r.live == nil || r.position().Offset < size) {
		var b *segment.Batch
		if b, err = r.nextFinished(ctx); err == nil {
			sealed = b.Kind == segment.Seal
		}
	}
	return r.position(), sealed, err
}

// copy stages what r reads, and reads the result back.
func (m *Mirror) copy(ctx context.Context, r *reader, want *extent) error {
	path := m.To.path(want.copy)
	if want.copy.Place() == Archived {
		if err := vfs.MakeDir(m.To.FS, filepath.Dir(path)); err != nil {
			return err
		}
	}
	return vfs.Publish(m.To.FS, vfs.Draft{
		// It stays a draft until Commit.
		Path: path + vfs.TempSuffix, Temp: path + vfs.TempSuffix,
		Write: func(f vfs.File) error {
			if want.copy.Place() == Live {
				return r.copyBatches(ctx, &vfs.Stream{File: f}, want)
			}
			size, err := r.file.Size()
			if err != nil {
				return err
			}
			return copyRange(&vfs.Stream{File: f}, r.file, 0, size)
		},
		Check: func(f vfs.File) error {
			back := &reader{log: m.To, copy: want.copy, file: borrowed{f}}
			defer back.close()
			if err := back.readHeader(); err != nil {
				return Blame(m.To.File(want.copy), want.header.First, err)
			}
			end, sealed, err := back.readCopy(ctx)
			if err == nil && (back.header != want.header || sealed != want.sealed || end.Next != want.end.Next || end.CRC != want.end.CRC) {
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
func (r *reader) copyBatches(ctx context.Context, to io.Writer, want *extent) error {
	if _, err := to.Write(r.header.Append(nil)); err != nil {
		return err
	}
	for want.sealed || r.position().Next < want.end.Next {
		if err := ctx.Err(); err != nil {
			return err
		}
		b, _, err := r.next(ctx, 0)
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
	end := r.position()
	return writeEnd(to, r.header, &end, want.sealed)
}

// writeEnd ends a segment that is written whole: with a seal, or else a last mark.
func writeEnd(to io.Writer, h segment.Header, at *segment.Position, sealed bool) error {
	kind := segment.Mark
	if sealed {
		kind = segment.Seal
	}
	_, err := to.Write(h.Framer().Append(nil, at, kind, at.Next, 0, nil))
	return err
}

// Commit puts the staged segments in place, oldest first. If it is interrupted the
// copy holds a sound first part of the history, and shows that more is missing.
func (m *Mirror) Commit() error {
	fsys := m.To.FS
	for ; len(m.moves) > 0; m.moves = m.moves[1:] {
		mv := m.moves[0]
		for _, c := range mv.bad {
			if _, err := vfs.SetAside(fsys, m.To.path(c)); err != nil {
				return err
			}
			m.SetAside = append(m.SetAside, m.To.File(c))
		}
		if mv.staged != nil {
			path := m.To.path(*mv.staged)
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
			if err := fsys.Remove(m.To.path(c)); err != nil {
				return err
			}
			if err := fsys.SyncDir(filepath.Dir(m.To.path(c))); err != nil {
				return err
			}
		}
	}
	return nil
}

// Download reports whether a segment is only in the bucket, and with apply makes it an
// archive again. The caller then holds the writer's lock.
func (l *Log) Download(ctx context.Context, first uint64, apply bool) (remote bool, _ error) {
	s, err := l.lookUp(first)
	if remote = len(s.Copies) > 0 && s.Copies[0].Place() == Remote; !remote || !apply {
		return remote, err
	}
	m := Mirror{From: l, To: l}
	want, err := m.describe(ctx, &s, 0, false)
	if err == nil {
		err = m.stage(ctx, s, want, nil)
	}
	if err != nil {
		return true, err
	}
	return true, m.Commit()
}
