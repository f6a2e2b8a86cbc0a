package daybook

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/store"
	"github.com/daybook/daybook/internal/vfs"
)

// A Reader reads a journal's whole history, live, archived or remote. It takes no
// lock, works beside a writer or after a crash, and writes nothing but cursors. It
// holds nothing open between calls, and its methods may be called from many
// goroutines.
//
// It gives only what is durable, and never a short history as if it were whole:
// where records are damaged or missing it gives a [*DamageError], and where they are in
// a bucket that cannot be reached, [ErrBucket].
//
// It reads the one journal that it was opened on. Once the folder holds another, or none,
// it gives [ErrJournalChanged].
type Reader struct {
	folder *folder
	// keeper is set in the writer's own reader.
	keeper *keeper
	recent statusMemory
}

// ReadOptions are the settings of a [Reader]. The zero value reads a local journal.
type ReadOptions struct {
	// Connect reaches the bucket that the journal remembers. Without it, reading a
	// segment that is only there gives [ErrBucket].
	Connect Connector

	disk
}

// OpenReader returns a reader of the journal in dir, or [ErrNoJournal].
func OpenReader(dir string, opts ReadOptions) (*Reader, error) {
	f, err := findFolder(vfs.Of(opts), dir)
	if err != nil {
		return nil, err
	}
	f.connect(opts.Connect)
	// Events need no such care: one that is lost is made again, the same.
	f.inputs.SyncReads = true
	r := newReader(f, nil)
	f.inputs.Cache.ReadOnly, f.events.Cache.ReadOnly = true, true
	return r, nil
}

// newReader gives the folder's logs their caches, so no other goroutine may be using it yet.
func newReader(f *folder, k *keeper) *Reader {
	r := &Reader{folder: f, keeper: k}
	f.inputs.Cache, f.events.Cache = &store.Cache{Identify: r.checkJournal}, &store.Cache{Identify: r.checkJournal}
	return r
}

// checkJournal gives [ErrJournalChanged] if the folder now holds another journal, or none. A
// folder that cannot be read passes, and whatever reads it next says why.
func (r *Reader) checkJournal() error {
	f := r.folder
	// A running writer reads the folder that it has locked, whatever takes its name.
	if r.keeper != nil && r.keeper.sequencer.err() == nil || f.inputs.BeginsHere() {
		return nil
	}
	switch found, err := findFolder(f.fs, f.dir); {
	case errors.Is(err, ErrNoJournal):
		return fmt.Errorf("%w: journal %s is gone, and there is %w", ErrJournalChanged, f.id, err)
	case err == nil && found.id != f.id && found.id != segment.ID{}:
		return fmt.Errorf("%w: %s now holds journal %s in place of %s", ErrJournalChanged, f.dir, found.id, f.id)
	}
	return nil
}

// Info returns what the journal was created with.
func (r *Reader) Info(ctx context.Context) (Info, error) { return r.folder.info(ctx) }

// Events yields the events from the seq from on, until it has caught up. An error
// ends the sequence. An event's Data is valid until the next step.
//
// For a reader from [Journal.Reader] the end is that of an input. For one from
// [OpenReader] it may be in the middle of one, whose other events are being written or
// were lost in a crash: see [Event.Last].
func (r *Reader) Events(ctx context.Context, from uint64) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) { yieldEvents(r.folder.events.Read(ctx, from), yield) }
}

// FollowEvents is [Reader.Events] that waits at the end for more, until ctx is done.
// A reader from [OpenReader] carries on across restarts of the writer. One from
// [Journal.Reader] ends with [Journal.Err] after the last event.
//
// It also carries on when a backup, a repair or a copy of the same history replaces the
// files. If they no longer have what it has given, it ends with [ErrJournalChanged].
//
// It gives no sign that it has caught up. To commit in batches, compare each seq with
// [Journal.Durable]. In another process, send copies of the events through a buffered
// channel, and commit whenever that is empty.
func (r *Reader) FollowEvents(ctx context.Context, from uint64) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) { yieldEvents(r.folder.events.Follow(ctx, from), yield) }
}

// Inputs is [Reader.Events] for inputs. The setup is not among them: see [Reader.Info].
func (r *Reader) Inputs(ctx context.Context, from uint64) iter.Seq2[Input, error] {
	return func(yield func(Input, error) bool) { yieldInputs(r.folder.inputs.Read(ctx, max(from, 1)), yield) }
}

// FollowInputs is [Reader.FollowEvents] for inputs.
func (r *Reader) FollowInputs(ctx context.Context, from uint64) iter.Seq2[Input, error] {
	return func(yield func(Input, error) bool) { yieldInputs(r.folder.inputs.Follow(ctx, max(from, 1)), yield) }
}

func yieldEvents(it *store.Iterator, yield func(Event, error) bool) {
	defer it.Close()
	for seq, records := it.NextRun(); len(records) > 0; seq, records = it.NextRun() {
		for ; len(records) > 0; seq++ {
			var record []byte
			if record, records = segment.Cut(records, eventPrefix); !yield(eventOf(seq, record), nil) {
				return
			}
		}
	}
	if err := it.Err(); err != nil {
		yield(Event{}, err)
	}
}

func yieldInputs(it *store.Iterator, yield func(Input, error) bool) {
	defer it.Close()
	for seq, records := it.NextRun(); len(records) > 0; seq, records = it.NextRun() {
		for ; len(records) > 0; seq++ {
			var record []byte
			if record, records = segment.Cut(records, inputPrefix); !yield(inputOf(seq, record), nil) {
				return
			}
		}
	}
	if err := it.Err(); err != nil {
		yield(Input{}, err)
	}
}
