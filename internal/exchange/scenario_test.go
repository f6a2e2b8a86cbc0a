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

	"github.com/daybook/daybook"
)

var update = flag.Bool("update", false, "rewrite the expected output in testdata/*.txt")

// TestScenarios runs each testdata/*.txt. A step is a line, with its expected
// output indented below it:
//
//	TYPE field=value ...   a command, or the setup of a new engine
//	depth SYMBOL           print the book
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
	s := scenario{t: t, engine: newEngine(DefaultSetup())}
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
}

func (s *scenario) step(verb string, args []string) (output []string) {
	switch verb {
	case "restart":
		s.engine = restart(s.t, s.engine)
		return nil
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
	for _, ev := range apply(s.t, s.engine, entry.Command) {
		pairs := jsonMember.ReplaceAllString(string(ev.AppendJSON(nil)), " $1=$2")
		output = append(output, strings.TrimSuffix(strings.TrimPrefix(pairs, " type="), "}"))
	}
	return output
}

var jsonMember = regexp.MustCompile(`[{,]"(\w+)":"?([^",}]*)"?`)

// A failer is a *testing.T, a *testing.B or a *rapid.T.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func apply(t failer, e *Engine, c Command) (events []Event) {
	t.Helper()
	e.Apply(daybook.Input{Seq: 1, Data: c.Append(nil)}, func(data []byte) {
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
