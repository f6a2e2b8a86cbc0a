package history

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/daybook/daybook/internal/pruned"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
)

// This file is where a log begins. A prune may move that at any moment, and does so before it deletes a file.
// So whoever misses a segment asks again where the log begins, before it calls that damage.

// Start implements [Source]. It does no I/O for a log that is no journal's.
func (s Folder) Start() (pruned.Start, error) {
	if s.Name != pruned.InputLog && s.Name != pruned.EventLog {
		return pruned.Start{}, nil
	}
	return s.startFolder().Start()
}

// ReadStart implements [Source].
func (s Folder) ReadStart() (pruned.File, error) { return s.startFolder().Read() }

// WriteStart moves the start of both of a journal's logs. The caller holds the writer's lock.
func (s Folder) WriteStart(f pruned.File) error { return s.startFolder().Write(f) }

func (s Folder) startFolder() pruned.Folder {
	return pruned.Folder{FS: s.FS, Dir: s.Dir, Journal: s.Journal}
}

// sincePrune leaves out the segments that a prune has yet to delete. names is the listing of the folder.
func (s Folder) sincePrune(list []Segment, names []string) ([]Segment, error) {
	if !slices.Contains(names, pruned.FileName) {
		return list, nil
	}
	start, err := s.Start()
	if err != nil {
		return nil, err
	}
	floor := start.Floor(s.Identity).Next
	return slices.DeleteFunc(list, func(s Segment) bool { return s.First < floor }), nil
}

// OpenCatalog leaves out the entries that a prune has yet to remove.
func (s Folder) OpenCatalog() (*remote.CatalogReader, error) {
	c, err := s.Tier.OpenCatalog()
	if err != nil || c.Count() == 0 {
		return c, err
	}
	start, err := s.Start()
	if err != nil {
		c.Close()
		return nil, err
	}
	c.BeginAt(start.Floor(s.Identity).Next)
	return c, nil
}

// Floor returns where the log's first segment begins.
func (l *Lister) Floor() (segment.Position, error) {
	start, err := l.source.Start()
	return start.Floor(l.Identity), err
}

// isPruned reports whether a seq lies before the log's first segment. A start that cannot be read says no, and
// whatever lists the log reports it.
func (l *Lister) isPruned(seq uint64) bool {
	floor, _ := l.Floor()
	return seq < floor.Next
}

// CheckKept gives a [*pruned.Error] for a seq that is no longer history, even if its segment still holds it.
// No digest or replay vouches for such a record, so it is not handed to users.
func (l *Log) CheckKept(seq uint64) error {
	start, err := l.Source.Start()
	if err != nil {
		return l.Explain(err)
	}
	return start.Check(l.Identity, seq)
}

// FollowKept is [Log.Follow] after [Log.CheckKept].
func (l *Log) FollowKept(ctx context.Context, from uint64) *Iterator {
	it := l.Follow(ctx, from)
	it.err = l.CheckKept(from)
	return it
}

// explainLoss turns the failure to read a seq into a [*pruned.Error], if that is why.
func (l *Log) explainLoss(seq uint64, err error) error {
	if segment.IsDamage(err) || errors.Is(err, fs.ErrNotExist) {
		if start, _ := l.Source.Start(); seq < start.Floor(l.Identity).Next {
			return start.Check(l.Identity, seq)
		}
	}
	return err
}
