package history

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
)

// OpenFile opens a local copy and checks that it is the segment that its name says.
func OpenFile(l *Log, c Copy) (*Reader, error) { return checked(OpenUnchecked(l, c)) }

// OpenCopy is [OpenFile] for a copy in any place. An object is fetched ahead, to be read through.
func OpenCopy(ctx context.Context, l *Log, c Copy) (*Reader, error) {
	if c.Place() != Remote {
		return OpenFile(l, c)
	}
	file, err := openBytes(ctx, l, c)
	if err != nil {
		return nil, err
	}
	return checked(NewReader(l, c, file))
}

func openBytes(ctx context.Context, l *Log, c Copy) (StoredFile, error) {
	if c.Place() == Remote {
		return remote.Open(ctx, l.Source, c.Entry().Object, true), nil
	}
	return l.Source.Open(c)
}

func checked(r *Reader, err error) (*Reader, error) {
	if err != nil {
		return nil, err
	}
	if err := r.CheckHeader(); err != nil {
		defer r.Close()
		return nil, r.report(atOpening, r.Copy.First, err)
	}
	return r, nil
}

// OpenNearest opens a segment's nearest copy. If that has moved since it was listed,
// it brings s up to date and tries again.
func OpenNearest(ctx context.Context, l *Log, s *Segment) (*Reader, error) {
	for {
		r, err := OpenCopy(ctx, l, s.Copies[0])
		if !errors.Is(err, fs.ErrNotExist) {
			return r, err
		}
		moved, lookErr := l.Segments.LookUp(s.First)
		if lookErr != nil || len(moved.Copies) == 0 || slices.Equal(moved.Copies, s.Copies) {
			return nil, errors.Join(err, lookErr)
		}
		*s = moved
	}
}

// OpenUnchecked opens a local copy, whichever segment it holds.
func OpenUnchecked(l *Log, c Copy) (*Reader, error) {
	file, err := l.Source.Open(c)
	if err != nil {
		return nil, err
	}
	return NewReader(l, c, file)
}

// NewReader reads file as the copy c, whichever segment it holds. It takes charge of file.
func NewReader(l *Log, c Copy, file StoredFile) (*Reader, error) {
	r := &Reader{log: l, Copy: c, File: file}
	if err := r.readHeader(); err != nil {
		defer r.Close()
		return nil, r.report(atOpening, c.First, err)
	}
	return r, nil
}

// OpenDamaged opens a copy for a caller that knows the segment's header already, and so does not
// mind if a live file's own is damaged. Only the reader's Bytes and Archive may be used.
func OpenDamaged(ctx context.Context, l *Log, c Copy) (*Reader, error) {
	file, err := openBytes(ctx, l, c)
	if err != nil {
		return nil, err
	}
	r := &Reader{log: l, Copy: c, File: file}
	if err := r.readHeader(); err != nil && r.live == nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// DescribeObject reads an object's header and index, to give its entry for a catalog.
func DescribeObject(ctx context.Context, l *Log, o remote.Object) (remote.Entry, error) {
	r, err := checked(NewReader(l, ObjectCopy(remote.Entry{Object: o}), remote.Open(ctx, l.Source, o, false)))
	if err != nil {
		return remote.Entry{}, err
	}
	defer r.Close()
	end, indexed := r.Archive.End()
	if !indexed {
		if err := r.Each(ctx, func(*segment.Batch) error { return nil }); err != nil {
			return remote.Entry{}, err
		}
		end = r.Position()
	}
	return remote.Entry{Object: o, CRC: r.Header.CRC, End: end}, nil
}
