package daybook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/daybook/daybook/internal/cursor"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot"
	"github.com/daybook/daybook/internal/store"
	"github.com/daybook/daybook/internal/vfs"
)

// errVacant is the kind of ErrNoJournal after which one may be made.
var errVacant = fmt.Errorf("%w", ErrNoJournal)

// A folder is the parts of one journal on the disk. It holds no open file.
type folder struct {
	fs  vfs.FS
	dir string
	id  segment.ID

	inputs, events *store.Log
	link           *store.Link
	snapshots      snapshot.Folder
	cursors        cursor.Folder
}

func newFolder(fsys vfs.FS, dir string, id segment.ID) *folder {
	fsys = vfs.KeepOwner(fsys, dir)
	f := &folder{
		fs: fsys, dir: dir, id: id,
		link:      &store.Link{FS: fsys, Dir: dir, Journal: id},
		snapshots: snapshot.Folder{FS: fsys, Dir: dir, Journal: id},
		cursors:   cursor.Folder{FS: fsys, Dir: dir, Journal: id},
	}
	f.inputs = &store.Log{
		Segments: store.Segments{FS: fsys, Dir: dir, Name: "input"},
		Journal:  id, Prefix: inputPrefix, Origin: 0, Proof: f.inputProof, Link: f.link,
	}
	f.events = &store.Log{
		Segments: store.Segments{FS: fsys, Dir: dir, Name: "events"},
		Journal:  id, Prefix: eventPrefix, Origin: 1, Proof: f.eventProof, Link: f.link,
	}
	return f
}

// logs returns the input log and the event log.
func (f *folder) logs() []*store.Log { return []*store.Log{f.inputs, f.events} }

// offline returns the folder as one that sends no request to its bucket.
func (f *folder) offline() *folder {
	offline := *f
	offline.inputs, offline.events = f.inputs.Offline(), f.events.Offline()
	return &offline
}

// remembering returns the folder as one that does not read again the snapshots that recent
// knows to be sound.
func (f *folder) remembering(recent *snapshot.Recent) *folder {
	remembering := *f
	remembering.snapshots = f.snapshots.Remembering(recent)
	return &remembering
}

// findFolder finds out which journal is in dir. Its files vote, so that a stray
// one from another journal is the one that gets reported.
func findFolder(fsys vfs.FS, dir string) (*folder, error) {
	f := newFolder(fsys, dir, segment.ID{})
	// Inputs are listed last, since a journal that is being made has them first.
	snapshots, errSnapshots := f.snapshots.Claims()
	events, hasEvents, errEvents := f.events.Claims()
	inputs, hasInputs, err := f.inputs.Claims()
	if errors.Is(err, fs.ErrNotExist) || errors.Is(errEvents, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w in %s: the folder does not exist", errVacant, dir)
	}
	if err := cmp.Or(err, errEvents, errSnapshots); err != nil {
		return nil, err
	}
	if !hasInputs && !hasEvents && len(snapshots) == 0 {
		return nil, fmt.Errorf("%w in %s: the folder has no input log", errVacant, dir)
	}
	if marker, err := fsys.Open(filepath.Join(dir, restoringFile)); err == nil {
		marker.Close()
		return nil, fmt.Errorf("%w in %s: a restore into it is under way or was interrupted, in which case delete it and restore again", ErrNoJournal, dir)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return newFolder(fsys, dir, store.Majority(slices.Concat(inputs, snapshots, events))), nil
}

// lockFolder takes the writer's lock on the journal in dir. The folder that it returns
// writes to no other, whatever is moved to that path later.
func lockFolder(fsys vfs.FS, dir string) (*folder, io.Closer, error) {
	// A folder that is refused is left without so much as a lock file.
	if _, err := findFolder(fsys, dir); err != nil {
		return nil, nil, err
	}
	lock, err := store.Lock(fsys, dir)
	if err != nil {
		return nil, nil, err
	}
	f, err := findFolder(lock, dir)
	if err != nil {
		lock.Close()
		return nil, nil, err
	}
	return f, lock, nil
}

// eventProof rests on the event log being synced before each snapshot.
func (f *folder) eventProof(context.Context) (store.Proof, error) {
	newest, err := f.snapshots.Newest()
	return store.Proof{Next: newest.Event + 1, Witness: snapshot.Name(newest.Input)}, err
}

// inputProof rests on no snapshot or event being written before its input is
// durable, and on a journal beginning with its setup.
func (f *folder) inputProof(ctx context.Context) (store.Proof, error) {
	proof := store.Proof{Next: 1, Witness: "the rest of the journal"}
	newest, err := f.snapshots.LastInput()
	if err != nil {
		return proof, err
	}
	if newest > 0 {
		proof = store.Proof{Next: newest + 1, Witness: snapshot.Name(newest)}
	}
	event, err := f.offline().lastEvent(ctx)
	if event.Input >= proof.Next {
		proof = store.Proof{Next: event.Input + 1, Witness: fmt.Sprintf("event %d", event.Seq)}
	}
	// The event log's own readers report damage. An event that is remote is covered by a
	// snapshot, and proves no more.
	if store.IsDamage(err) || errors.Is(err, ErrBucket) {
		return proof, nil
	}
	return proof, err
}

// lastEvent returns the event log's last event without its data, or the zero Event.
func (f *folder) lastEvent(ctx context.Context) (Event, error) {
	tail, err := f.events.Tail(ctx)
	switch {
	case err != nil || tail.Next == f.events.Origin:
		return Event{}, err
	case tail.LastPrefix != nil:
		return eventOf(tail.Next-1, tail.LastPrefix), nil
	}
	it := f.events.Read(ctx, tail.Next-1)
	defer it.Close()
	if !it.Next() {
		return Event{}, it.Err()
	}
	return eventOf(it.Seq(), slices.Clone(it.Record()[:eventPrefix])), nil
}

// lastSeq returns the seq of the last record that a reader of log would get now.
func lastSeq(ctx context.Context, log *store.Log) (uint64, error) {
	switch {
	case log.Horizon != nil:
		return log.Horizon.Next() - 1, nil
	case log.End > 0:
		return log.End - 1, nil
	}
	tail, err := log.Tail(ctx)
	switch {
	case err != nil:
		return 0, err
	case tail.Lost != nil:
		return 0, tail.Lost
	}
	return tail.Next - 1, nil
}
