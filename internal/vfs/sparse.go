package vfs

// A Sparse file knows which of its zeros have never been written, so that nobody has to read
// them. A [File] need not be one.
type Sparse interface {
	// DataEnd returns an offset from which the file holds nothing but zeros, if it knows one.
	DataEnd() (offset int64, ok bool)
	// DropZeros is for a caller that has read nothing but zeros from offset on. The system
	// counts whatever it has cached as data, until it is told that it may let go of it.
	DropZeros(offset int64)
}

// DataEnd returns an offset from which f holds nothing but zeros: at worst, its size.
func DataEnd(f File) (int64, error) {
	if sparse, ok := f.(Sparse); ok {
		if end, ok := sparse.DataEnd(); ok {
			return end, nil
		}
	}
	return f.Size()
}
