package past

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"reflect"
	"sync/atomic"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/snapshot"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

// checkEveryWay runs a check with one job, and makes sure that more jobs give just the same.
func (r *rig) checkEveryWay(opts daybook.CheckOptions) (daybook.CheckReport, error) {
	r.Helper()
	opts.Jobs = 1
	want, wantErr := r.reader().Check(r.Context(), r.def, opts)
	for _, opts.Jobs = range []int{2, 64} {
		if got, err := r.reader().Check(r.Context(), r.def, opts); !reflect.DeepEqual(got, want) || fmt.Sprint(err) != fmt.Sprint(wantErr) {
			r.Fatalf("%d jobs give %+v, %v, and one gives %+v, %v", opts.Jobs, got, err, want, wantErr)
		}
	}
	return want, wantErr
}

// sumOf is the hash of docs/format.md, over the events of some inputs.
func sumOf(from, to uint64) string {
	chain, hash := fixture.ChainAfter(from-1), sha256.New()
	for seq := from; seq <= to; seq++ {
		chain.Apply(daybook.Input{Seq: seq, Data: fixture.NthInput(seq)}, func(event []byte) {
			hash.Write(append(binary.LittleEndian.AppendUint32(nil, uint32(len(event))), event...))
		})
	}
	return hex.EncodeToString(hash.Sum(nil))
}

func TestAnyRangeWithAnyNumberOfJobs(t *testing.T) {
	r := newRig(t).written()
	whole := must.Get(r.checkEveryWay(daybook.CheckOptions{}))
	want := daybook.CheckReport{Inputs: last, Events: fixture.EventsThrough(last), SHA256: sumOf(1, last), Snapshots: 1, ArchivedSnapshots: 5, LastAgreed: last}
	must.Equal(t, "the report", fmt.Sprint(whole), fmt.Sprint(want))
	for _, c := range []daybook.Range{{From: 1, To: 1}, {From: 101, To: 400}, {From: 100, To: 101}, {From: 155, To: 477}, {From: 501, To: last}, {From: last, To: last}} {
		report := must.Get(r.checkEveryWay(daybook.CheckOptions{From: c.From, To: c.To}))
		must.Equal(t, "the range", fmt.Sprint(report.From, report.Inputs, report.Events, report.SHA256),
			fmt.Sprint(c.From-1, c.To-c.From+1, fixture.EventsThrough(c.To)-fixture.EventsThrough(c.From-1), sumOf(c.From, c.To)))
	}
	for _, opts := range []daybook.CheckOptions{{From: last + 1}, {To: last + 1}} {
		_, err := r.checkEveryWay(opts)
		must.Fail(t, err, daybook.ErrPastEnd)
	}
	for _, opts := range []daybook.CheckOptions{{From: 3, To: 2}, {From: 3, FromSnapshot: true}, {Jobs: -1}} {
		_, err := r.reader().Check(t.Context(), r.def, opts)
		must.Fail(t, err, daybook.ErrInvalid)
	}
}

func TestTheHashCoversEventsThatACrashHasLost(t *testing.T) {
	r := newRig(t)
	grow(r.open(), last)
	r.disk = r.disk.Clone(1)
	r.disk.PowerCut(simfs.LoseAll)
	must.Equal(t, "whether the event log lags", fixture.StatusOf(r.reader()).Events.LastSeq < fixture.EventsThrough(last), true)
	must.Equal(t, "the hash", must.Get(r.checkEveryWay(daybook.CheckOptions{})).SHA256, sumOf(1, last))
}

// A faulty machine is a chain that does something else for some inputs.
type faulty struct {
	fixture.Chain
	fault func(in daybook.Input, apply func(emit func([]byte)), emit func([]byte))
}

func (f *faulty) Apply(in daybook.Input, emit func([]byte)) {
	f.fault(in, func(emit func([]byte)) { f.Chain.Apply(in, emit) }, emit)
}

func (r *rig) withFault(fault func(in daybook.Input, apply func(emit func([]byte)), emit func([]byte))) {
	r.def.New = func([]byte) (daybook.Machine, error) { return &faulty{fault: fault}, nil }
}

func TestTheFirstDivergenceIsReported(t *testing.T) {
	r := newRig(t).written()
	for _, first := range []uint64{3, 99, 101, 299, 403, 527} {
		r.withFault(func(in daybook.Input, apply func(func([]byte)), emit func([]byte)) {
			if in.Seq >= first && (in.Seq-first)%4 == 0 {
				emit = func([]byte) {}
			}
			apply(emit)
		})
		report, err := r.checkEveryWay(daybook.CheckOptions{})
		if d, ok := errors.AsType[*daybook.DivergenceError](err); !ok || d.Input.Seq != first || report.LastAgreed != first-first%every || report.SHA256 != "" {
			t.Errorf("a fault from input %d on gives %+v, %v", first, report, err)
		}
		_, err = r.checkEveryWay(daybook.CheckOptions{From: first, To: first})
		must.Fail(t, err, nil, fmt.Sprint("of input ", first))
	}
}

