package daybooktest

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/daybook/daybook"
)

// A fault is the first thing that went wrong in one run.
type fault struct {
	// input is its seq, or 0 if the fault came before any.
	input int
	// ofState says that a snapshot or a timer differed, so the state may have done so sooner.
	ofState bool
	text    string
}

func (f *fault) Error() string { return f.text }

// earlier returns the fault at the lower input, and a on a tie. Either may be nil.
func earlier(a, b *fault) *fault {
	if a == nil || b != nil && b.input < a.input {
		return b
	}
	return a
}

func (r *run) faultOf(err error) *fault {
	f := &fault{input: r.seq}
	_, ofSnapshot := errors.AsType[*stateError](err)
	_, ofTimer := errors.AsType[*timerError](err)
	f.ofState = ofSnapshot || ofTimer
	var b strings.Builder
	if r.seq == 0 {
		b.WriteString("before the first input")
	} else {
		b.WriteString("at " + r.inputs[r.seq-1].name())
	}
	if !r.isFirst {
		fmt.Fprintf(&b, ", in a run %s", r.how)
	}
	fmt.Fprintf(&b, ", %v", err)
	if r.seq > 0 {
		fmt.Fprintf(&b, "\n  input:     %s", show(r.def.InputJSON, r.inputs[r.seq-1].Data))
	}
	if r.restore && r.frozenAt > 0 {
		fmt.Fprintf(&b, "\n  restored:  after input %d", r.frozenAt)
	}
	if !r.isFirst {
		fmt.Fprintf(&b, "\n%s", r.cause)
	}
	f.text = b.String()
	return f
}

func compareEvents(def daybook.Definition, want, got [][]byte) error {
	for i := range max(len(want), len(got)) {
		if i < min(len(want), len(got)) && bytes.Equal(want[i], got[i]) {
			continue
		}
		first, this := "no such event", "no such event"
		switch {
		case i >= len(want):
			this = show(def.EventJSON, got[i])
		case i >= len(got):
			first = show(def.EventJSON, want[i])
		default:
			first, this = showBoth(def.EventJSON, want[i], got[i])
		}
		return fmt.Errorf("its event %d differs\n  first run: %s\n  this run:  %s", i+1, first, this)
	}
	return nil
}

// A stateError is a snapshot that is not the first run's.
type stateError struct {
	seq       int
	want, got []byte
}

func (e *stateError) Error() string {
	text := fmt.Sprintf("the snapshot taken after input %d differs", e.seq)
	if e.want == nil {
		return text
	}
	first, this := excerpts(e.want, e.got)
	return fmt.Sprintf("%s\n  first run: %s\n  this run:  %s", text, first, this)
}

// showBoth renders two records so that their difference can be seen.
func showBoth(asJSON func(dst, data []byte) ([]byte, error), a, b []byte) (string, string) {
	shownA, shownB := show(asJSON, a), show(asJSON, b)
	if shownA == shownB { // the difference is cut off, or is one that asJSON hides
		return excerpts(a, b)
	}
	return shownA, shownB
}

// excerpts shows a and b around their first difference.
func excerpts(a, b []byte) (string, string) {
	const before, after = 40, 40
	at := 0
	for at < min(len(a), len(b)) && a[at] == b[at] {
		at++
	}
	from := max(at-before, 0)
	excerpt := func(data []byte) string {
		return fmt.Sprintf("%s (from byte %d of %d)", show(nil, bytes.TrimRight(data[from:min(at+after, len(data))], "\n")), from, len(data))
	}
	return excerpt(a), excerpt(b)
}

// show renders a record on one line, of bounded length.
func show(asJSON func(dst, data []byte) ([]byte, error), data []byte) string {
	const maxShown = 500
	var decoded []byte
	if asJSON != nil && contain("", func() (err error) { decoded, err = asJSON(nil, data); return err }) == nil {
		data = bytes.TrimSpace(decoded)
	}
	text := string(data)
	if text == "" || !strconv.CanBackquote(text) {
		text = strconv.Quote(text)
	}
	if len(text) > maxShown {
		text = strings.ToValidUTF8(text[:maxShown], "") + "…"
	}
	return text
}
