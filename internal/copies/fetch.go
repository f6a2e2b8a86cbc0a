package copies

import (
	"bufio"
	"context"
	"errors"
	"io"
	"path/filepath"

	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/wal"
)

// fetchPrefix begins the name of a Fetch's draft, so that an archiver neither writes nor deletes it.
const fetchPrefix = "fetch-"

// A Fetch copies one segment, byte for byte, from another folder of the same journal, whose
// writer may be running. It is safe beside an [Archiver] and an [Uploader].
type Fetch struct {
	From *history.Log
	To   history.Local
	// Unsealed asks for a live file without a seal, to which a writer can append.
	Unsealed bool
	// Accept is the last step before the copy gets its name, and may refuse it.
	Accept func(Fetched) error
}

// Fetched describes a copy that has been read back and found sound.
type Fetched struct {
	Copy   history.Copy
	Header segment.Header
	// End is the position after the last batch, which may be a seal.
	End    segment.Position
	Sealed bool
}

// Run copies what r reads, as far as the segment has been written. Damage names the file in From.
func (f Fetch) Run(ctx context.Context, r *history.Reader) (got Fetched, _ error) {
	got.Copy, got.Header = r.Copy.AsFile(), r.Header
	if f.Unsealed {
		got.Copy.Codec = nil
	}
	fsys, path := f.To.Folder.FS, f.To.Folder.Path(got.Copy)
	if got.Copy.Place() == history.Archived {
		if err := vfs.MakeDir(fsys, filepath.Dir(path)); err != nil {
			return got, err
		}
	}
	err := vfs.Publish(fsys, vfs.Draft{
		Path: path, Temp: filepath.Join(filepath.Dir(path), fetchPrefix+filepath.Base(path)+vfs.TempSuffix),
		Write: func(file vfs.File) error {
			if got.Copy.Place() == history.Live {
				return f.writeBatches(ctx, r, &vfs.Stream{File: file})
			}
			size, err := r.File.Size()
			if err != nil {
				return err
			}
			return wal.CopyRange(&vfs.Stream{File: file}, r.File, 0, size)
		},
		Check: func(file vfs.File) error {
			back, err := history.NewReader(f.From, got.Copy, borrowed{file})
			if err != nil {
				return err
			}
			defer back.Close()
			if got.End, got.Sealed, err = readCopy(ctx, back); err != nil {
				return err
			}
			if back.Header != r.Header {
				return errReadBack
			}
			return f.Accept(got)
		},
	})
	return got, err
}

func (f Fetch) writeBatches(ctx context.Context, r *history.Reader, to io.Writer) error {
	out := bufio.NewWriterSize(to, wal.MaxRead)
	if _, err := out.Write(r.Header.Append(nil)); err != nil {
		return err
	}
	for ctx.Err() == nil {
		b, _, err := r.Next(ctx, 0)
		if errors.Is(err, io.EOF) || err == nil && b.Kind == segment.Seal && f.Unsealed {
			return out.Flush()
		}
		if err != nil {
			return err
		}
		if _, err := out.Write(b.Bytes); err != nil {
			return err
		}
		if b.Kind == segment.Seal {
			return out.Flush()
		}
	}
	return ctx.Err()
}

// RemoveFetchDrafts deletes what an interrupted [Fetch] has left in a log's folders.
func RemoveFetchDrafts(l history.Local) error {
	prefix := fetchPrefix + l.Name + "-"
	return errors.Join(vfs.RemoveTemps(l.Folder.FS, l.Folder.Dir, prefix), vfs.RemoveTemps(l.Folder.FS, l.Folder.ArchivePath(), prefix))
}
