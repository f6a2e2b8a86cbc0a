package heal_test

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"strings"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/heal"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/peerfs"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

func TestAPeerWithoutASoundSnapshotIsCopiedWhole(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		peer, running := runningNode(t)
		peer.flip(peer.glob("snapshots/*.snap")[0], 80)
		n := newNode(t)
		must.Succeed(t, n.seedFrom(peer))
		must.Equal(t, "the snapshots and markers", len(n.glob("snapshots/*"))+len(n.glob("FETCHING")), 0)
		fixture.WantWhole(t, n.requireOpensAt(running).Reader(), 600)
	})
}

func TestANewJournalIsSeeded(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		peer, n := newNode(t), newNode(t)
		running := peer.Open()
		must.Succeed(t, n.seedFrom(peer))
		j := n.requireOpensAt(running)
		fixture.SubmitThrough(j, 100)
		fixture.WantWhole(t, j.Reader(), 100)
	})
}

func TestSeedingCostsNoMoreWithALongerHistory(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		calls := func(history uint64) int64 {
			peer := newNode(t)
			j := peer.Open()
			fixture.SubmitThrough(j, history)
			must.Get(j.Snapshot(t.Context()))
			must.Do(newNode(t).seedFrom(peer))
			return peer.calls.Load()
		}
		if short, long := calls(420), calls(4200); long > short+10 {
			t.Errorf("seeding took %d requests, and %d with ten times the history", short, long)
		}
	})
}

// forkedNode runs a backup of a journal, so it has a lineage. It has a bucket too.
func forkedNode(t *testing.T, bucket func(*daybook.Options)) (*node, *daybook.Journal) {
	n := newNode(t)
	j := n.Open()
	fixture.SubmitThrough(j, 100)
	must.Do(j.Close())
	must.Do(n.site().SetRole(journal.RoleBackup))
	j = n.Open(bucket)
	fixture.SubmitThrough(j, 300)
	must.Get(j.Snapshot(t.Context()))
	must.Get(j.Archive(t.Context()))
	fixture.SubmitThrough(j, 500)
	must.Do(j.Reader().SetCursor(t.Context(), "consumer", 700))
	return n, j
}

func TestAMembersDamagedFolderIsSeeded(t *testing.T) {
	last := func(n *node, pattern string) string { return fixture.Newest(n.glob(pattern)) }
	for name, c := range map[string]struct {
		harm   func(*node)
		asides int
	}{
		"nothing":             {func(*node) {}, 0},
		"the last segment":    {func(n *node) { n.flip(last(n, "input-*.log"), 120) }, 1},
		"its header":          {func(n *node) { n.flip(last(n, "events-*.log"), 20) }, 1},
		"a torn end":          {func(n *node) { n.write(last(n, "input-*.log"), n.read(last(n, "input-*.log"))[:130]) }, 1},
		"a sealed segment":    {func(n *node) { n.flip(n.glob("input-*.log")[1], 500) }, 1},
		"a lost last segment": {func(n *node) { n.remove(last(n, "input-*.log")) }, 0},
		"a lost segment":      {func(n *node) { n.remove(n.glob("events-*.log")[1]) }, 0},
		"input 0":             {func(n *node) { n.flip(n.glob("archive/input-*")[0], 150) }, 1},
		"the lineage":         {func(n *node) { n.flip("LINEAGE", 40) }, 1},
		"a lost lineage":      {func(n *node) { n.remove("LINEAGE") }, 0},
		"a catalog":           {func(n *node) { n.flip("remote/input.catalog", 70) }, 1},
		"the location":        {func(n *node) { n.flip("remote/location", 20) }, 3},
		"the snapshot":        {func(n *node) { n.flip(last(n, "snapshots/*.snap"), 80) }, 1},
		"a backup's role":     {func(n *node) { n.write(fixture.BackupMarker, ""); n.write("LINEAGE.next", "x") }, 0},
	} {
		fixture.RunInBubble(t, name, func(t *testing.T) {
			bucket := fixture.NewBucket()
			peer, running := forkedNode(t, withBucket(bucket, math.MaxInt64))
			n := peer.clone()
			n.write("raft/log", "entries")
			n.write("MARKET", "the exchange's")
			before := len(n.asides())
			c.harm(n)
			must.Succeed(t, n.seedFrom(peer))
			must.Equal(t, fmt.Sprint("the count of ", n.asides()), len(n.asides())-before, c.asides)
			must.Equal(t, "the other files", n.read("raft/log")+n.read("MARKET"), "entriesthe exchange's")
			must.Equal(t, "the cursors", len(n.glob("cursors/*")), 0)

			own := withBucket(bucket.Clone(), math.MaxInt64)
			r := n.requireOpensAt(running, own).Reader()
			fixture.WantWhole(t, r, 500)
			must.Equal(t, "the problems", len(fixture.StatusOf(r).Problems), 0)
		})
	}
}

