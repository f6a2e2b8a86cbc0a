package daybook_test

import (
	"errors"
	"io"
	"slices"
	"sync"
	"testing"

	. "github.com/daybook/daybook"
)

// An observation is all that an Observer has been told.
type observation struct {
	mu      sync.Mutex
	commits []Commit
	runs    []TaskRun
}

func (o *observation) options() Options {
	opts := smallOptions()
	opts.Observer = Observer{
		Commit: func(c Commit) {
			o.mu.Lock()
			defer o.mu.Unlock()
			o.commits = append(o.commits, c)
		},
		Task: func(r TaskRun) {
			o.mu.Lock()
			defer o.mu.Unlock()
			o.runs = append(o.runs, r)
		},
	}
	return opts
}

func (o *observation) told() ([]Commit, []TaskRun) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.commits), slices.Clone(o.runs)
}

func TestObserverCountsEachInputOnce(t *testing.T) {
	var o observation
	j := openChain(t, history(t, smallOptions(), 20), o.options())
	must(j.SubmitBatch(t.Context(), []Input{{Data: nthInput(2)}, {Data: nthInput(3)}, {Data: nthInput(4)}}))
	commits, _ := o.told()
	wantEqual(t, "the number of commits", len(commits), 1)
	wantEqual(t, "the commit's inputs and events", [2]int{commits[0].Inputs, commits[0].Events}, [2]int{3, 5})

	_, err := j.Submit(t.Context(), []byte("invalid"))
	wantError(t, err, ErrInvalid)
	var writers sync.WaitGroup
	for range 8 {
		writers.Go(func() {
			for range 25 {
				must(j.Submit(t.Context(), nthInput(2)))
			}
		})
	}
	writers.Wait()
	must(j.Snapshot(t.Context()))
	_, err = j.Submit(t.Context(), []byte("panic"))
	wantError(t, err, ErrStopped)

	commits, _ = o.told()
	var inputs, events int
	for _, c := range commits {
		if c.Inputs == 0 || c.Fsync <= 0 || c.Fsync > c.Duration {
			t.Errorf("told of the commit %+v", c)
		}
		inputs, events = inputs+c.Inputs, events+c.Events
	}
	wantEqual(t, "the inputs and events in all", [2]int{inputs, events}, [2]int{203, 405})
}

func TestObserverIsToldOfEachRun(t *testing.T) {
	var o observation
	j := openChain(t, t.TempDir(), o.options())
	submitThrough(j, 300)
	must(j.Snapshot(t.Context()))
	report := must(j.Archive(t.Context()))

	_, runs := o.told()
	for i, run := range runs {
		if run.Duration <= 0 {
			t.Errorf("told of the run %+v", run)
		}
		runs[i].Duration = 0
	}
	if want := []TaskRun{{Task: "snapshot"}, {Task: "archive", Segments: report.Archived}}; !slices.Equal(runs, want) || report.Archived == 0 {
		t.Errorf("told of the runs %+v, want %+v", runs, want)
	}
}

var errUnfreezable = errors.New("cannot freeze")

type unfreezable struct{ chain }

func (*unfreezable) Snapshot() (io.WriterTo, error) { return nil, errUnfreezable }

func TestObserverIsToldOfAFailedRun(t *testing.T) {
	var o observation
	def := Definition{Name: "unfreezable", New: func([]byte) (Machine, error) { return new(unfreezable), nil }}
	j := must(Open(t.Context(), t.TempDir(), def, o.options()))
	defer j.Close()
	submitThrough(j, 3)
	_, err := j.Snapshot(t.Context())
	wantError(t, err, errUnfreezable)
	if _, runs := o.told(); len(runs) == 0 || runs[0].Task != "snapshot" || !errors.Is(runs[0].Err, errUnfreezable) {
		t.Errorf("told of the runs %+v", runs)
	}
}
