// Package store keeps one segmented log: it appends, recovers, reads, follows,
// verifies, archives and uploads. It knows how to archive a segment, and leaves it to its
// caller to say which.
package store

import (
	"context"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

// A Log describes one log. It holds no open file, so it can be copied and used
// from any goroutine and any process.
type Log struct {
	Segments

	Journal segment.ID
	// Prefix is the number of bytes before the data of each record.
	Prefix int
	// Origin is the seq of the log's first record.
	Origin uint64

	// Proof, if set, says what is known from outside the log about how far it
	// must reach. Without it, a log cut between two batches passes for whole.
	Proof func(context.Context) (Proof, error)

	// Horizon, if set, is how far a writer in this process lets readers go.
	Horizon *Horizon
	// SyncReads makes a reader that has no Horizon sync what it reads, so that it
	// never hands out a record that a power cut could still take back.
	SyncReads bool

	// Cache, if set, lets each read use what earlier ones found out.
	Cache *Cache

	// Link, if set, leads to the bucket that the log may have.
	Link *Link
	// draftCatalog, if set, is read in place of the catalog's file.
	draftCatalog []byte
	offline      bool
	// End, if set, is where the log ends although the segment before it is sealed. It is
	// for a log of which only the bucket is left.
	End uint64
}

// Offline returns the log as one that sends no request. Reading what is only in the
// bucket gives [ErrBucket].
func (l *Log) Offline() *Log {
	offline := *l
	if offline.offline = true; l.Link != nil {
		offline.Link = &Link{FS: l.FS, Dir: l.Dir, Journal: l.Journal}
	}
	return &offline
}

// ArchiveFault returns why the folder of archives cannot be listed, if it cannot, and the
// log as it would be with none.
func (l *Log) ArchiveFault() (rest *Log, _ error) {
	_, err := vfs.ListIfExists(l.FS, l.archiveDir())
	rest = l.Offline()
	rest.FS, rest.Proof, rest.Cache = hidingFS{FS: l.FS, hidden: map[string]bool{l.archiveDir(): true}}, nil, nil
	return rest, err
}

// A Proof shows that every record before the seq Next was once durable.
type Proof struct {
	Next uint64
	// Witness names what shows it, such as a file.
	Witness string
}

func (l *Log) proof(ctx context.Context) (Proof, error) {
	if l.Horizon != nil {
		return Proof{Next: l.Horizon.Next(), Witness: "the running writer"}, nil
	}
	own, err := l.catalogProof()
	if err != nil || l.Proof == nil {
		return own, err
	}
	outside, err := l.Proof(ctx)
	if own.Next > outside.Next {
		return own, err
	}
	return outside, err
}

func (l *Log) header(first uint64, crc uint32) segment.Header {
	return segment.Header{Journal: l.Journal, Log: l.Name, Prefix: l.Prefix, First: first, CRC: crc}
}
