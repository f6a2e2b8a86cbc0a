package cursor

import (
	"slices"

	"github.com/daybook/daybook/internal/vfs"
)

// Reset sets a damaged cursor to 0, which is all that can be known of it. The old file
// is kept under a name that begins with a dot, as no cursor's does.
func (d Folder) Reset(name string) error {
	if err := vfs.CopyAside(d.FS, d.path(name), d.path("."+name)); err != nil {
		return err
	}
	return d.Set(name, 0)
}

// Mirror makes the folder hold just these cursors, with their annotations.
func (d Folder) Mirror(cursors []Cursor) error {
	have, err := d.List()
	if err != nil {
		return err
	}
	for _, c := range cursors {
		if c.Damage = nil; !slices.Contains(have, c) {
			var old uint64
			if i := slices.IndexFunc(have, func(h Cursor) bool { return h.Name == c.Name }); i >= 0 {
				old = have[i].Seq
			}
			if err := d.guarded(c.Name, func() error { return d.replace(c.Name, old, State{c.Seq, c.Annotation}) }); err != nil {
				return err
			}
		}
	}
	for _, old := range have {
		if !slices.ContainsFunc(cursors, func(c Cursor) bool { return c.Name == old.Name }) {
			if err := d.Drop(old.Name); err != nil {
				return err
			}
		}
	}
	return nil
}
