package snapshot

import "context"

// A Source is where a journal's snapshots are read from. A [Folder] is one.
type Source interface {
	// Load opens and verifies every snapshot.
	Load(context.Context) (Set, error)
}

// None is the Source of a place that keeps no snapshots, such as a bucket.
type None struct{}

// Load returns the empty set.
func (None) Load(context.Context) (Set, error) { return Set{}, nil }
