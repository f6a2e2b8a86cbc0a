package member

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/commit"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tiering"
	"github.com/daybook/daybook/internal/vfs"
)

// evicting is for a follower that learns of the bucket only from its leader.
var evicting = settings{Bucket: tiering.Bucket{KeepLocal: new(int64(0))}, codec: codec.Gzip}

// uploaded returns a leader that has uploaded 200 inputs.
func uploaded(t *testing.T, origin string, b *fixture.Bucket) (_ *member, stepDown func()) {
	leader := join(t, origin, b, keepAll)
	stepDown = leader.lead()
	apply(200, leader)
	leader.snapshot()
	settle()
	return leader, stepDown
}

func TestFollowerEvictsByTheLeadersCatalogs(t *testing.T) {
	cluster(t, func(t *testing.T, origin string, b *fixture.Bucket) {
		leader, _ := uploaded(t, origin, b)
		follower := join(t, origin, b, evicting)
		for _, last := range []uint64{100, 200} { // at first it is behind the catalogs
			apply(last, follower)
			follower.snapshot()
			must.Do(follower.follow(leader))
			settle()
			fixture.WantWhole(t, b.ReaderOf(follower.dir), last)
			must.Equal(t, "the archives on its disk", len(fixture.Glob(follower.dir, "archive/*.log.*")), 1)
			must.Equal(t, "how far its status says that the bucket is", follower.status().Bucket.InputSeq, last)
		}
		must.Equal(t, "the follower's writes", follower.link.writes.Load(), 0)
		follower.wantQuiet()

		b.Count("get")
		before := fixture.Contents(follower.dir)
		must.Do(follower.follow(leader))
		settle()
		must.Equal(t, "the requests with nothing new", b.Count("get"), 0)
		must.Equal(t, "whether its folder is unchanged", maps.Equal(fixture.Contents(follower.dir), before), true)
	})
}

func TestFollowerKeepsAnArchiveWhoseObjectIsDamaged(t *testing.T) {
	cluster(t, func(t *testing.T, origin string, b *fixture.Bucket) {
		leader, _ := uploaded(t, origin, b)
		key := b.Keys("/events/")[0]
		b.Change(func(objects map[string][]byte) { objects[key] = bytes.ToUpper(objects[key]) })
		follower := join(t, origin, b, evicting)
		apply(200, follower)
		follower.snapshot()
		must.Do(follower.follow(leader))
		settle()
		must.Equal(t, "the archives of events on its disk", len(fixture.Glob(follower.dir, "archive/events-*")), 1)
		must.Equal(t, "whether the failure names the object", strings.Contains(follower.Failures()[0].Error, key), true)
		must.Equal(t, "the follower's writes", follower.link.writes.Load(), 0)
	})
}

func TestFollowerTakesNoEntryOfOtherRecords(t *testing.T) {
	cluster(t, func(t *testing.T, origin string, b *fixture.Bucket) {
		leader, _ := uploaded(t, origin, b)
		follower := join(t, origin, b, evicting)
		other := commit.Batch{Len: 1, At: func(int) (time.Time, []byte) { return time.Time{}, []byte("other") }}
		must.Get(follower.sequencer.Submit(t.Context(), other, nil))
		settle()
		apply(200, follower)
		follower.snapshot()
		must.Fail(t, follower.follow(leader), daybook.ErrBucket, "holds other records")
		settle()
		must.Equal(t, "the archives that it takes for uploaded", follower.status().Bucket.Pending.Segments, len(fixture.Glob(follower.dir, "archive/*.log.*")))
	})
}

func TestFollowerRebuildsALostCatalog(t *testing.T) {
	for _, file := range []string{"input.catalog", "location"} {
		cluster(t, func(t *testing.T, origin string, b *fixture.Bucket) {
			leader, _ := uploaded(t, origin, b)
			follower := join(t, origin, b, evicting)
			apply(200, follower)
			follower.snapshot()
			must.Do(follower.follow(leader))
			settle()
			must.Do(os.Truncate(filepath.Join(follower.dir, "remote", file), 10))
			must.Do(follower.follow(leader))
			fixture.WantWhole(t, b.ReaderOf(follower.dir), 200)
		})
	}
}

func TestMembersReplaceCatalogEntriesThatAreDamagedOrCutOff(t *testing.T) {
	cluster(t, func(t *testing.T, origin string, b *fixture.Bucket) {
		leader, _ := uploaded(t, origin, b)
		follower := join(t, origin, b, evicting)
		apply(200, follower)
		follower.snapshot()
		catalog := func(m *member) string { return filepath.Join(m.dir, "remote", "events.catalog") }
		for _, harm := range []func(){
			func() {},
			func() { fixture.FlipBit(catalog(follower), 70) },
			func() { must.Do(os.Truncate(catalog(follower), 128)) },
			func() { fixture.FlipBit(catalog(leader), 70) },
		} {
			harm()
			time.Sleep(time.Minute)
			must.Do(follower.follow(leader))
			settle()
			fixture.WantWhole(t, b.ReaderOf(follower.dir), 200)
			fixture.WantWhole(t, b.ReaderOf(leader.dir), 200)
		}
	})
}

func TestFollowerMovesWithItsLeader(t *testing.T) {
	cluster(t, func(t *testing.T, origin string, b *fixture.Bucket) {
		leader, stepDown := uploaded(t, origin, b)
		follower := join(t, origin, b, evicting)
		apply(200, follower)
		follower.snapshot()
		must.Do(follower.follow(leader))
		settle()
		stepDown()
		leader.close()

		elsewhere := keepAll
		elsewhere.URL = "mem://elsewhere/prefix"
		leader = join(t, leader.dir, b, elsewhere)
		leader.lead()
		settle()
		must.Do(follower.follow(leader))
		must.Equal(t, "the follower's bucket", follower.status().Bucket.URL, elsewhere.URL)
		fixture.WantWhole(t, b.ReaderOf(follower.dir), 200)
	})
}

func TestCommandsOnAMembersFolderWriteNothingToTheBucket(t *testing.T) {
	cluster(t, func(t *testing.T, origin string, b *fixture.Bucket) {
		leader, _ := uploaded(t, origin, b)
		follower := join(t, origin, b, keepAll)
		apply(400, follower)
		must.Do(follower.follow(leader))
		follower.close()
		must.Do(journal.Site{FS: vfs.OS, Dir: follower.dir}.SetMembership(journal.Membership{Node: "b", SegmentSize: segmentSize}))

		b.Count("put")
		b.Count("delete")
		report := must.Get(fixture.ArchiveTo(follower.dir, b.Remote()))
		must.Equal(t, "the segments that archive evicts", report.Evicted, len(b.Archives())-1)
		if _, err := fixture.RepairFrom(t, follower.dir, b.Remote()); !errors.Is(err, journal.ErrMember) {
			must.Succeed(t, err)
		}
		must.Equal(t, "the writes", b.Count("put")+b.Count("delete"), 0)
		fixture.WantWhole(t, b.ReaderOf(follower.dir), 400)
		_, err := fixture.ArchiveTo(follower.dir, daybook.Remote{Detach: true})
		must.Fail(t, err, daybook.ErrInvalid, "cannot be detached")
	})
}
