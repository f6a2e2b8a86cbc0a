// Package raftlog keeps a node's Raft log and its vote on the disk.
//
// It is a write-ahead log of what Raft has asked to be saved, in the segments of package wal, which tell a
// torn write from damage. Nothing is ever cut off: an entry replaces those at and after its index. A
// checkpoint begins a segment and holds all that is still needed, so the segments before it can go.
package raftlog

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path"
	"path/filepath"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/wal"
)

// ErrNone means that the folder has no Raft log.
var ErrNone = errors.New("there is no Raft log")

// A Place is where one node's log is kept.
type Place struct {
	Site    journal.Site
	Cluster segment.ID
	// TrimAt is how many bytes are written between two checkpoints.
	TrimAt int64
	Logger *slog.Logger
}

// Contents is all that a log holds.
type Contents struct {
	// Member is the node's id in Raft, which lasts as long as its log.
	Member uint64
	Hard   *pb.HardState
	// Entries follow Base without a gap.
	Base    *pb.Snapshot
	Entries []*pb.Entry
	// Copied says that the log was not written in this very folder, so it may be an old copy.
	Copied bool
}

// A Log is for one goroutine at a time.
type Log struct {
	place  Place
	writer *wal.Writer
	member uint64
	birth  int64
	buf    []byte
	// written counts the bytes since the last checkpoint began.
	written int64
}

func (p Place) dir() string { return filepath.Join(p.Site.Dir, wal.RaftDir) }

func (p Place) folder(origin uint64) history.Folder {
	id := segment.Identity{Journal: p.Cluster, Name: "raft", Origin: origin}
	return history.Folder{Files: wal.Files{FS: p.Site.FS, Dir: p.dir(), Identity: id}, Tier: remote.NoBucket{}}
}

// segments lists the first seq of each, oldest first.
func (p Place) segments() (firsts []uint64, _ error) {
	list, err := p.folder(1).ListLive()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, s := range list {
		firsts = append(firsts, s.First)
	}
	return firsts, err
}

func (p Place) path(first uint64) string { return filepath.Join(p.dir(), p.folder(1).FileName(first)) }

// Discard removes the log, oldest segment first, so that what a crash leaves is the same log or none.
func (p Place) Discard() error { return p.removeBefore(1<<64 - 1) }

func (p Place) removeBefore(seq uint64) error {
	firsts, err := p.segments()
	for _, first := range firsts {
		if first < seq && err == nil {
			if err = p.Site.FS.Remove(p.path(first)); err == nil {
				err = p.Site.FS.SyncDir(p.dir())
			}
		}
	}
	return err
}

// Create replaces any log with a new one.
func (p Place) Create(c Contents) error {
	if err := cmp.Or(vfs.MakeDir(p.Site.FS, p.dir()), p.Discard()); err != nil {
		return err
	}
	birth, err := vfs.BirthOf(p.Site.FS, p.dir())
	if err != nil {
		return err
	}
	l := Log{member: c.Member, birth: birth}
	if err := l.encode(c.Hard, c.Base, c.Entries); err != nil {
		return err
	}
	return p.folder(1).Create(l.buf)
}

// Read returns what the log holds, [ErrNone], or a [*segment.DamageError]. It changes nothing.
func (p Place) Read(ctx context.Context) (Contents, error) {
	c, _, err := p.read(ctx)
	return c, err
}

func (p Place) read(ctx context.Context) (Contents, history.Local, error) {
	firsts, err := p.segments()
	if err != nil || len(firsts) == 0 {
		return Contents{}, history.Local{}, cmp.Or(err, ErrNone)
	}
	log := history.Open(p.folder(firsts[0]), history.Config{})
	for _, first := range slices.Backward(firsts) {
		switch c, found, err := p.readFrom(ctx, log.Log, first); {
		case err != nil:
			return Contents{}, log, inRaftDir(err)
		case found:
			return c, log, nil
		}
	}
	return Contents{}, log, inRaftDir(damage(log.Log, firsts[0], "the Raft log has lost its checkpoint"))
}

func damage(log *history.Log, first uint64, reason string) error {
	return &segment.DamageError{File: log.FileName(first), Seq: first, Reason: reason}
}

// inRaftDir makes the file of a damage error a path from the journal's folder.
func inRaftDir(err error) error {
	if d, ok := errors.AsType[*segment.DamageError](err); ok {
		return &segment.DamageError{File: path.Join(wal.RaftDir, d.File), Offset: d.Offset, Seq: d.Seq, Reason: d.Reason}
	}
	return err
}

