package daybook_test

import (
	"errors"
	"io"
	"slices"
	"sync"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

// An observation is all that an Observer has been told.
type observation struct {
	mu      sync.Mutex
	commits []daybook.Commit
	runs    []daybook.TaskRun
}

func (o *observation) options() daybook.Options {
	opts := fixture.SmallOptions()
	opts.Observer = daybook.Observer{
		Commit: func(c daybook.Commit) {
			o.mu.Lock()
			defer o.mu.Unlock()
			o.commits = append(o.commits, c)
		},
		Task: func(r daybook.TaskRun) {
			o.mu.Lock()
			defer o.mu.Unlock()
			o.runs = append(o.runs, r)
		},
	}
	return opts
}

func (o *observation) told() ([]daybook.Commit, []daybook.TaskRun) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.commits), slices.Clone(o.runs)
}

func TestObserverCountsEachInputOnce(t *testing.T) {
	var o observation
	j := fixture.OpenChain(t, fixture.History(t, fixture.SmallOptions(), 20), o.options())
	must.Get(j.SubmitBatch(t.Context(), []daybook.Input{{Data: fixture.NthInput(2)}, {Data: fixture.NthInput(3)}, {Data: fixture.NthInput(4)}}))
	commits, _ := o.told()
	must.Equal(t, "the number of commits", len(commits), 1)
	must.Equal(t, "the commit's inputs and events", [2]int{commits[0].Inputs, commits[0].Events}, [2]int{3, 5})

	_, err := j.Submit(t.Context(), []byte("invalid"))
	must.Fail(t, err, daybook.ErrInvalid)
	var writers sync.WaitGroup
	for range 8 {
		writers.Go(func() {
			for range 25 {
				must.Get(j.Submit(t.Context(), fixture.NthInput(2)))
			}
		})
	}
	writers.Wait()
	must.Get(j.Snapshot(t.Context()))
	_, err = j.Submit(t.Context(), []byte("panic"))
	must.Fail(t, err, daybook.ErrStopped)

	commits, _ = o.told()
	var inputs, events int
	for _, c := range commits {
		if c.Inputs == 0 || c.Fsync <= 0 || c.Fsync > c.Duration {
			t.Errorf("told of the commit %+v", c)
		}
		inputs, events = inputs+c.Inputs, events+c.Events
	}
	must.Equal(t, "the inputs and events in all", [2]int{inputs, events}, [2]int{203, 405})
}

func TestObserverIsToldOfEachRun(t *testing.T) {
	var o observation
	j := fixture.OpenChain(t, t.TempDir(), o.options())
	fixture.SubmitThrough(j, 300)
	must.Get(j.Snapshot(t.Context()))
	report := must.Get(j.Archive(t.Context()))

	_, runs := o.told()
	for i, run := range runs {
		if run.Duration <= 0 {
			t.Errorf("told of the run %+v", run)
		}
		runs[i].Duration = 0
	}
	if want := []daybook.TaskRun{{Task: "snapshot"}, {Task: "archive", Segments: report.Archived}, {Task: "snapshot-archive"}}; !slices.Equal(runs, want) || report.Archived == 0 {
		t.Errorf("told of the runs %+v, want %+v", runs, want)
	}
}

var errUnfreezable = errors.New("cannot freeze")

type unfreezable struct{ fixture.Chain }

func (*unfreezable) Snapshot() (io.WriterTo, error) { return nil, errUnfreezable }

func TestObserverIsToldOfAFailedRun(t *testing.T) {
	var o observation
	def := daybook.Definition{Name: "unfreezable", New: func([]byte) (daybook.Machine, error) { return new(unfreezable), nil }}
	j := must.Get(daybook.Open(t.Context(), t.TempDir(), def, o.options()))
	defer j.Close()
	fixture.SubmitThrough(j, 3)
	_, err := j.Snapshot(t.Context())
	must.Fail(t, err, errUnfreezable)
	if _, runs := o.told(); len(runs) == 0 || runs[0].Task != "snapshot" || !errors.Is(runs[0].Err, errUnfreezable) {
		t.Errorf("told of the runs %+v", runs)
	}
}
