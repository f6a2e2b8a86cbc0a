package daybook

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/daybook/daybook/internal/admin"
	"github.com/daybook/daybook/internal/commit"
	"github.com/daybook/daybook/internal/cursor"
	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/link"
	"github.com/daybook/daybook/internal/machine"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/tiering"
	"github.com/daybook/daybook/internal/vfs"
)

// Errors of opening or making a journal, to match with [errors.Is].
var (
	// ErrLocked means that the journal has a writer already.
	ErrLocked = vfs.ErrLocked
	// ErrNoJournal means that the folder is missing or holds no journal.
	ErrNoJournal = journal.ErrNoJournal
	// ErrWrongMachine means that the journal was made for a [Definition] of
	// another name.
	ErrWrongMachine = journal.ErrWrongMachine
	// ErrOccupied means that a backup or a restore would write over something.
	ErrOccupied = journal.ErrOccupied
	// ErrNotBackup is the kind of [ErrOccupied] for a backup's target that is a journal in use.
	ErrNotBackup = admin.ErrNotBackup
	// ErrMember means that the folder is that of a cluster's node, which only package cluster may change.
	ErrMember = journal.ErrMember
)

// Errors of submitting, to match with [errors.Is]. Any error but
// [ErrUnknownOutcome] means that this call has not put the input in the journal, and never will.
var (
	// ErrUnknownOutcome means that the input was applied, but the wait for the disk
	// was cancelled or failed. It may or may not be in the journal. The error also
	// wraps the cause.
	ErrUnknownOutcome = errors.New("outcome unknown")
	// ErrInvalid means that [Definition.Validate] refused the input, that its time is
	// outside the years 1678 to 2261, that a batch is empty, or that a key is too long. It is also for a [Remote]
	// that makes no sense.
	ErrInvalid = journal.ErrInvalid
	// ErrTooLarge means that an input or a batch is over its limit.
	ErrTooLarge = machine.ErrTooLarge
	// ErrLowDisk means that free space is under [Options.MinFree]. The journal is
	// making what room it can, so try again.
	ErrLowDisk = tiering.ErrLowDisk
	// ErrNoMajority means that a node of a cluster knows of no leader that a majority follows. Reads that
	// must be up to date get it too. Try again, or try another node.
	ErrNoMajority = link.ErrNoMajority
	// ErrKeyReused means that the idempotency key was first used for other inputs.
	ErrKeyReused = errors.New("the idempotency key was used for other inputs")
	// ErrUnknownKey means that the journal has not had that key, or no longer remembers it.
	ErrUnknownKey = errors.New("the idempotency key is not known")
	// ErrTimerLoop is the cause of an [ErrStopped] whose machine has asked for the same timer 1,000
	// times in a row, or for ever more timers that do not let time move on. They are not logged.
	ErrTimerLoop = machine.ErrTimerLoop
	// ErrStopped means that the disk or the machine failed, and that the journal
	// does nothing more until it is opened again. The error also wraps the cause.
	ErrStopped = commit.ErrStopped
	// ErrClosed means that [Journal.Close] has been called.
	ErrClosed = commit.ErrClosed
)

// Errors of cursors and of seeking, to match with [errors.Is].
var (
	// ErrNoCursor means that there is no cursor of that name.
	ErrNoCursor = journal.ErrNoCursor
	// ErrCursorName means that the name is not one that a cursor may have.
	ErrCursorName = cursor.ErrName
	// ErrPastEnd means that a seq or a time lies beyond the end of history.
	ErrPastEnd = journal.ErrPastEnd
)

// ErrJournalChanged means that the folder no longer holds the history that a [Reader] was
// reading. It has been removed, replaced by another journal such as a restored one, or rolled
// back to before records that a follower has given. Match it with [errors.Is], and open a new
// reader: seqs may now stand for other records than before.
var ErrJournalChanged = history.ErrChanged

// A DamageError says that stored history is not what was written, or is missing.
// Its only method is Error, on the pointer, and its fields are:
//
//	File   string // a path from the journal's folder, with slashes, or an object's key
//	Offset int64  // where in the file the damage begins
//	Seq    uint64 // the first record that cannot be read
//	Reason string
type DamageError = segment.DamageError

