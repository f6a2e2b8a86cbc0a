package failover

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

// A moment is a host and its bucket at one point where the host may fail.
type moment struct {
	what   string
	at     time.Time
	told   promises
	disk   *simfs.Disk
	bucket *fixture.Bucket
}

func (m moment) String() string { return m.what }

// momentsOf runs one life, and returns the moment before each change to the disk, and those before
// and after each request. Moments between two writes to the bucket share one copy of it.
func (h *host) momentsOf(steps ...step) (moments []moment) {
	var mu sync.Mutex // holds the bucket still while the disk is cloned
	bucket := h.bucket.Clone()
	note := func(what string) {
		moments = append(moments, moment{what, time.Now(), h.promises(), h.disk.Clone(0), bucket})
	}
	h.disk.SetHook(func(op simfs.Op) simfs.Fault {
		if op.Kind.Changes() {
			mu.Lock()
			defer mu.Unlock()
			note("before " + op.String())
		}
		return simfs.None
	})
	h.network = func(r request, body []byte, deliver func([]byte) error) error {
		mu.Lock()
		defer mu.Unlock()
		note("before " + r.String())
		err := deliver(body)
		if r.writes() {
			bucket = h.bucket.Clone()
			note("after " + r.String())
		}
		return err
	}
	must.Succeed(h.t, h.live(steps...))
	time.Sleep(2 * maxLag)
	note("at the end")
	return moments
}

func TestSimDiskIsLostAtEachPoint(t *testing.T) {
	alsoEncrypted(t, daybook.AckDisk, func(t *testing.T, ack daybook.Ack) {
		var moments []moment
		simulated(t, func(t *testing.T) {
			h := newHost(t, "old", ack, fixture.NewBucket())
			moments = h.momentsOf(wholeLife...)
			if deletes := h.bucket.Count("delete"); deletes < mergeCount {
				t.Fatalf("the life has %d deletes, so it has merged nothing", deletes)
			}
		})
		// Only the bucket is left. So of the moments that share one, the last, which has the most
		// promises, stands for all.
		var distinct []moment
		for _, m := range moments {
			if n := len(distinct); n > 0 && distinct[n-1].bucket == m.bucket {
				distinct[n-1].at, distinct[n-1].told = m.at, m.told
			} else {
				distinct = append(distinct, m)
			}
		}
		picked := sample(distinct, orAll(8))
		t.Logf("%d points leave %d states of the bucket, of which %d are tried", len(moments), len(distinct), len(picked))
		for _, i := range picked {
			m := distinct[i]
			simulate(t, fmt.Sprint(i), func(t *testing.T) {
				t.Log("the disk is lost", m)
				time.Sleep(time.Until(m.at))
				_, err := newHost(t, "new", ack, m.bucket.Clone()).carryOn(m.told.withoutDisk(ack, m.at))
				must.Succeed(t, err)
			})
		}
	})
}

// crashes are the ways in which a host stops and keeps its disk.
var crashes = []struct {
	name string
	do   func(*simfs.Disk)
}{
	{"a power cut that loses all it may", func(d *simfs.Disk) { d.PowerCut(simfs.LoseAll) }},
	{"a power cut", func(d *simfs.Disk) { d.PowerCut(simfs.LoseSome) }},
	{"a kill", func(*simfs.Disk) {}},
}

// restartAtEach crashes at the moments, and restarts with the same options. Unless each is to be tried
// in every way, the ways take turns.
func restartAtEach(t *testing.T, ack daybook.Ack, moments []moment, everyWay bool, earlier promises) {
	picked := sample(moments, sweep.Size(6, 400)) // a whole life has 2,000, of which most are alike
	t.Logf("%d of %d points are tried", len(picked), len(moments))
	for nth, i := range picked {
		for way, crash := range crashes {
			if !everyWay && way != nth%len(crashes) {
				continue
			}
			m := moments[i]
			simulate(t, fmt.Sprint(i, ".", way), func(t *testing.T) {
				t.Log(crash.name, m)
				time.Sleep(time.Until(m.at))
				h := newHost(t, fmt.Sprint("restarted", i), ack, m.bucket.Clone())
				h.disk = m.disk.Clone(h.random.Uint64())
				crash.do(h.disk)
				h.wantRestart(slices.Concat(earlier, m.told))
			})
		}
	}
}

func TestSimWriterRestartsAfterEachKindOfCrash(t *testing.T) {
	inBothModes(t, func(t *testing.T, ack daybook.Ack) {
		var moments []moment
		simulated(t, func(t *testing.T) { moments = newHost(t, "old", ack, fixture.NewBucket()).momentsOf(wholeLife...) })
		restartAtEach(t, ack, moments, false, nil)
	})
}

func TestSimResumeStartsAgainAfterACrashAtEachPoint(t *testing.T) {
	inBothModes(t, func(t *testing.T, ack daybook.Ack) {
		var moments []moment
		var earlier promises
		simulated(t, func(t *testing.T) {
			old := newHost(t, "old", ack, fixture.NewBucket())
			must.Succeed(t, old.live(shortLife...))
			earlier, moments = old.promises(), newHost(t, "new", ack, old.bucket).momentsOf(submit(2, 10))
		})
		restartAtEach(t, ack, moments, sweep.Full(), earlier)
	})
}

// A group is in the bucket before it is on the disk, so no other process can read one that the loss
// of the disk would take back.
func TestSimFolderNeverHasMoreThanABucketThatAnswers(t *testing.T) {
	simulated(t, func(t *testing.T) {
		h := newHost(t, "old", daybook.AckBucket, fixture.NewBucket())
		moments := slices.DeleteFunc(h.momentsOf(shortLife...), func(m moment) bool {
			return numbers.ReplaceAllString(m.what, "N") != "before sync "+fixture.SimDir+"/input-N.log"
		})
		if len(moments) == 0 {
			t.Fatal("the life has synced no input")
		}
		for _, m := range moments {
			alone := newHost(t, "alone", daybook.AckDisk, m.bucket.Clone())
			alone.disk = m.disk.Clone(0)
			j := must.Get(alone.open())
			local := j.Durable().Input
			must.Succeed(t, j.Close())
			if remote := len(wantInBucket(t, m.bucket, nil).inputs); uint64(remote) < local {
				t.Fatalf("%s, the folder has %d inputs and the bucket %d", m, local, remote)
			}
		}
	})
}
