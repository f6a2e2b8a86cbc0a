package vfs

// BirthOf returns a number that a file or a folder keeps for as long as it exists, and that a copy of
// it does not have. It is 0 where the file system cannot tell.
func BirthOf(fsys FS, name string) (int64, error) {
	f, err := fsys.Open(name)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	if born, ok := f.(interface{ Birth() int64 }); ok {
		return born.Birth(), nil
	}
	return 0, nil
}
