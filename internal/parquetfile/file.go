package parquetfile

import (
	"bufio"
	"errors"
	"hash/crc32"
	"io"
	"math"
	"os"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

const magic = "PAR1"

// A File is a Parquet file that is being written.
type File struct {
	columns []Column
	out     *bufio.Writer
	// groups collects the footer's list of row groups, which grows with the file.
	groups *os.File
	layout layout
}

// Begin starts a file in out. scratch is a second empty file.
func Begin(out, scratch *os.File, columns []Column) (*File, error) {
	f := &File{columns: columns, out: bufio.NewWriterSize(out, 32<<10), groups: scratch}
	return f, f.write([]byte(magic))
}

// Continue is [Begin] for a file that starts with all the rows of old, whose footer has been
// read and has the same columns. Their bytes are copied as they are. It gives [ErrForeign] if they have changed.
func Continue(out, scratch, old *os.File, footer Footer) (*File, error) {
	l := footer.layout
	if err := checkRange(old, 0, l.DataEnd, l.DataCRC); err != nil {
		return nil, err
	}
	if err := checkRange(old, footer.groupsAt, l.GroupBytes, l.GroupsCRC); err != nil {
		return nil, err
	}
	err := errors.Join(copyRange(out, old, 0, l.DataEnd), copyRange(scratch, old, footer.groupsAt, l.GroupBytes))
	return &File{columns: footer.Columns, out: bufio.NewWriterSize(out, 32<<10), groups: scratch, layout: l}, err
}

func checkRange(src io.ReaderAt, offset, size int64, want uint32) error {
	crc := crc32.NewIEEE()
	if _, err := io.Copy(crc, io.NewSectionReader(src, offset, size)); err != nil {
		return err
	}
	if crc.Sum32() != want {
		return ErrForeign
	}
	return nil
}

// copyRange lets the kernel do the copying, which some file systems do by sharing blocks.
func copyRange(dst io.Writer, src *os.File, offset, size int64) error {
	if _, err := src.Seek(offset, io.SeekStart); err != nil {
		return err
	}
	_, err := io.CopyN(dst, src, size)
	return err
}

func (f *File) write(parts ...[]byte) error {
	for _, p := range parts {
		if _, err := f.out.Write(p); err != nil {
			return err
		}
		f.layout.DataEnd += int64(len(p))
		f.layout.DataCRC = crc32.Update(f.layout.DataCRC, crc32.IEEETable, p)
	}
	return nil
}

// WriteGroup writes the finished rows, if there are any, as a row group, and empties r.
func (f *File) WriteGroup(r *Rows, e *Encoder) error {
	if r.count == 0 {
		return nil
	}
	defer r.reset()
	group := format.RowGroup{NumRows: int64(r.count), FileOffset: f.layout.DataEnd, Ordinal: int16(min(f.layout.Groups, math.MaxInt16))}
	for i := range r.columns {
		chunk, err := e.writeChunk(f, &r.columns[i], r.count)
		if err != nil {
			return err
		}
		group.Columns = append(group.Columns, chunk)
		group.TotalByteSize += chunk.MetaData.TotalUncompressedSize
		group.TotalCompressedSize += chunk.MetaData.TotalCompressedSize
	}
	encoded, err := thrift.Marshal(compact, &group)
	if err != nil {
		return err
	}
	f.layout.Rows += group.NumRows
	f.layout.Groups++
	f.layout.GroupBytes += int64(len(encoded))
	f.layout.GroupsCRC = crc32.Update(f.layout.GroupsCRC, crc32.IEEETable, encoded)
	if f.layout.GroupBytes > maxGroupBytes {
		return errors.New("the rows are too many for one Parquet file, whose footer may have 2 GiB")
	}
	_, err = f.groups.Write(encoded)
	return err
}

// End writes the footer, with a note in JSON that [ReadFooter] gives back. It may be nil.
func (f *File) End(note []byte) error {
	head, tail, err := encodeFooter(description{Columns: f.columns, Layout: f.layout, Note: note})
	if err != nil {
		return err
	}
	if _, err := f.out.Write(head); err != nil {
		return err
	}
	if err := copyRange(f.out, f.groups, 0, f.layout.GroupBytes); err != nil {
		return err
	}
	if _, err := f.out.Write(tail); err != nil {
		return err
	}
	return f.out.Flush()
}
