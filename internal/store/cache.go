package store

import (
	"errors"
	"io/fs"
	"sync/atomic"
)

// ErrChanged means that a folder no longer holds the history that was being read from it.
var ErrChanged = errors.New("the journal has changed")

// A Cache is what a long-lived reader remembers of one log between calls. Files change under
// it, so each part is checked against them before an answer rests on it. The zero value is
// ready, and safe for concurrent use.
type Cache struct {
	// Identify, if set, gives [ErrChanged] once the folder holds another journal, or none.
	Identify func() error
	// ReadOnly says that no writer is opened on the log, so [Log.Tail] may use the cache too.
	ReadOnly bool

	listing   listingCache
	bookmarks bookmarks
	damage    damageList
	times     timeCache
	// archiveTidy says that the archiver has left no work among the archives.
	archiveTidy atomic.Bool
}

func (l *Log) readOnly() bool { return l.Cache != nil && l.Cache.ReadOnly }

// identify gives [ErrChanged] if the log's folder is known to hold another journal, or none.
func (l *Log) identify() error {
	if l.Cache == nil || l.Cache.Identify == nil {
		return nil
	}
	return l.Cache.Identify()
}

// Explain turns an error about missing or foreign files into [ErrChanged], if the reason
// for it is that the folder has been replaced or removed.
func (l *Log) Explain(err error) error {
	if IsDamage(err) || errors.Is(err, fs.ErrNotExist) {
		if changed := l.identify(); changed != nil {
			return changed
		}
	}
	return err
}

// BeginsHere reports whether the log's first segment is a file with this journal's id.
func (l *Log) BeginsHere() bool {
	c, found := l.probe(l.Origin)
	if !found {
		return false
	}
	r, err := l.open(c)
	if err == nil {
		r.close()
	}
	return err == nil
}