func TestAStaleFolderKeepsItsOlderSegments(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		peer, running := runningNode(t)
		n := peer.clone()
		sealed := n.glob("input-*.log")
		fixture.SubmitThrough(running, 1000)
		must.Get(running.Snapshot(t.Context()))
		must.Get(running.Archive(t.Context()))
		must.Succeed(t, n.seedFrom(peer))
		must.Equal(t, "the files set aside", len(n.asides()), 0)
		for i, name := range sealed {
			must.Equal(t, "whether "+name+" is kept", len(n.glob(name)) == 1, i+1 < len(sealed))
		}
		j, h := n.requireOpensAt(running), n.healer(peer)
		n.run(h)
		<-h.Whole()
		fixture.WantWhole(t, j.Reader(), 1000)
	})
}

func TestWhatIsAheadOfThePeerIsSetAside(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		n, j := runningNode(t)
		peer := n.clone()
		fixture.SubmitThrough(j, 800)
		must.Get(j.Snapshot(t.Context()))
		must.Do(j.Close())
		before := n.Disk.Files()
		running := peer.Open()
		must.Succeed(t, n.seedFrom(peer))
		for path, data := range before {
			if name := strings.TrimPrefix(path, dir+"/"); n.read(name) != data && n.read(name+".aside-1") != data {
				t.Errorf("%s is gone", name)
			}
		}
		fixture.WantWhole(t, n.requireOpensAt(running).Reader(), 600)
	})
}

func TestSegmentsThatThePeerContradictsAreSetAside(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		peer, n := diverged(t)
		running := peer.Open()
		must.Succeed(t, n.seedFrom(peer))
		must.Equal(t, "the input segments that stay", len(n.glob("input-*.log")), 2)
		j, h := n.requireOpensAt(running), n.healer(peer)
		n.run(h)
		<-h.Whole()
		fixture.WantWhole(t, j.Reader(), 400)
	})
}

func TestAnotherJournalIsRefusedUnchanged(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		peer, _ := runningNode(t)
		n := newNode(t)
		must.Do(n.Open().Close())
		before := n.Disk.Files()
		must.Fail(t, n.seedFrom(peer), heal.ErrOtherHistory)
		must.Equal(t, "whether the folder is as it was", maps.Equal(n.Disk.Files(), before), true)
	})
}

func TestAPeersDamageDoesNotSpread(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		sound, running := forkedNode(t, withBucket(fixture.NewBucket(), math.MaxInt64))
		inputs, events := sound.glob("input-*.log"), sound.glob("events-*.log")
		// The newest events are not yet synced, so damage there is a torn tail, which recovery regenerates.
		for _, file := range []string{
			inputs[1], fixture.Newest(inputs), events[1], sound.glob("archive/input-*")[0],
			"LINEAGE", "remote/events.catalog", "remote/location",
		} {
			peer, n := sound.clone(), newNode(t)
			peer.flip(file, min(120, int64(len(peer.read(file))-1)))
			fixture.WantDamage(t, n.seedFrom(peer), file)
			must.Equal(t, "the copies of "+file, len(n.glob(file)), 0)
			must.Equal(t, "whether it is unfinished", must.Get(heal.Unfinished(n.site())), true)
			_, err := journal.Find(n.site())
			must.Fail(t, err, journal.ErrNoJournal)

			must.Succeed(t, n.seedFrom(sound))
			must.Equal(t, "whether it is still unfinished", must.Get(heal.Unfinished(n.site())), false)
			must.Equal(t, "the last input", fixture.StatusOf(n.OtherProcess()).Input.LastSeq, running.Durable().Input)
		}
	})
}

