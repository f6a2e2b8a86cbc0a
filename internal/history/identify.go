package history

import (
	"errors"
	"io/fs"
	"slices"

	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
)

// ErrChanged means that a folder no longer holds the history that was being read from it.
var ErrChanged = errors.New("the journal has changed")

// Explain turns an error about missing or foreign files into [ErrChanged], if its real cause is
// that the folder has been replaced or removed.
func (l *Log) Explain(err error) error {
	if segment.IsDamage(err) || errors.Is(err, fs.ErrNotExist) {
		if changed := l.cache.identify(); changed != nil {
			return changed
		}
	}
	return err
}

// BeginsHere reports whether the log's first segment is a file with this journal's id, or else the record of
// its prune is.
func (l *Log) BeginsHere() bool {
	c, found := l.Segments.probe(l.Origin)
	if !found {
		start, _ := l.Source.Start()
		return start.Any()
	}
	r, err := OpenFile(l, c)
	if err == nil {
		r.Close()
	}
	return err == nil
}

// Claims returns the journal ids in the headers of a few of the log's segments, as far as they can
// be read. exists says whether the log has any file at all. See [Majority].
func (s Folder) Claims() (ids []segment.ID, exists bool, err error) {
	l := Open(Folder{Files: s.Files, Tier: remote.NoBucket{}}, Config{}).Log
	for moved := true; moved && len(ids) == 0; {
		list, err := s.ListAll()
		if err != nil || len(list) == 0 {
			return nil, false, err
		}
		// The first two and the last two, so that one bad file is outvoted.
		if len(list) > 4 {
			list = slices.Delete(list, 2, len(list)-2)
		}
		moved = false
		for _, seg := range list {
			switch r, err := OpenUnchecked(l, seg.Copies[0]); {
			case err == nil:
				ids = append(ids, r.Header.Journal)
				r.Close()
			case errors.Is(err, fs.ErrNotExist):
				again, _ := l.Segments.LookUp(seg.First)
				moved = moved || !slices.Equal(again.Copies, seg.Copies)
			case !segment.IsDamage(err):
				return nil, true, err
			}
		}
	}
	return ids, true, nil
}

// Majority returns the id that most claims give, and the earliest on a tie.
func Majority(claims []segment.ID) (id segment.ID) {
	votes := map[segment.ID]int{}
	for _, claim := range claims {
		votes[claim]++
	}
	most := 0
	for _, claim := range claims {
		if votes[claim] > most {
			id, most = claim, votes[claim]
		}
	}
	return id
}
