package parquetfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"hash/crc32"
	"io"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// ErrForeign means that a file is not as this package left it.
var ErrForeign = errors.New("it is damaged, or another program has written or changed it")

const (
	descriptionKey = "daybook"
	// descriptionStart begins a description's JSON, and cannot occur inside one of its strings.
	descriptionStart = `{"daybook_columns":`
	// maxTail bounds the part of a footer after its row groups.
	maxTail = 8 << 20
	// maxGroupBytes keeps a footer's size within 31 bits.
	maxGroupBytes = 1<<31 - 2*maxTail
)

// A layout says where the parts of a file lie, so that one can be continued without decoding its
// list of row groups.
type layout struct {
	Rows int64 `json:"rows"`
	// DataEnd is where the footer begins.
	DataEnd    int64 `json:"data_end"`
	Groups     int32 `json:"groups"`
	GroupBytes int64 `json:"group_bytes"`
	// DataCRC is of all before DataEnd, and GroupsCRC of the list of row groups.
	DataCRC   uint32 `json:"data_crc"`
	GroupsCRC uint32 `json:"groups_crc"`
}

// A description is the value of the one key in a file's metadata.
type description struct {
	Columns []Column        `json:"daybook_columns"`
	Layout  layout          `json:"layout"`
	Note    json.RawMessage `json:"note,omitempty"`
	// CRC is of this JSON without it.
	CRC uint32 `json:"crc,omitempty"`
}

// encodeFooter returns all of a file's end that comes before its row groups' metadata, and all after.
func encodeFooter(d description) (head, tail []byte, _ error) {
	d.CRC = 0
	text, err := json.Marshal(d)
	if err != nil {
		return nil, nil, err
	}
	d.CRC = crc32.ChecksumIEEE(text)
	if text, err = json.Marshal(d); err != nil {
		return nil, nil, err
	}
	meta := format.FileMetaData{
		Version: 2, NumRows: d.Layout.Rows, CreatedBy: "daybook",
		Schema:           []format.SchemaElement{{Name: "record", NumChildren: thrift.New(int32(len(d.Columns)))}},
		RowGroups:        []format.RowGroup{},
		KeyValueMetadata: []format.KeyValue{{Key: descriptionKey, Value: string(text)}},
	}
	for _, c := range d.Columns {
		meta.Schema = append(meta.Schema, c.element())
		meta.ColumnOrders = append(meta.ColumnOrders, format.ColumnOrder{Value: &format.TypeDefinedOrder{}})
	}
	whole, err := thrift.Marshal(compact, &meta)
	if err != nil {
		return nil, nil, err
	}

	// Without the later fields, the encoding ends with the empty list's one byte and a stop byte.
	meta.KeyValueMetadata, meta.CreatedBy, meta.ColumnOrders = nil, "", nil
	short, err := thrift.Marshal(compact, &meta)
	if err != nil {
		return nil, nil, err
	}
	listAt := len(short) - 2
	start := bytes.NewBuffer(short[:listAt])
	if err := compact.NewWriter(start).WriteList(thrift.List{Size: d.Layout.Groups, Type: thrift.STRUCT}); err != nil {
		return nil, nil, err
	}
	head, tail = start.Bytes(), whole[listAt+1:]
	tail = append(le.AppendUint32(tail, uint32(int64(len(head)+len(tail))+d.Layout.GroupBytes)), magic...)
	if len(tail) > maxTail {
		return nil, nil, errors.New("the note for the Parquet file's footer is too long")
	}
	return head, tail, nil
}

// A Footer is what a finished file says of itself.
type Footer struct {
	Columns []Column
	Rows    int64
	Note    []byte

	layout   layout
	groupsAt int64
}

// ReadFooter reads the end of a file that [File.End] has finished, or gives [ErrForeign].
func ReadFooter(file io.ReaderAt, size int64) (Footer, error) {
	d, err := findDescription(file, size)
	if err != nil {
		return Footer{}, err
	}
	// A program that rewrites a file may keep its metadata, so the footer must be the very same bytes.
	// That checks the description's CRC too.
	l := d.Layout
	if min(l.Rows, l.DataEnd, l.GroupBytes, int64(l.Groups)) < 0 || max(l.DataEnd, l.GroupBytes) > size {
		return Footer{}, ErrForeign
	}
	head, tail, err := encodeFooter(d)
	groupsAt := l.DataEnd + int64(len(head))
	if err != nil || groupsAt+l.GroupBytes+int64(len(tail)) != size {
		return Footer{}, ErrForeign
	}
	for offset, want := range map[int64][]byte{l.DataEnd: head, groupsAt + l.GroupBytes: tail} {
		got := make([]byte, len(want))
		if _, err := file.ReadAt(got, offset); err != nil {
			return Footer{}, err
		}
		if !bytes.Equal(got, want) {
			return Footer{}, ErrForeign
		}
	}
	return Footer{Columns: d.Columns, Rows: l.Rows, Note: d.Note, layout: l, groupsAt: groupsAt}, nil
}

func findDescription(file io.ReaderAt, size int64) (d description, _ error) {
	for _, reach := range []int64{16 << 10, maxTail} {
		end := make([]byte, min(reach, size))
		if _, err := file.ReadAt(end, size-int64(len(end))); err != nil && len(end) > 0 {
			return d, err
		}
		if at := bytes.LastIndex(end, []byte(descriptionStart)); at >= 0 && json.NewDecoder(bytes.NewReader(end[at:])).Decode(&d) == nil {
			return d, nil
		}
	}
	return d, ErrForeign
}
