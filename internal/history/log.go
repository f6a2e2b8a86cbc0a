// Package history reads one log, wherever its segments are.
//
// A [Log] iterates, follows, searches, surveys and verifies records. Three choices make one:
//
//   - a [Source] says where the segments are: in a [Folder], or only in a [Bucket];
//   - a [Limit] says how far a reader may go: [BehindWriter], [BesideWriter] or [UpTo];
//   - a [Cache] says what is remembered between calls: [WriterCache], [ReaderCache] or nothing.
//
// Below the records, a [Lister] finds each [Segment] and its copies, and a [Reader] reads the
// batches of one [Copy]. Package copies builds on those two. Nothing here changes a file.
package history

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/wal"
)

// A Log reads one log. It holds no open file and never changes, so any goroutine may use it.
type Log struct {
	segment.Identity
	Source Source
	Limit  Limit
	// Segments finds the log's segments in the source.
	Segments *Lister

	witness Witness
	cache   Cache
	// standIns is set by [Local.WithStandIns].
	standIns StandIns
	// successor is set by Supersede.
	successor atomic.Pointer[Log]
}

// ErrSuperseded wakes the followers of a log that has a successor. They do not pass it on.
var ErrSuperseded = errors.New("the log goes on in another folder")

// Supersede makes the log's iterators go on in next, which has the same records and maybe more.
func (l *Log) Supersede(next *Log) { l.successor.Store(next) }

// A Witness says what is known from outside a log about how far it must reach. Without one, a
// log that was cut between two batches looks complete.
type Witness func(context.Context) (wal.Proof, error)

func noWitness(context.Context) (wal.Proof, error) { return wal.Proof{}, nil }

// Config chooses how a log is read. The zero value reads beside a writer in any process, knows
// nothing from outside the log, and caches nothing.
type Config struct {
	Limit   Limit
	Witness Witness
	Cache   Cache
}

// New returns a log that reads from source.
func New(id segment.Identity, source Source, config Config) *Log {
	l := &Log{Identity: id, Source: source, Limit: cmp.Or(config.Limit, BesideWriter()), witness: config.Witness, cache: cmp.Or[Cache](config.Cache, noCache{})}
	if l.witness == nil {
		l.witness = noWitness
	}
	l.Segments = &Lister{Identity: id, source: source, cache: l.cache, limit: l.Limit, witness: l.witness}
	return l
}

// WithSource returns the same log, read from another source.
func (l *Log) WithSource(source Source) *Log {
	return New(l.Identity, source, Config{Limit: l.Limit, Witness: l.witness, Cache: l.cache})
}

// WithLimit returns the same log, read up to another limit.
func (l *Log) WithLimit(limit Limit) *Log {
	limited := New(l.Identity, l.Source, Config{Limit: limit, Witness: l.witness, Cache: l.cache})
	limited.standIns = l.standIns
	return limited
}

// Offline returns the same log as one that sends no request. Reading what is only in the
// bucket gives [remote.ErrBucket].
func (l *Log) Offline() *Log { return l.WithSource(offline{l.Source}) }

// File returns a copy's path from the log's folder, with slashes, or its key in the bucket.
func (l *Log) File(c Copy) string { return fileOf(l.Identity, c) }

// CheckCatalog is that of the log's source.
func (l *Log) CheckCatalog(thorough bool) error { return l.Source.CheckCatalog(thorough) }

// A Local is a log that is read from a folder, so that its files can be changed too.
type Local struct {
	*Log
	Folder Folder
}

// Open returns the log in a folder. It does no I/O.
func Open(folder Folder, config Config) Local {
	return Local{Log: New(folder.Identity, folder, config), Folder: folder}
}

// WithLimit returns the same log, read up to another limit.
func (l Local) WithLimit(limit Limit) Local {
	return Local{Log: l.Log.WithLimit(limit), Folder: l.Folder}
}

// WithTier returns the same log with another catalog and bucket.
func (l Local) WithTier(tier remote.Tier) Local {
	return l.withFolder(Folder{Files: l.Folder.Files, Tier: tier})
}

func (l Local) withFolder(folder Folder) Local {
	return Local{Log: l.WithSource(folder), Folder: folder}
}

// WithoutArchives returns the log as it would be with no archives, offline, and also why the
// folder of archives cannot be listed, if it cannot. A status can then still describe the live
// segments while the archives' disk is away.
func (l Local) WithoutArchives() (_ *Log, fault error) {
	_, fault = vfs.ListIfExists(l.Folder.FS, l.Folder.ArchivePath())
	return New(l.Identity, offline{liveOnly{l.Folder}}, Config{Limit: l.Limit}), fault
}
