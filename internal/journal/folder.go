package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/daybook/daybook/internal/crypt"
	"github.com/daybook/daybook/internal/cursor"
	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/pruned"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot"
	"github.com/daybook/daybook/internal/snapshot/archived"
	"github.com/daybook/daybook/internal/timeindex"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/wal"
)

// RestoringFile is in a folder from before a restore's first file until its replay check
// has passed. While it is there, the folder is no journal.
const RestoringFile = "RESTORING"

// A Site is where a journal's folder is, and how to reach the bucket that it may have.
type Site struct {
	FS  vfs.FS
	Dir string
	// Connect is nil if there is no way to reach a bucket.
	Connect remote.Connector
	// Keys is nil if there is no way to encrypt or decrypt.
	Keys crypt.Keyring
}

// A Folder is one journal on a disk. It holds no open file.
type Folder struct {
	Site
	// ID is as in [History].
	ID segment.ID
	// Copied says that this process writes the folder as a copy of a journal elsewhere, which may
	// fork at any time.
	Copied bool

	Inputs, Events history.Local
	Link           *remote.Link
	Snapshots      snapshot.Folder
	Archived       *archived.Store
	Cursors        cursor.Folder
	Times          *timeindex.Index

	// openedAs is the public id at the time when a long-lived reader or a writer found the folder.
	openedAs string
	// recent remembers the snapshots that were lately found intact.
	recent *snapshot.Recent
	// pinned reports whether a running writer holds the folder, whatever takes its name.
	pinned func() bool
}

// At returns the folder as that of the journal id, without looking at it. Its logs remember
// nothing between calls, which suits one piece of work.
func At(site Site, id segment.ID) *Folder {
	site.FS = vfs.KeepOwner(site.FS, site.Dir)
	f := &Folder{
		Site: site, ID: id, Link: remote.NewLink(site.FS, site.Dir, id, site.Connect),
		Snapshots: snapshot.Folder{FS: site.FS, Dir: site.Dir, Journal: id},
		Cursors:   cursor.Folder{FS: site.FS, Dir: site.Dir, Journal: id},
		recent:    new(snapshot.Recent),
		pinned:    func() bool { return false },
	}
	f.Link.Keys = site.Keys
	f.openLogs(history.Config{}, history.Config{})
	f.Archived = archived.NewStore(site.FS, site.Dir, id, f.Inputs.Source)
	f.Times = timeindex.New(f.Inputs.Folder.Files)
	return f
}

func (f *Folder) openLogs(inputs, events history.Config) {
	open := func(log segment.Identity, config history.Config) history.Local {
		return history.Open(history.Folder{Files: wal.Files{FS: f.FS, Dir: f.Dir, Identity: log}, Tier: f.Link.Tier(log)}, config)
	}
	inputs.Witness, events.Witness = f.inputProof, f.eventProof
	f.Inputs, f.Events = open(inputLog(f.ID), inputs), open(eventLog(f.ID), events)
}

