package machine

import (
	"fmt"

	"github.com/daybook/daybook/internal/idempotency"
	"github.com/daybook/daybook/internal/snapshot"
)

// LoadKeys returns a window of some size with the keys of a verified snapshot.
func LoadKeys(from *snapshot.File, size int) (*idempotency.Window, error) {
	keys := idempotency.NewWindow(size)
	if err := keys.Load(from.Keys(), from.KeyCount); err != nil {
		return nil, fmt.Errorf("restore the idempotency keys: %w", err)
	}
	return keys, nil
}

// WindowLike returns an empty window for work that writes snapshots without knowing the writer's
// settings. It holds as many keys as any of the journal's snapshots does, and at least the default.
func WindowLike(snapshots []*snapshot.File) *idempotency.Window {
	size := idempotency.DefaultWindow
	for _, s := range snapshots {
		size = max(size, min(s.KeyCount, idempotency.MaxWindow))
	}
	return idempotency.NewWindow(size)
}

// FreezeAll returns all that a snapshot holds, which can be written while the machine goes on.
func FreezeAll(m Machine, keys *idempotency.Window) (snapshot.Contents, error) {
	state, err := Freeze(m)
	return snapshot.Contents{State: state, Keys: keys.Freeze(), KeyCount: keys.Len()}, err
}
