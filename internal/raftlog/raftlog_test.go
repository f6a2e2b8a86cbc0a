package raftlog

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

func placeOn(disk *simfs.Disk) Place {
	return Place{Site: journal.Site{FS: disk.Start(), Dir: "/node"}, Cluster: segment.ID{1}, Logger: slog.New(slog.DiscardHandler)}
}

func hard(term, commit uint64) *pb.HardState {
	return &pb.HardState{Term: &term, Vote: &term, Commit: &commit}
}

func base(index uint64) *pb.Snapshot {
	return &pb.Snapshot{Metadata: &pb.SnapshotMetadata{Index: &index}}
}

func entries(term, first, last uint64) (all []*pb.Entry) {
	for i := first; i <= last; i++ {
		all = append(all, &pb.Entry{Index: &i, Term: &term, Data: []byte(strings.Repeat("x", 300))})
	}
	return all
}

// create returns the open log of member 7, whose base is entry 1.
func create(disk *simfs.Disk) *Log {
	p := placeOn(disk)
	must.Do(p.Create(Contents{Member: 7, Hard: hard(1, 1), Base: base(1)}))
	l, _, err := p.Open(context.Background())
	must.Do(err)
	return l
}

func describe(c Contents) string {
	text := fmt.Sprintf("member %d vote %d commit %d base %d terms", c.Member, c.Hard.GetVote(), c.Hard.GetCommit(), c.Base.GetMetadata().GetIndex())
	for _, e := range c.Entries {
		text += fmt.Sprint(" ", e.GetTerm())
	}
	return text
}

var steps = []struct {
	do   func(*Log) error
	want string
}{
	{func(*Log) error { return nil }, "member 7 vote 1 commit 1 base 1 terms"},
	{func(l *Log) error { return l.Save(hard(2, 1), entries(2, 2, 6)) }, "member 7 vote 2 commit 1 base 1 terms 2 2 2 2 2"},
	{func(l *Log) error { return l.Save(hard(3, 2), entries(3, 3, 4)) }, "member 7 vote 3 commit 2 base 1 terms 2 3 3"},
	{func(l *Log) error { return l.Checkpoint(hard(3, 3), base(3), entries(3, 4, 4)) }, "member 7 vote 3 commit 3 base 3 terms 3"},
	{func(l *Log) error { return l.Save(hard(4, 4), nil) }, "member 7 vote 4 commit 4 base 3 terms 3"},
	{func(l *Log) error { return l.Checkpoint(hard(5, 90), base(90), nil) }, "member 7 vote 5 commit 90 base 90 terms"},
}

func TestPowerCutKeepsEachStepWholeOrNotAtAll(t *testing.T) {
	type crash struct {
		disk *simfs.Disk
		done int
	}
	disk := simfs.New(1)
	l, done, crashes := create(disk), 0, []crash(nil)
	disk.SetHook(func(op simfs.Op) simfs.Fault {
		if op.Kind.Changes() {
			for range 3 {
				crashes = append(crashes, crash{disk.Clone(uint64(len(crashes))), done})
			}
		}
		return simfs.None
	})
	for i, step := range steps {
		must.Succeed(t, step.do(l))
		done = i
	}
	must.Succeed(t, l.Close())
	for _, c := range append(crashes, crash{disk.Clone(0), done}) {
		c.disk.PowerCut(simfs.LoseSome)
		l, saved, err := placeOn(c.disk).Open(t.Context())
		must.Succeed(t, err)
		if got := describe(saved); saved.Copied || got != steps[c.done].want && got != steps[min(c.done+1, done)].want {
			t.Fatalf("after step %d the log is %q", c.done, got)
		}
		must.Succeed(t, l.Close())
	}
}

// copyOf changes each file on the way.
func copyOf(disk *simfs.Disk, change func([]byte)) Place {
	p := placeOn(simfs.New(1))
	must.Do(vfs.MakeDir(p.Site.FS, p.dir()))
	for name, text := range disk.Files() {
		data := []byte(text)
		change(data)
		must.Do(vfs.Publish(p.Site.FS, vfs.Draft{Path: name, Write: vfs.Bytes(data)}))
	}
	return p
}

func TestLogThatIsCopiedDamagedOrGoneSaysSo(t *testing.T) {
	disk := simfs.New(1)
	l := create(disk)
	must.Succeed(t, steps[1].do(l))
	must.Succeed(t, l.Close())
	must.Equal(t, "that a copy is one", must.Get(copyOf(disk, func([]byte) {}).Read(t.Context())).Copied, true)
	for offset := 0; offset < 1600; offset += 23 {
		if _, _, err := copyOf(disk, func(b []byte) { b[offset] ^= 4 }).Open(t.Context()); !segment.IsDamage(err) {
			t.Fatalf("a change at %d gave %v", offset, err)
		}
	}
	must.Succeed(t, placeOn(disk).Discard())
	_, err := placeOn(disk).Read(t.Context())
	must.Fail(t, err, ErrNone)
}

// The record has a good checksum, so this reaches what the segments do not catch.
func FuzzRecord(f *testing.F) {
	for _, m := range []*pb.Message{
		{Commit: new(uint64(2)), Entries: entries(1, 2, 3)},
		{Commit: new(uint64(9))},
		{Commit: new(uint64(1)), Entries: entries(1, 1, 1)},
		{Commit: new(uint64(1)), Entries: entries(1, 3, 3)},
		{Commit: new(uint64(5)), Snapshot: base(5), Context: make([]byte, 8)},
	} {
		f.Add(must.Get(proto.Marshal(m)))
	}
	f.Fuzz(func(t *testing.T, record []byte) {
		disk := simfs.New(1)
		l := create(disk)
		must.Get(l.writer.Commit(append(segment.AppendLength(nil, len(record)), record...)))
		must.Succeed(t, l.Close())
		c, err := placeOn(disk).Read(t.Context())
		if segment.IsDamage(err) {
			return
		}
		must.Succeed(t, err)
		first := c.Base.GetMetadata().GetIndex()
		for i, e := range c.Entries {
			must.Equal(t, "an entry's index", e.GetIndex(), first+1+uint64(i))
		}
		if commit := c.Hard.GetCommit(); commit < first || commit > first+uint64(len(c.Entries)) {
			t.Fatalf("it read %s", describe(c))
		}
	})
}
