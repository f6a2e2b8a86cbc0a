package history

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
	"github.com/daybook/daybook/internal/wal"
)

// maxSightings bounds how many damaged copies are remembered of a log. Verify lists them all.
const maxSightings = 1000

// A damageList is the damage that reads of a log have met.
type damageList struct {
	mu       sync.Mutex
	seen     map[Copy]sighting
	suspects map[uint64]bool
}

// A sighting is the damage that was last met in one copy of a segment.
type sighting struct {
	Damage segment.DamageError
	where  damagePlace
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

func (d *damageList) addDamage(c Copy, s sighting) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.seen == nil {
		d.seen = map[Copy]sighting{}
	}
	if old, known := d.seen[c]; known || len(d.seen) < maxSightings {
		s.stamp = cmp.Or(s.stamp, old.stamp)
		d.seen[c] = s
	}
}

func (d *damageList) sightings() map[Copy]sighting {
	d.mu.Lock()
	defer d.mu.Unlock()
	return maps.Clone(d.seen)
}

func (d *damageList) dropDamage(c Copy, gone func(sighting) bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if s, known := d.seen[c]; known && gone(s) {
		delete(d.seen, c)
	}
}

func (d *damageList) suspect(seq uint64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.suspects == nil {
		d.suspects = map[uint64]bool{}
	}
	if len(d.suspects) < maxSightings {
		d.suspects[seq] = true
	}
}

func (d *damageList) takeSuspects() []uint64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	seqs := slices.Sorted(maps.Keys(d.suspects))
	clear(d.suspects)
	return seqs
}

// Suspect adds a seq to the next result of TakeSuspects.
func (l *Log) Suspect(seq uint64) { l.cache.suspect(seq) }

// TakeSuspects returns a seq of each file in which reads have met damage since the last call, and
// the first seq of each gap that they have met. It does no I/O, so none of that is confirmed.
func (l *Log) TakeSuspects() []uint64 { return l.cache.takeSuspects() }

// report names r's file in an error from reading it at seq, and remembers damage.
func (r *Reader) report(where damagePlace, seq uint64, err error) error {
	if err == nil {
		return nil
	}
	name := r.log.File(r.Copy)
	err = segment.Blame(name, seq, err)
	if damage, ok := errors.AsType[*segment.DamageError](err); ok && damage.File == name {
		r.log.cache.addDamage(r.Copy, sighting{Damage: *damage, where: where})
		r.log.cache.suspect(r.Copy.First)
	}
	return err
}

// noteSound forgets damage in an object once the damaged place has been read successfully. There is
// no other way to learn that without a request. A nil batch stands for the whole object.
func (r *Reader) noteSound(b *segment.Batch) {
	if r.Copy.Place() != Remote {
		return
	}
	r.log.cache.dropDamage(r.Copy, func(s sighting) bool {
		return s.where == atOpening || s.where == inRecords && (b == nil || b.Bytes != nil && b.First <= s.Damage.Seq && s.Damage.Seq < b.First+uint64(b.Count))
	})
}

// KnownDamage returns the damage that reads of the log have met and that is still there, in
// order of seq. It reads again only the files that may have changed, and sends no request.
func (l *Log) KnownDamage(ctx context.Context) []*segment.DamageError {
	uncached := New(l.Identity, offline{l.Source}, Config{Limit: l.Limit, Witness: l.witness})
	var known []*segment.DamageError
	for c, s := range l.cache.sightings() {
		if stamp, damaged := confirmDamage(ctx, uncached, c, s); damaged {
			s.stamp = stamp
			l.cache.addDamage(c, s)
			known = append(known, &s.Damage)
		} else {
			l.cache.dropDamage(c, func(latest sighting) bool { return latest == s })
		}
	}
	slices.SortFunc(known, func(a, b *segment.DamageError) int {
		return cmp.Or(cmp.Compare(a.Seq, b.Seq), cmp.Compare(a.File, b.File))
	})
	return known
}

// confirmDamage reports whether a copy is still damaged, as far as can be told without a request.
// The read that noted it may only have met a file that a writer or a crash had left unfinished.
func confirmDamage(ctx context.Context, l *Log, c Copy, s sighting) (_ vfs.Stamp, damaged bool) {
	if c.Place() == Remote {
		listed, err := l.Segments.Widen(nil, c.First, 0)
		return vfs.Stamp{}, err != nil || len(listed) > 0 && listed[0].Copies[0] == c
	}
	file, err := l.Source.Open(c)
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
	if stage, err := l.Segments.Stage(Segment{First: c.First, Copies: []Copy{c}}); err == nil && stage == wal.Unborn {
		return vfs.Stamp{}, false
	}
	if _, err = VerifyCopy(ctx, l, c); !segment.IsDamage(err) {
		return vfs.Stamp{}, err != nil
	}
	return stamp, true
}
