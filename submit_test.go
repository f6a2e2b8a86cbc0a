package daybook_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestResultsAreWhatReadersSee(t *testing.T) {
	j := fixture.OpenChain(t, t.TempDir(), fixture.SmallOptions())
	imported := time.Date(2012, 6, 21, 9, 30, 0, 4241176, time.FixedZone("EDT", -4*3600))
	start := time.Now()
	results := must.Get(j.SubmitBatch(t.Context(), []daybook.Input{{Data: []byte("2"), Time: imported}, {Data: []byte("0")}, {Data: []byte("1")}}))
	results = append(results, must.Get(j.Submit(t.Context(), []byte("3"))))

	must.Equal(t, "the imported time", results[0].Time, imported.UTC())
	if stamped := results[1].Time; stamped.Before(start) || stamped.After(time.Now()) || stamped.Location() != time.UTC {
		t.Fatalf("the stamp is %v", stamped)
	}
	var shape, events []string
	for _, r := range results {
		for _, e := range r.Events {
			must.Equal(t, "an event's time", e.Time, r.Time)
			must.Equal(t, "an event's input", e.Input, r.Seq)
			shape, events = append(shape, fmt.Sprint(e.Seq, e.Input, e.Last)), append(events, fixture.LineOf(e))
		}
	}
	must.Equal(t, "the events", fmt.Sprint(shape), "[1 1 false 2 1 true 3 3 true 4 4 false 5 4 false 6 4 true]")
	if got := must.Get(fixture.Collect(j.Reader().Events(t.Context(), 0))); !slices.Equal(got, events) {
		t.Fatalf("readers see %v, and callers saw %v", got, events)
	}
}

func TestConcurrentCallersViewsAndSnapshotsAgree(t *testing.T) {
	const callers, each = 16, 50
	opts := fixture.SmallOptions()
	opts.NoArchive, opts.SnapshotEvery = false, 100
	j := fixture.OpenChain(t, t.TempDir(), opts)

	var answers, states sync.Map
	var wg sync.WaitGroup
	for c := range callers {
		wg.Go(func() {
			for i := range each {
				input := fmt.Appendf(nil, "1 %d %d", c, i)
				res := must.Get(j.Submit(t.Context(), input))
				answers.Store(res.Seq, string(input))
				if c%4 == 0 {
					must.Do(j.View(t.Context(), func(m daybook.Machine, at daybook.Position) {
						if states.Store(at.Input, m.(*fixture.Chain).Hash); at.Input < res.Seq || at.Event != at.Input {
							t.Errorf("after input %d, a view is at %+v", res.Seq, at)
						}
					}))
				}
			}
		})
	}
	wg.Wait()

	var model fixture.Chain
	for in, err := range j.Reader().Inputs(t.Context(), 1) {
		must.Do(err)
		model.Apply(in, func([]byte) {})
		if answer, _ := answers.Load(in.Seq); answer != string(in.Data) {
			t.Fatalf("input %d is %q, and its seq went to %q", in.Seq, in.Data, answer)
		}
		if state, ok := states.Load(in.Seq); ok && state != model.Hash {
			t.Fatalf("the view at input %d saw another state", in.Seq)
		}
	}
	must.Equal(t, "the inputs", must.Get(j.Reader().Check(t.Context(), fixture.ChainDef, daybook.CheckOptions{})).Inputs, callers*each)
}

func TestEnqueuePipelines(t *testing.T) {
	const last = 60_000 // several queues full
	opts := fixture.SmallOptions()
	opts.SegmentSize = 1 << 20
	j := fixture.OpenChain(t, t.TempDir(), opts)
	var pending daybook.Pending
	buf := make([]byte, 0, 100)
	for n := uint64(1); n <= last; n++ {
		pending = must.Get(j.Enqueue(t.Context(), []daybook.Input{{Data: append(buf, fixture.NthInput(n)...)}}))
	}
	must.Equal(t, "the position", must.Get(pending.Wait(t.Context())), daybook.Position{Input: last, Event: fixture.EventsThrough(last)})
	fixture.WantWhole(t, j.Reader(), last)
}

func TestRefusedInputLeavesNoTrace(t *testing.T) {
	opts := fixture.SmallOptions()
	opts.MaxRecordSize = 1 << 20
	j := fixture.OpenChain(t, t.TempDir(), opts)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	good, limit := daybook.Input{Data: fixture.NthInput(1)}, daybook.Input{Data: make([]byte, 1<<20)}

	for _, c := range []struct {
		ctx    context.Context
		inputs []daybook.Input
		want   error
		words  string
	}{
		{t.Context(), []daybook.Input{good, {Data: []byte("invalid")}}, daybook.ErrInvalid, "number 2 of the batch: invalid input: not that one"},
		{t.Context(), []daybook.Input{good, {Data: make([]byte, 1<<20+1)}}, daybook.ErrTooLarge, "1048577 bytes, and the limit is 1048576"},
		{t.Context(), slices.Repeat([]daybook.Input{limit}, 65), daybook.ErrTooLarge, "the batch"},
		{t.Context(), []daybook.Input{{Time: time.Date(2500, 1, 1, 0, 0, 0, 0, time.UTC)}}, daybook.ErrInvalid, "2500-01-01"},
		{t.Context(), nil, daybook.ErrInvalid, "empty"},
		{cancelled, []daybook.Input{good}, context.Canceled, ""},
	} {
		_, err := j.SubmitBatch(c.ctx, c.inputs)
		must.Fail(t, err, c.want, c.words)
		must.Equal(t, "whether the outcome is unknown", errors.Is(err, daybook.ErrUnknownOutcome), false)
	}
	fixture.SubmitThrough(j, 3)
	must.Do(j.Close())
	_, err := j.Submit(t.Context(), good.Data)
	must.Fail(t, err, daybook.ErrClosed)
	fixture.WantWhole(t, j.Reader(), 3)
}

