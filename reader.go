package daybook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"sync/atomic"
	"time"

	"github.com/daybook/daybook/internal/admin"
	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/pruned"
	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/tiering"
	"github.com/daybook/daybook/internal/vfs"
)

// A Reader reads a journal's whole history, live, archived or remote. It takes no
// lock, works beside a writer or after a crash, and writes nothing but cursors. It
// holds nothing open between calls, and its methods may be called from many
// goroutines.
//
// It gives only what is durable, and never a short history as if it were whole:
// where records are damaged or missing it gives a [*DamageError], and where they are in
// a bucket that cannot be reached, [ErrBucket]. For those that [Prune] has deleted it gives a [*PrunedError].
//
// It reads the one journal that it was opened on. Once the folder holds another, or none,
// it gives [ErrJournalChanged].
type Reader struct {
	// folder gives another one now and then only to a reader of a bucket.
	folder    func() *journal.Folder
	inspected atomic.Pointer[admin.Inspector]
	writer    writer
	// node is nil unless the reader is that of a running node of a cluster.
	node node
}

func newReader(f *journal.Folder, w writer) *Reader {
	return &Reader{folder: func() *journal.Folder { return f }, writer: w}
}

func (r *Reader) inspector() *admin.Inspector {
	f, in := r.folder(), r.inspected.Load()
	if in == nil || in.Folder() != f {
		in = admin.NewInspector(f)
		r.inspected.Store(in)
	}
	return in
}

// A writer is what a Reader knows of the journal's writer.
type writer interface {
	Failures() []tiering.Failure
	// Bucket returns the location in the writer's settings.
	Bucket() remote.Location
	CursorMoved()
	status() *WriterStatus
}

// otherProcess is a writer of which nothing is known. There may be none.
type otherProcess struct{}

func (otherProcess) Failures() []tiering.Failure { return nil }
func (otherProcess) Bucket() remote.Location     { return remote.Location{} }
func (otherProcess) CursorMoved()                {}
func (otherProcess) status() *WriterStatus       { return nil }

// ownWriter is the writer of a [Journal.Reader].
type ownWriter struct {
	*tiering.Background
	journal *Journal
}

// ReadOptions are the settings of a [Reader]. The zero value reads a local journal.
type ReadOptions struct {
	// Connect reaches the bucket that the journal remembers. Without it, reading a
	// segment that is only there gives [ErrBucket].
	Connect Connector
	// Keyring decrypts that bucket, or the folder if it is an encrypted backup, and encrypts the backups that
	// the reader makes. Whatever needs a key that it lacks gives [ErrEncryptionKey].
	Keyring Keyring

	disk //nolint:unused // vfs.Of reads it
}

// OpenReader returns a reader of the journal in dir, or [ErrNoJournal].
func OpenReader(dir string, opts ReadOptions) (*Reader, error) {
	f, err := journal.FindForReader(journal.Site{FS: vfs.Of(opts), Dir: dir, Connect: opts.Connect.internal(), Keys: opts.Keyring})
	if err != nil {
		return nil, err
	}
	return newReader(f, otherProcess{}), nil
}

// Info is a journal's identity, and what it was created with.
type Info struct {
	// Journal is the id that the journal has now, in hex. With a seq, it names one record for ever.
	Journal string
	Created time.Time
	// Machine is the [Definition.Name], and Setup the [Options.Setup].
	Machine string
	Setup   []byte
	// Parent is set in a journal that has forked from another: one that was restored, or a
	// backup that a writer has opened. It is the id of the journal whose history this one
	// shares up to the input Fork, and Created too.
	Parent string
	Fork   uint64
	// Ancestors lists the journals that this one comes from, oldest first. The last is Parent.
	Ancestors []Ancestor
}

// An Ancestor is a journal whose history another shares, up to and including the seqs Input
// and Event.
type Ancestor struct {
	Journal string `json:"journal"`
	Input   uint64 `json:"input"`
	Event   uint64 `json:"event"`
}

