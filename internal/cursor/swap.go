package cursor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/daybook/daybook/internal/retry"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

const (
	// lockSuffix ends the name of the folder that is a cursor's lock. The first swap creates
	// it, and it is never deleted, since another process may be waiting for it.
	lockSuffix = "+lock"
	// lockWait is far more than the few fsyncs for which a lock is held.
	lockWait = 30 * time.Second
)

var lockRetry = retry.Policy{First: time.Millisecond, Max: 20 * time.Millisecond}

// A State is a cursor's seq and its annotation.
type State struct {
	Seq uint64
	Annotation
}

// State returns a cursor's state, or [fs.ErrNotExist].
func (d Folder) State(name string) (s State, _ error) {
	err := d.guarded(name, func() (err error) {
		s, err = d.state(name)
		return err
	})
	return s, err
}

func (d Folder) state(name string) (State, error) {
	seq, err := d.Get(name)
	if err != nil {
		return State{}, err
	}
	a, err := d.annotation(name)
	return State{seq, a}, err
}

// Swap stores next if the cursor's state is still old, and reports whether it was. A
// cursor that is missing or damaged has the zero state.
func (d Folder) Swap(name string, old, next State) (swapped bool, _ error) {
	if err := checkName(name); err != nil {
		return false, err
	}
	if len(next.Note) > MaxNote {
		return false, fmt.Errorf("the note of the cursor %s has %d bytes, and may have %d", name, len(next.Note), MaxNote)
	}
	if has, err := d.hasLock(name); err != nil {
		return false, err
	} else if !has {
		if err := vfs.MakeDir(d.FS, d.path(name+lockSuffix)); err != nil {
			return false, err
		}
	}
	err := d.locked(name, func() error {
		now, err := d.state(name)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !segment.IsDamage(err) {
			return err
		}
		if swapped = now == old; !swapped {
			return nil
		}
		return d.replace(name, old.Seq, next)
	})
	return swapped && err == nil, err
}

// replace writes a cursor's two files. A crash between them leaves the lower of the two
// seqs, so that under either note the reader gets events again and misses none.
func (d Folder) replace(name string, old uint64, next State) error {
	if next.Seq < old {
		if err := d.writeSeq(name, next.Seq); err != nil {
			return err
		}
		return d.annotate(name, next.Annotation)
	}
	if err := d.annotate(name, next.Annotation); err != nil {
		return err
	}
	return d.writeSeq(name, next.Seq)
}

// guarded runs do apart from any swap. A cursor that was never swapped needs no lock. If
// its first swap begins meanwhile, do runs again, after that swap.
func (d Folder) guarded(name string, do func() error) error {
	if err := checkName(name); err != nil {
		return err
	}
	has, err := d.hasLock(name)
	if err == nil && !has {
		if err = do(); err == nil {
			has, err = d.hasLock(name)
		}
	}
	if err != nil || !has {
		return err
	}
	return d.locked(name, do)
}

func (d Folder) hasLock(name string) (bool, error) {
	_, err := d.FS.List(d.path(name + lockSuffix))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

func (d Folder) locked(name string, do func() error) error {
	ctx, cancel := context.WithTimeout(context.Background(), lockWait)
	defer cancel()
	for pauses := lockRetry.Start(); ; {
		lock, err := d.FS.Lock(d.path(name + lockSuffix))
		if err == nil {
			defer lock.Close()
			return do()
		}
		if !errors.Is(err, vfs.ErrLocked) {
			return err
		}
		if pauses.Wait(ctx) != nil {
			return fmt.Errorf("another process has held %s for %v: it may be suspended", File(name+lockSuffix), lockWait)
		}
	}
}
