package daybook

import (
	"errors"

	"github.com/daybook/daybook/internal/cursor"
	"github.com/daybook/daybook/internal/store"
	"github.com/daybook/daybook/internal/vfs"
)

// Errors of opening or making a journal, to match with [errors.Is].
var (
	// ErrLocked means that the journal has a writer already.
	ErrLocked = vfs.ErrLocked
	// ErrNoJournal means that the folder is missing or holds no journal.
	ErrNoJournal = errors.New("no journal")
	// ErrWrongMachine means that the journal was made for a [Definition] of
	// another name.
	ErrWrongMachine = errors.New("wrong state machine")
	// ErrOccupied means that a backup or a restore would write over something.
	ErrOccupied = errors.New("occupied")
)

// Errors of submitting, to match with [errors.Is]. Any error but
// [ErrUnknownOutcome] means that the input is not in the journal and never will be.
var (
	// ErrUnknownOutcome means that the input was applied, but the wait for the disk
	// was cancelled or failed. It may or may not be in the journal. The error also
	// wraps the cause.
	ErrUnknownOutcome = errors.New("outcome unknown")
	// ErrInvalid means that [Definition.Validate] refused the input, that its time is
	// outside the years 1678 to 2261, or that a batch is empty. It is also for a [Remote]
	// that makes no sense.
	ErrInvalid = errors.New("invalid input")
	// ErrTooLarge means that an input or a batch is over its limit.
	ErrTooLarge = errors.New("too large")
	// ErrLowDisk means that free space is under [Options.MinFree]. The journal is
	// making what room it can, so try again.
	ErrLowDisk = errors.New("the disk is nearly full")
	// ErrStopped means that the disk or the machine failed, and that the journal
	// does nothing more until it is opened again. The error also wraps the cause.
	ErrStopped = errors.New("the journal has stopped")
	// ErrClosed means that [Journal.Close] has been called.
	ErrClosed = errors.New("the journal is closed")
)

// Errors of cursors and of seeking, to match with [errors.Is].
var (
	// ErrNoCursor means that there is no cursor of that name.
	ErrNoCursor = errors.New("no such cursor")
	// ErrCursorName means that the name is not one that a cursor may have.
	ErrCursorName = cursor.ErrName
	// ErrPastEnd means that a seq or a time lies beyond the end of history.
	ErrPastEnd = errors.New("past the end")
)

// ErrJournalChanged means that the folder no longer holds the history that a [Reader] was
// reading. It has been removed, replaced by another journal such as a restored one, or rolled
// back to before records that a follower has given. Match it with [errors.Is], and open a new
// reader: seqs may now stand for other records than before.
var ErrJournalChanged = store.ErrChanged

// A DamageError says that stored history is not what was written, or is missing.
// Its only method is Error, on the pointer, and its fields are:
//
//	File   string // a path from the journal's folder, with slashes, or an object's key
//	Offset int64  // where in the file the damage begins
//	Seq    uint64 // the first record that cannot be read
//	Reason string
type DamageError = store.DamageError

// A Problem is something wrong with one file, as a report lists it.
type Problem struct {
	// File is a path from the journal's folder, with slashes.
	File string `json:"file"`
	// Error says what is wrong, with the offset and the seq where they are known.
	Error string `json:"error"`
}

func problemOf(file string, err error) Problem {
	if damage, ok := errors.AsType[*DamageError](err); ok {
		return Problem{File: damage.File, Error: store.Detail(damage)}
	}
	return Problem{File: file, Error: err.Error()}
}
