package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/cluster"
)

// errBroken is in the error of a check that has found a promise broken.
var errBroken = errors.New("a promise is broken")

func broken(format string, args ...any) error {
	return fmt.Errorf("%w: %s", errBroken, fmt.Sprintf(format, args...))
}

// never is when a call returns whose outcome stays unknown.
const never = math.MaxInt64

// A history is what the clients have asked and been told. Its clock counts calls and returns, since
// many happen at one instant of simulated time.
type history struct {
	mu       sync.Mutex
	clock    int64
	requests []*request
	// reads has those of the sum, and cursors the calls on each cursor.
	reads   []porcupine.Operation
	cursors map[string][]porcupine.Operation
	// events has every event that anyone has read, by seq.
	events map[uint64]string
	wrong  error
}

func newHistory() *history {
	return &history{cursors: map[string][]porcupine.Operation{}, events: map[uint64]string{}}
}

// at runs record under the mutex, at the next moment.
func (h *history) at(record func(now int64)) int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.clock++
	record(h.clock)
	return h.clock
}

func (h *history) now() int64 { return h.at(func(int64) {}) }

// saw needs the mutex.
func (h *history) saw(e daybook.Event) {
	if before, ok := h.events[e.Seq]; ok && before != string(e.Data) {
		h.wrong = broken("event %d was %.40q, and then %.40q", e.Seq, before, e.Data)
	}
	h.events[e.Seq] = string(e.Data)
}

// A request is some inputs. One with a key may be sent many times, and counts as one call from the first
// that may have applied it to the first answer.
type request struct {
	daybook.Request
	ids []uint64
	// timeout, if set, is how long the client waits for each call.
	timeout time.Duration
	// called is 0 for as long as every call has been refused.
	called, returned int64
	answer           []daybook.Result
	refusal          error
}

func (w *world) newRequest(inputs int, keyed bool, ringAfter time.Duration) *request {
	r := &request{returned: never}
	for range inputs {
		r.ids = append(r.ids, w.ids.Add(1))
		r.Inputs = append(r.Inputs, put(r.ids[len(r.ids)-1], ringAfter))
	}
	if keyed {
		r.Key = fmt.Sprint("key ", r.ids[0])
	}
	w.history.at(func(int64) { w.history.requests = append(w.history.requests, r) })
	return r
}

// ask is [host.call] for a client, who hears nothing from a node that has been killed.
func (h *host) ask(do func(context.Context, *cluster.Node) error) error {
	_, p := h.now()
	err := h.call(do)
	if _, now := h.now(); !errors.Is(err, errDown) && (now != p || isClosed(p.killed)) {
		return fmt.Errorf("%s was killed: %w: %w", h.name, daybook.ErrUnknownOutcome, daybook.ErrClosed)
	}
	return err
}

func (w *world) submit(to *host, r *request) error {
	h := w.history
	called := h.now()
	var results []daybook.Result
	err := to.ask(func(ctx context.Context, n *cluster.Node) (err error) {
		ctx, cancel := context.WithTimeout(ctx, cmp.Or(r.timeout, patience))
		defer cancel()
		results, err = n.SubmitRequest(ctx, r.Request)
		return err
	})
	h.at(func(now int64) {
		if err != nil && !errors.Is(err, daybook.ErrUnknownOutcome) {
			r.refusal = err
			return
		}
		if r.called == 0 || called < r.called {
			r.called = called
		}
		if err != nil {
			return
		}
		for i := range results {
			results[i].Repeat = false
			h.saw(results[i].Events[0])
		}
		if r.answer == nil {
			r.answer, r.returned = results, now
		} else if !reflect.DeepEqual(results, r.answer) {
			h.wrong = broken("%s was answered with seq %d, and then with seq %d", r.Key, r.answer[0].Seq, results[0].Seq)
		}
	})
	return err
}

func (w *world) read(from *host, do func(context.Context, *cluster.Node) (sum, error)) error {
	h := w.history
	called := h.now()
	var got sum
	err := from.ask(func(ctx context.Context, n *cluster.Node) (err error) {
		got, err = do(ctx, n)
		return err
	})
	if err == nil {
		what := fmt.Sprintf("the read on %s at %v", from.name, time.Since(w.began))
		h.at(func(now int64) {
			h.reads = append(h.reads, porcupine.Operation{Call: called, Return: now, Output: got, Metadata: what})
		})
	}
	return err
}

func (w *world) view(from *host) error {
	return w.read(from, func(ctx context.Context, n *cluster.Node) (s sum, _ error) {
		err := n.View(ctx, func(m daybook.Machine, _ daybook.Position) { s = m.(*tally).Sum })
		return s, err
	})
}

// readEvents reads to the end of the log, from some way before the end of what the node has.
func (w *world) readEvents(from *host, back uint64) error {
	return w.read(from, func(ctx context.Context, n *cluster.Node) (s sum, _ error) {
		next := max(n.Durable().Event, back+1) - back
		for e, err := range n.Reader().Events(ctx, next) {
			if err != nil {
				return s, err
			}
			if e.Seq != next {
				return s, broken("a reader got event %d in the place of %d", e.Seq, next)
			}
			w.history.at(func(int64) { w.history.saw(e) })
			s, next = sumOf(e), next+1
		}
		return s, nil
	})
}

// A cursorCall is a swap, or without a next state a read. The zero state is that of no cursor.
type cursorCall struct {
	old, next daybook.CursorState
	// last marks the end of the history, after which a swap that was never answered does nothing.
	last bool
}

