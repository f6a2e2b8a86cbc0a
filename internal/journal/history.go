// Package journal ties together the parts of one journal: its two logs, its snapshots and
// its cursors. It holds the rules by which those parts prove things about each other.
//
// A [History] is all that can be read of a journal, wherever that is kept. A [Folder] is a
// journal on a disk, which can also be changed.
package journal

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/daybook/daybook/internal/cursor"
	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/pruned"
	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot"
	"github.com/daybook/daybook/internal/snapshot/archived"
	"github.com/daybook/daybook/internal/wal"
)

// A History is the parts of one journal, for reading. It holds no open file.
type History struct {
	// ID is the id that the journal was created with, which its files keep. Users see the one
	// that [History.Lineage] gives.
	ID segment.ID
	// Place is the journal's folder or its bucket's URL, for messages.
	Place string
	// Copied is as in [Folder].
	Copied bool

	Inputs, Events *history.Log
	Snapshots      snapshot.Source
	Archived       archived.Source
	Cursors        cursor.Source
	// ReadForks reads [LineageFile], which [History.Forks] also checks. It is nil where there
	// is no such file to read.
	ReadForks func() (Forks, error)
}

func inputLog(id segment.ID) segment.Identity {
	return segment.Identity{Journal: id, Name: pruned.InputLog, Prefix: record.InputPrefix, Origin: 0}
}

func eventLog(id segment.ID) segment.Identity {
	return segment.Identity{Journal: id, Name: pruned.EventLog, Prefix: record.EventPrefix, Origin: 1}
}

// setupProof holds for every journal, since each is created with input 0, its setup.
var setupProof = wal.Proof{Next: 1, Witness: "the rest of the journal"}

// InBucket returns the history of a journal of which only a bucket is left. Its logs list no
// object yet: an inventory of the bucket gives the logs that take their place.
func InBucket(client *remote.Client, id segment.ID, start pruned.File) History {
	open := func(log segment.Identity, config history.Config) *history.Log {
		return history.New(log, history.Bucket{Tier: remote.Assume(log, client, nil), Pruned: start}, config)
	}
	var snapshots archived.Source = archived.None{}
	if start.Any() {
		snapshots = archived.InBucket(id, remote.Assume(inputLog(id), client, nil))
	}
	return History{
		ID: id, Place: client.Location().URL, Snapshots: snapshot.None{}, Archived: snapshots, Cursors: cursor.None{},
		Inputs: open(inputLog(id), history.Config{Witness: func(context.Context) (wal.Proof, error) { return setupProof, nil }}),
		Events: open(eventLog(id), history.Config{}),
	}
}

// Logs returns the input log and the event log.
func (h History) Logs() []*history.Log { return []*history.Log{h.Inputs, h.Events} }

// Offline returns the history as one that sends no request to a bucket.
func (h History) Offline() History {
	h.Inputs, h.Events, h.Archived = h.Inputs.Offline(), h.Events.Offline(), h.Archived.Offline()
	return h
}

// LastEvent returns the last event without its data, or the zero Event.
func (h History) LastEvent(ctx context.Context) (record.Event, error) {
	return lastEvent(ctx, h.Events)
}

// lastEvent returns the last event of a log without its data, or the zero Event.
func lastEvent(ctx context.Context, events *history.Log) (record.Event, error) {
	tail, err := events.Tail(ctx)
	switch {
	case err != nil || tail.Next == events.Origin:
		return record.Event{}, err
	case tail.LastPrefix != nil:
		return record.DecodeEvent(tail.Next-1, tail.LastPrefix), nil
	}
	it := events.Read(ctx, tail.Next-1)
	defer it.Close()
	if !it.Next() {
		if start, _ := events.Source.Start(); start.Any() && start.Event == tail.Next-1 {
			return record.Event{Seq: start.Event, Input: start.Input, Time: record.Time(start.Nanos), Last: true}, nil
		}
		return record.Event{}, it.Err()
	}
	return record.DecodeEvent(it.Seq(), slices.Clone(it.Record()[:record.EventPrefix])), nil
}

