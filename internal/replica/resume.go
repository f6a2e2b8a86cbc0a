package replica

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/wal"
)

// resuming is what [journal.RestoringFile] holds while a folder is being resumed.
const resuming = "This folder is being resumed from its bucket. The next resume starts it again.\n"

// Interrupted reports whether a folder holds what a resume has left unfinished.
func Interrupted(site journal.Site) (bool, error) {
	marker, err := site.FS.Open(filepath.Join(site.Dir, journal.RestoringFile))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer marker.Close()
	text := make([]byte, len(resuming)+1)
	n, _ := marker.ReadAt(text, 0) // one that cannot be read is left alone
	return string(text[:n]) == resuming, nil
}

// Resume stops the journal's writer, if it still has one, and makes a locked folder a backup of the
// journal. Recovery then gives it a new id, since the old writer may have used seqs that the bucket
// never heard of. The folder must be empty or [Interrupted].
func Resume(ctx context.Context, from Source, site journal.Site, machine string, opts wal.WriterOptions) error {
	if from.Machine != machine {
		return fmt.Errorf("%w: the journal at %s is of %q, and this is %q", journal.ErrWrongMachine, from.URL(), from.Machine, machine)
	}
	marker := filepath.Join(site.Dir, journal.RestoringFile)
	if err := vfs.Publish(site.FS, vfs.Draft{Path: marker, Temp: filepath.Join(site.Dir, "resume.log"+vfs.TempSuffix), Write: vfs.Bytes([]byte(resuming))}); err != nil {
		return err
	}
	c, err := takeAway(ctx, from, site, opts)
	if err != nil {
		return err
	}
	if err := c.Close(); err != nil {
		return err
	}
	// The writer's first upload tries again, and nothing but speed depends on it, unless history begins at one.
	if err := c.Folder.Archived.Learn(ctx); err != nil && c.base.Start.Input > 0 {
		return err
	} else if err != nil {
		opts.Logger.Warn("cannot list the bucket's archived snapshots yet", "error", err)
	}
	if err := site.SetRole(journal.RoleBackup); err != nil {
		return err
	}
	if err := site.FS.Remove(marker); err != nil {
		return err
	}
	opts.Logger.Info("resumed from the bucket", "bucket", from.URL(), "journal", c.head.Journal, "last_input", c.at[inputs].Next-1, "written", c.head.Time)
	return site.FS.SyncDir(site.Dir)
}

// takeAway makes the copy before the claim, so that a bucket which cannot be resumed keeps its writer.
// If that writer has gone on meanwhile, the copy is made once more.
func takeAway(ctx context.Context, from Source, site journal.Site, opts wal.WriterOptions) (*Copy, error) {
	copyAfresh := func() (*Copy, error) {
		if err := wipe(site); err != nil {
			return nil, err
		}
		return pull(ctx, from, site, opts)
	}
	c, err := copyAfresh()
	if err != nil {
		return nil, err
	}
	f := fence{shelf: from.shelf()}
	slots, err := f.list(ctx)
	if err == nil {
		slots, err = f.claim(ctx, slots, parallel, func(listing) error { return nil })
	}
	if err == nil && slots.entries().last() == c.head.Slot {
		return c, nil
	}
	if c.Abandon(); err != nil {
		return nil, err
	}
	return copyAfresh()
}
