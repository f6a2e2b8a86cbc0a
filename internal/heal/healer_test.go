package heal_test

import (
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

func TestOlderHistoryIsFetchedBesideTheWriter(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		peer, running := runningNode(t)
		n := newNode(t)
		must.Do(n.seedFrom(peer))
		j := n.requireOpensAt(running)
		peer.beforeCall = func(int64) error { time.Sleep(20 * time.Millisecond); return nil }

		first := n.healer(peer)
		stop := n.run(first)
		pass(2 * time.Second)
		stop()
		if s := first.Stats(); s.Fetched == 0 || s.Missing == 0 || s.LastFailure != nil || isWhole(first) {
			t.Fatalf("half-way, the stats are %+v", s)
		}

		h := n.healer(peer)
		n.run(h)
		for last := uint64(650); !isWhole(h); last += 10 {
			fixture.SubmitThrough(j, last)
			must.Get(j.Snapshot(t.Context()))
			must.Get(j.Archive(t.Context()))
			pass(300 * time.Millisecond)
		}
		pass(time.Second)
		fixture.WantWhole(t, j.Reader(), j.Durable().Input)
		_, _, err := fixture.Inspect(t.Context(), j.Reader(), false)
		must.Succeed(t, err)
		must.Equal(t, "the missing records", h.Stats().Missing, 0)
		must.Equal(t, "the markers", len(n.glob(history.FetchingFile)), 0)
		if n.Log.Has("WARN") || n.Log.Has("ERROR") {
			t.Error(n.Log.String())
		}
	})
}

func TestEachPeerSuppliesWhatItHas(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		a, running := runningNode(t)
		b, n := a.clone(), newNode(t)
		must.Do(n.seedFrom(a))
		live := a.glob("input-*.log")
		a.remove(live[1])
		b.flip(live[2], 200)
		b.flip(a.glob("archive/events-*")[1], 150)
		j := n.requireOpensAt(running)
		h := n.healer(b, a)
		n.run(h)
		<-h.Whole()
		fixture.WantWhole(t, j.Reader(), 600)
	})
}

func TestOneSegmentThatNoPeerHasHidesNoOthers(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		peer, _ := runningNode(t)
		n := newNode(t)
		must.Do(n.seedFrom(peer))
		peer.remove(peer.glob("input-*.log")[1])
		h := n.healer(peer)
		n.run(h)
		pass(time.Minute)
		must.Fail(t, h.Stats().LastFailure, nil, "of the input log", "does not have")
		must.Equal(t, "whole", isWhole(h), false)
		for _, pattern := range []string{"*.log", "archive/*.log.*"} {
			must.Equal(t, pattern, strings.Join(n.glob(pattern), " "), strings.Join(peer.glob(pattern), " "))
		}
	})
}

func TestOnlyWhatAPeerKeepsOnItsDiskIsFetched(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		bucket := fixture.NewBucket()
		peer, running := runningNode(t, withBucket(bucket, 3000))
		must.Get(running.Archive(t.Context()))
		n := newNode(t)
		must.Do(n.seedFrom(peer))
		seeded := len(n.glob("archive/*.log.*"))
		h := n.healer(peer)
		n.run(h)
		pass(5 * time.Second)
		must.Equal(t, "whole", isWhole(h), true)
		must.Equal(t, "the archives", strings.Join(n.glob("archive/*.log.*"), " "), strings.Join(peer.glob("archive/*.log.*"), " "))
		if have := len(n.glob("archive/*.log.*")); have == seeded || have >= len(bucket.Archives()) {
			t.Fatalf("the node has %d of %d archives, and was seeded with %d", have, len(bucket.Archives()), seeded)
		}
		must.Equal(t, "the markers", len(n.glob(history.FetchingFile)), 0)

		evicted := n.glob("archive/events-*")[0]
		n.remove(evicted)
		pass(time.Minute)
		must.Equal(t, "copies of an evicted archive", len(n.glob(evicted)), 0)
	})
}

