// Package cursor keeps a journal's cursor files, which any process may change.
// docs/format.md gives their layout.
package cursor

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

const (
	dirName = "cursors"
	magic   = "DAYBKCUR"
	version = 1
	size    = 44

	// maxTries is how often a setter outlasts a writer that keeps restarting.
	maxTries = 20
)

var le = binary.LittleEndian

// ErrName means that a name is not one that a cursor may have.
var ErrName = errors.New("bad cursor name")

var namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

func checkName(name string) error {
	if !namePattern.MatchString(name) || strings.HasSuffix(name, vfs.TempSuffix) {
		return fmt.Errorf("%w %.80q: use 1 to 64 letters, digits and . _ -, begin with a letter or digit, and do not end in %s",
			ErrName, name, vfs.TempSuffix)
	}
	return nil
}

// A Folder is the cursors of the journal in Dir.
type Folder struct {
	FS      vfs.FS
	Dir     string
	Journal segment.ID
}

// A Cursor is one file of a [Folder].
type Cursor struct {
	Name string
	// Seq is 0 if Damage is set, so that a damaged cursor holds everything.
	Seq    uint64
	Damage *segment.DamageError
	Annotation
}

// File returns a cursor's path from the journal's folder, with slashes.
func File(name string) string { return path.Join(dirName, name) }

func (d Folder) dir() string             { return filepath.Join(d.Dir, dirName) }
func (d Folder) path(name string) string { return filepath.Join(d.dir(), name) }

// List returns every cursor, in the order of their names.
func (d Folder) List() ([]Cursor, error) {
	names, err := vfs.ListIfExists(d.FS, d.dir())
	if err != nil {
		return nil, err
	}
	slices.Sort(names)
	var cursors []Cursor
	for _, name := range slices.Compact(names) {
		s, err := d.state(name)
		damage, damaged := errors.AsType[*segment.DamageError](err)
		switch {
		case err == nil, damaged:
			cursors = append(cursors, Cursor{Name: name, Seq: s.Seq, Damage: damage, Annotation: s.Annotation})
		case !errors.Is(err, ErrName) && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.EISDIR):
			return nil, err
		}
	}
	return cursors, nil
}

// Get returns a cursor's seq, or [fs.ErrNotExist].
func (d Folder) Get(name string) (uint64, error) {
	if err := checkName(name); err != nil {
		return 0, err
	}
	b, err := d.read(name, size+1)
	if err != nil {
		return 0, err
	}
	seq, err := d.parse(b)
	return seq, segment.Blame(File(name), 0, err)
}

// read returns the start of a file in the folder.
func (d Folder) read(file string, limit int64) ([]byte, error) {
	f, err := d.FS.Open(d.path(file))
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.NewSectionReader(f, 0, limit))
}

func (d Folder) parse(b []byte) (uint64, error) {
	if err := segment.CheckPreamble(b, size, "cursor", magic, version); err != nil {
		return 0, err
	}
	if len(b) > size {
		return 0, &segment.Fault{Offset: size, Reason: "there are bytes after the cursor"}
	}
	if id := segment.ID(b[16:32]); id != d.Journal {
		return 0, &segment.Fault{Reason: fmt.Sprintf("the cursor is foreign: it belongs to journal %s, and this is %s", id, d.Journal)}
	}
	return le.Uint64(b[32:]), nil
}

// Set makes a cursor durable at seq, and marks a shared one as [Annotation.Manual]. The
// mark comes second, so that a crash cannot leave it on a seq that nobody chose.
func (d Folder) Set(name string, seq uint64) error {
	return d.guarded(name, func() error {
		a, err := d.annotation(name)
		if err != nil {
			return err
		}
		if err := d.writeSeq(name, seq); err != nil {
			return err
		}
		if shared, err := d.shared(name, a); !shared {
			return err
		}
		return d.annotate(name, Annotation{Note: a.Note, Manual: true})
	})
}

func (d Folder) writeSeq(name string, seq uint64) error {
	b := make([]byte, size)
	copy(b, magic)
	le.PutUint16(b[8:], version)
	copy(b[16:], d.Journal[:])
	le.PutUint64(b[32:], seq)
	le.PutUint32(b[40:], segment.Checksum(0, b[:40]))
	return d.publish(name, b)
}

// publish makes a file in the folder durable.
func (d Folder) publish(file string, b []byte) error {
	if err := vfs.MakeDir(d.FS, d.dir()); err != nil {
		return err
	}
	// Setters may hold no lock, so each has a draft of its own. A writer that starts
	// just now takes it for a leftover and deletes it.
	draft := vfs.Draft{Path: d.path(file), Temp: d.path(file + "." + rand.Text() + vfs.TempSuffix), Write: vfs.Bytes(b)}
	err := vfs.Publish(d.FS, draft)
	for tries := 1; tries < maxTries && errors.Is(err, fs.ErrNotExist); tries++ {
		err = vfs.Publish(d.FS, draft)
	}
	return err
}

// Drop deletes a cursor and its annotation durably, or gives [fs.ErrNotExist].
func (d Folder) Drop(name string) error {
	dropped := false
	return d.guarded(name, func() error {
		err := d.FS.Remove(d.path(name))
		if err != nil && (!dropped || !errors.Is(err, fs.ErrNotExist)) {
			return err
		}
		dropped = true
		if err := d.FS.Remove(d.path(name + noteSuffix)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return d.FS.SyncDir(d.dir())
	})
}

// RemoveTemps deletes what interrupted setters have left.
func (d Folder) RemoveTemps() error { return vfs.RemoveTemps(d.FS, d.dir(), "") }
