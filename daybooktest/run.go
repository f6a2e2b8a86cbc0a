package daybooktest

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"slices"
	"testing/iotest"
	"time"

	"github.com/daybook/daybook"
)

// maxKept bounds the snapshots that are kept whole, to show how another differs.
const maxKept = 64 << 20

// A transcript is what the first run gave.
type transcript struct {
	events [][][]byte // of each input
	timers []timer    // at the start, and after each input
	states map[int]state
	kept   int
}

// A state is a snapshot. Past maxKept only its sum is left.
type state struct {
	sum  [sha256.Size]byte
	data []byte
}

// A run takes one machine through the inputs. The first fills in the transcript, and
// the others are compared with it.
type run struct {
	subject
	trial
	want    *transcript
	isFirst bool

	machine, other daybook.Machine
	// seq is the input under way, and frozenAt the one that the last snapshot came after.
	seq, frozenAt int
	unwritten     io.WriterTo
	keptEmit      bool
}

func (s subject) run(t trial, want *transcript) *fault {
	r := &run{subject: s, trial: t, want: want, isFirst: want.states == nil}
	if r.isFirst {
		want.states = make(map[int]state)
	}
	err := r.begin()
	for err == nil && r.seq < len(r.inputs) {
		r.seq++
		if err = r.step(); err == nil && r.stops[r.seq] {
			err = r.stop()
		}
		if err == nil {
			err = r.compareTimer()
		}
	}
	if err == nil {
		return nil
	}
	return r.faultOf(err)
}

func (r *run) begin() (err error) {
	if r.machine, err = r.newMachine(); err == nil && r.twin {
		r.other, err = r.newMachine()
	}
	if err != nil {
		return err
	}
	return r.compareTimer()
}

func (s subject) newMachine() (m daybook.Machine, err error) {
	err = contain("New", func() error {
		if m, err = s.def.New(slices.Clone(s.opts.Setup)); m == nil && err == nil {
			return errors.New("it returned no machine")
		}
		return err
	})
	return m, err
}

// step applies the next input, and compares its events.
func (r *run) step() error {
	if r.falseClock {
		time.Sleep(r.tick())
	}
	if r.twin {
		if _, err := r.apply(r.other); err != nil {
			return err
		}
	}
	events, err := r.apply(r.machine)
	switch {
	case err != nil:
		return err
	case r.isFirst:
		r.want.events = append(r.want.events, events)
		return nil
	}
	return compareEvents(r.def, r.want.events[r.seq-1], events)
}

func (r *run) apply(m daybook.Machine) (events [][]byte, err error) {
	in, seq := r.inputs[r.seq-1].Input, r.seq
	in.Data = slices.Clone(in.Data)
	err = contain("Apply", func() error {
		m.Apply(in, func(event []byte) {
			r.keptEmit = r.keptEmit || seq != r.seq
			events = append(events, slices.Clone(event))
		})
		return nil
	})
	switch {
	case err != nil:
		return nil, err
	case r.keptEmit:
		return nil, errors.New("the machine called the emit of an earlier input, which it must not keep")
	case !bytes.Equal(in.Data, r.inputs[r.seq-1].Data):
		return nil, errors.New("the machine changed in.Data, which belongs to the caller of Submit")
	}
	if r.reuseData {
		for i := range in.Data {
			in.Data[i] ^= 0xff
		}
	}
	return events, nil
}

// stop compares the state after the input under way.
func (r *run) stop() error {
	if r.noSnapshots && r.seq < len(r.inputs) {
		return nil
	}
	if r.unwritten != nil {
		if _, err := r.compare(r.unwritten, r.frozenAt); err != nil {
			return err
		}
	}
	frozen, err := r.freeze()
	if r.frozenAt = r.seq; err != nil {
		return err
	}
	if r.writeLate {
		r.unwritten = frozen
		return nil
	}
	snapshot, err := r.compare(frozen, r.seq)
	if err != nil || !r.restore {
		return err
	}

	if r.machine, err = r.newMachine(); err != nil {
		return err
	}
	// A journal's reader gives less than is asked for too, once the state is large.
	if err := contain("Restore", func() error { return r.machine.Restore(iotest.HalfReader(bytes.NewReader(snapshot))) }); err != nil {
		return err
	}
	if frozen, err = r.freeze(); err == nil {
		_, err = r.compare(frozen, r.seq)
	}
	return err
}

func (r *run) freeze() (frozen io.WriterTo, err error) {
	err = contain("Snapshot", func() error {
		if frozen, err = r.machine.Snapshot(); frozen == nil && err == nil {
			return errors.New("it returned nothing to write")
		}
		return err
	})
	return frozen, err
}

// compare writes a state that was frozen after the input seq, and returns its bytes.
func (r *run) compare(frozen io.WriterTo, seq int) ([]byte, error) {
	var snapshot bytes.Buffer
	// Only Write is passed on, since a journal's writer is no Buffer.
	if err := contain("WriteTo", func() error { _, err := frozen.WriteTo(struct{ io.Writer }{&snapshot}); return err }); err != nil {
		return nil, err
	}
	got := state{sum: sha256.Sum256(snapshot.Bytes()), data: snapshot.Bytes()}
	if r.isFirst {
		if r.want.kept += len(got.data); r.want.kept > maxKept {
			got.data = nil
		}
		r.want.states[seq] = got
	} else if want := r.want.states[seq]; got.sum != want.sum {
		return nil, &stateError{seq: seq, want: want.data, got: got.data}
	}
	return snapshot.Bytes(), nil
}

// contain calls the machine's method of that name, and turns a panic into an error.
func contain(method string, call func() error) (err error) {
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("%s panicked: %v\n%s", method, v, bytes.TrimSpace(debug.Stack()))
		}
	}()
	if err := call(); err != nil {
		return fmt.Errorf("%s failed: %w", method, err)
	}
	return nil
}
