package history

import (
	"context"
	"math"

	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/wal"
)

// This file gathers the [wal.Evidence] by which the end of a log is told from damage.

// Successor implements [wal.Evidence].
func (l *Lister) Successor(first uint64) (_ wal.Successor, exists bool, _ error) {
	list, err := l.listThrough(first)
	if err != nil {
		return wal.Successor{}, false, err
	}
	later := list[Locate(list, first)+1:]
	if len(later) == 0 {
		return wal.Successor{}, false, nil
	}
	stage, err := l.Stage(later[0])
	return wal.Successor{File: fileOf(l.Identity, later[0].Copies[0]), First: later[0].First, Stage: stage, Last: len(later) == 1}, true, err
}

// listThrough lists enough to tell which segments follow the live one at first. As a rule
// there is none, which shows without a look at the archives: a log's last segment is live.
func (l *Lister) listThrough(first uint64) ([]Segment, error) {
	if list := l.cache.listed(); len(list) > 0 && list[len(list)-1].First == first {
		live, err := l.ListLive()
		if err != nil || len(live) > 0 && live[len(live)-1].First == first {
			return live, err
		}
	}
	return l.List()
}

// Proof implements [wal.Evidence]. A writer in this process knows best. Otherwise the catalog
// or the witness does, whichever reaches further.
func (l *Lister) Proof(ctx context.Context) (wal.Proof, error) {
	if l.limit.WriterIsHere() {
		next, _ := l.limit.Known()
		return wal.Proof{Next: next, Witness: "the running writer"}, nil
	}
	own, err := l.catalogProof()
	if err != nil {
		return own, err
	}
	outside, err := l.witness(ctx)
	if own.Next > outside.Next {
		return own, err
	}
	return outside, err
}

// catalogProof exposes live files that are older than the catalog, as they are after an
// old backup has been copied over a journal.
func (l *Lister) catalogProof() (wal.Proof, error) {
	c, err := l.source.OpenCatalog()
	if err != nil {
		return wal.Proof{}, err
	}
	defer c.Close()
	last, _ := c.Next(c.Search(math.MaxUint64))
	return wal.Proof{Next: last.End.Next, Witness: remote.CatalogFile(l.Name)}, c.Err()
}
