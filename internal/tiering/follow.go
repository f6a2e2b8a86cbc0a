package tiering

import (
	"cmp"
	"context"
	"time"

	"github.com/daybook/daybook/internal/copies"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/replica"
	"github.com/daybook/daybook/internal/segment"
)

// evictionWait is how long FollowCatalogs waits for an eviction that is under way.
const evictionWait = 500 * time.Millisecond

// FollowCatalogs takes from the leader's folder where the bucket is, how far it goes, and which archives
// it has. The member can then read those, and evicts its own copies in the background. It reads a few
// small files of the leader's if nothing is new, and does nothing on a member that leads.
func (b *Background) FollowCatalogs(ctx context.Context, leader *journal.Folder) error {
	now := b.role.Load()
	if now.leads {
		return nil
	}
	ctx, cancel := within(ctx, now.ctx)
	defer cancel()
	if err := b.followRecipients(ctx, leader); err != nil {
		return err
	}
	theirs, err := leader.Link.ReadLocation()
	if err != nil || theirs.URL == "" {
		return err
	}
	// Each member may reach the same bucket at an endpoint of its own.
	want, given := theirs, b.mover.policy.Bucket
	if given.URL == "" || given.URL == theirs.URL {
		want.Endpoint = cmp.Or(given.Endpoint, theirs.Endpoint)
	}
	defer replica.CopyShipped(leader, theirs.Location, b.folder, want.Location)
	defer replica.CopyRekeyNote(leader, theirs.Location, b.folder, want.Location)
	waiting, stop := context.WithTimeout(ctx, evictionWait)
	defer stop()
	if b.catalogs.lock(waiting) != nil {
		return nil //nolint:nilerr // the next call catches up
	}
	defer b.catalogs.unlock()
	var catalogs []*remote.CatalogReader
	for _, l := range leader.Logs() {
		c, err := l.Source.OpenCatalog()
		if err != nil {
			return err
		}
		defer c.Close()
		catalogs = append(catalogs, c)
	}
	if b.refollow.Swap(false) {
		b.follower = catalogFollower{}
	}
	before := b.follower
	if err := b.follower.take(ctx, b.folder, want, catalogs); err != nil {
		return err
	}
	news := false
	if want.Adopted {
		news, err = b.folder.Archived.Follow(leader.Archived)
	}
	if news || b.follower != before {
		b.scheduler.suggestUpload()
	}
	return err
}

// catalogsEvery is how often a member reads its catalogs through.
const catalogsEvery = 30 * time.Second

// checkCatalogs has a damaged catalog made again: a follower's from the leader's, and the leader's from the bucket.
func (b *Background) checkCatalogs() {
	if time.Since(b.catalogsRead) < catalogsEvery {
		return
	}
	b.catalogsRead = time.Now()
	if segment.IsDamage(cmp.Or(b.folder.Inputs.CheckCatalog(true), b.folder.Events.CheckCatalog(true))) {
		b.refollow.Store(true)
		b.scheduler.suggestUpload()
	}
}

// A catalogFollower keeps a folder's saved location and catalogs in step with another member's.
type catalogFollower [2]copies.CatalogFollower

// take writes in the order that readers expect: the location, the catalogs, and then that they are adopted.
func (c *catalogFollower) take(ctx context.Context, f *journal.Folder, want remote.SavedLocation, theirs []*remote.CatalogReader) error {
	own, err := f.Link.ReadLocation()
	unadopted := want
	unadopted.Adopted = false
	switch {
	case segment.IsDamage(err), err == nil && !own.Adopted && own != unadopted:
		err = f.Link.WriteLocation(unadopted)
	case err == nil && own.Adopted && want.Adopted && own.Location != want.Location:
		var moved bool
		if moved, err = copies.FollowMove(ctx, f.Logs(), theirs); !moved {
			return err
		}
	}
	if err != nil || !want.Adopted {
		return err
	}
	for i, l := range f.Logs() {
		if err := c[i].Follow(ctx, l, theirs[i]); err != nil {
			return err
		}
	}
	return changeLocation(f, func(saved *remote.SavedLocation) { *saved = want })
}
