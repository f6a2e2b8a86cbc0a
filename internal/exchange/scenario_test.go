package exchange

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/daybook/daybook"
)

var update = flag.Bool("update", false, "rewrite the expected output in testdata/*.txt")

// TestScenarios runs each testdata/*.txt. A step is a line, with its expected
// output indented below it:
//
//	TYPE field=value ...   a command, or the setup of a new engine
//	depth SYMBOL           print the book
//	clock TIME             go on to that time, and apply the timers that fall due
//	restart                go on with an engine restored from a snapshot
func TestScenarios(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no scenarios: %v", err)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			want, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			got := runScenario(t, string(want))
			if *update {
				if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			} else if got != string(want) {
				t.Errorf("%s ran otherwise; go test -update rewrites it:\n%s", path, got)
			}
		})
	}
}

func runScenario(t *testing.T, script string) string {
	const indent = "    "
	s := scenario{t: t, engine: newEngine(DefaultSetup()), now: testStart}
	var transcript strings.Builder
	for line := range strings.Lines(script) {
		if strings.HasPrefix(line, indent) {
			continue
		}
		transcript.WriteString(line)
		if words := strings.Fields(line); len(words) > 0 && words[0] != "#" {
			for _, output := range s.step(words[0], words[1:]) {
				transcript.WriteString(indent + output + "\n")
			}
		}
	}
	return transcript.String()
}

type scenario struct {
	t      *testing.T
	engine *Engine
	now    time.Time
}

func (s *scenario) step(verb string, args []string) (output []string) {
	switch verb {
	case "restart":
		s.engine = restart(s.t, s.engine)
		return nil
	case "clock":
		return s.advance(args[0])
	case "depth":
		for _, side := range []Side{Buy, Sell} {
			for price, qty := range s.engine.Depth(MustName(args[0]), side) {
				output = append(output, fmt.Sprintf("%v %v at %v", side, qty, price))
			}
		}
		return append(output, fmt.Sprintf("%d open", s.engine.OpenOrders()))
	}

	object := fmt.Sprintf(`{"type":%q`, verb)
	for _, arg := range args {
		key, value, _ := strings.Cut(arg, "=")
		object += fmt.Sprintf(",%q:%q", key, value)
	}
	entry, err := ParseJSON([]byte(object + "}"))
	switch {
	case err != nil:
		return []string{"malformed: " + err.Error()}
	case entry.IsSetup():
		s.engine = newEngine(entry.Setup)
		return nil
	}
	return s.apply(entry.Command)
}

func (s *scenario) apply(c Command) (output []string) {
	for _, ev := range applyAt(s.t, s.engine, c, s.now) {
		output = append(output, asPairs(ev.AppendJSON(nil)))
	}
	return output
}

func (s *scenario) advance(to string) (output []string) {
	end, err := parseTime([]byte(to))
	if err != nil {
		s.t.Fatalf("clock %s: %v", to, err)
	}
	for due := s.engine.NextTimer(); !due.IsZero() && !due.After(end); due = s.engine.NextTimer() {
		c := timerCommand(s.t, s.engine)
		s.now = due
		output = append(output, "timer: "+asPairs(c.AppendJSONAt(nil, due)))
		output = append(output, s.apply(c)...)
	}
	s.now = end
	return output
}

// asPairs writes a JSON object as a step is written.
func asPairs(object []byte) string {
	pairs := jsonMember.ReplaceAllString(string(object), " $1=$2")
	return strings.TrimSuffix(strings.TrimPrefix(pairs, " type="), "}")
}

var jsonMember = regexp.MustCompile(`[{,]"(\w+)":"?([^",}]*)"?`)

// A failer is a *testing.T, a *testing.B or a *rapid.T.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// testStart is the time of an input, unless a test gives another.
var testStart = time.Date(2025, time.January, 1, 9, 0, 0, 0, time.UTC)

func timerCommand(t failer, e *Engine) Command {
	t.Helper()
	c, err := DecodeCommand(e.TimerInput())
	if err != nil {
		t.Fatalf("the timer's input is malformed: %v", err)
	}
	return c
}

func apply(t failer, e *Engine, c Command) []Event {
	t.Helper()
	return applyAt(t, e, c, testStart)
}

func applyAt(t failer, e *Engine, c Command, at time.Time) (events []Event) {
	t.Helper()
	e.Apply(daybook.Input{Seq: 1, Time: at, Data: c.Append(nil)}, func(data []byte) {
		ev, err := DecodeEvent(data)
		if err != nil {
			t.Fatalf("%s gave the event %x: %v", c.AppendJSON(nil), data, err)
		}
		events = append(events, ev)
	})
	return events
}

func snapshotBytes(t failer, e *Engine) []byte {
	t.Helper()
	frozen, err := e.Snapshot()
	if err != nil {
		t.Fatalf("Snapshot: %v", err)
	}
	var buf bytes.Buffer
	if n, err := frozen.WriteTo(&buf); err != nil || n != int64(buf.Len()) {
		t.Fatalf("WriteTo = %d, %v; it wrote %d bytes", n, err, buf.Len())
	}
	return buf.Bytes()
}

func restart(t failer, e *Engine) *Engine {
	t.Helper()
	data, restored := snapshotBytes(t, e), newEngine(e.setup)
	if err := restored.Restore(bytes.NewReader(data)); err != nil {
		t.Fatalf("Restore: %v", err)
	}
	if !bytes.Equal(snapshotBytes(t, restored), data) {
		t.Fatalf("the restored engine gives another snapshot")
	}
	return restored
}
