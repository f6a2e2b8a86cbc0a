package history

import (
	"context"
	"time"

	"github.com/daybook/daybook/internal/wal"
)

// A Limit says how far the readers of a log may go, and how they wait there for more.
type Limit interface {
	// Known returns the seq after the last readable record, if that is known without reading.
	Known() (next uint64, ok bool)
	// WriterIsHere reports whether this process writes the log. Files then change only in ways
	// that it knows of, and slow work must not hold the writer up.
	WriterIsHere() bool

	// holdsBack reports whether the record at seq must not be read yet.
	holdsBack(seq uint64) bool
	// endsAtSeal reports whether the log ends at a seal, where a successor is otherwise due.
	endsAtSeal(next uint64) bool
	// prepare readies a reader that an iterator has opened.
	prepare(r *Reader) error
	// wait blocks a follower until the record at seq may exist. pause is how long to sleep if
	// the only way to know is to look.
	wait(ctx context.Context, seq uint64, pause time.Duration) error
}

// BehindWriter is the limit of a reader in the writer's own process. It reads up to the horizon.
func BehindWriter(horizon *wal.Horizon) Limit { return behindWriter{horizon} }

type behindWriter struct{ horizon *wal.Horizon }

func (b behindWriter) Known() (uint64, bool)     { return b.horizon.Next(), true }
func (behindWriter) WriterIsHere() bool          { return true }
func (b behindWriter) holdsBack(seq uint64) bool { return seq >= b.horizon.Next() }
func (behindWriter) endsAtSeal(uint64) bool      { return false }
func (behindWriter) prepare(*Reader) error       { return nil }

func (b behindWriter) wait(ctx context.Context, seq uint64, _ time.Duration) error {
	return b.horizon.Wait(ctx, seq)
}

// BesideWriter is the limit of a reader whose log may have a writer in another process, or may
// have been left by a crash. It reads as far as the files go.
func BesideWriter() Limit { return besideWriter{} }

type besideWriter struct{}

func (besideWriter) Known() (uint64, bool)  { return 0, false }
func (besideWriter) WriterIsHere() bool     { return false }
func (besideWriter) holdsBack(uint64) bool  { return false }
func (besideWriter) endsAtSeal(uint64) bool { return false }

func (besideWriter) prepare(r *Reader) error {
	if r.live == nil {
		return nil
	}
	// A seal is written only after the records before it have been synced.
	_, sealed, err := r.End()
	r.mayBeTorn = !sealed
	return err
}

func (besideWriter) wait(ctx context.Context, _ uint64, pause time.Duration) error {
	select {
	case <-time.After(pause):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// BesideWriterSynced is [BesideWriter] for a reader that must never hand out a record which a
// power cut could still take back. It fsyncs what it reads of an unsealed segment.
func BesideWriterSynced() Limit { return besideWriterSynced{} }

type besideWriterSynced struct{ besideWriter }

func (b besideWriterSynced) prepare(r *Reader) error {
	err := b.besideWriter.prepare(r)
	if r.mayBeTorn {
		r.live.SyncReads()
	}
	return err
}

// UpTo is the limit of a log that ends with a sealed segment, just before the seq end. A log
// that is read from a [Bucket] ends like that.
func UpTo(end uint64) Limit { return upTo{end: end} }

type upTo struct {
	besideWriter
	end uint64
}

func (u upTo) Known() (uint64, bool)       { return u.end, u.end > 0 }
func (u upTo) endsAtSeal(next uint64) bool { return next == u.end }
