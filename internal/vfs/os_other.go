//go:build !linux

package vfs

// syncData is F_FULLFSYNC on macOS, where a plain fsync stops at the drive's cache.
func (f osFile) syncData() error { return f.File.Sync() }

func (f osFile) Allocate(size int64) error { return f.extend(size) }
func (f osFile) WriteBack(_, _ int64)      {}
func (f osFile) Uncache()                  {}
