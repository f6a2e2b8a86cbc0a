package daybook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/daybook/daybook/internal/retry"
	"github.com/daybook/daybook/internal/store"
)

// A remoteError is an [ErrInvalid] that does not speak of an input.
type remoteError string

func (e remoteError) Error() string      { return string(e) }
func (remoteError) Is(target error) bool { return target == ErrInvalid }

const errNoBucket remoteError = "a limit on local archives needs a bucket, and the journal has none: give its URL"

func (r Remote) check() error {
	switch {
	case r.uploads() && r.Connect == nil:
		return remoteError("a Remote with a URL or KeepLocal needs a Connect function")
	case r.KeepLocal != nil && *r.KeepLocal < 0:
		return remoteError(fmt.Sprintf("cannot keep %d bytes of archives local: keep 0 or more", *r.KeepLocal))
	case max(len(r.URL), len(r.Endpoint)) > store.MaxLocation:
		return remoteError(fmt.Sprintf("the bucket's URL and endpoint may each have at most %d bytes", store.MaxLocation))
	}
	return nil
}

func (r Remote) uploads() bool { return r.URL != "" || r.KeepLocal != nil }

// or fills in what the location leaves to the remembered one.
func (at Location) or(memo store.Memo) store.Location {
	return store.Location{URL: cmp.Or(at.URL, memo.URL), Endpoint: cmp.Or(at.Endpoint, memo.Endpoint)}
}

// connect gives the folder a way to its bucket, before the folder is shared.
func (f *folder) connect(connect Connector) {
	if connect != nil {
		f.link.Connect = func(at store.Location) (store.Bucket, error) { return connect(Location(at)) }
	}
}

// checkRemote holds a writer's settings against what the journal remembers.
func (f *folder) checkRemote(remote Remote, logger *slog.Logger) error {
	memo, err := f.link.Recall()
	switch {
	case store.IsDamage(err):
		logger.Warn("the journal's record of its bucket is damaged", "error", err)
	case err != nil:
		return err
	case remote.uploads() && remote.or(memo).URL == "":
		return errNoBucket
	case !remote.uploads() && memo.URL != "":
		logger.Warn("the journal has a bucket, and this writer was given none: new archives stay on the disk", "bucket", memo.URL)
	}
	return nil
}

// upload brings the bucket up to date with the archives, and evicts what it may.
func (f *folder) upload(ctx context.Context, remote Remote, logger *slog.Logger) (ArchiveReport, error) {
	if !remote.uploads() {
		return ArchiveReport{}, nil
	}
	if err := f.adopt(ctx, remote.Location, logger); err != nil {
		return ArchiveReport{}, err
	}
	u := store.Uploader{Logs: f.logs(), KeepLocal: math.MaxInt64, Logger: logger}
	if remote.KeepLocal != nil {
		u.KeepLocal = *remote.KeepLocal
	}
	err := u.Run(ctx)
	return ArchiveReport{Uploaded: u.Uploaded, Evicted: u.Evicted}, errors.Join(append(u.Damage, err)...)
}

// adopt makes the catalogs say what the bucket holds, if the bucket is new to the journal
// or they are lost. Readers go on with the old one until the new one is known to have all
// that is not local.
func (f *folder) adopt(ctx context.Context, want Location, logger *slog.Logger) error {
	memo, err := f.link.Recall()
	if err != nil && (!store.IsDamage(err) || want.URL == "") {
		return err
	}
	at := want.or(memo)
	lost := cmp.Or(f.inputs.CheckCatalog(false), f.events.CheckCatalog(false))
	moving := !memo.Adopted || at != memo.Location
	switch {
	case lost != nil && !store.IsDamage(lost):
		return lost
	case lost == nil && !moving:
		return nil
	case lost != nil:
		logger.Warn("making the catalogs again from the bucket", "error", lost)
	case !memo.Adopted && at != memo.Location:
		// Status can then say how far behind a bucket is that has never been reached.
		if err := f.link.Remember(store.Memo{Location: at}); err != nil {
			return err
		}
	}

	inventories, err := f.takeInventories(ctx, at, moving, logger)
	if err != nil {
		return err
	}
	if strays := inventories[0].Strays; !memo.Adopted && len(strays) > 0 {
		return fmt.Errorf("%s is %w: it has inputs of this journal, from seq %d on, that %s has not. Give this copy a prefix of its own",
			at, ErrOccupied, strays[0].Seq, f.dir)
	}
	for _, inv := range inventories {
		if moving && !inv.Whole && (lost != nil || !memo.Adopted) {
			return fmt.Errorf("%w: some segments are neither in %s nor at %s: run repair, with the URL of the bucket that has them", ErrBucket, f.dir, at)
		}
	}
	for _, inv := range inventories {
		if err := inv.Commit(); err != nil {
			return err
		}
	}
	return f.link.Remember(store.Memo{Location: at, Adopted: true})
}

// takeInventories returns one for each of the logs. If the journal is moving, it refuses
// a bucket that lacks something. logger may be nil.
func (f *folder) takeInventories(ctx context.Context, at store.Location, moving bool, logger *slog.Logger) (inventories []*store.Inventory, _ error) {
	client, err := f.link.ClientAt(at)
	if err != nil {
		return nil, err
	}
	for _, log := range f.logs() {
		inv, err := log.TakeInventory(ctx, client.Telling(logger))
		if err != nil {
			return nil, err
		}
		if moving && inv.Lacks != "" {
			return nil, fmt.Errorf("%w: %s lacks %s, of which there is no local copy: copy the journal's objects there first, or keep the old location",
				ErrBucket, at, inv.Lacks)
		}
		inventories = append(inventories, inv)
	}
	return inventories, nil
}

// uploadPatience is how long a busy bucket is waited for before the status shows a failure.
const uploadPatience = 30 * time.Second

func (k *keeper) runUpload(ctx context.Context, r *run) (again bool) {
	if r.err = k.sequencer.checkFiles(); r.err != nil {
		return false
	}
	r.archived, r.err = k.folder.upload(retry.WithPatience(ctx, uploadPatience), k.opts.Remote, k.opts.Logger)
	k.uploaded.Add(int64(r.archived.Uploaded))
	k.evicted.Add(int64(r.archived.Evicted))
	if r.err == nil && k.uploads.lastFailure() != nil && !k.opts.NoArchive {
		k.uploads.request() // what was archived during this run has not asked for one
	}
	// Whoever asked meanwhile has waited long enough.
	if errors.Is(r.err, store.ErrSilent) {
		if next := k.uploads.begin(); next != nil {
			next.err = r.err
			close(next.done)
		}
	}
	return true
}

// noteArchived asks for an upload.
func (k *keeper) noteArchived() {
	if k.opts.Remote.uploads() && !k.opts.NoArchive {
		k.uploads.suggest()
	}
}
