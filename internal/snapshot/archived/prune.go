package archived

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/daybook/daybook/internal/pruned"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/snapshot"
	"github.com/daybook/daybook/internal/vfs"
)

// IsAt reports whether a pruned history begins at the snapshot.
func (id ID) IsAt(start pruned.Start) bool {
	return id.Input == start.Input && id.InputCRC == start.InputCRC
}

// At returns the snapshot at which a pruned history begins.
func (l List) At(start pruned.Start) (_ Entry, found bool) {
	if i := slices.IndexFunc(l, func(e Entry) bool { return e.IsAt(start) }); i >= 0 {
		return l[i], true
	}
	return Entry{}, false
}

// sincePrune leaves out the snapshots that a prune has yet to delete.
func (s *Store) sincePrune(list List) (List, error) {
	if len(list) == 0 {
		return list, nil
	}
	start, err := pruned.Folder{FS: s.fs, Dir: s.dir, Journal: s.journal}.Start()
	return slices.DeleteFunc(list, func(e Entry) bool { return e.Input < start.Input }), err
}

// DeleteFilesBefore deletes the files of the snapshots before an input, and takes them out of the catalog.
func (s *Store) DeleteFilesBefore(ctx context.Context, input uint64) error {
	names, err := vfs.ListIfExists(s.fs, s.path(Dir))
	if err != nil {
		return err
	}
	for _, name := range names {
		if id, ok := ParseName(name); ok && id.Input < input {
			if err := vfs.RemoveSlowly(ctx, s.fs, s.path(id.File())); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	if len(names) > 0 {
		if err := s.fs.SyncDir(s.path(Dir)); err != nil {
			return err
		}
	}
	objects, ok, _ := s.readCatalog() // a damaged one is made again from the bucket
	if ok {
		_, kept := objects.Split(input - 1)
		_, err = s.adopt(kept)
	}
	return err
}

// KeysBefore lists the objects of the snapshots before an input, those that have been replaced included.
func (s *Store) KeysBefore(ctx context.Context, client *remote.Client, input uint64) (keys []string, _ error) {
	prefix := keyPrefix(s.journal)
	err := client.Keys(ctx, prefix, func(key string, _ int64) {
		if id, ok := ParseName(strings.TrimPrefix(key, prefix)); ok && id.Input < input {
			keys = append(keys, key)
		}
	})
	return keys, err
}

// Send returns once a bucket has a snapshot's very bytes. It leaves the catalog to the next [Upload].
func (s *Store) Send(ctx context.Context, client *remote.Client, c *snapshot.Compressed) error {
	key := idOf(c.Header, c.Latest).Key(s.journal)
	if same, err := holds(ctx, client, key, c); same || err != nil {
		return err
	}
	return send(ctx, client, key, c)
}
