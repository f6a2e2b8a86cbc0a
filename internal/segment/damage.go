package segment

import (
	"errors"
	"fmt"
)

// A DamageError says that stored history is not what was written, or is missing.
// Packages daybook and seglog export it, with every field and method.
type DamageError struct {
	// File is a path from the journal's folder, with slashes. For a missing
	// segment it is the name that the segment would have, and for an object its key.
	File string
	// Offset is where in the file the damage begins. If an archive is sound but
	// holds a damaged segment, it counts the segment's bytes.
	Offset int64
	// Seq is the first record that cannot be read.
	Seq    uint64
	Reason string
}

func (e *DamageError) Error() string { return e.File + ": " + Detail(e) }

// Detail returns e's message without the file. It is a function because a method
// would become part of the public API.
func Detail(e *DamageError) string {
	return fmt.Sprintf("damage at offset %d, seq %d: %s", e.Offset, e.Seq, e.Reason)
}

// IsDamage reports whether err is or wraps a [*DamageError].
func IsDamage(err error) bool {
	_, ok := errors.AsType[*DamageError](err)
	return ok
}

// Blame adds the file's name to an error that came from reading it at seq or later.
// A [*Fault] becomes a [*DamageError]. I/O errors already name the file, and pass unchanged.
func Blame(file string, seq uint64, err error) error {
	if fault, ok := errors.AsType[*Fault](err); ok {
		return &DamageError{File: file, Offset: fault.Offset, Seq: max(seq, fault.Seq), Reason: fault.Reason}
	}
	if _, ok := errors.AsType[*VersionError](err); ok {
		return fmt.Errorf("%s: %w", file, err)
	}
	return err
}
