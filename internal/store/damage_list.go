package store

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"sync"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

// maxSightings bounds how many damaged copies are remembered of a log. Verify lists them all.
const maxSightings = 1000

// A damageList is the damage that reads of a log have met.
type damageList struct {
	mu        sync.Mutex
	sightings map[Copy]sighting
}

// A sighting is the damage that was last met in one copy of a segment.
type sighting struct {
	DamageError
	where damagePlace
	// stamp is that of a file when a second look last confirmed the damage.
	stamp vfs.Stamp
}

type damagePlace int

const (
	inRecords damagePlace = iota
	// atOpening is damage that keeps a copy from being opened at all.
	atOpening
	// atJoin is a segment that does not continue the one before it, so either may be at fault.
	atJoin
)

func (d *damageList) add(c Copy, s sighting) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.sightings == nil {
		d.sightings = map[Copy]sighting{}
	}
	if old, known := d.sightings[c]; known || len(d.sightings) < maxSightings {
		s.stamp = cmp.Or(s.stamp, old.stamp)
		d.sightings[c] = s
	}
}

// drop forgets the damage in a copy, if gone says so.
func (d *damageList) drop(c Copy, gone func(sighting) bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if s, known := d.sightings[c]; known && gone(s) {
		delete(d.sightings, c)
	}
}

// report names r's file in an error from reading it at seq, and remembers damage.
func (r *reader) report(where damagePlace, seq uint64, err error) error {
	if err == nil {
		return nil
	}
	name := r.log.File(r.copy)
	err = Blame(name, seq, err)
	if damage, ok := errors.AsType[*DamageError](err); ok && damage.File == name && r.log.Cache != nil {
		r.log.Cache.damage.add(r.copy, sighting{DamageError: *damage, where: where})
	}
	return err
}

// noteSound forgets damage in an object once the place has been read after all. Nothing else
// can show that without a request. A nil batch stands for the whole object.
func (r *reader) noteSound(b *segment.Batch) {
	if r.log.Cache == nil || r.copy.Place() != Remote {
		return
	}
	r.log.Cache.damage.drop(r.copy, func(s sighting) bool {
		return s.where == atOpening || s.where == inRecords && (b == nil || b.Bytes != nil && b.First <= s.Seq && s.Seq < b.First+uint64(b.Count))
	})
}

// KnownDamage returns the damage that reads of the log have met and that is still there, in
// order of seq. It reads again only the files that may have changed, and sends no request.
func (l *Log) KnownDamage(ctx context.Context) []*DamageError {
	if l.Cache == nil {
		return nil
	}
	list := &l.Cache.damage
	list.mu.Lock()
	sightings := maps.Clone(list.sightings)
	list.mu.Unlock()

	uncached := l.Offline()
	uncached.Cache = nil
	var known []*DamageError
	for c, s := range sightings {
		if stamp, damaged := uncached.confirm(ctx, c, s); damaged {
			s.stamp = stamp
			list.add(c, s)
			known = append(known, &s.DamageError)
		} else {
			list.drop(c, func(latest sighting) bool { return latest == s })
		}
	}
	slices.SortFunc(known, func(a, b *DamageError) int { return cmp.Or(cmp.Compare(a.Seq, b.Seq), cmp.Compare(a.File, b.File)) })
	return known
}

// confirm reports whether a copy is still damaged, for all that can be told without a request.
// A read may also have met what a writer or a crash leaves, which is no damage.
func (l *Log) confirm(ctx context.Context, c Copy, s sighting) (_ vfs.Stamp, damaged bool) {
	if c.Place() == Remote {
		listed, err := l.widen(nil, c.First, 0)
		return vfs.Stamp{}, err != nil || len(listed) > 0 && listed[0].Copies[0] == c
	}
	file, err := l.FS.Open(l.path(c))
	if err != nil {
		return vfs.Stamp{}, !errors.Is(err, fs.ErrNotExist)
	}
	defer file.Close()
	stamp := vfs.StampOf(file)
	switch {
	case s.where == atJoin:
		it := l.Read(ctx, max(c.First, 1)-1)
		defer it.Close()
		if it.Next() {
			it.Next()
		}
		return vfs.Stamp{}, it.Err() != nil
	case stamp.Matches(s.stamp):
		return stamp, true
	}
	if stage, err := l.stage(Segment{First: c.First, Copies: []Copy{c}}); err == nil && stage == unborn {
		return vfs.Stamp{}, false
	}
	if _, err = l.verifyCopy(ctx, c); !IsDamage(err) {
		return vfs.Stamp{}, err != nil
	}
	return stamp, true
}
