package archived

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

// CatalogFile lists the archived snapshots that are in the bucket, so that nobody has to ask. It says nothing
// that a listing does not. Only the holder of the writer's lock may change it.
const CatalogFile = remote.Dir + "/snapshots.catalog"

const (
	catalogMagic   = "DAYBKSNC"
	catalogVersion = 2
	catalogHead    = 40
	entrySize      = 44
)

var le = binary.LittleEndian

// A catalog is of one bucket, which it knows by the checksum of its URL.
type catalog struct {
	journal segment.ID
	bucket  uint32
	objects List
}

func (c catalog) encode() []byte {
	b := make([]byte, catalogHead, catalogHead+entrySize*len(c.objects))
	for _, e := range c.objects {
		for _, n := range [...]uint64{e.Input, e.Event, uint64(e.Latest), uint64(e.Taken), uint64(e.Size)} {
			b = le.AppendUint64(b, n)
		}
		b = le.AppendUint32(b, e.InputCRC)
	}
	head := le.AppendUint16(le.AppendUint16(append(b[:0], catalogMagic...), catalogVersion), 0)
	head = append(le.AppendUint32(head, c.bucket), c.journal[:]...)
	head = le.AppendUint32(head, segment.Checksum(0, b[catalogHead:]))
	le.PutUint32(b[len(head):], segment.Checksum(0, head))
	return b
}

func parseCatalog(b []byte) (catalog, error) {
	if err := segment.CheckPreamble(b, catalogHead, "catalog", catalogMagic, catalogVersion); err != nil {
		return catalog{}, err
	}
	c, body := catalog{journal: segment.ID(b[16:32]), bucket: le.Uint32(b[12:])}, b[catalogHead:]
	if len(body)%entrySize != 0 || segment.Checksum(0, body) != le.Uint32(b[32:]) {
		return catalog{}, &segment.Fault{Offset: catalogHead, Reason: "the catalog fails its checksum"}
	}
	for b := range slices.Chunk(body, entrySize) {
		id := ID{Input: le.Uint64(b), Event: le.Uint64(b[8:]), Latest: int64(le.Uint64(b[16:])), Taken: int64(le.Uint64(b[24:])), InputCRC: le.Uint32(b[40:])}
		e := Entry{ID: id, Uploaded: true, Size: int64(le.Uint64(b[32:]))}
		if !id.valid() || e.Size < 0 || c.objects.Last().compare(id) >= 0 {
			return catalog{}, &segment.Fault{Offset: int64(catalogHead + entrySize*len(c.objects)), Reason: "the entry is out of range or out of order"}
		}
		c.objects = append(c.objects, e)
	}
	return c, nil
}

// readCatalog gives ok false if there is none, or it is of a bucket that the journal has left.
func (s *Store) readCatalog() (_ List, ok bool, _ error) {
	f, err := s.fs.Open(s.path(CatalogFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, false, nil
	} else if err != nil {
		return nil, false, err
	}
	defer f.Close()
	size, err := f.Size()
	if err != nil {
		return nil, false, err
	}
	b := make([]byte, size)
	if _, err := io.ReadFull(io.NewSectionReader(f, 0, size), b); err != nil {
		return nil, false, err
	}
	c, err := parseCatalog(b)
	if err == nil && c.journal != s.journal {
		err = &segment.Fault{Reason: "the file is foreign: it belongs to journal " + c.journal.String()}
	}
	if err != nil {
		return nil, false, segment.Blame(CatalogFile, 0, err)
	}
	switch bucket, err := s.bucketSum(); {
	case err != nil && !segment.IsDamage(err): // the logs report a damaged location
		return nil, false, err
	case err != nil || bucket != c.bucket:
		return nil, false, nil
	}
	return c.objects, true, nil
}

func (s *Store) bucketSum() (uint32, error) {
	at, err := s.bucket.Location()
	return segment.Checksum(0, []byte(at.URL)), err
}

// writeCatalog keeps a damaged file aside.
func (s *Store) writeCatalog(objects List) error {
	bucket, err := s.bucketSum()
	if err != nil {
		return err
	}
	draft := vfs.Draft{Path: s.path(CatalogFile), Write: vfs.Bytes(catalog{s.journal, bucket, objects}.encode())}
	if _, _, err := s.readCatalog(); segment.IsDamage(err) {
		draft.Check = func(vfs.File) error { return vfs.CopyAside(s.fs, draft.Path, draft.Path) }
	}
	return vfs.Publish(s.fs, draft)
}

func (s *Store) listBucket(ctx context.Context) (List, error) {
	client, err := s.client()
	if err != nil {
		return nil, err
	}
	var objects []Entry
	prefix := keyPrefix(s.journal)
	err = client.Keys(ctx, prefix, func(key string, size int64) {
		if id, ok := ParseName(strings.TrimPrefix(key, prefix)); ok && size >= 0 {
			objects = append(objects, Entry{ID: id, Uploaded: true, Size: size})
		}
	})
	if err != nil {
		return nil, err
	}
	return merged(objects), nil
}

// HasCatalog reports whether there is a sound catalog of the journal's bucket.
func (s *Store) HasCatalog() bool {
	_, ok, _ := s.readCatalog()
	return ok
}

// Learn makes the catalog say what the bucket holds.
func (s *Store) Learn(ctx context.Context) error {
	objects, err := s.listBucket(ctx)
	if err != nil {
		return err
	}
	_, err = s.adopt(objects)
	return err
}

// Follow makes the catalog say what that of another folder does, and reports whether that is news. The two
// must have the same bucket.
func (s *Store) Follow(leader *Store) (changed bool, _ error) {
	if own, theirs := s.catalogHead(), leader.catalogHead(); own == theirs && s.HasCatalog() {
		return false, nil
	}
	objects, ok, err := leader.readCatalog()
	if !ok {
		return false, err
	}
	return s.adopt(objects)
}

// catalogHead stands for the whole file, whose checksum it holds. It is zero if it cannot be read.
func (s *Store) catalogHead() (head [catalogHead]byte) {
	if f, err := s.fs.Open(s.path(CatalogFile)); err == nil {
		defer f.Close()
		_, _ = f.ReadAt(head[:], 0)
	}
	return head
}

func (s *Store) adopt(objects List) (changed bool, _ error) {
	if own, ok, _ := s.readCatalog(); ok && slices.Equal(own, objects) {
		return false, nil
	}
	return true, s.writeCatalog(objects)
}

// Forget takes a snapshot out of the catalog, and leaves any object in the bucket.
func (s *Store) Forget(id ID) error {
	objects, ok, err := s.readCatalog()
	if !ok {
		return err
	}
	_, err = s.adopt(slices.DeleteFunc(objects, func(e Entry) bool { return e.ID == id }))
	return err
}
