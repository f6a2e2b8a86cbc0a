package service

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs"
)

const maxRecord = 1 << 20

// A rig is an open journal on a simulated disk and clock. Its fields apply to the next open.
type rig struct {
	*testing.T
	sim  *fixture.Sim
	j    *daybook.Journal
	dir  string
	def  daybook.Definition
	opts daybook.Options
	// began is when the test did.
	began time.Time
}

// onRig runs a test on an agenda's new journal, after any changes to the rig.
func onRig(t *testing.T, test func(*rig), changes ...func(*rig)) {
	t.Helper()
	fixture.OnSim(t, func(s *fixture.Sim) {
		r := &rig{T: s.T, sim: s, dir: fixture.SimDir, def: agendaDef, opts: fixture.SimOptions(nil), began: time.Now()}
		r.opts.Logger, r.opts.MaxRecordSize, r.opts.SurvivePanics = s.Log.Logger(), maxRecord, true
		for _, change := range changes {
			change(r)
		}
		r.open()
		test(r)
	})
}

func largeSegments(r *rig) { r.opts.SegmentSize = 16 << 20 }

func (r *rig) open() {
	j := must.Get(daybook.Open(r.Context(), r.dir, r.def, vfs.With(r.opts, r.sim.Disk.Start())))
	r.Cleanup(func() { j.Close() })
	r.j = j
}

// restart closes the journal, and opens it again after some downtime.
func (r *rig) restart(downtime time.Duration) {
	must.Do(r.j.Close())
	time.Sleep(downtime)
	r.open()
}

// kill opens what killing the writer would leave.
func (r *rig) kill() {
	r.sim.Disk = r.sim.Disk.Clone(0)
	r.j.Close()
	r.open()
}

func inputsOf(texts ...string) (inputs []daybook.Input) {
	for _, text := range texts {
		inputs = append(inputs, daybook.Input{Data: []byte(text)})
	}
	return inputs
}

// timed returns an input that brings its own time.
func timed(at time.Time, text string) daybook.Input {
	return daybook.Input{Time: at, Data: []byte(text)}
}

func (r *rig) try(caller, key string, texts ...string) ([]daybook.Result, error) {
	return r.j.SubmitRequest(r.Context(), daybook.Request{Caller: caller, Key: key, Inputs: inputsOf(texts...)})
}

// send submits one call, with a key unless that is empty.
func (r *rig) send(key string, texts ...string) []daybook.Result {
	r.Helper()
	results, err := r.try("", key, texts...)
	must.Succeed(r, err)
	return results
}

func (r *rig) snapshot() { must.Get(r.j.Snapshot(r.Context())) }

func (r *rig) writer() daybook.WriterStatus { return *fixture.StatusOf(r.j.Reader()).Writer }

// state returns a copy of the machine.
func (r *rig) state() (a agenda) {
	must.Do(r.j.View(r.Context(), func(m daybook.Machine, _ daybook.Position) { a = *m.(*agenda) }))
	return a
}

// logOf gives each input as its time since began, and its text.
func logOf(reader *daybook.Reader, began time.Time) (lines []string) {
	for in, err := range reader.Inputs(context.Background(), 1) {
		must.Do(err)
		lines = append(lines, fmt.Sprintf("%s %s", in.Time.Sub(began), in.Data))
	}
	return lines
}

func (r *rig) wantLog(want ...string) {
	r.Helper()
	must.Equal(r, "the input log", strings.Join(logOf(r.sim.OtherProcess(), r.began), " | "), strings.Join(want, " | "))
}

// wantReplay checks that the journal verifies, and passes the replay check.
func (r *rig) wantReplay() {
	r.Helper()
	if v := must.Get(r.j.Reader().Verify(r.Context(), daybook.VerifyOptions{})); !v.OK {
		r.Fatalf("verify found %v", v.Problems)
	}
	_, err := r.j.Reader().Check(r.Context(), agendaDef, daybook.CheckOptions{})
	must.Succeed(r, err)
}

// asRepeat returns the answer that a repeat should get.
func asRepeat(first []daybook.Result) []daybook.Result {
	first = slices.Clone(first)
	for i := range first {
		first[i].Repeat = true
	}
	return first
}

func wantAnswer(t testing.TB, got, want []daybook.Result) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("the answer is\n%+v, want\n%+v", got, want)
	}
}

// A call is a request and its first answer.
type call struct {
	daybook.Request
	first []daybook.Result
}

func (r *rig) call(key string, inputs ...daybook.Input) call {
	r.Helper()
	c := call{Request: daybook.Request{Caller: "ann", Key: key, Inputs: inputs}}
	var err error
	c.first, err = r.j.SubmitRequest(r.Context(), c.Request)
	must.Succeed(r, err)
	must.Equal(r, "whether the first answer to "+key+" is a repeat", c.first[0].Repeat, false)
	return c
}

// wantRepeats checks that each call gets its first answer again, and that nothing is logged for it.
func (r *rig) wantRepeats(calls ...call) {
	r.Helper()
	before := r.j.Durable()
	for _, c := range calls {
		again, err := r.j.SubmitRequest(r.Context(), c.Request)
		must.Succeed(r, err)
		wantAnswer(r, again, asRepeat(c.first))
		wantAnswer(r, must.Get(r.j.Recall(r.Context(), c.Caller, c.Key)), again)
	}
	must.Equal(r, "the end of the logs", r.j.Durable(), before)
}

func (r *rig) wantForgotten(calls ...call) {
	r.Helper()
	for _, c := range calls {
		_, err := r.j.Recall(r.Context(), c.Caller, c.Key)
		must.Fail(r, err, daybook.ErrUnknownKey)
	}
}

// variedCalls makes n calls with keys, of every shape, between others that have none.
func (r *rig) variedCalls(prefix string, n int) (calls []call) {
	r.Helper()
	for i := range n {
		key, now := fmt.Sprint(prefix, i), time.Now()
		shapes := [][]daybook.Input{
			inputsOf("twice " + string(fixture.Filler[i:][:200])),
			inputsOf("quiet"),
			inputsOf("quiet", "twice", "", "quiet"),
			{timed(now, "in 0s ring"), timed(now, "after the timer")},
		}
		calls = append(calls, r.call(key, shapes[i%len(shapes)]...))
		if i%3 == 0 {
			r.send("", "without a key")
		}
		time.Sleep(time.Millisecond)
	}
	return calls
}
