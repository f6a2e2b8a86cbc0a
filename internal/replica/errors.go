// Package replica keeps the whole of a journal in a bucket, and brings it back from there.
// docs/format.md gives the layout of the objects.
//
// Archives hold the old history. The rest is the tail: entries in numbered slots, each with the
// records since the one before, the cursors, and the name of a manifest. That lists the archives,
// the newest snapshot and the lineage. So the newest entry leads to everything.
//
// A slot is written only if it is empty. A [Writer] begins by putting a claim in the next one, and
// claims are never deleted, so the writer before it can never write again. A [Copy] is a folder
// that was made from the bucket, to be read or to be resumed.
package replica

import "errors"

// Package daybook exports and documents these errors.
var (
	ErrBehind     = errors.New("the folder is behind its bucket")
	ErrReplaced   = errors.New("another writer has taken this journal's place in the bucket")
	ErrHasJournal = errors.New("the bucket already holds a journal")
)
