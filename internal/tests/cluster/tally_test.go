package cluster

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/daybook/daybook"
)

// A sum stands for the clients' inputs so far, and their order.
type sum struct{ Count, Hash uint64 }

func (s sum) after(id uint64) sum { return sum{s.Count + 1, (s.Hash ^ id) * 0x100000001b3} }

// A tally is the machine. "put ID MS PADDING" adds an id to its sum, and unless MS is 0 sets a timer, whose
// input is "ring ID". Each input gives one event.
type tally struct {
	Sum    sum
	Timers []timer
}

type timer struct {
	At int64
	ID uint64
}

var tallyDef = daybook.Definition{Name: "tally", Version: "1", New: func([]byte) (daybook.Machine, error) { return new(tally), nil }}

func put(id uint64, ringAfter time.Duration) daybook.Input {
	return daybook.Input{Data: fmt.Appendf(nil, "put %d %d %s", id, ringAfter.Milliseconds(), padding(id))}
}

func padding(id uint64) string { return strings.Repeat("x", 1+int(id*37%120)) }

// parse returns the first word of an input or an event, and the numbers after it.
func parse(data []byte) (verb string, numbers [3]uint64) {
	words := strings.Fields(string(data))
	for i, word := range words[1:min(len(words), 4)] {
		numbers[i], _ = strconv.ParseUint(word, 10, 64)
	}
	return words[0], numbers
}

// sumOf returns the sum that an event shows.
func sumOf(e daybook.Event) sum {
	_, n := parse(e.Data)
	return sum{n[1], n[2]}
}

func (m *tally) Apply(in daybook.Input, emit func([]byte)) {
	verb, n := parse(in.Data)
	if verb == "ring" {
		m.Timers = slices.DeleteFunc(m.Timers, func(t timer) bool { return t.ID == n[0] })
	} else if m.Sum = m.Sum.after(n[0]); n[1] > 0 {
		m.Timers = append(m.Timers, timer{in.Time.Add(time.Duration(n[1]) * time.Millisecond).UnixNano(), n[0]})
		slices.SortStableFunc(m.Timers, func(a, b timer) int { return int(a.At - b.At) })
	}
	emit(fmt.Appendf(nil, "%s %d %d %d %s", verb, n[0], m.Sum.Count, m.Sum.Hash, padding(n[0])))
}

func (m *tally) NextTimer() time.Time {
	if len(m.Timers) == 0 {
		return time.Time{}
	}
	return time.Unix(0, m.Timers[0].At)
}

func (m *tally) TimerInput() []byte { return fmt.Appendf(nil, "ring %d", m.Timers[0].ID) }

func (m *tally) Snapshot() (io.WriterTo, error) {
	text, err := json.Marshal(m)
	return bytes.NewReader(text), err
}

func (m *tally) Restore(r io.Reader) error { return json.NewDecoder(r).Decode(m) }
