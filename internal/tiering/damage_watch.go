package tiering

import (
	"errors"
	"io/fs"
	"path/filepath"
	"sync/atomic"

	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

// A damageWatch notices when somebody replaces a damaged file that has failed the archiver.
// That failure is not retried by the clock, and would otherwise outlast its cause.
type damageWatch struct {
	stamps atomic.Pointer[map[string]vfs.Stamp]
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
	w.stamps.Store(&stamps)
}

// changed reports, once, that one of those files has gone, or has changed and settled.
func (w *damageWatch) changed(f *journal.Folder) bool {
	stamps := w.stamps.Load()
	if stamps == nil {
		return false
	}
	for file, before := range *stamps {
		now, err := stampOf(f, file)
		if errors.Is(err, fs.ErrNotExist) || now != (vfs.Stamp{}) && now != before {
			w.stamps.CompareAndSwap(stamps, nil)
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
