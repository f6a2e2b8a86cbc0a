package cursor

// A Source is where a journal's cursors are read from. A [Folder] is one.
type Source interface {
	// List returns every cursor, in the order of their names.
	List() ([]Cursor, error)
}

// None is the Source of a place that keeps no cursors, such as a bucket.
type None struct{}

// List returns no cursor.
func (None) List() ([]Cursor, error) { return nil, nil }
