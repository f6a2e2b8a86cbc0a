package simfs

import "slices"

// SectorSize is the unit in which a write survives a power cut or is lost.
const SectorSize = 512

// A sector never changes once it is in an image, so images can share it.
type sector [SectorSize]byte

// An image is a file's bytes. A sector that is nil or beyond the slice is zeros.
type image struct {
	size    int64
	sectors []*sector
}

func (m image) clone() image { return image{m.size, slices.Clone(m.sectors)} }

func (m image) at(index int) *sector {
	if index < len(m.sectors) {
		return m.sectors[index]
	}
	return nil
}

// copyOf returns a sector that the caller may change.
func (m image) copyOf(index int) *sector {
	if s := m.at(index); s != nil {
		return new(*s)
	}
	return new(sector)
}

func (m *image) set(index int, s *sector) {
	if missing := index + 1 - len(m.sectors); missing > 0 {
		m.sectors = append(m.sectors, make([]*sector, missing)...)
	}
	m.sectors[index] = s
}

func (m image) read(p []byte, offset int64) int {
	p = p[:max(0, min(int64(len(p)), m.size-offset))]
	clear(p)
	for n := 0; n < len(p); {
		index, within := locate(offset + int64(n))
		if s := m.at(index); s != nil {
			copy(p[n:], s[within:])
		}
		n += SectorSize - within
	}
	return len(p)
}

// clip zeroes whatever lies beyond the size, and returns the sectors that changed.
func (m *image) clip() (changed []int) {
	first, within := locate(m.size)
	for index := first; index < len(m.sectors); index++ {
		switch {
		case m.sectors[index] == nil:
			continue
		case index == first && within > 0:
			s := m.copyOf(index)
			if clear(s[within:]); *s == *m.sectors[index] {
				continue
			}
			m.sectors[index] = s
		default:
			m.sectors[index] = nil
		}
		changed = append(changed, index)
	}
	return changed
}

func locate(offset int64) (index, within int) {
	return int(offset / SectorSize), int(offset % SectorSize)
}

// A file is what reads give, what the disk holds, and the changes on their way from
// the one to the other, oldest first.
type file struct {
	cache, disk image
	writes      []sectorWrite
	sizes       []int64
	// revision counts the writes.
	revision int64
	// failedSyncs lets each handle learn of a failure once.
	failedSyncs int
	// owed says that a skipped sync had work to do, which none has done since.
	owed bool
}

type sectorWrite struct {
	index int
	bytes *sector
	// truncation marks the work of the file system's own journal, which a failed
	// sync does not forget.
	truncation bool
}

func (f *file) size() int64 { return f.cache.size }
func (f *file) owes() bool  { return f.owed }

func (f *file) clone(clones map[node]node) node {
	if clones[f] == nil {
		clones[f] = &file{cache: f.cache.clone(), disk: f.disk.clone(), writes: slices.Clone(f.writes), sizes: slices.Clone(f.sizes), owed: f.owed}
	}
	return clones[f]
}

func (f *file) write(p []byte, offset int64) {
	f.revision++
	if end := offset + int64(len(p)); len(p) > 0 && end > f.cache.size {
		f.resize(end)
	}
	for n := 0; n < len(p); {
		index, within := locate(offset + int64(n))
		s := f.cache.copyOf(index)
		n += copy(s[within:], p[n:])
		f.cache.set(index, s)
		f.writes = append(f.writes, sectorWrite{index: index, bytes: s})
	}
}

// corrupt flips a bit of a byte that was just written, on its way to the disk.
func (f *file) corrupt(offset int64, bit int) {
	index, within := locate(offset)
	s := f.cache.copyOf(index)
	s[within] ^= 1 << bit
	f.writes = append(f.writes, sectorWrite{index: index, bytes: s})
}

func (f *file) resize(size int64) {
	f.cache.size, f.sizes = size, append(f.sizes, size)
	for _, index := range f.cache.clip() {
		f.writes = append(f.writes, sectorWrite{index: index, bytes: f.cache.at(index), truncation: true})
	}
}

func (f *file) sync() {
	for _, w := range f.writes {
		f.disk.set(w.index, w.bytes)
	}
	f.disk.size, f.writes, f.sizes, f.owed = f.cache.size, nil, nil, false
	f.disk.clip()
}

// failSync is what Linux does: the pages that were not written are marked clean all
// the same. They read well, and no later sync takes them to the disk.
func (f *file) failSync(written []bool) {
	var left []sectorWrite
	for i, w := range f.writes {
		if written[i] {
			f.disk.set(w.index, w.bytes)
		}
		// A truncation must not come after a later write that has been dealt with.
		left = slices.DeleteFunc(left, func(t sectorWrite) bool { return t.index == w.index && written[i] })
		if w.truncation {
			left = append(left, w)
		}
	}
	f.writes = left
	f.failedSyncs++
}

func (f *file) evict() {
	cache := image{size: f.cache.size, sectors: slices.Clone(f.disk.sectors)}
	for _, w := range f.writes {
		cache.set(w.index, f.cache.at(w.index))
	}
	cache.clip()
	f.cache = cache
}

func (f *file) powerCut(survivors func(int) []bool) {
	for i, kept := range survivors(len(f.writes)) {
		if kept {
			f.disk.set(f.writes[i].index, f.writes[i].bytes)
		}
	}
	for i, kept := range survivors(len(f.sizes)) {
		if kept {
			f.disk.size = f.sizes[i]
		}
	}
	f.disk.clip()
	f.cache, f.writes, f.sizes, f.owed = f.disk.clone(), nil, nil, false
}