// readFrom finds nothing unless the record at first is a checkpoint.
func (p Place) readFrom(ctx context.Context, log *history.Log, first uint64) (c Contents, found bool, _ error) {
	it := log.Read(ctx, first)
	defer it.Close()
	var birth int64
	for it.Next() {
		m := new(pb.Message)
		if err := proto.Unmarshal(it.Record(), m); err != nil {
			return c, false, damage(log, first, err.Error())
		}
		if m.Snapshot != nil && len(m.Context) == 8 {
			c, found = Contents{Member: m.GetFrom(), Base: m.Snapshot}, true
			birth = int64(binary.LittleEndian.Uint64(m.Context))
		} else if !found {
			return c, false, nil
		}
		if err := c.add(m); err != nil {
			return c, false, damage(log, first, err.Error())
		}
	}
	if err := it.Err(); err != nil || !found {
		return c, false, err
	}
	now, err := vfs.BirthOf(p.Site.FS, p.dir())
	c.Copied = now != birth && now != 0 && birth != 0
	return c, true, err
}

func (c *Contents) add(m *pb.Message) error {
	base := c.Base.GetMetadata().GetIndex()
	for _, e := range m.Entries {
		if e.GetIndex() <= base || e.GetIndex() > base+uint64(len(c.Entries))+1 {
			return fmt.Errorf("entry %d does not follow entry %d", e.GetIndex(), base+uint64(len(c.Entries)))
		}
		c.Entries = append(c.Entries[:e.GetIndex()-base-1], e)
	}
	if m.GetCommit() < base || m.GetCommit() > base+uint64(len(c.Entries)) {
		return fmt.Errorf("entry %d is committed, and is not in the log", m.GetCommit())
	}
	c.Hard = &pb.HardState{Term: m.Term, Vote: m.Vote, Commit: m.Commit}
	return nil
}

// Open is [Place.Read] that also makes what it has read durable, and goes on writing.
func (p Place) Open(ctx context.Context) (*Log, Contents, error) {
	c, log, err := p.read(ctx)
	if err != nil {
		return nil, c, err
	}
	tail, err := log.Tail(ctx)
	if err == nil && tail.Lost != nil {
		err = tail.Lost
	}
	if err != nil {
		return nil, c, inRaftDir(err)
	}
	l := &Log{place: p, member: c.Member, written: tail.Last.End.Offset}
	if l.birth, err = vfs.BirthOf(p.Site.FS, p.dir()); err != nil {
		return nil, c, err
	}
	l.writer, err = log.Folder.OpenWriter(tail, wal.WriterOptions{SegmentSize: max(2*p.TrimAt, wal.MinSegmentSize), SyncsOften: true, Logger: p.Logger})
	return l, c, err
}

// encode makes the record of a save, which is a checkpoint if it has a base.
func (l *Log) encode(hard *pb.HardState, base *pb.Snapshot, entries []*pb.Entry) (err error) {
	m := &pb.Message{Term: hard.Term, Vote: hard.Vote, Commit: hard.Commit, Entries: entries}
	if base != nil {
		m.Snapshot, m.From, m.Context = base, &l.member, binary.LittleEndian.AppendUint64(nil, uint64(l.birth))
	}
	if cap(l.buf) > 4<<20 {
		l.buf = nil
	}
	if l.buf, err = (proto.MarshalOptions{}).MarshalAppend(segment.AppendLength(l.buf[:0], 0), m); err == nil {
		segment.AppendLength(l.buf[:0], len(l.buf)-segment.LengthSize)
	}
	return err
}

// Save makes entries and the hard state durable, together or not at all.
func (l *Log) Save(hard *pb.HardState, entries []*pb.Entry) error {
	return l.commit(hard, nil, entries)
}

func (l *Log) commit(hard *pb.HardState, base *pb.Snapshot, entries []*pb.Entry) error {
	if err := l.encode(hard, base, entries); err != nil {
		return err
	}
	l.written += int64(len(l.buf))
	_, err := l.writer.Commit(l.buf)
	return err
}

// Written returns how many bytes a checkpoint would replace.
func (l *Log) Written() int64 { return l.written }

// Checkpoint replaces the whole log, in one step.
func (l *Log) Checkpoint(hard *pb.HardState, base *pb.Snapshot, entries []*pb.Entry) error {
	if err := l.writer.Rotate(0); err != nil {
		return err
	}
	first, _ := l.writer.Position()
	l.written = 0
	if err := l.commit(hard, base, entries); err != nil {
		return err
	}
	return l.place.removeBefore(first)
}

// Check makes sure that the log's file is still in its place.
func (l *Log) Check() error { return l.writer.Check() }

// Close leaves a mark that proves the last save durable.
func (l *Log) Close() error { return l.writer.Close() }
