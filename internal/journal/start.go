package journal

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/daybook/daybook/internal/pruned"
	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot"
	"github.com/daybook/daybook/internal/snapshot/archived"
)

// Start says where the history begins. It is the zero value unless some has been pruned.
func (h History) Start() (pruned.Start, error) {
	start, err := h.Inputs.Source.Start()
	return start, h.Inputs.Explain(err)
}

// ReadStart is Start with what is left of the pruned records.
func (h History) ReadStart() (pruned.File, error) {
	start, err := h.Inputs.Source.ReadStart()
	return start, h.Inputs.Explain(err)
}

// Start is [History.Start].
func (f *Folder) Start() (pruned.Start, error) { return f.History().Start() }

// WriteStart moves the start of history. The caller holds the lock.
func (f *Folder) WriteStart(start pruned.File) error { return f.Inputs.Folder.WriteStart(start) }

// CreatePruned is [Create] for a journal whose history begins after a start. Its logs have no segment yet, and are
// to begin with the first records that are kept.
func CreatePruned(site Site, info Info, start pruned.File) (*Folder, error) {
	data, err := json.Marshal(info)
	if err != nil {
		return nil, err
	}
	var id segment.ID
	rand.Read(id[:])
	start.Setup = record.AppendInput(nil, info.Created.UnixNano(), data)[segment.LengthSize:]
	start.InputFloor = pruned.Floor{First: start.Input + 1, CRC: start.InputCRC}
	start.EventFloor = pruned.Floor{First: start.Event + 1, CRC: start.EventCRC}
	f := At(site, id)
	return f, f.WriteStart(start)
}

// withoutPruned counts a snapshot from before the start as bad, since no replay can go on from it.
func withoutPruned(set snapshot.Set, start pruned.Start) snapshot.Set {
	for len(set.Sound) > 0 && set.Sound[0].Input < start.Input {
		s := set.Sound[0]
		s.Close()
		damage := &segment.DamageError{File: s.Name, Seq: s.Input, Reason: "the snapshot is from before the start of history, which has been pruned"}
		set.Sound, set.Bad = set.Sound[1:], append(set.Bad, snapshot.Bad{Input: s.Input, Err: damage})
	}
	return set
}

// StartPoint returns the place of the snapshot at a start.
func StartPoint(s pruned.Start) snapshot.Point {
	return snapshot.Point{Input: s.Input, Event: s.Event, InputCRC: s.InputCRC, EventCRC: s.EventCRC}
}

// SetupRecord returns the record of input 0, which outlasts its segment.
func (h History) SetupRecord(ctx context.Context) ([]byte, error) {
	for {
		if start, err := h.ReadStart(); start.Any() || err != nil {
			return start.Setup, err
		}
		it := h.Inputs.Read(ctx, 0)
		it.Next() // setupProof makes a missing input 0 an error
		setup, err := slices.Clone(it.Record()), it.Err()
		if it.Close(); !errors.Is(err, pruned.Err) {
			return setup, err
		}
	}
}

// StartSnapshot finds the archived snapshot at which a pruned history begins.
func (h History) StartSnapshot(ctx context.Context, start pruned.Start) (archived.Entry, error) {
	list, err := h.Archived.List(ctx)
	if e, found := list.At(start); found {
		return e, nil
	}
	return archived.Entry{}, cmp.Or(err, h.lostStartSnapshot(start))
}

// OpenStartSnapshot verifies that snapshot. No replay of a pruned history can begin sooner.
func (h History) OpenStartSnapshot(ctx context.Context, start pruned.Start) (*snapshot.Compressed, error) {
	e, err := h.StartSnapshot(ctx, start)
	if err != nil {
		return nil, err
	}
	c, err := h.Archived.Open(ctx, e)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, h.lostStartSnapshot(start)
	case err == nil && c.Point != StartPoint(start):
		c.Close()
		return nil, SnapshotOfOtherHistory(c.File, "event")
	}
	return c, err
}

func (h History) lostStartSnapshot(start pruned.Start) error {
	if now, _ := h.Start(); now.Input > start.Input {
		return now.CheckInput(start.Input + 1)
	}
	return &segment.DamageError{File: archived.Dir, Seq: start.Input, Reason: fmt.Sprintf(
		"the archived snapshot after input %d is missing, and the history before it has been pruned: repair takes it from a backup", start.Input)}
}
