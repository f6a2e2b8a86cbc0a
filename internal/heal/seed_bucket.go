package heal

import (
	"errors"
	"slices"

	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
)

// copyBucketFiles gives the folder the peer's catalogs, and the location of its bucket.
func (s *seeder) copyBucketFiles(logs ...*logSeeder) error {
	saved, err := s.from.Link.ReadLocation()
	if err != nil {
		return err
	}
	for _, l := range logs {
		if err := l.copyCatalog(saved.Adopted); err != nil {
			return err
		}
	}
	if saved.URL == "" {
		return s.setAside(remote.LocationFile, "the peer has no bucket")
	}
	// Each node may reach the same bucket at an endpoint of its own.
	if own, err := s.to.Link.ReadLocation(); err == nil && own.URL == saved.URL {
		saved.Endpoint = own.Endpoint
	}
	return s.to.Link.WriteLocation(saved)
}

func (l *logSeeder) copyCatalog(adopted bool) error {
	if err := l.peer.CheckCatalog(true); err != nil {
		return err
	}
	entries, err := entriesOf(l.peer.Source)
	if err != nil {
		return err
	}
	if !adopted && len(entries) == 0 {
		return l.setAside(remote.CatalogFile(l.own.Name), "the peer has no catalog")
	}
	entries = slices.DeleteFunc(entries, l.contradicts)

	tier := l.to.Link.Tier(l.own.Identity)
	have, err := entriesOf(tier)
	if err = errors.Join(err, tier.CheckCatalog(true)); err != nil && !segment.IsDamage(err) {
		return err
	}
	catalog := remote.Catalog{FS: l.to.FS, Dir: l.to.Dir, Identity: l.own.Identity}
	if err == nil && len(have) > 0 && slices.Equal(have, entries) {
		return catalog.Secure()
	}
	return catalog.Replace(entries)
}

// contradicts reports whether an entry lies beyond the folder's sealed segments, where it would
// pass for proof that records are lost, or describes other records than the folder's file.
func (l *logSeeder) contradicts(e remote.Entry) bool {
	have, held := l.held[e.First]
	return e.End.Next > l.last || held && !have.sameRecords(spanOfEntry(l.own.Identity, e))
}

func entriesOf(tier remote.Tier) ([]remote.Entry, error) {
	c, err := tier.OpenCatalog()
	if err != nil {
		return nil, err
	}
	defer c.Close()
	entries := slices.Collect(c.From(0))
	return entries, c.Err()
}