func TestTheScrubReplacesWhatIsDamagedOrMissing(t *testing.T) {
	live := func(n *node, i int) string { return n.glob("input-*.log")[i] }
	archive := func(n *node, i int) string { return n.glob("archive/events-*")[i] }
	for name, c := range map[string]struct {
		harm            func(*node)
		damaged, absent int
	}{
		"a batch":          {func(n *node) { n.flip(live(n, 1), 500) }, 1, 0},
		"a header":         {func(n *node) { n.flip(live(n, 1), 20) }, 1, 0},
		"an archive":       {func(n *node) { n.flip(archive(n, 1), 150) }, 1, 0},
		"input 0":          {func(n *node) { n.flip(n.glob("archive/input-*")[0], 150) }, 1, 0},
		"a cut file":       {func(n *node) { n.write(live(n, 1), n.read(live(n, 1))[:1000]) }, 1, 0},
		"an empty file":    {func(n *node) { n.write(live(n, 1), "") }, 1, 0},
		"bytes at the end": {func(n *node) { n.write(live(n, 1), n.read(live(n, 1))+"more") }, 1, 0},
		"another's bytes":  {func(n *node) { n.write(live(n, 1), n.read(live(n, 2))) }, 1, 0},
		"three headers":    {func(n *node) { n.flip(live(n, 1), 20); n.flip(live(n, 2), 20); n.flip(live(n, 3), 20) }, 3, 0},
		"a lost file":      {func(n *node) { n.remove(live(n, 1)) }, 0, 1},
		"the first lost":   {func(n *node) { n.remove(archive(n, 0)) }, 0, 1},
		"damage and a gap": {func(n *node) { n.write(live(n, 1), "x"); n.remove(live(n, 2)) }, 1, 1},
	} {
		fixture.RunInBubble(t, name, func(t *testing.T) {
			n, j := runningNode(t)
			// This peer has archived segments that are live on the node.
			archived := n.clone()
			must.Get(archived.Open().Archive(t.Context()))
			for _, peer := range []*node{n.clone(), archived} {
				before := len(n.asides())
				c.harm(n)
				h := n.healer(peer)
				stop := n.run(h)
				pass(2 * time.Second)
				stop()
				s := h.Stats()
				if int(s.Repaired) != c.damaged || int(s.Fetched) != c.absent || s.Damaged != 0 || s.Missing != 0 || s.LastFailure != nil {
					t.Fatalf("the stats are %+v", s)
				}
				must.Equal(t, "the files set aside", len(n.asides())-before, c.damaged)
				fixture.WantWhole(t, j.Reader(), 600)
			}
			must.Equal(t, "the warnings", strings.Count(n.Log.String(), "WARN"), 2*(c.damaged+c.absent))
		})
	}
}

func TestDamageThatAReaderMeetsIsRepairedAtOnce(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		n, j := runningNode(t)
		h := n.healer(n.clone())
		n.run(h)
		pass(time.Second)
		want := must.Get(records(t.Context(), h.Folder().Inputs, 0))
		n.flip(n.glob("input-*.log")[1], 2000)
		_, err := fixture.Collect(j.Reader().Inputs(t.Context(), 1))
		fixture.WantDamage(t, err)
		must.Equal(t, "the inputs meanwhile", must.Get(records(t.Context(), h.Folder().Inputs, 0)), want)
		pass(500 * time.Millisecond)
		must.Equal(t, "the repairs", h.Stats().Repaired, 1)
		must.Equal(t, "the status's problems", len(fixture.StatusOf(j.Reader()).Problems), 0)

		n.flip(n.glob("input-*.log")[2], 2000)
		pass(15 * time.Second)
		must.Equal(t, "the repairs after another scrub", h.Stats().Repaired, 2)
	})
}

func TestNothingChangesWhileEveryCopyIsBad(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		n, j := runningNode(t)
		peer, file := n.clone(), n.glob("input-*.log")[1]
		n.flip(file, 500)
		peer.flip(file, 2500)
		pass(time.Minute) // for the writer's last mark
		before := n.Disk.Files()
		h := n.healer(peer)
		n.run(h)
		pass(5 * time.Minute)
		must.Equal(t, "the damaged segments", h.Stats().Damaged, 1)
		must.Fail(t, h.Stats().LastFailure, nil, file, "checksum")
		must.Equal(t, "whether the folder is as it was", maps.Equal(n.Disk.Files(), before), true)
		must.Equal(t, "the warnings", strings.Count(n.Log.String(), "WARN"), 1)
		if calls := peer.calls.Load(); calls > 2000 {
			t.Errorf("%d requests in five minutes show no backoff", calls)
		}

		peer.flip(file, 2500)
		pass(time.Minute)
		must.Succeed(t, h.Stats().LastFailure)
		fixture.WantWhole(t, j.Reader(), 600)
	})
}

// diverged returns two closed journals of one id, whose inputs differ at seq 101 alone.
func diverged(t *testing.T) (a, b *node) {
	a = newNode(t)
	j := a.Open()
	fixture.SubmitThrough(j, 100)
	must.Do(j.Close())
	b = a.clone()
	for n, input := range map[*node]string{a: string(fixture.NthInput(101)), b: strings.ToUpper(string(fixture.NthInput(101)))} {
		j := n.Open()
		must.Get(j.Submit(t.Context(), []byte(input)))
		fixture.SubmitThrough(j, 400)
		must.Get(j.Snapshot(t.Context()))
		must.Do(j.Close())
	}
	return a, b
}

func TestSegmentsOfAnotherHistoryAreReplacedAndNeverTaken(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		n, other := diverged(t)
		peer, files := n.clone(), n.glob("input-*.log")
		n.write(files[3], other.read(files[3]))
		n.write(files[2], other.read(files[2]))
		n.flip(files[5], 500)
		h := n.healer(other, peer)
		n.run(h)
		pass(5 * time.Second)
		fixture.WantWhole(t, n.OtherProcess(), 400)
		if s := h.Stats(); s.Repaired != 3 || s.Damaged != 0 {
			t.Fatalf("the stats are %+v", s)
		}
	})
}

