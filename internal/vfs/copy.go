package vfs

import "io"

// CopyAside keeps a copy of a file that is about to be replaced. The copy is named as
// [SetAside] would name a file at the path like.
func CopyAside(fsys FS, path, like string) error {
	aside, err := UnusedName(fsys, like, "aside")
	if err != nil {
		return err
	}
	from, err := fsys.Open(path)
	if err != nil {
		return err
	}
	defer from.Close()
	size, err := from.Size()
	if err != nil {
		return err
	}
	return Publish(fsys, Draft{Path: aside, Write: func(f File) error {
		_, err := io.Copy(&Stream{File: f}, io.NewSectionReader(from, 0, size))
		return err
	}})
}
