package archived

import (
	"context"
	"errors"
	"io/fs"

	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot"
	"github.com/daybook/daybook/internal/timeindex"
)

// Times offers a search what the snapshots in a list say of the times of the inputs before them. No checksum
// covers a name, and a wrong time in one would make the search skip inputs. So it first reads the snapshot's head.
func (s *Store) Times(ctx context.Context, list List) timeindex.Hints {
	return func(useful func(timeindex.Known) bool) (timeindex.Known, bool) {
		for len(list) > 0 {
			e := list.Last()
			list = list[:len(list)-1]
			known := timeindex.Known{Next: e.Input + 1, Latest: e.Latest, CRC: e.InputCRC}
			if !useful(known) {
				continue
			}
			switch err := s.checkHead(ctx, e); {
			case err == nil:
				return known, true
			case !segment.IsDamage(err) && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, remote.ErrNoObject):
				list = nil // the others would fail alike, and the search is right without them
			}
		}
		return timeindex.Known{}, false
	}
}

// checkHead makes sure that a copy of a snapshot is what its name says.
func (s *Store) checkHead(ctx context.Context, e Entry) error {
	if e.Local {
		c, err := s.openFile(e.ID)
		if err == nil {
			c.Close()
			return nil
		} else if !e.Uploaded {
			return err
		}
	}
	client, err := s.client()
	if err != nil {
		return err
	}
	key, head := e.Key(s.journal), new(memorySpool)
	if err := client.ReadStart(ctx, key, snapshot.HeadSize, func(p []byte) { head.Write(p) }); err != nil {
		return err
	}
	c, err := s.openStored(e.ID, key, head, e.Size)
	if err == nil {
		c.Close()
	}
	return err
}
