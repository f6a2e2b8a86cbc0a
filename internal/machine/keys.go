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

// WindowSize returns the window for work that writes snapshots and has been given none, so that it does
// not undo another writer's setting: as many keys as any of the snapshots holds, and at least the default.
func WindowSize(snapshots []*snapshot.File) int {
	size := idempotency.DefaultWindow
	for _, s := range snapshots {
		size = max(size, min(s.KeyCount, idempotency.MaxWindow))
	}
	return size
}

// FreezeAll returns all that a snapshot holds, which can be written while the machine goes on.
func FreezeAll(m Machine, keys *idempotency.Window) (snapshot.Contents, error) {
	state, err := Freeze(m)
	return snapshot.Contents{State: state, Keys: keys.Freeze(), KeyCount: keys.Len()}, err
}
