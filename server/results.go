package server

import (
	"net/http"
	"strconv"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/recordjson"
)

// A form is how events are written: as `cat` prints them, unless it is rawForm.
type form string

const rawForm form = "raw"

func formOf(r *http.Request) (form, error) {
	if r.URL.RawQuery == "" {
		return "", nil
	}
	asked := form(r.URL.Query().Get("form"))
	if asked != "" && asked != rawForm {
		return "", Invalid("query.form: %.40q is not a form: give raw, or leave it out", asked)
	}
	return asked, nil
}

// answer writes in pieces, since one input can have a million events.
func (s *Server) answer(w http.ResponseWriter, c caller, b *submission, results []daybook.Result) {
	// Inputs that have been applied can no longer be refused. If their events find no
	// room to wait in, the client must keep reading, or lose the answer.
	hurried := false
	if n := sweptBytes(results); n > smallBytes {
		n = min(n, maxBuffered/2)
		if hurried = s.sweeps.Take(c, n) != nil; !hurried {
			defer s.sweeps.Give(c, n)
		}
	}
	w.Header()["Content-Type"] = jsonContent
	b.text.Reset()
	b.text.Grow(smallBytes + 1024)
	text, began := b.text.AvailableBuffer(), false
	var run recordjson.Run
	if b.isArray {
		text = append(text, '[')
	}
	for i, result := range results {
		text = strconv.AppendUint(append(comma(text, i), `{"seq":`...), result.Seq, 10)
		if b.form == rawForm {
			text = recordjson.AppendTime(text, result.Time)
		}
		text = append(text, `,"events":[`...)
		events := s.keepVisible(c, result.Events)
		for j := range events {
			if b.form == rawForm {
				text = recordjson.AppendRawEvent(comma(text, j), &events[j], nil)
			} else {
				text = run.AppendEvent(comma(text, j), &events[j], s.def.EventJSON)
			}
			if len(text) >= smallBytes {
				if hurried {
					limitWrites(w, s.timeouts.stall)
				} else if !began {
					s.limitSending(w)
				}
				if _, err := w.Write(text); err != nil {
					return
				}
				text, began = text[:0], true
			}
		}
		text = append(text, "]}"...)
	}
	if b.isArray {
		text = append(text, ']')
	}
	_, _ = w.Write(append(text, '\n')) // a client that has gone needs no answer
}

// keepVisible turns one input's events into those that the caller sees, in place.
func (s *Server) keepVisible(c caller, events []daybook.Event) []daybook.Event {
	if c.Operator {
		return events
	}
	kept := events[:0]
	for i := range events {
		if data, visible := s.show(c, &events[i]); visible {
			kept = append(kept, events[i])
			kept[len(kept)-1].Data = data
		}
	}
	if len(kept) > 0 {
		kept[len(kept)-1].Last = true
	}
	return kept
}

// sweptBytes is about the memory of the events beyond the few for each input that the
// quota of waiting inputs stands for.
func sweptBytes(results []daybook.Result) int {
	const usualEvents = 3
	bytes := -len(results) * usualEvents * eventBytes
	for i := range results {
		for j := range results[i].Events {
			bytes += max(eventBytes, 2*len(results[i].Events[j].Data))
		}
	}
	return bytes
}

// comma goes before each item of a list but the first.
func comma(text []byte, item int) []byte {
	if item == 0 {
		return text
	}
	return append(text, ',')
}
