package snapshot

import (
	"context"
	"fmt"
	"io"
	"math"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

// Copy gives the folder a verified snapshot from another folder of the same journal,
// unless it has that one already. It returns the bytes that it wrote.
func (d Folder) Copy(ctx context.Context, from *File) (int64, error) {
	if have, err := d.OpenSound(ctx, from.Input); err == nil {
		have.Close()
		if have.Header == from.Header {
			return 0, nil
		}
	}
	// Its bytes are written in order, as an encrypted backup needs them.
	err := d.replace(ctx, from.Input, func(f vfs.File) error {
		to := &vfs.Stream{File: f}
		for offset := int64(0); offset < from.Size() && ctx.Err() == nil; offset += bufferSize {
			if _, err := io.Copy(to, io.NewSectionReader(from.file, offset, min(bufferSize, from.Size()-offset))); err != nil {
				return err
			}
		}
		return ctx.Err()
	})
	if err != nil {
		return 0, fmt.Errorf("write %s: %w", from.Name, err)
	}
	back, err := d.OpenSound(ctx, from.Input)
	if err != nil {
		return 0, err
	}
	back.Close()
	if back.bodyCRC != from.bodyCRC {
		return 0, fmt.Errorf("%s changed while it was being copied", from.Name)
	}
	return from.Size(), nil
}

// Fetch is Copy for a snapshot that has not been verified and is slow to read. It reads from
// once, and verifies the copy before that gets its name. Any other file of that name is set aside.
func (d Folder) Fetch(ctx context.Context, from *File) error {
	if have, err := d.OpenSound(ctx, from.Input); err == nil {
		defer have.Close()
		if have.Point == from.Point {
			return have.file.Sync()
		}
	}
	if err := vfs.MakeDir(d.FS, d.dir()); err != nil {
		return err
	}
	path := d.path(from.Input)
	return vfs.Publish(d.FS, vfs.Draft{
		Path: path,
		Write: func(f vfs.File) error {
			_, err := io.CopyBuffer(&vfs.Stream{File: f}, io.NewSectionReader(from.file, 0, math.MaxInt64), make([]byte, bufferSize))
			return err
		},
		Check: func(f vfs.File) error {
			back := &File{Name: from.Name, file: f}
			if err := back.readHeader(); err != nil {
				return segment.Blame(from.Name, from.Input, err)
			}
			if err := back.Verify(ctx); err != nil {
				return err
			}
			return vfs.CopyAsideIfExists(d.FS, path)
		},
	})
}