func TestASegmentThatTheDiskCannotReadIsReplaced(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		n, j := runningNode(t)
		peer, file := n.clone(), n.glob("input-*.log")[1]
		n.Disk.SetHook(func(op simfs.Op) simfs.Fault {
			if op.Path == dir+"/"+file && op.Kind == simfs.Read && len(n.asides()) == 0 {
				return simfs.Fail
			}
			return simfs.None
		})
		h := n.healer(peer)
		n.run(h)
		pass(2 * time.Second)
		must.Equal(t, "the repairs", h.Stats().Repaired, 1)
		fixture.WantWhole(t, j.Reader(), 600)
	})
}

func TestDamageInTheLastSegmentIsRepairedOnceItIsSealed(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		n, j := runningNode(t)
		file := fixture.Newest(n.glob("input-*.log"))
		peer := newNode(t)
		h := n.healer(peer)
		n.flip(file, 150)
		n.run(h)
		pass(5 * time.Second)
		must.Fail(t, h.Stats().LastFailure, nil, "once it is sealed")

		fixture.SubmitThrough(j, 700)
		sound := n.clone()
		sound.flip(file, 150)
		for name, data := range sound.Disk.Files() {
			peer.write(strings.TrimPrefix(name, dir+"/"), data)
		}
		pass(time.Minute)
		fixture.WantWhole(t, j.Reader(), 700)
	})
}

func TestADamagedSnapshotLeavesTheStatus(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		n, j := runningNode(t)
		n.run(n.healer())
		pass(time.Second)
		n.flip(n.glob("snapshots/*.snap")[0], 80)
		must.Equal(t, "the warnings", len(fixture.StatusOf(j.Reader()).Warnings), 1)
		pass(2 * time.Second)
		must.Equal(t, "the warnings afterwards", len(fixture.StatusOf(j.Reader()).Warnings), 0)
		must.Equal(t, "the files set aside", len(n.asides()), 1)
	})
}

func TestReadersSeeWholeHistoryBeforeItIsFetched(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		peer, n, ctx := newNode(t), newNode(t), t.Context()
		running := peer.Open()
		for last := uint64(10); last <= 600; last += 10 {
			fixture.SubmitThrough(running, last)
			pass(time.Millisecond)
		}
		must.Get(running.Snapshot(ctx))
		must.Do(n.seedFrom(peer))
		ours, theirs := n.healer(peer).Folder(), must.Get(journal.Find(peer.site()))

		peer.calls.Store(0)
		must.Get(records(ctx, ours.Inputs, 600))
		must.Equal(t, "the requests for recent history", peer.calls.Load(), 0)
		for i, l := range ours.Logs() {
			for _, from := range []uint64{0, 1, 77, 300, 590} {
				must.Equal(t, "the records", must.Get(records(ctx, l, from)), must.Get(records(ctx, theirs.Logs()[i], from)))
				must.Equal(t, "a checksum", must.Get(l.ChecksumBefore(ctx, from+1)), must.Get(theirs.Logs()[i].ChecksumBefore(ctx, from+1)))
			}
		}
		hit, _, err := ours.Events.Search(ctx, 1, func(r []byte) bool { return record.DecodeEvent(0, r).Input >= 301 })
		must.Succeed(t, err)
		must.Equal(t, "the first event of input 301", hit.Seq, fixture.EventsThrough(300)+1)
		at := record.Nanos([]byte(must.Get(records(ctx, theirs.Inputs, 301))))
		hit, _, err = ours.Times.Search(ctx, ours.Inputs.Log, func(nanos int64) bool { return nanos >= at })
		must.Succeed(t, err)
		must.Equal(t, "the input at that time", hit.Seq, 301)

		// The peer is ahead by now, and the node's readers do not follow it there.
		want := must.Get(records(ctx, ours.Inputs, 0))
		fixture.SubmitThrough(running, 700)
		must.Equal(t, "the inputs", must.Get(records(ctx, ours.Inputs, 0)), want)

		peer.beforeCall = func(int64) error { return io.EOF }
		_, err = records(ctx, ours.Inputs, 0)
		fixture.WantDamage(t, err, "still fetching")
	})
}

func TestAFailingConnectionOnlyDelaysTheBackfill(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		peer, _ := runningNode(t)
		n := newNode(t)
		must.Do(n.seedFrom(peer))
		peer.beforeCall = func(nth int64) error {
			if nth%97 == 0 {
				return io.ErrUnexpectedEOF
			}
			return nil
		}
		h := n.healer(peer)
		n.run(h)
		pass(3 * time.Minute)
		fixture.WantWhole(t, n.OtherProcess(), 600)
		must.Equal(t, "the files left over", len(slices.Concat(n.asides(), n.glob("*.tmp"), n.glob("*/*.tmp"))), 0)
	})
}