// Find finds out which journal is at a site. Its files vote, so that a stray one from
// another journal is the one that gets reported. An encrypted backup is found too, and can then only be read.
func Find(site Site) (*Folder, error) {
	f := At(site, segment.ID{})
	// Inputs are listed last, since a journal that is being created has them first.
	snapshots, errSnapshots := f.Snapshots.Claims()
	events, hasEvents, errEvents := f.Events.Folder.Claims()
	inputs, hasInputs, err := f.Inputs.Folder.Claims()
	if errors.Is(err, fs.ErrNotExist) || errors.Is(errEvents, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w in %s: the folder does not exist", errVacant, site.Dir)
	}
	if err := cmp.Or(err, errEvents, errSnapshots); err != nil {
		return nil, err
	}
	if !hasInputs && !hasEvents && len(snapshots) == 0 {
		return findEncrypted(site, fmt.Errorf("%w in %s: the folder has no input log", errVacant, site.Dir))
	}
	if marker, err := site.FS.Open(filepath.Join(site.Dir, RestoringFile)); err == nil {
		marker.Close()
		return nil, errRestoring(site)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return At(site, history.Majority(slices.Concat(inputs, snapshots, events))), nil
}

func errRestoring(site Site) error {
	return fmt.Errorf("%w in %s: a restore into it is under way or was interrupted, in which case delete it and restore again. If it was a resume, or the start of a node of a cluster, just do that again", ErrNoJournal, site.Dir)
}

// FindForReader is Find for a long-lived reader beside a writer in another process.
func FindForReader(site Site) (*Folder, error) {
	f, err := Find(site)
	if err != nil {
		return nil, err
	}
	f.openedAs = f.Name()
	// An input is synced before it is handed out, or a power cut could take it back. An event
	// needs no such care: one that is lost is regenerated, the same.
	f.openLogs(
		history.Config{Limit: history.BesideWriterSynced(), Cache: history.ReaderCache(f.CheckUnchanged)},
		history.Config{Cache: history.ReaderCache(f.CheckUnchanged)})
	return f, nil
}

// FollowWriter limits the logs' readers to what this process's writer has committed. It must
// be called before the folder is shared.
func (f *Folder) FollowWriter(inputs, events *wal.Horizon, running func() bool) {
	f.openLogs(
		history.Config{Limit: history.BehindWriter(inputs), Cache: history.WriterCache(f.CheckUnchanged)},
		history.Config{Limit: history.BehindWriter(events), Cache: history.WriterCache(f.CheckUnchanged)})
	f.pinned, f.openedAs = running, f.Name()
}

// WithStandIns returns the folder for readers that go on in the logs of other folders, where its
// own are damaged or missing.
func (f *Folder) WithStandIns(others func(context.Context) []*Folder) *Folder {
	standIns := func(log int) history.StandIns {
		return func(ctx context.Context) (logs []*history.Log) {
			for _, other := range others(ctx) {
				logs = append(logs, other.Logs()[log].Log)
			}
			return logs
		}
	}
	g := *f
	g.Inputs, g.Events = f.Inputs.WithStandIns(standIns(0)), f.Events.WithStandIns(standIns(1))
	return &g
}

// Logs returns the input log and the event log.
func (f *Folder) Logs() []history.Local { return []history.Local{f.Inputs, f.Events} }

// History returns the folder's parts for reading.
func (f *Folder) History() History {
	return History{ID: f.ID, Place: f.Dir, Copied: f.Copied, Inputs: f.Inputs.Log, Events: f.Events.Log, Snapshots: f.Snapshots, Archived: f.Archived, Cursors: f.Cursors, ReadForks: f.readForks}
}

// RecentSnapshots is Snapshots without reading again those that were lately found intact.
func (f *Folder) RecentSnapshots() snapshot.Folder { return f.Snapshots.Remembering(f.recent) }

// RecentMarkers is [History.Markers] with RecentSnapshots, for work that is done often.
func (f *Folder) RecentMarkers(ctx context.Context) (Markers, error) {
	h := f.History()
	h.Snapshots = f.RecentSnapshots()
	return h.Markers(ctx)
}

// eventProof rests on the event log being synced before each snapshot.
func (f *Folder) eventProof(context.Context) (wal.Proof, error) {
	newest, err := f.Snapshots.Newest()
	if err == nil && newest.Input == 0 {
		start, err := f.Inputs.Source.Start()
		return wal.Proof{Next: start.Event + 1, Witness: pruned.FileName}, err
	}
	return wal.Proof{Next: newest.Event + 1, Witness: snapshot.Name(newest.Input)}, err
}

// inputProof rests on no snapshot or event being written before its input is durable.
func (f *Folder) inputProof(ctx context.Context) (wal.Proof, error) {
	proof := setupProof
	newest, err := f.Snapshots.LastInput()
	if err != nil {
		return proof, err
	}
	if newest > 0 {
		proof = wal.Proof{Next: newest + 1, Witness: snapshot.Name(newest)}
	} else if start, _ := f.Inputs.Source.Start(); start.Any() { // the logs report a damaged file
		proof = wal.Proof{Next: start.Input + 1, Witness: pruned.FileName}
	}
	event, err := lastEvent(ctx, f.Events.Offline())
	if event.Input >= proof.Next {
		proof = wal.Proof{Next: event.Input + 1, Witness: fmt.Sprintf("event %d", event.Seq)}
	}
	// The event log's own readers report its damage. An event that is only in the bucket is
	// covered by a snapshot, and proves no more.
	if segment.IsDamage(err) || errors.Is(err, remote.ErrBucket) {
		return proof, nil
	}
	return proof, err
}

// CheckUnchanged gives [history.ErrChanged] if the folder now holds another journal, or
// none. A folder that cannot be read passes, and whatever reads it next says why.
func (f *Folder) CheckUnchanged() error {
	if f.pinned() || f.Inputs.BeginsHere() {
		return nil
	}
	own := cmp.Or(f.openedAs, f.ID.String())
	switch found, err := Find(f.Site); {
	case errors.Is(err, ErrNoJournal):
		return fmt.Errorf("%w: journal %s is gone, and there is %w", history.ErrChanged, own, err)
	case err == nil && found.ID != f.ID && found.ID != segment.ID{}:
		return fmt.Errorf("%w: %s now holds journal %s in place of %s", history.ErrChanged, f.Dir, found.Name(), own)
	}
	return nil
}

// CheckInPlace makes sure that a locked folder's path still leads to the journal that was
// written there.
func (f *Folder) CheckInPlace() error {
	list, err := f.Inputs.Folder.List()
	if err == nil && len(list) > 0 {
		var file vfs.File
		if file, err = f.FS.Open(filepath.Join(f.Dir, f.Inputs.File(list[len(list)-1].Copies[0]))); err == nil {
			defer file.Close()
			return file.CheckPath()
		}
	}
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s: %w", f.Dir, vfs.ErrDisplaced)
	}
	return err
}