// WriterOf returns the id of the journal that first wrote an event: this one, or an ancestor.
// An event that is published under that id is known for a repeat across every fork.
func (i Info) WriterOf(event uint64) string {
	for _, a := range i.Ancestors {
		if event <= a.Event {
			return a.Journal
		}
	}
	return i.Journal
}

// Info returns the journal's identity, and what it was created with. The identity changes
// only when a writer opens a backup.
func (r *Reader) Info(ctx context.Context) (Info, error) {
	i, err := r.folder().History().Info(ctx)
	return Info{
		Journal: i.Journal, Created: i.Created, Machine: i.Machine, Setup: i.Setup, Parent: i.Parent, Fork: i.Fork,
		Ancestors: convert(i.Ancestors, func(a journal.Ancestor) Ancestor { return Ancestor(a) }),
	}, err
}

// LastInput returns the seq of the last input that can be read now, or 0.
func (r *Reader) LastInput(ctx context.Context) (uint64, error) {
	h, err := r.history(ctx)
	if err != nil {
		return 0, err
	}
	return h.Inputs.LastSeq(ctx)
}

// LastEvent is [Reader.LastInput] for events. Beside a writer, those of the last inputs may be still to come.
func (r *Reader) LastEvent(ctx context.Context) (uint64, error) {
	h, err := r.history(ctx)
	if err != nil {
		return 0, err
	}
	return h.Events.LastSeq(ctx)
}

// Events yields the events from the seq from on, until it has caught up. An error
// ends the sequence. An event's Data is valid until the next step.
//
// For a reader from [Journal.Reader] the end is that of an input. For one from
// [OpenReader] it may be in the middle of one, whose other events are being written or
// were lost in a crash: see [Event.Last].
func (r *Reader) Events(ctx context.Context, from uint64) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		if err := r.readToEnd(ctx, r.folder().Events, from, func(it *history.Iterator) bool { return yieldEvents(it, yield) }); err != nil {
			yield(Event{}, err)
		}
	}
}

// FollowEvents is [Reader.Events] that waits at the end for more, until ctx is done.
// A reader from [OpenReader] carries on across restarts of the writer. One from
// [Journal.Reader] ends with [Journal.Err] after the last event.
//
// It also carries on when a backup, a repair or a copy of the same history replaces the
// files. If they no longer have what it has given, it ends with [ErrJournalChanged].
//
// A reader that stores its place, or that must know when it has caught up, uses
// [Reader.Subscribe] instead.
func (r *Reader) FollowEvents(ctx context.Context, from uint64) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) { yieldEvents(r.folder().Events.FollowKept(ctx, from), yield) }
}

// Inputs is [Reader.Events] for inputs. The setup is not among them: see [Reader.Info].
func (r *Reader) Inputs(ctx context.Context, from uint64) iter.Seq2[Input, error] {
	return func(yield func(Input, error) bool) {
		if err := r.readToEnd(ctx, r.folder().Inputs, max(from, 1), func(it *history.Iterator) bool { return yieldInputs(it, yield) }); err != nil {
			yield(Input{}, err)
		}
	}
}

// FollowInputs is [Reader.FollowEvents] for inputs.
func (r *Reader) FollowInputs(ctx context.Context, from uint64) iter.Seq2[Input, error] {
	return func(yield func(Input, error) bool) {
		yieldInputs(r.folder().Inputs.FollowKept(ctx, max(from, 1)), yield)
	}
}

// yieldEvents and yieldInputs cut the records apart themselves, which is the quickest way. They report
// whether they have come to the end.

func yieldEvents(it *history.Iterator, yield func(Event, error) bool) bool {
	defer it.Close()
	for seq, records := it.NextRun(); len(records) > 0; seq, records = it.NextRun() {
		for ; len(records) > 0; seq++ {
			var data []byte
			data, records = segment.Cut(records, record.EventPrefix)
			if !yield(Event(record.DecodeEvent(seq, data)), nil) {
				return false
			}
		}
	}
	if err := it.Err(); err != nil {
		yield(Event{}, err)
	}
	return it.Err() == nil
}

