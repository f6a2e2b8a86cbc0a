package tiering

import (
	"errors"
	"io/fs"
	"path/filepath"
	"sync"

	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

// A damageWatch notices when somebody replaces a damaged file that has failed the archiver.
// That failure is not retried by the clock, and would otherwise outlast its cause.
type damageWatch struct {
	mu     sync.Mutex
	stamps map[string]vfs.Stamp
}

// note takes the damage that a run of the archiver has met.
func (w *damageWatch) note(f *journal.Folder, damage []error) {
	stamps := map[string]vfs.Stamp{}
	for _, err := range damage {
		if d, ok := errors.AsType[*segment.DamageError](err); ok {
			if stamp, err := stampOf(f, d.File); err == nil {
				stamps[d.File] = stamp
			}
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stamps = stamps
}

// changed reports, once, that one of those files has gone, or has changed and settled.
func (w *damageWatch) changed(f *journal.Folder) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for file, before := range w.stamps {
		now, err := stampOf(f, file)
		if errors.Is(err, fs.ErrNotExist) || now != (vfs.Stamp{}) && now != before {
			w.stamps = nil
			return true
		}
	}
	return false
}

func stampOf(f *journal.Folder, name string) (vfs.Stamp, error) {
	file, err := f.FS.Open(filepath.Join(f.Dir, name))
	if err != nil {
		return vfs.Stamp{}, err
	}
	defer file.Close()
	return vfs.StampOf(file), nil
}
