package remote

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/daybook/daybook/internal/segment"
)

// A Tier is the part of one log that is in a bucket: which objects there are, and how to reach them.
type Tier interface {
	// OpenCatalog lists the objects.
	OpenCatalog() (*CatalogReader, error)
	// CheckCatalog returns what is wrong with the catalog or the saved location, as a
	// [*segment.DamageError]. Unless thorough, it reads no entry.
	CheckCatalog(thorough bool) error
	// Location says where the bucket is.
	Location() (Location, error)
	// Client returns a client of that bucket.
	Client() (*Client, error)
}

// NoBucket is the [Tier] of a log that can never have a bucket.
type NoBucket struct{}

var errNoBucket = fmt.Errorf("%w: the log has none", ErrBucket)

// OpenCatalog returns an empty catalog.
func (NoBucket) OpenCatalog() (*CatalogReader, error) { return new(CatalogReader), nil }

// CheckCatalog finds nothing wrong.
func (NoBucket) CheckCatalog(bool) error { return nil }

// Location fails.
func (NoBucket) Location() (Location, error) { return Location{}, errNoBucket }

// Client fails.
func (NoBucket) Client() (*Client, error) { return nil, errNoBucket }

// Tier returns the tier that the journal's own files describe: the log's catalog and the saved
// location. It reads them on each call, since a writer may change either.
func (k *Link) Tier(log segment.Identity) Tier {
	return savedTier{link: k, catalog: Catalog{FS: k.fs, Dir: k.dir, Identity: log}}
}

type savedTier struct {
	link    *Link
	catalog Catalog
}

func (t savedTier) OpenCatalog() (*CatalogReader, error) { return t.catalog.Open() }

func (t savedTier) Location() (Location, error) {
	saved, err := t.link.ReadLocation()
	if err == nil && saved.URL == "" {
		return Location{}, missingLocation()
	}
	return saved.Location, err
}

func (t savedTier) Client() (*Client, error) {
	at, err := t.Location()
	if err != nil {
		return nil, err
	}
	return t.link.ClientAt(at)
}

func (t savedTier) CheckCatalog(thorough bool) error {
	// A writer saves the location, then makes the catalog, then marks the location as adopted.
	// So a catalog without a location is damage only if the location is still missing afterwards.
	saved, err := t.link.ReadLocation()
	if err != nil {
		return err
	}
	c, err := t.catalog.Open()
	if err != nil {
		return err
	}
	defer c.Close()
	if c.file != nil && saved.URL == "" {
		if saved, err = t.link.ReadLocation(); err != nil || saved.URL != "" {
			return err
		}
		return missingLocation()
	}
	if c.file == nil && saved.Adopted {
		return &segment.DamageError{File: CatalogFile(t.catalog.Name), Seq: t.catalog.Origin, Reason: "the file is missing: " + catalogAdvice}
	}
	for i := 0; thorough && i < c.count; i++ {
		_, i = c.Next(i)
	}
	if c.err == nil && c.damage != nil {
		return c.damage
	}
	return c.err
}

// Assume returns a tier that has these entries in the client's bucket, whatever any file says.
// It serves a dry run, and a journal of which only the bucket is left.
func Assume(log segment.Identity, client *Client, entries []Entry) Tier {
	var catalog bytes.Buffer
	encodeCatalog(log, &catalog, slices.Values(entries)) //nolint:errcheck // a buffer cannot fail
	return assumedTier{log: log, client: client, catalog: catalog.Bytes()}
}

type assumedTier struct {
	log     segment.Identity
	client  *Client
	catalog []byte
}

func (t assumedTier) OpenCatalog() (*CatalogReader, error) {
	return readCatalog(t.log, memoryFile{bytes.NewReader(t.catalog)})
}

func (assumedTier) CheckCatalog(bool) error       { return nil }
func (t assumedTier) Location() (Location, error) { return t.client.at, nil }
func (t assumedTier) Client() (*Client, error)    { return t.client, nil }