func (w *world) readCursor(from *host, name string) (s daybook.CursorState, _ error) {
	h := w.history
	called := h.now()
	err := from.ask(func(ctx context.Context, n *cluster.Node) (err error) {
		if s, err = n.Reader().CursorState(ctx, name); errors.Is(err, daybook.ErrNoCursor) {
			return nil
		}
		return err
	})
	if err == nil {
		h.at(func(now int64) {
			h.cursors[name] = append(h.cursors[name], porcupine.Operation{Input: cursorCall{}, Call: called, Return: now, Output: s})
		})
	}
	return s, err
}

// moveCursor swaps a cursor to the end of what a node has, with a note that no other swap has.
func (w *world) moveCursor(on *host, name string, old daybook.CursorState) error {
	h := w.history
	op, c := porcupine.Operation{Call: h.now(), Return: never}, cursorCall{old: old}
	var swapped bool
	err := on.ask(func(ctx context.Context, n *cluster.Node) (err error) {
		c.next = daybook.CursorState{Seq: n.Durable().Event, Note: fmt.Sprint(op.Call)}
		swapped, err = n.Reader().SwapCursor(ctx, name, c.old, c.next)
		return err
	})
	if err == nil || errors.Is(err, daybook.ErrUnknownOutcome) {
		h.at(func(now int64) {
			if op.Input = c; err == nil {
				op.Return, op.Output = now, swapped
			}
			h.cursors[name] = append(h.cursors[name], op)
		})
	}
	return err
}

// sumModel takes a request's ids as input, or nil for a read. Each gives the sum after it.
var sumModel = porcupine.Model{
	Init: func() any { return sum{} },
	Step: func(state, input, output any) (bool, any) {
		s := state.(sum)
		ids, _ := input.([]uint64)
		for _, id := range ids {
			s = s.after(id)
		}
		return s == output, s
	},
}

var cursorModel = porcupine.Model{
	Init: func() any { return daybook.CursorState{} },
	Step: func(state, input, output any) (bool, any) {
		switch c := input.(cursorCall); {
		case c.last || state == nil:
			return true, nil
		case c.next.Note == "":
			return state == output, state
		case state == c.old:
			return output != false, c.next
		default:
			return output == false, state
		}
	},
}

// check holds the history against the events that the cluster has in the end.
func (h *history) check(events []daybook.Event) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.wrong != nil {
		return h.wrong
	}
	puts, err := h.checkEvents(events)
	if err != nil {
		return err
	}
	// The log says what became of each request whose outcome was unknown, which keeps Porcupine's search short.
	calls := slices.Clone(h.reads)
	for _, r := range h.requests {
		last, applied := puts[r.ids[len(r.ids)-1]]
		_, begun := puts[r.ids[0]]
		switch {
		case r.answer != nil && !applied:
			return broken("input %d was answered, and is lost", r.answer[0].Seq)
		case begun != applied:
			return broken("only a part of the request %v was applied", r.ids)
		case applied && r.called == 0:
			return broken("input %d was applied, and its caller was told: %v", last.Input, r.refusal)
		case applied:
			calls = append(calls, porcupine.Operation{Input: r.ids, Call: r.called, Return: r.returned, Output: sumOf(last)})
		}
	}
	if !porcupine.CheckOperations(sumModel, calls) {
		return broken("the %d requests and reads are not linearizable%s", len(calls), staleRead(calls))
	}
	for name, calls := range h.cursors {
		end := porcupine.Operation{Input: cursorCall{last: true}, Call: h.clock + 1, Return: h.clock + 2}
		if !porcupine.CheckOperations(cursorModel, append(slices.Clone(calls), end)) {
			return broken("the calls on the cursor %s are not linearizable", name)
		}
	}
	return nil
}

// staleRead looks for the usual reason why calls on the sum are not linearizable.
func staleRead(calls []porcupine.Operation) string {
	for _, read := range calls {
		for _, before := range calls {
			if got, want := read.Output.(sum).Count, before.Output.(sum).Count; read.Input == nil && before.Return < read.Call && got < want {
				return fmt.Sprintf(": %s gave %d inputs, after %d had been seen", read.Metadata, got, want)
			}
		}
	}
	return ""
}

// checkEvents returns the event of each id that was applied.
func (h *history) checkEvents(events []daybook.Event) (map[uint64]daybook.Event, error) {
	for seq, data := range h.events {
		if seq > uint64(len(events)) || string(events[seq-1].Data) != data {
			return nil, broken("event %d was %.40q, and is lost", seq, data)
		}
	}
	puts, rings := map[uint64]daybook.Event{}, map[uint64]daybook.Event{}
	for i, e := range events {
		verb, n := parse(e.Data)
		seen := puts
		if verb == "ring" {
			seen = rings
		}
		if first, twice := seen[n[0]]; twice {
			return nil, broken("%s %d was applied as input %d, and again as %d", verb, n[0], first.Input, e.Input)
		}
		if seen[n[0]] = e; i > 0 && e.Time.Before(events[i-1].Time) {
			return nil, broken("time goes backwards at input %d", e.Input)
		}
	}
	for _, r := range h.requests {
		for _, in := range r.Inputs {
			_, n := parse(in.Data)
			e, applied := puts[n[0]]
			if due := e.Time.Add(time.Duration(n[1]) * time.Millisecond); applied && n[1] > 0 && !rings[n[0]].Time.Equal(due) {
				return nil, broken("the timer of input %d was due at %v, and rang at %v", e.Input, due, rings[n[0]].Time)
			}
		}
	}
	return puts, nil
}
