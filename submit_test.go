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

	. "github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/codec"
)

func TestResultsAreWhatReadersSee(t *testing.T) {
	j := openChain(t, t.TempDir(), smallOptions())
	imported := time.Date(2012, 6, 21, 9, 30, 0, 4241176, time.FixedZone("EDT", -4*3600))
	start := time.Now()
	results := must(j.SubmitBatch(t.Context(), []Input{{Data: []byte("2"), Time: imported}, {Data: []byte("0")}, {Data: []byte("1")}}))
	results = append(results, must(j.Submit(t.Context(), []byte("3"))))

	wantEqual(t, "the imported time", results[0].Time, imported.UTC())
	if stamped := results[1].Time; stamped.Before(start) || stamped.After(time.Now()) || stamped.Location() != time.UTC {
		t.Fatalf("the stamp is %v", stamped)
	}
	var shape, events []string
	for _, r := range results {
		for _, e := range r.Events {
			wantEqual(t, "an event's time", e.Time, r.Time)
			wantEqual(t, "an event's input", e.Input, r.Seq)
			shape, events = append(shape, fmt.Sprint(e.Seq, e.Input, e.Last)), append(events, lineOf(e))
		}
	}
	wantEqual(t, "the events", fmt.Sprint(shape), "[1 1 false 2 1 true 3 3 true 4 4 false 5 4 false 6 4 true]")
	if got := must(collect(j.Reader().Events(t.Context(), 0))); !slices.Equal(got, events) {
		t.Fatalf("readers see %v, and callers saw %v", got, events)
	}
}

func TestConcurrentCallersViewsAndSnapshotsAgree(t *testing.T) {
	const callers, each = 16, 50
	opts := smallOptions()
	opts.NoArchive, opts.SnapshotEvery = false, 100
	j := openChain(t, t.TempDir(), opts)

	var answers, states sync.Map
	var wg sync.WaitGroup
	for c := range callers {
		wg.Go(func() {
			for i := range each {
				input := fmt.Appendf(nil, "1 %d %d", c, i)
				res := must(j.Submit(t.Context(), input))
				answers.Store(res.Seq, string(input))
				if c%4 == 0 {
					check(j.View(t.Context(), func(m Machine, at Position) {
						if states.Store(at.Input, m.(*chain).hash); at.Input < res.Seq || at.Event != at.Input {
							t.Errorf("after input %d, a view is at %+v", res.Seq, at)
						}
					}))
				}
			}
		})
	}
	wg.Wait()

	var model chain
	for in, err := range j.Reader().Inputs(t.Context(), 1) {
		check(err)
		model.Apply(in, func([]byte) {})
		if answer, _ := answers.Load(in.Seq); answer != string(in.Data) {
			t.Fatalf("input %d is %q, and its seq went to %q", in.Seq, in.Data, answer)
		}
		if state, ok := states.Load(in.Seq); ok && state != model.hash {
			t.Fatalf("the view at input %d saw another state", in.Seq)
		}
	}
	wantEqual(t, "the inputs", must(j.Reader().Check(t.Context(), chainDef, CheckOptions{})).Inputs, callers*each)
}

func TestEnqueuePipelines(t *testing.T) {
	const last = 60_000 // several queues full
	opts := smallOptions()
	opts.SegmentSize = 1 << 20
	j := openChain(t, t.TempDir(), opts)
	var pending Pending
	buf := make([]byte, 0, 100)
	for n := uint64(1); n <= last; n++ {
		pending = must(j.Enqueue(t.Context(), []Input{{Data: append(buf, nthInput(n)...)}}))
	}
	wantEqual(t, "the position", must(pending.Wait(t.Context())), Position{Input: last, Event: eventsThrough(last)})
	wantWhole(t, j.Reader(), last)
}

func TestRefusedInputLeavesNoTrace(t *testing.T) {
	opts := smallOptions()
	opts.MaxRecordSize = 1 << 20
	j := openChain(t, t.TempDir(), opts)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	good, limit := Input{Data: nthInput(1)}, Input{Data: make([]byte, 1<<20)}

	for _, c := range []struct {
		ctx    context.Context
		inputs []Input
		want   error
		words  string
	}{
		{t.Context(), []Input{good, {Data: []byte("invalid")}}, ErrInvalid, "number 2 of the batch: invalid input: not that one"},
		{t.Context(), []Input{good, {Data: make([]byte, 1<<20+1)}}, ErrTooLarge, "1048577 bytes, and the limit is 1048576"},
		{t.Context(), slices.Repeat([]Input{limit}, 65), ErrTooLarge, "the batch"},
		{t.Context(), []Input{{Time: time.Date(2500, 1, 1, 0, 0, 0, 0, time.UTC)}}, ErrInvalid, "2500-01-01"},
		{t.Context(), nil, ErrInvalid, "empty"},
		{cancelled, []Input{good}, context.Canceled, ""},
	} {
		_, err := j.SubmitBatch(c.ctx, c.inputs)
		wantError(t, err, c.want, c.words)
		wantEqual(t, "whether the outcome is unknown", errors.Is(err, ErrUnknownOutcome), false)
	}
	submitThrough(j, 3)
	check(j.Close())
	_, err := j.Submit(t.Context(), good.Data)
	wantError(t, err, ErrClosed)
	wantWhole(t, j.Reader(), 3)
}

