package journal

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/wal"
)

// Lock takes the writer's lock on a site's folder. The site that it returns writes to that
// folder and no other, whatever is moved to its path later.
func (s Site) Lock() (Site, io.Closer, error) {
	lock, err := wal.Lock(s.FS, s.Dir)
	s.FS = lock
	return s, lock, err
}

// MakeAndLock is Lock of a folder that may not exist yet.
func (s Site) MakeAndLock() (Site, io.Closer, error) {
	if err := vfs.MakeDir(s.FS, s.Dir); err != nil {
		return Site{}, nil, err
	}
	return s.Lock()
}

// Lock returns the journal at a site, with the writer's lock held.
func Lock(site Site) (*Folder, io.Closer, error) {
	// A folder that is refused is left without so much as a lock file.
	if _, err := findWritable(site); err != nil {
		return nil, nil, err
	}
	site, lock, err := site.Lock()
	if err != nil {
		return nil, nil, err
	}
	f, err := findWritable(site)
	if err != nil {
		lock.Close()
		return nil, nil, err
	}
	return f, lock, nil
}

// LockOrCreate is Lock that creates a journal if the folder is missing or empty. mayCreate
// can refuse that, before anything is written.
func LockOrCreate(site Site, info Info, mayCreate func() error) (*Folder, io.Closer, error) {
	_, err := findWritable(site)
	if errors.Is(err, errVacant) {
		err = checkVacant(site, mayCreate)
	}
	if err != nil {
		return nil, nil, err
	}
	site, lock, err := site.MakeAndLock()
	if err != nil {
		return nil, nil, err
	}
	f, err := findWritable(site)
	if errors.Is(err, errVacant) {
		info.Created = time.Now()
		f, err = Create(site, info)
	}
	if err != nil {
		lock.Close()
		return nil, nil, err
	}
	return f, lock, nil
}

// Vacant reports whether a site's folder is missing or empty.
func (s Site) Vacant() (bool, error) {
	if _, err := Find(s); !errors.Is(err, errVacant) {
		return false, nil //nolint:nilerr // whoever opens it is told
	}
	foreign, err := wal.FirstForeignFile(s.FS, s.Dir)
	return foreign == "" && err == nil, err
}

func checkVacant(site Site, mayCreate func() error) error {
	switch foreign, err := wal.FirstForeignFile(site.FS, site.Dir); {
	case err != nil:
		return err
	case foreign == RestoringFile:
		return errRestoring(site)
	case foreign != "":
		// Another writer may have created the journal just now.
		if _, err := Find(site); err == nil {
			return nil
		}
		return fmt.Errorf("%w in %s, and it holds other things, such as %q: choose a new or empty folder", ErrNoJournal, site.Dir, foreign)
	}
	return mayCreate()
}

// Create makes a journal under a new id. The caller holds the lock on the site.
func Create(site Site, info Info) (*Folder, error) {
	data, err := json.Marshal(info)
	if err != nil {
		return nil, err
	}
	var id segment.ID
	rand.Read(id[:])
	f := At(site, id)
	return f, f.Inputs.Folder.Create(record.AppendInput(nil, info.Created.UnixNano(), data))
}
