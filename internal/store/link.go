package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

const (
	// RemoteDir is the folder, inside a log's own, that says what its bucket holds.
	RemoteDir = "remote"
	// LocationFile says where that bucket is.
	LocationFile = RemoteDir + "/location"
	// MaxLocation bounds a location's URL, and its endpoint.
	MaxLocation = 2048

	locationMagic   = "DAYBKLOC"
	locationVersion = 1
	locationHead    = 40
)

var le = binary.LittleEndian

// A Location says where a bucket is.
type Location struct{ URL, Endpoint string }

func (at Location) String() string {
	if at.Endpoint == "" {
		return at.URL
	}
	return at.URL + " on " + at.Endpoint
}

// A Link leads from a journal's logs to their bucket.
type Link struct {
	FS      vfs.FS
	Dir     string
	Journal segment.ID
	// Connect is nil if there is no way to reach a bucket.
	Connect func(Location) (Bucket, error)
	// Override, if set, stands in for the location that the journal remembers.
	Override Location

	mu     sync.Mutex
	latest *Client
	// rivalSought says that an Uploader has looked for the uploads of a copy.
	rivalSought atomic.Bool
}

// A Memo is what a journal remembers of its bucket. It is zero if there is none.
type Memo struct {
	Location
	// Adopted says that the catalogs have been made, so one that is missing is lost.
	Adopted bool
}

// Recall reads the location file.
func (k *Link) Recall() (Memo, error) {
	f, err := k.FS.Open(filepath.Join(k.Dir, LocationFile))
	if errors.Is(err, fs.ErrNotExist) {
		return Memo{}, nil
	}
	if err != nil {
		return Memo{}, err
	}
	defer f.Close()
	b := make([]byte, locationHead+2*MaxLocation+1)
	n, err := f.ReadAt(b, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return Memo{}, err
	}
	memo, err := parseMemo(b[:n], k.Journal)
	if fault, ok := errors.AsType[*segment.Fault](err); ok {
		fault.Reason += ": " + locationAdvice
	}
	return memo, Blame(LocationFile, 0, err)
}

const locationAdvice = "give repair the bucket's URL"

func parseMemo(b []byte, journal segment.ID) (Memo, error) {
	if err := segment.CheckPreamble(b, locationHead, "location", locationMagic, locationVersion); err != nil {
		return Memo{}, err
	}
	body, url := b[locationHead:], int(le.Uint16(b[12:]))
	switch id := segment.ID(b[16:32]); {
	case id != journal:
		return Memo{}, &segment.Fault{Reason: fmt.Sprintf("the file is foreign: it belongs to journal %s", id)}
	case len(body) != url+int(le.Uint16(b[14:])) || segment.Checksum(0, body) != le.Uint32(b[32:]):
		return Memo{}, &segment.Fault{Offset: locationHead, Reason: "the location fails its checksum"}
	}
	return Memo{Location: Location{URL: string(body[:url]), Endpoint: string(body[url:])}, Adopted: le.Uint16(b[10:])&1 != 0}, nil
}

// Remember replaces the location file, and keeps a damaged or other one aside.
// The caller holds the writer's lock.
func (k *Link) Remember(memo Memo) error {
	var flags uint16
	if memo.Adopted {
		flags = 1
	}
	body := []byte(memo.URL + memo.Endpoint)
	b := []byte(locationMagic)
	for _, n := range []uint16{locationVersion, flags, uint16(len(memo.URL)), uint16(len(memo.Endpoint))} {
		b = le.AppendUint16(b, n)
	}
	b = le.AppendUint32(append(b, k.Journal[:]...), segment.Checksum(0, body))
	b = append(le.AppendUint32(b, segment.Checksum(0, b)), body...)
	draft := vfs.Draft{Path: filepath.Join(k.Dir, LocationFile), Write: vfs.Bytes(b)}
	if old, err := k.Recall(); err != nil || old.Adopted && old.Location != memo.Location {
		draft.Check = func(vfs.File) error { return keepAside(k.FS, draft.Path) }
	}
	return publishRemote(k.FS, draft)
}

func publishRemote(fsys vfs.FS, d vfs.Draft) error {
	if err := vfs.MakeDir(fsys, filepath.Dir(d.Path)); err != nil {
		return err
	}
	return vfs.Publish(fsys, d)
}

// Client returns a client of the journal's bucket. It reads the location each time,
// since a writer may have moved it.
func (k *Link) Client() (*Client, error) {
	if k.Override.URL != "" {
		return k.ClientAt(k.Override)
	}
	memo, err := k.Recall()
	if err != nil {
		return nil, err
	}
	if memo.URL == "" {
		return nil, missingLocation()
	}
	return k.ClientAt(memo.Location)
}

func missingLocation() *DamageError {
	return &DamageError{File: LocationFile, Reason: "the file is missing, and a catalog shows that there is a bucket: " + locationAdvice}
}

// ClientAt returns a client of any bucket.
func (k *Link) ClientAt(at Location) (*Client, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.latest != nil && k.latest.at == at {
		return k.latest, nil
	}
	if k.Connect == nil {
		return nil, fmt.Errorf("%w: some of this history is only at %s, and the options have no Connect function to reach it", ErrBucket, at)
	}
	bucket, err := k.Connect(at)
	if err != nil {
		return nil, at.failure("connect to it", err)
	}
	k.latest = newClient(bucket, at)
	return k.latest, nil
}
