package tiering

import (
	"context"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/daybook/daybook/internal/tests/must"
)

// listedJobs do nothing but note that they ran.
type listedJobs struct {
	mu            sync.Mutex
	ran           []string
	archiveResult result
}

func (j *listedJobs) note(job string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.ran = append(j.ran, job)
}

// take waits until all is quiet, and returns what has run since the last call.
func (j *listedJobs) take() string {
	synctest.Wait()
	j.mu.Lock()
	defer j.mu.Unlock()
	ran := strings.Join(j.ran, " ")
	j.ran = nil
	return ran
}

func (j *listedJobs) snapshot(context.Context) (result, bool) {
	j.note("snapshot")
	return result{}, true
}
func (j *listedJobs) archive(context.Context, func()) result {
	j.note("archive")
	return j.archiveResult
}
func (*listedJobs) archiveSnapshot(context.Context) result { return result{idle: true} }

func (j *listedJobs) upload(context.Context) result { j.note("upload"); return result{} }
func (*listedJobs) poll() (bool, error)             { return false, nil }

func schedule(t *testing.T, j *listedJobs, s Schedule, uploading bool, snapshotted uint64) *scheduler {
	scheduler := newScheduler(s, j, uploading, snapshotted, func(Run) {})
	go scheduler.run(t.Context(), nil)
	return scheduler
}

func TestSnapshotAtEachMultipleLeadsToArchivingAndUploading(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := new(listedJobs)
		s := schedule(t, j, Schedule{SnapshotEvery: 100}, true, 130)
		s.noteInput(199)
		must.Equal(t, "the work before the multiple", j.take(), "")
		s.noteInput(205)
		must.Equal(t, "the work at the multiple", j.take(), "snapshot archive upload")
		s.noteInput(299)
		must.Equal(t, "the work before the next", j.take(), "")
	})
}

func TestNoArchiveLeavesOnlySnapshots(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := new(listedJobs)
		schedule(t, j, Schedule{SnapshotInterval: time.Minute, NoArchive: true}, true, 0)
		time.Sleep(150 * time.Second)
		must.Equal(t, "the work", j.take(), "snapshot snapshot")
	})
}

func TestFailureIsRetriedUnlessItWouldLast(t *testing.T) {
	for _, lasting := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			j := &listedJobs{archiveResult: result{err: io.ErrShortWrite, lasting: lasting}}
			s := schedule(t, j, Schedule{}, false, 0)
			time.Sleep(time.Minute)
			runs := strings.Count(j.take(), "archive")
			must.Equal(t, "whether it ran once", runs == 1, lasting)
			must.Equal(t, "the failures in a row", s.failures()[0].Count, runs)
		})
	}
}