// A Problem is something wrong with one file, as a report lists it.
type Problem struct {
	// File is a path from the journal's folder, with slashes.
	File string `json:"file"`
	// Error says what is wrong, with the offset and the seq where they are known.
	Error string `json:"error"`
}

func problems(list []journal.Problem) []Problem {
	return convert(list, func(p journal.Problem) Problem { return Problem(p) })
}

// convert returns nil for an empty list.
func convert[From, To any](list []From, each func(From) To) (converted []To) {
	for _, v := range list {
		converted = append(converted, each(v))
	}
	return converted
}

// listed makes an empty list show in JSON as [], and not as null.
func listed[T any](list []T) []T { return append([]T{}, list...) }

// maxShown bounds how much of one record a message shows.
const maxShown = 2000

// A DivergenceError says that replaying the inputs did not give what the journal
// holds. The files are intact: the machine is not deterministic, or its rules have
// changed, or its snapshot leaves something out. The message shows the records,
// decoded.
type DivergenceError struct {
	// Input is the input at which the replay went another way.
	Input Input
	// Event is the seq of the first event that differs. Logged and Replayed are its
	// two versions. Either is nil if the input has no such event on that side.
	Event            uint64
	Logged, Replayed *Event
	// Snapshot names a snapshot if the events agree, but the state after Input is not
	// the one that it holds. Event is then the last event before it.
	Snapshot string

	// lastAgreed is the input of the last snapshot that held the replayed state, or 0.
	lastAgreed uint64
	// cause is set if the machine failed instead of giving an event or a state.
	cause error
	def   Definition
}

func (d Definition) divergenceError(at machine.Divergence) error {
	return &DivergenceError{
		Input: Input(at.Input), Event: at.Event, Logged: (*Event)(at.Logged), Replayed: (*Event)(at.Replayed), Snapshot: at.Snapshot,
		lastAgreed: at.LastAgreed, cause: at.Cause, def: d,
	}
}

func (e *DivergenceError) Error() string {
	var b strings.Builder
	if e.Snapshot != "" {
		fmt.Fprintf(&b, "the replay diverges at %s: it does not hold the state that replaying gives after input %d and event %d",
			e.Snapshot, e.Input.Seq, e.Event)
	} else {
		fmt.Fprintf(&b, "the replay diverges at event %d, of input %d", e.Event, e.Input.Seq)
	}
	fmt.Fprintf(&b, "\n  input:    %s at %s", show(e.def.InputJSON, e.Input.Data), e.Input.Time.Format(time.RFC3339Nano))
	if e.cause != nil {
		fmt.Fprintf(&b, "\n  replayed: %v", e.cause)
	} else if e.Snapshot == "" {
		fmt.Fprintf(&b, "\n  logged:   %s\n  replayed: %s", e.showEvent(e.Logged), e.showEvent(e.Replayed))
	}
	if e.lastAgreed > 0 {
		fmt.Fprintf(&b, "\n  The last snapshot that agreed is at input %d, so look for the cause in inputs %d to %d.", e.lastAgreed, e.lastAgreed+1, e.Input.Seq)
	}
	return b.String()
}

// Unwrap returns the machine's own failure, if that is how it diverged.
func (e *DivergenceError) Unwrap() error { return e.cause }

func (e *DivergenceError) showEvent(event *Event) string {
	if event == nil {
		return "no further event for this input"
	}
	text := show(e.def.EventJSON, event.Data)
	if !event.Time.Equal(e.Input.Time) {
		text += " at " + event.Time.Format(time.RFC3339Nano)
	}
	return text
}

// show renders a record for a message, on one line and of bounded length.
func show(asJSON func(dst, data []byte) ([]byte, error), data []byte) string {
	if asJSON != nil {
		if text, err := asJSON(nil, data); err == nil {
			return clip(string(text))
		}
	}
	head := data[:min(len(data), maxShown+utf8.UTFMax)]
	switch {
	case !utf8.Valid(data):
		return clip("base64:" + base64.StdEncoding.EncodeToString(head))
	case len(head) > 0 && strconv.CanBackquote(string(head)):
		return clip(string(head))
	}
	return clip(strconv.Quote(string(head)))
}

func clip(text string) string {
	if len(text) <= maxShown {
		return text
	}
	return strings.ToValidUTF8(text[:maxShown], "") + "…"
}
