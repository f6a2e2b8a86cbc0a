package vfs

import "cmp"

// A Choice is embedded in the public option types, under an unexported name. It lets tests
// anywhere in this module run the public API on another FS, and shows users nothing.
type Choice struct{ fsys FS }

func (c *Choice) choice() *Choice { return c }

// chooser is a pointer to options that embed a [Choice].
type chooser[Options any] interface {
	*Options
	choice() *Choice
}

// With returns opts changed to use fsys.
func With[Options any, P chooser[Options]](opts Options, fsys FS) Options {
	P(&opts).choice().fsys = fsys
	return opts
}

// Of returns the FS that opts are to use, which is [OS] unless [With] has set another.
func Of[Options any, P chooser[Options]](opts Options) FS {
	return cmp.Or(P(&opts).choice().fsys, OS)
}
