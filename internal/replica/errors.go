package replica

import "errors"

// Package daybook exports and documents these errors.
var (
	ErrBehind     = errors.New("the folder is behind its bucket")
	ErrReplaced   = errors.New("another writer has taken this journal's place in the bucket")
	ErrHasJournal = errors.New("the bucket already holds a journal")
)
