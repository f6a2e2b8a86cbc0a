package cluster

import (
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/daybook/daybook/internal/consensus"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/raftlog"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

// A simulation that cannot fail proves nothing, so these tests take a guard away and require it to notice.

func omitRaftSyncs(w *world) {
	for _, h := range w.all() {
		h.setTrouble(func(op simfs.Op) simfs.Fault {
			if syncsRaftLog(op) {
				return simfs.Skip
			}
			return simfs.None
		})
	}
}

func TestSimFailsWithoutTheSyncBeforeAnAnswer(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		leader, _ := w.startAll()
		omitRaftSyncs(w)
		cutPowerAtAnAnswer(w, leader)
		start(w.all()...)
		must.Fail(w, w.audit(), errBroken, "event 1 was")
	})
}

func TestSimRandomRunFailsWithoutThatSyncToo(t *testing.T) {
	sweep.OnlyInFull(t)
	inSeededWorld(t, 1, 3, func(w *world) {
		s := newRandomRun(w, &counts{})
		s.passing, s.lasting, w.trimAt = []fault{{"power cut everywhere", strike.blackout}}, nil, 1<<20
		w.startAll()
		omitRaftSyncs(w)
		// The nodes may notice first, and stop: their logs have holes, or lack what their journals have kept.
		must.Fail(w, s.run(), nil)
	})
}

func TestSimFailsIfAWipedNodeKeepsItsID(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		leader, rest := forgetAnAnswer(w, func(h *host, before map[string]string) {
			member := dir + "/" + journal.MemberFile
			disk := diskWith(map[string]string{member: before[member]})
			must.Do(logPlace(disk).Create(raftlog.Contents{Member: h.raftLog().Member, Hard: &pb.HardState{}, Base: consensus.State{}.Snapshot()}))
			h.replaceDisk(disk)
		})
		w.write(rest[1], 1)

		leader.wipe() // it has the answered input, and so cannot take part in the new history
		leader.start()
		must.Fail(w, w.audit(), errBroken, "event 11 was")
	})
}
