package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/recordjson"
	"github.com/daybook/daybook/internal/timestamp"
)

const (
	// maxEntryEvents bounds the events in an entry. One input can have a million.
	maxEntryEvents = 100
	// maxText bounds the text of one record.
	maxText = 16 << 10
)

// historyRequest has strings, so that a seq of 0 differs from none.
type historyRequest struct {
	Input string `query:"input" doc:"An input's seq. 0 is the setup."`
	Event string `query:"event" doc:"An event's seq: gives its input, and a page of events that has it."`
	Time  string `query:"time" doc:"A time with a zone, as in RFC 3339: gives the first input at or after it."`
}

// An entry is one input with its events.
type entry struct {
	Journal  string        `json:"journal"`
	Input    servedInput   `json:"input"`
	Events   []servedEvent `json:"events" nullable:"false" doc:"At most 100."`
	Next     uint64        `json:"next,omitempty" doc:"The input's next event, if it has more. Ask for it by event."`
	Previous uint64        `json:"previous,omitempty" doc:"The input's event before these, if it has one."`
}

type servedInput struct {
	Where  string    `json:"where" enum:"live,archive,remote"`
	File   string    `json:"file"`
	Record inputJSON `json:"record"`
	Text   string    `json:"text" doc:"The first 16 KiB of the record's JSON, for a reader whose parser would round its numbers."`
}

type servedEvent struct {
	Where  string    `json:"where" enum:"live,archive,remote"`
	File   string    `json:"file"`
	Record eventJSON `json:"record"`
	Text   string    `json:"text" doc:"As for the input."`
}

// inputJSON and eventJSON are records as `cat` prints them.
type (
	inputJSON struct{ json.RawMessage }
	eventJSON struct{ json.RawMessage }
)

// Schema is how huma learns what the bytes hold.
func (inputJSON) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{
		Type: huma.TypeObject, Description: "The fields of an input or of the setup, with its seq and time.",
		Required: []string{"seq", "time"}, AdditionalProperties: true,
		Properties: map[string]*huma.Schema{
			"seq":  {Type: huma.TypeInteger, Format: "int64"},
			"time": {Type: huma.TypeString, Format: "date-time"},
		},
	}
}

// Schema is how huma learns what the bytes hold.
func (eventJSON) Schema(r huma.Registry) *huma.Schema {
	return r.Schema(reflect.TypeFor[eventSchema](), true, "")
}

func (s *Server) addHistory() {
	route(s, operators, nil, huma.Operation{
		OperationID: "get-history", Method: http.MethodGet, Path: "/v1/history",
		Summary:     "Read one input with its events, and say where they were",
		Description: "Give one of input, event and time. Past the end of history the answer is 404.",
	}, s.getHistory)
}

// A jump is a [historyRequest] that has been checked. An event of 0 is none.
type jump struct {
	input, event uint64
	time         *time.Time
}

func (in *historyRequest) parse() (j jump, err error) {
	refuse := func(format, text string) error { return problemf(http.StatusBadRequest, format, text) }
	switch *in {
	case historyRequest{}:
	case historyRequest{Input: in.Input}:
		if j.input, err = strconv.ParseUint(in.Input, 10, 64); err != nil {
			return j, refuse("the input %.60q is not a seq: give a whole number from 0 up", in.Input)
		}
		return j, nil
	case historyRequest{Event: in.Event}:
		if j.event, err = strconv.ParseUint(in.Event, 10, 64); err != nil || j.event == 0 {
			return j, refuse("the event %.60q is not a seq: give a whole number from 1 up", in.Event)
		}
		return j, nil
	case historyRequest{Time: in.Time}:
		t, err := timestamp.ParseQuery(in.Time)
		if err != nil {
			return j, problemf(http.StatusBadRequest, "the time %.60q %v", in.Time, err)
		}
		return jump{time: &t}, nil
	}
	return j, problemf(http.StatusBadRequest, "give one of input, event and time, as in /v1/history?input=1")
}

