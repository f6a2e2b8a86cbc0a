package remote

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"sync"

	"github.com/daybook/daybook/internal/crypt"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

const (
	// Dir is the folder, inside a journal's own, that says what its bucket holds.
	Dir = "remote"
	// LocationFile says where that bucket is.
	LocationFile = Dir + "/location"
	// MaxLocation bounds a location's URL, and its endpoint.
	MaxLocation = 2048

	locationMagic   = "DAYBKLOC"
	locationVersion = 2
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

// A Link leads from a journal's folder to its bucket. All of the journal's logs share one.
type Link struct {
	fs      vfs.FS
	dir     string
	id      segment.ID
	connect Connector
	// Keys is nil if there are none. It must be set before the link is used.
	Keys crypt.Keyring

	mu     sync.Mutex
	latest *Client
}

// NewLink returns the link of the journal in dir. If connect is nil, whatever needs the bucket
// gives [ErrBucket].
func NewLink(fsys vfs.FS, dir string, journal segment.ID, connect Connector) *Link {
	return &Link{fs: fsys, dir: dir, id: journal, connect: connect}
}

// A SavedLocation is what a journal remembers of its bucket. It is zero if there is none.
type SavedLocation struct {
	Location
	// Adopted says that the catalogs have been made, so a catalog that is missing has been lost.
	Adopted bool
	// Detached says that the bucket is only read. Unasked says that the journal is new, and that it
	// is not yet certain to be the only one at the location.
	Detached, Unasked bool
}

// Own reports whether there is a bucket, and the folder may write to it.
func (s SavedLocation) Own() bool { return s.URL != "" && !s.Detached }

// The flags of a location file. Format version 1 has only the first.
const (
	adoptedFlag = 1 << iota
	detachedFlag
	unaskedFlag
)

// ReadLocation reads the location file.
func (k *Link) ReadLocation() (SavedLocation, error) {
	f, err := k.fs.Open(filepath.Join(k.dir, LocationFile))
	if errors.Is(err, fs.ErrNotExist) {
		return SavedLocation{}, nil
	}
	if err != nil {
		return SavedLocation{}, err
	}
	defer f.Close()
	b := make([]byte, locationHead+2*MaxLocation+1)
	n, err := f.ReadAt(b, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return SavedLocation{}, err
	}
	saved, err := parseLocation(b[:n], k.id)
	if fault, ok := errors.AsType[*segment.Fault](err); ok {
		fault.Reason += ": " + locationAdvice
	}
	return saved, segment.Blame(LocationFile, 0, err)
}

const locationAdvice = "give repair the bucket's URL"

func parseLocation(b []byte, journal segment.ID) (SavedLocation, error) {
	if err := segment.CheckPreamble(b, locationHead, "location", locationMagic, locationVersion); err != nil {
		return SavedLocation{}, err
	}
	body, url := b[locationHead:], int(le.Uint16(b[12:]))
	switch id := segment.ID(b[16:32]); {
	case id != journal:
		return SavedLocation{}, &segment.Fault{Reason: fmt.Sprintf("the file is foreign: it belongs to journal %s", id)}
	case len(body) != url+int(le.Uint16(b[14:])) || segment.Checksum(0, body) != le.Uint32(b[32:]):
		return SavedLocation{}, &segment.Fault{Offset: locationHead, Reason: "the location fails its checksum"}
	}
	flags := le.Uint16(b[10:])
	return SavedLocation{
		Location: Location{URL: string(body[:url]), Endpoint: string(body[url:])},
		Adopted:  flags&adoptedFlag != 0, Detached: flags&detachedFlag != 0, Unasked: flags&unaskedFlag != 0,
	}, nil
}

// WriteLocation replaces the location file, and keeps a damaged or other one aside.
// The caller holds the writer's lock.
func (k *Link) WriteLocation(saved SavedLocation) error {
	version, flags := uint16(1), uint16(0)
	for flag, set := range map[uint16]bool{adoptedFlag: saved.Adopted, detachedFlag: saved.Detached, unaskedFlag: saved.Unasked} {
		if set {
			flags |= flag
		}
	}
	if flags > adoptedFlag {
		version = locationVersion
	}
	body := []byte(saved.URL + saved.Endpoint)
	b := []byte(locationMagic)
	for _, n := range []uint16{version, flags, uint16(len(saved.URL)), uint16(len(saved.Endpoint))} {
		b = le.AppendUint16(b, n)
	}
	b = le.AppendUint32(append(b, k.id[:]...), segment.Checksum(0, body))
	b = append(le.AppendUint32(b, segment.Checksum(0, b)), body...)
	draft := vfs.Draft{Path: filepath.Join(k.dir, LocationFile), Write: vfs.Bytes(b)}
	if old, err := k.ReadLocation(); err != nil || old.Adopted && old.Location != saved.Location {
		draft.Check = func(vfs.File) error { return vfs.CopyAsideIfExists(k.fs, draft.Path) }
	}
	return publishRemote(k.fs, draft)
}

func publishRemote(fsys vfs.FS, d vfs.Draft) error {
	if err := vfs.MakeDir(fsys, filepath.Dir(d.Path)); err != nil {
		return err
	}
	return vfs.Publish(fsys, d)
}

func missingLocation() *segment.DamageError {
	return &segment.DamageError{File: LocationFile, Reason: "the file is missing, and a catalog shows that there is a bucket: " + locationAdvice}
}

// ClientAt returns a client of any bucket. It keeps the latest, so that what a client has
// learnt of the bucket's health is not lost between calls.
func (k *Link) ClientAt(at Location) (*Client, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.latest != nil && k.latest.at == at {
		return k.latest, nil
	}
	if k.connect == nil {
		return nil, Unreachable(at)
	}
	client, err := Dial(k.connect, at)
	if err == nil {
		client.keys, client.recipients = k.Keys, func() (crypt.Recipients, error) { return crypt.ReadRecipients(k.fs, k.dir) }
		k.latest = client
	}
	return client, err
}