func yieldInputs(it *history.Iterator, yield func(Input, error) bool) bool {
	defer it.Close()
	for seq, records := it.NextRun(); len(records) > 0; seq, records = it.NextRun() {
		for ; len(records) > 0; seq++ {
			var data []byte
			data, records = segment.Cut(records, record.InputPrefix)
			if !yield(Input(record.DecodeInput(seq, data)), nil) {
				return false
			}
		}
	}
	if err := it.Err(); err != nil {
		yield(Input{}, err)
	}
	return it.Err() == nil
}

// A Placement says which file a record was read from.
type Placement struct {
	Seq uint64
	// Where and File are as in [Segment].
	Where, File string
	// NextSegment is the first seq of the following segment, or 0 if there is none yet.
	NextSegment uint64
}

// LocateInput reads the input at seq and says where it was, or returns [ErrPastEnd].
// Seq 0 is the setup.
func (r *Reader) LocateInput(ctx context.Context, seq uint64) (Placement, error) {
	if err := r.folder().Inputs.CheckKept(seq); seq == 0 && errors.Is(err, ErrPruned) {
		return Placement{Where: string(history.Live), File: pruned.FileName}, nil
	} else if err != nil {
		return Placement{}, err
	}
	hit, ok, err := r.lookUp(ctx, func() (history.Hit, bool, error) { return r.folder().Inputs.Locate(ctx, seq) })
	if err == nil && !ok {
		err = fmt.Errorf("input %d is %w", seq, ErrPastEnd)
	}
	return placementOf(r.folder().Inputs, hit, err)
}

// LocateEvent is [Reader.LocateInput] for an event. Seq 0 stands for the first.
func (r *Reader) LocateEvent(ctx context.Context, seq uint64) (Placement, error) {
	if err := r.folder().Events.CheckKept(seq); err != nil {
		return Placement{}, err
	}
	hit, ok, err := r.lookUp(ctx, func() (history.Hit, bool, error) { return r.folder().Events.Locate(ctx, seq) })
	if err == nil && !ok {
		err = fmt.Errorf("event %d is %w", seq, ErrPastEnd)
	}
	return placementOf(r.folder().Events, hit, err)
}

// SearchInputs finds the first input whose time is at or after t, or returns [ErrPastEnd].
// Times need not rise, since an importer gives its own, so later inputs may be before t.
//
// It uses an index that the archiver keeps. What that lacks it reads once, and remembers.
func (r *Reader) SearchInputs(ctx context.Context, t time.Time) (Placement, error) {
	hit, ok, err := r.lookUp(ctx, func() (history.Hit, bool, error) {
		return r.folder().SearchTime(ctx, func(nanos int64) bool { return !record.Time(nanos).Before(t) })
	})
	if err == nil && !ok {
		err = fmt.Errorf("the time %s is %w", t.UTC().Format(time.RFC3339Nano), ErrPastEnd)
	}
	return placementOf(r.folder().Inputs, hit, err)
}

// SearchEvents finds an input's first event, by binary search. If the input has none,
// it finds the first event of a later one, or returns [ErrPastEnd]. Like the other look-ups,
// it fails on damage only if the answer may lie there.
func (r *Reader) SearchEvents(ctx context.Context, input uint64) (Placement, error) {
	start, err := r.folder().Start()
	if err = cmp.Or(err, start.CheckInput(input)); err != nil {
		return Placement{}, err
	}
	hit, ok, err := r.lookUp(ctx, func() (history.Hit, bool, error) {
		return r.folder().Events.Search(ctx, start.Event+1, func(event []byte) bool { return record.Cause(event) >= input })
	})
	if err == nil && !ok {
		err = fmt.Errorf("the events of input %d are %w", input, ErrPastEnd)
	}
	return placementOf(r.folder().Events, hit, err)
}

func placementOf(log history.Local, hit history.Hit, err error) (Placement, error) {
	if err != nil {
		return Placement{}, err
	}
	return Placement{Seq: hit.Seq, Where: string(hit.Place()), File: log.File(hit.Copy), NextSegment: hit.NextSegment}, nil
}
