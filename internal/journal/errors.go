package journal

import (
	"errors"
	"fmt"
	"slices"

	"github.com/daybook/daybook/internal/segment"
)

// Package daybook exports and documents these errors.
var (
	ErrNoJournal    = errors.New("no journal")
	ErrWrongMachine = errors.New("wrong state machine")
	ErrOccupied     = errors.New("occupied")
	ErrInvalid      = errors.New("invalid input")
	ErrPastEnd      = errors.New("past the end")
	ErrNoCursor     = errors.New("no such cursor")
)

// errVacant is the kind of ErrNoJournal after which one may be created.
var errVacant = fmt.Errorf("%w", ErrNoJournal)

// An OptionError is an [ErrInvalid] about an option, and not about an input.
type OptionError string

func (e OptionError) Error() string { return string(e) }
func (OptionError) Unwrap() error   { return ErrInvalid }

// A Problem is something wrong with one file, as a report lists it.
type Problem struct{ File, Error string }

// ProblemOf describes an error. Damage names its own file, and any other error is about file.
func ProblemOf(file string, err error) Problem {
	if damage, ok := errors.AsType[*segment.DamageError](err); ok {
		return Problem{File: damage.File, Error: segment.Detail(damage)}
	}
	return Problem{File: file, Error: err.Error()}
}

// AppendNew adds a problem to a list, unless its file is there already.
func AppendNew(problems []Problem, p Problem) []Problem {
	if slices.ContainsFunc(problems, func(q Problem) bool { return q.File == p.File }) {
		return problems
	}
	return append(problems, p)
}
