package replica

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/retry"
	"github.com/daybook/daybook/internal/snapshot"
)

// Once mergeCount small entries have piled up, the next one takes in their records, up to
// mergeBytes, and they are deleted. So a quiet journal's tail does not grow by an object a second.
const (
	mergeCount = 128
	mergeBytes = 4 << 20
)

// closeSilence is how long a journal that is being closed waits for a sign of life from its bucket.
const closeSilence = 2 * time.Second

// Settings are those of a [Writer].
type Settings struct {
	Location remote.Location
	// Ack says that no input is answered before the bucket has it.
	Ack bool
	// Alone says that the journal is new, and must be refused if its location holds another.
	Alone bool
	// Member says that the folder is one of a cluster's, so it may lack older history for a time.
	Member bool
	// Claimed is called once the journal is claimed. Until it has succeeded, the claim is not used.
	Claimed func(context.Context) error
	Logger  *slog.Logger
}

// A Writer keeps a bucket up to date with a locked folder. Its methods may be called from many
// goroutines, and after any error but [Fatal] ones they may be called again.
//
// It is in one of these states:
//
//	unclaimed   It has only read the bucket, and seen is what it found.
//	settled     It has a claim, and head is the bucket's newest entry.
//	in doubt    A write has failed, so sending may be in the bucket. It is sent again before all else.
//	ahead       An [AckStore] has sent a group, and unwritten holds until the disk has it too.
//	ended       Every call gives fatal.
type Writer struct {
	folder   *journal.Folder
	settings Settings
	// durable returns how far the folder's logs may be sent.
	durable func() snapshot.Point
	// publishing is held while pages are written or deleted, and serial counts them.
	publishing turn
	serial     atomic.Uint64
	// audited says that the bucket has been seen to have all that it should. publishing guards it.
	audited bool
	// inherited says that the folder's catalogs have taken in those of the manifest.
	inherited atomic.Bool
	// claimed says that the journal is claimed, and no fatal error has come since. claimFailures
	// hands the error of an attempt to a [Writer.Claim] that is waiting for its turn.
	claimed       atomic.Bool
	claimFailures chan error

	// turn guards the fields below it.
	turn  turn
	fence *fence
	fatal error
	// seen is the tail as it was last found, until it is claimed.
	seen *view
	// claim is the slot of this writer's claim, or 0. next is the slot that it writes next.
	claim, next uint64
	// id is the journal's, and listed says that the index has the journal.
	id     string
	listed bool
	// head describes the newest entry, and manifest is the one that it names.
	head     header
	manifest *manifest
	// offer is a manifest that no entry names yet.
	offer *offer
	// sending is an entry that the bucket may or may not have. Nothing else can go in its slot.
	sending *outgoing
	// unwritten says that head or sending has records which the folder has not.
	unwritten bool
	// live lists the entries that a reader needs, and garbage the slots that it does not.
	live    []liveEntry
	garbage []uint64
	// keepsAll says that the bucket does not let this writer delete.
	keepsAll bool
	encoder  encoder
}

// A liveEntry has a header only if this writer sent it.
type liveEntry struct {
	slot
	sent *span
}

type span struct {
	from, to position
	bytes    int
}

// An offer waits for the first entry that reaches needs.
type offer struct {
	page     page
	manifest *manifest
	needs    position
}

type outgoing struct {
	header
	object   []byte
	manifest *manifest
	// merges counts the entries that this one replaces.
	merges int
}

// A turn is a lock that a caller can stop waiting for.
type turn chan struct{}