func TestInputThatBreaksTheMachineIsNeverLogged(t *testing.T) {
	for input, words := range map[string]string{"panic": "told to", "3": "event that is too large"} {
		t.Run(input, func(t *testing.T) {
			dir, opts := fixture.History(t, fixture.SmallOptions(), 3), fixture.SmallOptions()
			opts.MaxRecordSize = len(fixture.NthInput(4)) // under an event's size
			j := fixture.OpenChain(t, dir, opts)
			earlier := must.Get(j.Enqueue(t.Context(), []daybook.Input{{Data: fixture.NthInput(4)}}))
			_, err := j.SubmitBatch(t.Context(), []daybook.Input{{Data: []byte("0")}, {Data: []byte(input)}})
			must.Fail(t, err, daybook.ErrStopped, "input 6", words)
			must.Equal(t, "whether the outcome is unknown", errors.Is(err, daybook.ErrUnknownOutcome), false)
			must.Get(earlier.Wait(t.Context()))

			<-j.Done()
			_, err = j.Submit(t.Context(), nil)
			must.Fail(t, err, daybook.ErrStopped)
			must.Fail(t, j.View(t.Context(), func(daybook.Machine, daybook.Position) { t.Error("a broken state was shown") }), daybook.ErrStopped)
			_, err = j.Snapshot(t.Context())
			must.Fail(t, err, daybook.ErrStopped)
			must.Fail(t, j.Close(), daybook.ErrStopped)

			j = fixture.OpenChain(t, dir, fixture.SmallOptions())
			must.Equal(t, "the recovery", j.Recovery(), daybook.Recovery{Snapshot: 3, Replayed: 1})
			fixture.WantWhole(t, j.Reader(), 4)
		})
	}
}

func TestWhatTheWriterTakesEveryReaderAndCodecReads(t *testing.T) {
	echo := func(size int) []byte {
		data := make([]byte, size)
		must.Get(rand.NewChaCha8([32]byte{byte(size)}).Read(data[:min(size, 300<<10)]))
		copy(data, "echo")
		return data
	}
	opts, limit := fixture.SmallOptions(), 16<<20
	if testing.Short() {
		limit, opts.MaxRecordSize = 2<<20, 2<<20
	}
	inputs := [][]byte{{}, echo(limit), {}, echo(5 << 10), echo(64 << 10), echo(256 << 10), echo(1<<20 + 1), echo(4), {}, echo(5 << 10)}
	for _, c := range codec.All {
		t.Run(c.Name, func(t *testing.T) {
			opts.Codec = c.Name
			dir := t.TempDir()
			j := fixture.OpenChain(t, dir, opts)
			_, err := j.Submit(t.Context(), echo(limit+1))
			must.Fail(t, err, daybook.ErrTooLarge)
			for _, input := range inputs {
				must.Get(j.Submit(t.Context(), input))
			}
			readBack := func() {
				r := fixture.ReaderOf(dir)
				for i, want := range inputs {
					for in, err := range r.Inputs(t.Context(), uint64(i+1)) {
						if err != nil || !bytes.Equal(in.Data, want) {
							t.Fatalf("input %d has %d bytes, want %d: %v", i+1, len(in.Data), len(want), err)
						}
						break
					}
				}
				must.Equal(t, "the events", must.Get(r.Check(t.Context(), fixture.ChainDef, daybook.CheckOptions{})).Events, 7)
				must.Equal(t, "verify", must.Get(r.Verify(t.Context(), daybook.VerifyOptions{})).OK, true)
			}
			readBack()
			must.Get(j.Snapshot(t.Context()))
			must.Get(j.Archive(t.Context()))
			must.Equal(t, "the live input segments", fixture.StatusOf(j.Reader()).Input.Live.Segments, 1)
			readBack()
		})
	}
}

func TestSnapshotFallsDueByTheClock(t *testing.T) {
	opts := fixture.SmallOptions()
	opts.SnapshotInterval = 5 * time.Millisecond
	j := fixture.OpenChain(t, t.TempDir(), opts)
	fixture.SubmitThrough(j, 3)
	must.Eventually(t, "there is a snapshot", func() bool { return len(fixture.StatusOf(j.Reader()).Snapshots) == 1 })
	must.Equal(t, "the snapshot", must.Get(j.Snapshot(t.Context())), fixture.StatusOf(j.Reader()).Snapshots[0])
}

type speechless struct{ fixture.Chain }

func (*speechless) Snapshot() (io.WriterTo, error) { return nil, nil }

func TestMachineThatReturnsNothingIsToldSo(t *testing.T) {
	def := daybook.Definition{Name: "nothing", New: func([]byte) (daybook.Machine, error) { return nil, nil }}
	_, errNew := daybook.Open(t.Context(), t.TempDir(), def, daybook.Options{})
	def.New = func([]byte) (daybook.Machine, error) { return new(speechless), nil }
	j := must.Get(daybook.Open(t.Context(), t.TempDir(), def, fixture.SmallOptions()))
	defer j.Close()
	fixture.SubmitThrough(j, 1)
	_, errSnapshot := j.Snapshot(t.Context())
	for _, err := range []error{errNew, errSnapshot} {
		if err == nil || !strings.Contains(err.Error(), "returned nil") {
			t.Errorf("got %v", err)
		}
	}
}