// LostInputs is the error for evidence of inputs that the log, which ends at last, does not have.
func (h History) LostInputs(evidence string, last uint64) error {
	e := &segment.DamageError{File: h.Inputs.File(history.Copy{}), Seq: last + 1,
		Reason: fmt.Sprintf("inputs are lost: the log ends at seq %d, but %s", last, evidence)}
	if list, err := h.Inputs.Segments.List(); err == nil && len(list) > 0 {
		e.File = h.Inputs.File(list[len(list)-1].Copies[0])
	}
	return e
}

// CheckSnapshotMatchesLogs makes sure that a snapshot was taken of this very history.
func (h History) CheckSnapshotMatchesLogs(ctx context.Context, s *snapshot.File) error {
	inputs, events := h.Inputs.Read(ctx, s.Input+1), h.Events.Read(ctx, s.Event+1)
	defer inputs.Close()
	defer events.Close()
	if err := CheckSnapshotMatchesLog(s, "input", inputs, s.InputCRC); err != nil {
		return err
	}
	return CheckSnapshotMatchesLog(s, "event", events, s.EventCRC)
}

// CheckSnapshotMatchesLog compares the running checksum that a snapshot has for one log with
// that of an iterator, which stands where the snapshot was taken.
func CheckSnapshotMatchesLog(s *snapshot.File, log string, it *history.Iterator, want uint32) error {
	if crc, ok := it.Checksum(); ok && crc == want {
		return nil
	}
	if err := it.Err(); err != nil {
		return err
	}
	return SnapshotOfOtherHistory(s, log)
}

// SnapshotOfOtherHistory is the error for a snapshot that does not match a log.
func SnapshotOfOtherHistory(s *snapshot.File, log string) *segment.DamageError {
	return &segment.DamageError{File: s.Name, Seq: s.Input,
		Reason: fmt.Sprintf("the snapshot is intact, but the %s log does not hold the history that it was taken of", log)}
}

// Owns reports whether an archived snapshot was taken of these inputs. All forks of a journal share its
// place in a bucket, and a snapshot from after a fork is of one branch only.
func (h History) Owns(ctx context.Context, id archived.ID) (bool, error) {
	crc, err := h.Inputs.ChecksumBefore(ctx, id.Input+1)
	if errors.Is(err, history.ErrShort) {
		return false, nil
	}
	return err == nil && crc == id.InputCRC, err
}

// PartitionSnapshots separates the snapshots that were taken of other inputs than this
// history's. Where damage hides the answer, a snapshot counts as one of its own.
func (h History) PartitionSnapshots(ctx context.Context, snapshots []*snapshot.File) (own, others []*snapshot.File, _ error) {
	for _, s := range snapshots {
		switch crc, err := h.Inputs.ChecksumBefore(ctx, s.Input+1); {
		case err == nil && crc != s.InputCRC:
			others = append(others, s)
		case err == nil, segment.IsDamage(err), errors.Is(err, history.ErrShort):
			own = append(own, s)
		default:
			return nil, nil, err
		}
	}
	return own, others, nil
}

// CheckCursors looks for a cursor beyond the last event, which shows that inputs are lost.
// It can be sure only if the event log does not lag. Without the machine, that is known only
// if the last event is of the last input.
func (h History) CheckCursors(ctx context.Context, cursors []cursor.Cursor) error {
	if len(cursors) == 0 {
		return nil
	}
	event, err := lastEvent(ctx, h.Events)
	if err != nil {
		return err
	}
	for _, c := range cursors {
		if c.Seq <= event.Seq {
			continue
		}
		input, err := h.Inputs.LastSeq(ctx)
		if err != nil || event.Input < input || event.Seq > 0 && !event.Last {
			return err
		}
		return h.LostInputs(fmt.Sprintf("%s stands at event %d and the last is %d", cursor.File(c.Name), c.Seq, event.Seq), input)
	}
	return nil
}
