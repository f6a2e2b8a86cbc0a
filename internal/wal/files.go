// Package wal writes, reads and recovers the live files of one log.
//
// A [Writer] appends batches and starts new segments. A [Reader] reads a file that a writer may
// still be appending to, and [Reader.Judge] is the one rule that tells the end of a log from
// damage. After a crash, [Files.OpenWriter] completes or undoes whatever was half done.
//
// The package knows nothing of archives or buckets. Package history finds a log's segments
// wherever they are, and supplies the [Evidence] and the [Tail].
package wal

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

// Files is the live files of one log. It holds none of them open.
type Files struct {
	FS  vfs.FS
	Dir string
	segment.Identity
}

func (l Files) path(first uint64) string { return filepath.Join(l.Dir, l.FileName(first)) }

// Create makes a log that holds one record. A crash leaves either the whole log or none.
func (l Files) Create(record []byte) error {
	h := l.Header(l.Origin, 0)
	at := h.Start()
	b := h.Framer().Append(h.Append(nil), &at, segment.Records, l.Origin, 1, record)
	b = h.Framer().Append(b, &at, segment.Mark, at.Next, 0, nil)
	return vfs.Publish(l.FS, vfs.Draft{Path: l.path(l.Origin), Write: vfs.Bytes(b)})
}

// Lock takes the lock that the one writer of a folder holds.
func Lock(fsys vfs.FS, dir string) (vfs.Lock, error) {
	lock, err := fsys.Lock(dir)
	if errors.Is(err, vfs.ErrLocked) {
		return nil, fmt.Errorf("%s is %w: stop that writer first. Deleting the %s file does not release the lock", dir, err, vfs.LockFile)
	}
	return lock, err
}

// FirstForeignFile looks at a folder that has no segments. It returns the name of a file which
// shows that the folder is used for something else, or "" if a new log may be made there.
func FirstForeignFile(fsys vfs.FS, dir string) (string, error) {
	names, err := vfs.ListIfExists(fsys, dir)
	slices.Sort(names)
	for _, name := range names {
		switch {
		case name == vfs.LockFile, name == vfs.LockFile+vfs.TempSuffix, name == segment.ArchiveDir: // archive may be a link, made ahead
		case name == RaftDir: // a node that was cut off before it had joined its cluster
		case name == "lost+found", name == ".DS_Store", name == ".gitkeep":
		case strings.HasSuffix(name, ".log"+vfs.TempSuffix):
		case strings.HasSuffix(name, ".times"), strings.HasSuffix(name, ".digest"): // derived from a log, and disposable
		default:
			return name, nil
		}
	}
	return "", err
}