func (t turn) with(ctx context.Context, do func() error) error {
	select {
	case t <- struct{}{}:
		defer func() { <-t }()
		return do()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// NewWriter does no I/O.
func NewWriter(f *journal.Folder, settings Settings) *Writer {
	return &Writer{
		folder: f, settings: settings, durable: func() snapshot.Point { return snapshot.Point{} },
		turn: make(turn, 1), publishing: make(turn, 1), claimFailures: make(chan error),
	}
}

// Follow says how far the logs may be sent, which until then is input 0. No other call may be under way.
func (w *Writer) Follow(durable func() snapshot.Point) { w.durable = durable }

// Fatal reports whether an error means that the journal must take no more inputs.
func Fatal(err error) bool {
	return errors.Is(err, ErrBehind) || errors.Is(err, ErrReplaced) || errors.Is(err, ErrHasJournal) || errors.Is(err, journal.ErrInvalid)
}

// do runs a step in the writer's turn.
func (w *Writer) do(ctx context.Context, step func() error) error {
	return w.turn.with(ctx, func() error { return w.inTurn(step) })
}

func (w *Writer) inTurn(step func() error) error {
	if w.fatal != nil {
		return w.fatal
	}
	if w.fence == nil {
		client, err := w.folder.Link.ClientAt(w.settings.Location)
		if err != nil {
			return err
		}
		w.fence = &fence{shelf: shelf{client: client.WithLogger(w.settings.Logger), family: w.folder.ID}}
	}
	err := step()
	if Fatal(err) {
		w.fatal = err
		w.claimed.Store(false)
	}
	return err
}

// end returns the seqs after the last durable records.
func (w *Writer) end() position {
	at := w.durable()
	return position{{Next: at.Input + 1}, {Next: at.Event + 1}}
}

// WhileMoving returns a context for the last work before a close. It ends once the bucket has been
// silent for a moment, and does not wait out failures.
func (w *Writer) WhileMoving(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx = retry.WithPatience(ctx, 0)
	client, err := w.folder.Link.ClientAt(w.settings.Location)
	if err != nil {
		return context.WithTimeout(ctx, closeSilence) // the work meets the error again
	}
	return client.WhileMoving(ctx, closeSilence)
}

// Ship returns once the bucket has every input that was durable when it was called, and the
// cursors. It claims the journal first, if that is still to do. If nothing has changed it sends no
// request, and sent is false.
func (w *Writer) Ship(ctx context.Context) (sent bool, _ error) {
	for end, done := w.end(), false; !done; {
		err := w.do(ctx, func() error {
			before := w.next
			err := w.shipOne(ctx)
			sent, done = sent || w.next != before, w.unwritten || w.head.To.reaches(end)
			return err
		})
		if err != nil {
			return sent, err
		}
	}
	return sent, nil
}

func (w *Writer) shipOne(ctx context.Context) error {
	if err := w.establish(ctx); err != nil {
		return err
	}
	return w.shipNext(ctx)
}

// shipNext sends one entry, if there is anything new.
func (w *Writer) shipNext(ctx context.Context) error {
	if err := w.send(ctx); err != nil || w.unwritten {
		return err
	}
	// The cursors are read first, so that the logs reach as far as they do.
	cursors, err := w.folder.Cursors.List()
	if err != nil {
		return err
	}
	end := w.end()
	from, merges, merged := w.mergeable()
	if merges > 0 || !w.head.To.reaches(end) || w.offer != nil && w.head.To.reaches(w.offer.needs) ||
		!slices.EqualFunc(saveCursors(cursors, w.head.To), w.head.Cursors, savedCursor.equal) {
		for log := range end {
			end[log].Next = max(end[log].Next, w.head.To[log].Next)
		}
		if err := cut(ctx, w.folder, &w.encoder, from, end, merged+entryBytes); err != nil {
			return err
		}
		if err := w.prepare(header{Cursors: saveCursors(cursors, w.encoder.to)}, merges); err != nil {
			return err
		}
		if err := w.send(ctx); err != nil {
			return err
		}
	}
	return w.enterIndex(ctx)
}

// mergeable returns where the next entry begins, and the number and size of the entries that it
// replaces. An entry is merged only into one of twice its size, so few bytes are sent often.
func (w *Writer) mergeable() (from position, count, size int) {
	from = w.head.To
	for _, e := range slices.Backward(w.live) {
		if w.keepsAll || e.sent == nil || size+e.sent.bytes > mergeBytes || count >= mergeCount && e.sent.bytes > size {
			break
		}
		from, count, size = e.sent.from, count+1, size+e.sent.bytes
	}
	if count < mergeCount || !w.keepsFrom(from) {
		return w.head.To, 0, 0
	}
	return from, count, size
}

// prepare makes the entry for the next slot, of what the encoder has been given.
func (w *Writer) prepare(e header, merges int) error {
	e.Slot, e.Journal, e.Time, e.Manifest = w.next, w.id, time.Now().UTC(), w.head.Manifest
	m := w.manifest
	if w.offer != nil && w.encoder.to.reaches(w.offer.needs) {
		e.Manifest, m = w.offer.page, w.offer.manifest
	}
	e.Needs = max(w.head.Needs-merges-w.liveBefore(m.FirstSlot), 0) + 1
	object, err := w.encoder.finish(&e)
	if err == nil {
		w.sending = &outgoing{header: e, object: object, manifest: m, merges: merges}
	}
	return err
}

// send gets the prepared entry into its slot, if there is one.
func (w *Writer) send(ctx context.Context) error {
	out := w.sending
	if out == nil {
		return nil
	}
	// An input that waits for the bucket cannot wait for a second request as well.
	if err := w.fence.put(ctx, out.Slot, out.object, out.Early); errors.Is(err, errTaken) {
		return fmt.Errorf("%w, at %s: the bucket has this folder's inputs up to seq %d", ErrReplaced, w.fence.url(), max(w.head.To[inputs].Next, 1)-1)
	} else if err != nil {
		return err
	}
	w.sending, w.head, w.manifest, w.next = nil, out.header, out.manifest, out.Slot+1
	if w.offer != nil && w.offer.page == out.Manifest {
		w.offer = nil
	}
	w.discard(max(len(w.live)-out.merges, 0), len(w.live))
	w.live = append(w.live, liveEntry{slot{out.Slot, int64(len(out.object))}, &span{out.From, out.To, int(out.Bytes[inputs] + out.Bytes[events])}})
	w.discard(0, w.liveBefore(w.manifest.FirstSlot))
	w.note()
	return nil
}

// liveBefore counts the live entries before a slot.
func (w *Writer) liveBefore(number uint64) int {
	n, _ := slices.BinarySearchFunc(w.live, number, func(e liveEntry, n uint64) int { return cmp.Compare(e.number, n) })
	return n
}

// discard takes live[from:to] for garbage.
func (w *Writer) discard(from, to int) {
	for _, e := range w.live[from:to] {
		if !w.keepsAll {
			w.garbage = append(w.garbage, e.number)
		}
	}
	w.live = slices.Delete(w.live, from, to)
}

// enterIndex follows the first entry, so that the index leads to no journal without one.
func (w *Writer) enterIndex(ctx context.Context) error {
	if w.listed {
		return nil
	}
	text := []byte("This prefix holds a Daybook journal of that id.\n")
	err := w.fence.client.InClear().Write(ctx, indexPrefix+w.folder.ID.String(), bytes.NewReader(text), int64(len(text)))
	w.listed = err == nil
	return err
}