func TestInputThatBreaksTheMachineIsNeverLogged(t *testing.T) {
	for input, words := range map[string]string{"panic": "told to", "3": "event that is too large"} {
		t.Run(input, func(t *testing.T) {
			dir, opts := history(t, smallOptions(), 3), smallOptions()
			opts.MaxRecordSize = len(nthInput(4)) // under an event's size
			j := openChain(t, dir, opts)
			earlier := must(j.Enqueue(t.Context(), []Input{{Data: nthInput(4)}}))
			_, err := j.SubmitBatch(t.Context(), []Input{{Data: []byte("0")}, {Data: []byte(input)}})
			wantError(t, err, ErrStopped, "input 6", words)
			wantEqual(t, "whether the outcome is unknown", errors.Is(err, ErrUnknownOutcome), false)
			must(earlier.Wait(t.Context()))

			<-j.Done()
			_, err = j.Submit(t.Context(), nil)
			wantError(t, err, ErrStopped)
			wantError(t, j.View(t.Context(), func(Machine, Position) { t.Error("a broken state was shown") }), ErrStopped)
			_, err = j.Snapshot(t.Context())
			wantError(t, err, ErrStopped)
			wantError(t, j.Close(), ErrStopped)

			j = openChain(t, dir, smallOptions())
			wantEqual(t, "the recovery", j.Recovery(), Recovery{Snapshot: 3, Replayed: 1})
			wantWhole(t, j.Reader(), 4)
		})
	}
}

func TestWhatTheWriterTakesEveryReaderAndCodecReads(t *testing.T) {
	echo := func(size int) []byte {
		data := make([]byte, size)
		must(rand.NewChaCha8([32]byte{byte(size)}).Read(data[:min(size, 300<<10)]))
		copy(data, "echo")
		return data
	}
	opts, limit := smallOptions(), 16<<20
	if testing.Short() {
		limit, opts.MaxRecordSize = 2<<20, 2<<20
	}
	inputs := [][]byte{{}, echo(limit), {}, echo(5 << 10), echo(64 << 10), echo(256 << 10), echo(1<<20 + 1), echo(4), {}, echo(5 << 10)}
	for _, c := range codec.All {
		t.Run(c.Name, func(t *testing.T) {
			opts.Codec = c.Name
			dir := t.TempDir()
			j := openChain(t, dir, opts)
			_, err := j.Submit(t.Context(), echo(limit+1))
			wantError(t, err, ErrTooLarge)
			for _, input := range inputs {
				must(j.Submit(t.Context(), input))
			}
			readBack := func() {
				r := readerOf(dir)
				for i, want := range inputs {
					for in, err := range r.Inputs(t.Context(), uint64(i+1)) {
						if err != nil || !bytes.Equal(in.Data, want) {
							t.Fatalf("input %d has %d bytes, want %d: %v", i+1, len(in.Data), len(want), err)
						}
						break
					}
				}
				wantEqual(t, "the events", must(r.Check(t.Context(), chainDef, CheckOptions{})).Events, 7)
				wantEqual(t, "verify", must(r.Verify(t.Context(), VerifyOptions{})).OK, true)
			}
			readBack()
			must(j.Snapshot(t.Context()))
			must(j.Archive(t.Context()))
			wantEqual(t, "the live input segments", statusOf(j.Reader()).Input.Live.Segments, 1)
			readBack()
		})
	}
}

func TestSnapshotFallsDueByTheClock(t *testing.T) {
	opts := smallOptions()
	opts.SnapshotInterval = 5 * time.Millisecond
	j := openChain(t, t.TempDir(), opts)
	submitThrough(j, 3)
	eventually(t, "there is a snapshot", func() bool { return len(statusOf(j.Reader()).Snapshots) == 1 })
	wantEqual(t, "the snapshot", must(j.Snapshot(t.Context())), statusOf(j.Reader()).Snapshots[0])
}

type speechless struct{ chain }

func (*speechless) Snapshot() (io.WriterTo, error) { return nil, nil }

func TestMachineThatReturnsNothingIsToldSo(t *testing.T) {
	def := Definition{Name: "nothing", New: func([]byte) (Machine, error) { return nil, nil }}
	_, errNew := Open(t.Context(), t.TempDir(), def, Options{})
	def.New = func([]byte) (Machine, error) { return new(speechless), nil }
	j := must(Open(t.Context(), t.TempDir(), def, smallOptions()))
	defer j.Close()
	submitThrough(j, 1)
	_, errSnapshot := j.Snapshot(t.Context())
	for _, err := range []error{errNew, errSnapshot} {
		if err == nil || !strings.Contains(err.Error(), "returned nil") {
			t.Errorf("got %v", err)
		}
	}
}
