package peerfs

import (
	"path"
	"slices"
	"strings"

	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/crypt"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/pruned"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot/archived"
	"github.com/daybook/daybook/internal/vfs"
)

// root is the journal's folder itself.
const root = "."

var (
	servedFolders = []string{root, segment.ArchiveDir, archived.Dir, "snapshots", "cursors", remote.Dir}
	// servedMarkers are the files in the root, other than segments, that a reader looks at.
	servedMarkers = []string{journal.LineageFile, pruned.FileName, crypt.RecipientsFile, journal.RestoringFile, string(journal.RolePrimary), string(journal.RoleBackup)}
)

// servesFolder reports whether a peer may list a folder.
func servesFolder(dir string) bool { return slices.Contains(servedFolders, dir) }

// servesPath reports whether a peer may read the file at a path from the journal's folder.
func servesPath(name string) bool {
	dir, base := path.Split(name)
	if dir == "" {
		return servesFile(root, base)
	}
	return servesFile(strings.TrimSuffix(dir, "/"), base)
}

// servesFile reports whether a peer may see a name in a folder.
func servesFile(dir, name string) bool {
	if name == "" || len(name) > 255 || name[0] == '.' || strings.ContainsAny(name, "/\\\x00") || strings.HasSuffix(name, vfs.TempSuffix) {
		return false
	}
	switch dir {
	case root:
		return isSegment(name, "") || slices.Contains(servedMarkers, name)
	case segment.ArchiveDir:
		return slices.ContainsFunc(codec.All, func(c *codec.Codec) bool { return isSegment(name, c.Ext) })
	case archived.Dir:
		_, ok := archived.ParseName(name)
		return ok
	case "snapshots":
		return strings.HasSuffix(name, ".snap")
	}
	return servesFolder(dir)
}

func isSegment(name, ext string) bool {
	name, found := strings.CutSuffix(name, ext)
	_, input := segment.ParseSeq(name, "input-", ".log")
	_, events := segment.ParseSeq(name, "events-", ".log")
	return found && (input || events)
}

// changesInPlace reports whether a file is written to after it has got its name.
func changesInPlace(name string) bool {
	return strings.HasSuffix(name, ".log") || strings.HasSuffix(name, ".catalog")
}