func TestALostConnectionIsNeverTakenForThePeersState(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		peer, _ := runningNode(t)
		stale, want := peer.clone(), peer.clone()
		must.Do(want.seedFrom(peer))
		for failing := range peer.calls.Load() {
			if !sweep.Picks(int(failing), 1000, 5) {
				continue
			}
			peer.calls.Store(0)
			peer.beforeCall = func(nth int64) error {
				if nth == failing+1 {
					return io.EOF
				}
				return nil
			}
			n := stale.clone()
			err := n.seedFrom(peer)
			if err != nil && (!errors.Is(err, peerfs.ErrUnavailable) || fixture.IsDamage(err)) {
				t.Fatalf("after request %d failed: %v", failing+1, err)
			}
			if len(n.asides()) > 0 || err == nil && !maps.Equal(n.Disk.Files(), want.Disk.Files()) {
				t.Fatalf("after request %d failed, the folder has %v", failing+1, n.Disk.Paths())
			}
		}
	})
}

func TestSeedingSurvivesThePeerMovingOn(t *testing.T) {
	for moment := 1; moment < 110; moment++ {
		if !sweep.Picks(moment, 110, 9) {
			continue
		}
		fixture.RunInBubble(t, fmt.Sprint("at request ", moment), func(t *testing.T) {
			bucket := fixture.NewBucket()
			peer, running := runningNode(t, withBucket(bucket, 0))
			peer.beforeCall = func(nth int64) error {
				if nth == int64(moment) {
					fixture.SubmitThrough(running, 800)
					must.Get(running.Snapshot(t.Context()))
					must.Get(running.Archive(t.Context()))
				}
				return nil
			}
			n := newNode(t)
			must.Succeed(t, n.seedFrom(peer))
			j := n.Open(func(o *daybook.Options) { o.Remote = daybook.Remote{Connect: bucket.Remote().Connect, Detach: true} })
			if j.Durable().Input < 600 {
				t.Fatalf("the journal opens at %+v", j.Durable())
			}
		})
	}
}

// seeded says whether Seed has returned.
type seeded struct{ done bool }

func (s *seeded) Clone() *seeded { return &seeded{s.done} }

func TestSeedingSurvivesAPowerCutAtAnyPoint(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		peer, j := runningNode(t)
		stale := peer.clone()
		stale.flip(fixture.Newest(stale.glob("input-*.log")), 120)
		fixture.SubmitThrough(j, 700)
		must.Get(j.Snapshot(t.Context()))
		fixture.SubmitThrough(j, 770)
		must.Do(j.Close())
		for _, start := range []*node{newNode(t), stale} {
			on := func(disk *simfs.Disk) *node { return &node{Sim: &fixture.Sim{T: t, Disk: disk}} }
			seed := func(disk *simfs.Disk, s *seeded) (err error) {
				if !s.done {
					err = on(disk).seedFrom(peer)
					s.done = err == nil
				}
				return err
			}
			report, err := simfs.Scenario[*seeded]{
				Disk: start.Disk, Promises: new(seeded), Work: seed, Recover: seed,
				Audit: func(disk *simfs.Disk, _ *seeded) error {
					opened, err := daybook.Open(t.Context(), dir, fixture.ChainDef, vfs.With(fixture.SmallOptions(), disk.Start()))
					if err != nil {
						return err
					}
					if opened.Durable() != j.Durable() || start == stale && len(on(disk).asides()) == 0 {
						err = fmt.Errorf("the journal opens at %+v, and has set aside %v", opened.Durable(), on(disk).asides())
					}
					return errors.Join(err, opened.Close())
				},
				Seed: sweep.Seed(), Cuts: sweep.Size(1, 4), Again: sweep.Size(0, 2), OneIn: sweep.Size(20, 1),
			}.Crash()
			must.Succeed(t, err)
			t.Log(report)
		}
	})
}