func (s *Server) getHistory(ctx context.Context, c caller, in *historyRequest) (entry, error) {
	j, err := in.parse()
	if err != nil {
		return entry{}, err
	}
	if err := s.decoders.Begin(ctx, c); err != nil {
		return entry{}, err
	}
	defer s.decoders.End()

	place, err := s.findInput(ctx, j)
	if errors.Is(err, daybook.ErrPastEnd) {
		return entry{}, s.pastEnd(j, err)
	} else if err != nil {
		return entry{}, err
	}
	e := entry{Journal: s.info.Journal, Input: servedInput{Where: place.Where, File: place.File}, Events: []servedEvent{}}
	e.Input.Record, err = s.readInput(ctx, place.Seq)
	e.Input.Text = textOf(e.Input.Record.RawMessage)
	if err != nil || place.Seq == 0 {
		return e, err
	}
	// The newest input can be read a moment before its events can. A view waits for both.
	if err := s.view(ctx, c, func(daybook.Machine, daybook.Position) {}); err != nil {
		return entry{}, err
	}
	err = s.addEventsOf(ctx, &e, place.Seq, j.event)
	return e, err
}

// pastEnd says where the end is.
func (s *Server) pastEnd(j jump, err error) error {
	noun, last := "input", s.journal.Durable().Input
	if j.event != 0 {
		noun, last = "event", s.journal.Durable().Event
	}
	if last == 0 {
		return NotFound("%v of history: there is no %s yet", err, noun)
	}
	return NotFound("%v of history: the last %s is %d", err, noun, last)
}

func textOf(record []byte) string {
	if len(record) > maxText {
		return strings.ToValidUTF8(string(record[:maxText]), "") + "…"
	}
	return string(record)
}

func (s *Server) findInput(ctx context.Context, j jump) (daybook.Placement, error) {
	switch {
	case j.time != nil:
		return s.reader.SearchInputs(ctx, *j.time)
	case j.event == 0:
		return s.reader.LocateInput(ctx, j.input)
	}
	for event, err := range s.reader.Events(ctx, j.event) {
		if err != nil {
			return daybook.Placement{}, err
		}
		return s.reader.LocateInput(ctx, event.Input)
	}
	return daybook.Placement{}, fmt.Errorf("event %d is %w", j.event, daybook.ErrPastEnd)
}

func (s *Server) readInput(ctx context.Context, seq uint64) (inputJSON, error) {
	if seq == 0 {
		return inputJSON{recordjson.AppendSetup(nil, s.info, s.def.SetupJSON)}, nil
	}
	for input, err := range s.reader.Inputs(ctx, seq) {
		if err != nil {
			return inputJSON{}, err
		}
		return inputJSON{recordjson.AppendInput(nil, input, s.def.InputJSON)}, nil
	}
	return inputJSON{}, fmt.Errorf("input %d is %w", seq, daybook.ErrPastEnd)
}

// addEventsOf adds the page of an input's events that has wanted, or else the first. Pages are
// counted from the input's first event, so they are the same whichever way one turns them.
func (s *Server) addEventsOf(ctx context.Context, e *entry, input, wanted uint64) error {
	place, err := s.reader.SearchEvents(ctx, input)
	if err == nil && wanted >= place.Seq+maxEntryEvents {
		e.Previous = wanted - (wanted-place.Seq)%maxEntryEvents - 1
		place, err = s.reader.LocateEvent(ctx, e.Previous+1)
	}
	if errors.Is(err, daybook.ErrPastEnd) {
		return nil // neither this input nor a later one has an event
	} else if err != nil {
		return err
	}
	bytes, end := 0, place.Seq+maxEntryEvents
	for event, err := range s.reader.Events(ctx, place.Seq) {
		if err == nil && event.Seq == place.NextSegment {
			place, err = s.reader.LocateEvent(ctx, event.Seq)
		}
		if err != nil || event.Input != input {
			return err
		}
		record := recordjson.AppendEvent(nil, &event, s.def.EventJSON)
		e.Events = append(e.Events, servedEvent{Where: place.Where, File: place.File, Record: eventJSON{record}, Text: textOf(record)})
		if event.Last {
			break
		}
		bytes += len(event.Data)
		if event.Seq+1 < end && bytes < maxPageBytes {
			continue
		}
		if event.Seq >= wanted {
			e.Next = event.Seq + 1
			break
		}
		// Large events have filled the page before it has reached wanted.
		e.Events, e.Previous, bytes = e.Events[:0], event.Seq, 0
	}
	return nil
}
