//go:build !linux

package vfs

import "golang.org/x/sys/unix"

func freeBytes(st *unix.Statfs_t) int64 { return int64(st.Bavail) * int64(st.Bsize) }

func quickID(path string) (fileID, error) { return statID(path) }

// syncData is F_FULLFSYNC on macOS, where a plain fsync stops at the drive's cache.
func (f *osFile) syncData() error { return f.File.Sync() }

func (f *osFile) Allocate(size int64) error { return f.extend(size) }
func (f *osFile) WriteBack(_, _ int64)      {}
func (f *osFile) Uncache()                  {}
