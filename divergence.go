package daybook

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// maxShown bounds how much of one record a message shows.
const maxShown = 2000

// A DivergenceError says that replaying the inputs did not give what the journal
// holds. The files are sound: the machine is not deterministic, or its rules have
// changed, or its snapshot leaves something out. The message shows the records,
// decoded.
type DivergenceError struct {
	// Input is the input at which the replay went another way.
	Input Input
	// Event is the seq of the first event that differs. Logged and Replayed are its
	// two versions. Either is nil if the input has no such event on that side.
	Event            uint64
	Logged, Replayed *Event
	// Snapshot names a snapshot if the events agree, but the state after Input is not
	// the one that it holds. Event is then the last event before it.
	Snapshot string

	// lastAgreed is the input of the last snapshot that held the replayed state, or 0.
	lastAgreed uint64
	// cause is set if the machine failed instead of giving an event or a state.
	cause error
	def   Definition
}

func (e *DivergenceError) Error() string {
	var b strings.Builder
	if e.Snapshot != "" {
		fmt.Fprintf(&b, "the replay diverges at %s: it does not hold the state that replaying gives after input %d and event %d",
			e.Snapshot, e.Input.Seq, e.Event)
	} else {
		fmt.Fprintf(&b, "the replay diverges at event %d, of input %d", e.Event, e.Input.Seq)
	}
	fmt.Fprintf(&b, "\n  input:    %s at %s", show(e.def.InputJSON, e.Input.Data), e.Input.Time.Format(time.RFC3339Nano))
	if e.cause != nil {
		fmt.Fprintf(&b, "\n  replayed: %v", e.cause)
	} else if e.Snapshot == "" {
		fmt.Fprintf(&b, "\n  logged:   %s\n  replayed: %s", e.showEvent(e.Logged), e.showEvent(e.Replayed))
	}
	if e.lastAgreed > 0 {
		fmt.Fprintf(&b, "\n  The last snapshot that agreed is at input %d, so look for the cause in inputs %d to %d.", e.lastAgreed, e.lastAgreed+1, e.Input.Seq)
	}
	return b.String()
}

// Unwrap returns the machine's own failure, if that is how it diverged.
func (e *DivergenceError) Unwrap() error { return e.cause }

func (e *DivergenceError) showEvent(event *Event) string {
	if event == nil {
		return "no further event for this input"
	}
	text := show(e.def.EventJSON, event.Data)
	if !event.Time.Equal(e.Input.Time) {
		text += " at " + event.Time.Format(time.RFC3339Nano)
	}
	return text
}

// show renders a record for a message, on one line and of bounded length.
func show(asJSON func(dst, data []byte) ([]byte, error), data []byte) string {
	if asJSON != nil {
		if text, err := asJSON(nil, data); err == nil {
			return clip(string(text))
		}
	}
	head := data[:min(len(data), maxShown+utf8.UTFMax)]
	switch {
	case !utf8.Valid(data):
		return clip("base64:" + base64.StdEncoding.EncodeToString(head))
	case len(head) > 0 && strconv.CanBackquote(string(head)):
		return clip(string(head))
	}
	return clip(strconv.Quote(string(head)))
}

func clip(text string) string {
	if len(text) <= maxShown {
		return text
	}
	return strings.ToValidUTF8(text[:maxShown], "") + "…"
}
