package vfs

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// shrinkStep is how much of a removed file is freed at a time.
const shrinkStep = 1 << 20

func (o osFS) removeSlowly(ctx context.Context, name string) error {
	f, err := o.open(name, os.O_WRONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK)
	if err != nil {
		return o.Remove(name)
	}
	defer f.Close()
	if err := o.Remove(name); err != nil {
		return err
	}
	o.shrink(ctx, f)
	return nil
}

// shrink empties a removed file, unless anyone could notice. Closing it frees whatever
// is left, so no error matters.
func (o osFS) shrink(ctx context.Context, f *os.File) {
	var stat unix.Stat_t
	if unix.Fstat(int(f.Fd()), &stat) != nil || stat.Nlink > 0 || stat.Size <= shrinkStep {
		return
	}
	// Else a power cut could bring the name back on a shortened file.
	if o.SyncDir(filepath.Dir(f.Name())) != nil {
		return
	}
	// The kernel grants a write lease only on a file that is open nowhere else.
	if _, err := unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_WRLCK); err != nil {
		return
	}
	for steps := stat.Size / shrinkStep; steps > 0 && ctx.Err() == nil; steps-- {
		began := time.Now()
		if f.Truncate(steps*shrinkStep) != nil {
			return
		}
		time.Sleep(time.Since(began)) // the disk is the others' for half of the time
	}
}