func TestRangesRunSideBySide(t *testing.T) {
	r := newRig(t).written()
	reached := make(chan struct{})
	r.withFault(func(in daybook.Input, apply func(func([]byte)), emit func([]byte)) {
		switch in.Seq {
		case 50:
			<-reached
		case 450:
			close(reached)
		}
		apply(emit)
	})
	must.Get(r.reader().Check(t.Context(), r.def, daybook.CheckOptions{Jobs: 2}))
}

func TestAForgedSnapshotIsFound(t *testing.T) {
	type forgery struct {
		change func(*snapshot.Header, *int64, []byte) []byte
		says   string
	}
	for name, f := range map[string]forgery{
		"state":     {func(_ *snapshot.Header, _ *int64, s []byte) []byte { s[0]++; return s }, "does not hold the state that replaying gives after input 300"},
		"old state": {func(h *snapshot.Header, _ *int64, s []byte) []byte { h.Version = "0"; s[0]++; return s }, "does not hold the state"},
		"no state":  {func(*snapshot.Header, *int64, []byte) []byte { return nil }, "restore the machine"},
		"event":     {func(h *snapshot.Header, _ *int64, s []byte) []byte { h.Event += 1 << 20; return s }, "the event log does not hold"},
		"events":    {func(h *snapshot.Header, _ *int64, s []byte) []byte { h.EventCRC++; return s }, "the event log does not hold"},
		"inputs":    {func(h *snapshot.Header, _ *int64, s []byte) []byte { h.InputCRC--; return s }, "the input log does not hold"},
		"time":      {func(_ *snapshot.Header, latest *int64, s []byte) []byte { *latest--; return s }, "latest time"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t).written()
			r.forge(300, f.change)
			_, err := r.checkEveryWay(daybook.CheckOptions{})
			must.Fail(t, err, nil, "archive/snapshots/00000000000000000300", f.says)

			var failures []error
			for _, part := range must.Get(r.reader().PlanCheck(t.Context(), 6)) {
				_, err := r.checkEveryWay(daybook.CheckOptions{From: part.From, To: part.To})
				failures = append(failures, err)
			}
			must.Fail(t, errors.Join(failures...), nil, f.says)
		})
	}
}

// Two branches of a fork take their snapshots after the same seqs, and either may come first in the list.
func TestAnotherSnapshotAtTheSameInputHidesNone(t *testing.T) {
	for _, crc := range []uint32{0, math.MaxUint32} {
		t.Run(fmt.Sprint(crc), func(t *testing.T) {
			r := newRig(t).written()
			r.forge(200, func(h *snapshot.Header, _ *int64, s []byte) []byte { h.InputCRC = crc; return s })
			report, err := r.checkEveryWay(daybook.CheckOptions{})
			must.Fail(t, err, nil, "archive/snapshots/00000000000000000200", "the input log does not hold")
			must.Equal(t, "the result", fmt.Sprint(report.ArchivedSnapshots, len(report.Problems), " ", report.SHA256), "5 1 "+sumOf(1, last))

			r.forge(400, func(_ *snapshot.Header, _ *int64, s []byte) []byte { s[0]++; return s })
			_, err = r.checkEveryWay(daybook.CheckOptions{})
			must.Fail(t, err, nil, "does not hold the state that replaying gives after input 400")
		})
	}
}

func TestOneThatAnotherVersionRefusesJoinsItsRanges(t *testing.T) {
	r := newRig(t).written()
	r.forge(300, func(h *snapshot.Header, _ *int64, _ []byte) []byte { h.Version = "0"; return nil })
	report := must.Get(r.checkEveryWay(daybook.CheckOptions{}))
	must.Equal(t, "the result", fmt.Sprint(report.ArchivedSnapshots, len(report.Warnings), " ", report.SHA256), "4 1 "+sumOf(1, last))

	var applied atomic.Int64
	r.withFault(func(_ daybook.Input, apply func(func([]byte)), emit func([]byte)) { applied.Add(1); apply(emit) })
	report = must.Get(r.reader().Check(t.Context(), r.def, daybook.CheckOptions{From: 301, To: 400}))
	must.Equal(t, "the hash", report.SHA256, sumOf(301, 400))
	must.Equal(t, "the inputs replayed", applied.Load(), 200)
}

func TestAPlanCoversHistoryInEvenRanges(t *testing.T) {
	r := newRig(t)
	j := r.open()
	must.Equal(t, "the ranges of no history", len(must.Get(j.Reader().PlanCheck(t.Context(), 3))), 0)
	grow(j, last)
	for n, want := range map[int]string{
		1: "[{1 530}]", 2: "[{1 300} {301 530}]", 3: "[{1 200} {201 400} {401 530}]",
		9: "[{1 100} {101 200} {201 300} {301 400} {401 500} {501 530}]",
	} {
		must.Equal(t, "the plan", fmt.Sprint(must.Get(j.Reader().PlanCheck(t.Context(), n))), want)
	}
}
