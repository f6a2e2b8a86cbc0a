package daybook

import (
	"context"
	"iter"

	"github.com/daybook/daybook/internal/store"
)

// A Segment is one piece of a log.
type Segment struct {
	FirstSeq uint64 `json:"first_seq"`
	// LastSeq is below FirstSeq if the segment has no record yet.
	LastSeq uint64 `json:"last_seq"`
	// Where is "live", "archive" or "remote". File is a path from the journal's folder,
	// or a key below the bucket's prefix.
	Where string `json:"where"`
	File  string `json:"file"`
	// Bytes is the size of the segment, and StoredBytes the size of its file. While a
	// writer runs, the last segment's file has its full size from the start.
	Bytes       int64 `json:"bytes"`
	StoredBytes int64 `json:"stored_bytes"`
}

// InputSegments yields the segments of the input log, oldest first. They are those that
// [StatusOptions.Segments] lists, but are never all in memory. An error ends the sequence.
//
// It sends no request to the bucket. Damage is no error here: [Reader.Status] reports it.
func (r *Reader) InputSegments(ctx context.Context) iter.Seq2[Segment, error] {
	return r.segments(ctx, r.folder.inputs, &r.recent.inputs)
}

// EventSegments is [Reader.InputSegments] for the event log.
func (r *Reader) EventSegments(ctx context.Context) iter.Seq2[Segment, error] {
	return r.segments(ctx, r.folder.events, &r.recent.events)
}

func (r *Reader) segments(ctx context.Context, log *store.Log, surveyor *store.Surveyor) iter.Seq2[Segment, error] {
	return func(yield func(Segment, error) bool) {
		if err := r.checkJournal(); err != nil {
			yield(Segment{}, err)
			return
		}
		infos := surveyor.Each(ctx, log)
		if live, fault := log.ArchiveFault(); fault != nil {
			infos = new(store.Surveyor).Each(ctx, live) // as in the status, which reports the fault
		}
		for info, err := range infos {
			if err != nil {
				yield(Segment{}, err)
				return
			}
			if !yield(segmentOf(log, info), nil) {
				return
			}
		}
	}
}

func segmentOf(log *store.Log, info store.Info) Segment {
	return Segment{
		FirstSeq: info.First, LastSeq: max(info.Next, 1) - 1, Where: string(info.Place()), File: log.File(info.Copy),
		Bytes: info.Bytes, StoredBytes: info.Stored,
	}
}
