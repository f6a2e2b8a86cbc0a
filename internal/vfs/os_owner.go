package vfs

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

const rootUser = 0

// KeepOwner returns an FS that refuses to leave a new file which the writer of the folder
// dir could not read. A [Lock] does so already.
func KeepOwner(fsys FS, dir string) FS {
	if o, ok := fsys.(osFS); ok {
		o.ownerOf = dir
		return o
	}
	return fsys
}

// handOver settles who owns a file or a folder that has just been made. Only its owner can
// read it, so one that an operator made with sudo would lock the service out.
//
// What root makes goes to the owner of the folder that holds it, who could have made it
// too. If it then belongs to another user than the journal does, it is removed again.
// The owners are compared as the file system reports them, since some map every user to one.
func (o osFS) handOver(f *os.File) error {
	if os.Geteuid() == rootUser {
		if folder, err := o.stat(filepath.Dir(f.Name())); err == nil && folder.Uid != rootUser {
			_ = f.Chown(int(folder.Uid), int(folder.Gid)) // the comparison below has the last word
		}
	}
	owner := o.owner(f.Name())
	if owner == rootUser {
		return nil // there is none, or it can read anything
	}
	var made unix.Stat_t
	if err := unix.Fstat(int(f.Fd()), &made); err != nil || made.Uid == owner {
		return pathError("fstat", f.Name(), err)
	}
	_ = o.Remove(f.Name()) // the refusal matters more
	return fmt.Errorf("%w: %s belongs to user %d, who could not read a file that user %d makes in it: run this as user %[3]d",
		fs.ErrPermission, o.ownerOf, owner, made.Uid)
}

// owner returns the user who must be able to read a new file: the owner of the lock file, or
// if that has been deleted, of the segments. It returns root for a file elsewhere.
func (o osFS) owner(name string) uint32 {
	if path, err := filepath.Rel(o.ownerOf, name); o.ownerOf == "" || err != nil || !filepath.IsLocal(path) {
		return rootUser
	}
	lock := filepath.Join(o.ownerOf, LockFile)
	if st, err := o.stat(lock); err == nil && filepath.Clean(name) != lock {
		return st.Uid
	}
	names, _ := o.List(o.ownerOf) // whatever writes there next reports a failure
	if i := slices.IndexFunc(names, func(name string) bool { return filepath.Ext(name) == ".log" }); i >= 0 {
		if st, err := o.stat(filepath.Join(o.ownerOf, names[i])); err == nil {
			return st.Uid
		}
	}
	return rootUser
}

// probeOwner gives at once the refusal that would otherwise come with the first new file,
// in the middle of the work.
func (o osFS) probeOwner() error {
	name := filepath.Join(o.ownerOf, LockFile)
	if lock, err := o.stat(name); err != nil || int(lock.Uid) == os.Geteuid() {
		return err
	}
	probe, err := o.Create(name + TempSuffix)
	if err != nil {
		return err
	}
	probe.Close()
	return o.Remove(name + TempSuffix)
}
