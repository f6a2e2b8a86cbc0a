package admin

import (
	"cmp"
	"context"
	"errors"
	"io/fs"

	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot/archived"
)

// copyArchived gives the backup a file of each archived snapshot of the history that it now has.
func (b *backup) copyArchived(ctx context.Context) error {
	if err := b.to.Archived.RemoveDraft(archived.WriterDraft); err != nil {
		return err
	}
	have, err := b.soundArchived(ctx)
	if err != nil {
		return err
	}
	list, err := b.from.Archived.List(ctx)
	if err := b.leaveOut(err); err != nil {
		return err
	}
	list, _ = list.Split(b.Inputs)
	for _, e := range list {
		if e.Input < b.start.Input || e.Event > b.Events || have.Covers(e.ID) {
			continue
		}
		if owns, err := b.to.History().Owns(ctx, e.ID); err != nil {
			return err
		} else if !owns {
			continue
		}
		if err := b.leaveOut(b.copyOneArchived(ctx, e)); err != nil {
			return err
		}
	}
	return nil
}

// soundArchived lists the backup's own, and sets aside any that are damaged.
func (b *backup) soundArchived(ctx context.Context) (sound archived.List, _ error) {
	files, err := b.to.Archived.Files()
	if err != nil || b.quick {
		return files, err
	}
	for _, e := range files {
		c, err := b.to.Archived.Open(ctx, e)
		if err == nil {
			c.Close()
			sound = append(sound, e)
			continue
		}
		if segment.IsDamage(err) {
			b.SetAside = append(b.SetAside, journal.Problem{File: e.File(), Error: "the backup's copy was damaged, and has been set aside"})
			err = b.to.Archived.SetAside(e.ID)
		}
		if err != nil {
			return nil, err
		}
	}
	return sound, nil
}

func (b *backup) copyOneArchived(ctx context.Context, e archived.Entry) error {
	c, err := b.from.Archived.Open(ctx, e)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer c.Close()
	b.Files, b.Bytes = b.Files+1, b.Bytes+c.Bytes().Size()
	return b.to.Archived.Copy(ctx, archived.WriterDraft, c)
}

// leaveOut notes damage, and returns any other error.
func (b *backup) leaveOut(err error) error {
	if !segment.IsDamage(err) {
		return err
	}
	b.LeftOut, b.archivedDamage = append(b.LeftOut, journal.ProblemOf("", err)), cmp.Or(b.archivedDamage, err)
	return nil
}
