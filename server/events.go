package server

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	"github.com/daybook/daybook/internal/quota"
	"github.com/daybook/daybook/internal/recordjson"
	"github.com/daybook/daybook/internal/tail"
)

// eventBytes is about the size of an event as JSON.
const eventBytes = 200

// A page gathers what one caller may see of a stretch of events.
type page struct {
	server *Server
	caller caller
	form   form
	// The page is full with limit events, or once their data has maxBytes.
	limit, maxBytes int

	// entries have no checksums if they come from [Server.fillFromLog].
	entries []tail.Entry
	data    []byte
	// next is the first event that has not been looked at.
	next    uint64
	scanned int
	run     recordjson.Run
}

func (p *page) full() bool {
	return len(p.entries) >= p.limit || len(p.data) >= p.maxBytes || p.scanned >= maxScan
}

// add looks at the next event, and reports whether the page wants another.
func (p *page) add(e *tail.Entry) (more bool) {
	data, visible := p.server.show(p.caller, &e.Event)
	switch {
	case visible && p.full():
		return false
	case visible:
		start := len(p.data)
		p.data, p.entries = append(p.data, data...), append(p.entries, *e)
		p.entries[len(p.entries)-1].Data = slices.Clip(p.data[start:])
	case e.Last && len(p.entries) > 0:
		p.entries[len(p.entries)-1].Last = true
	}
	p.next++
	p.scanned++
	// The raw form marks the last event of an input that the caller sees. So a full page looks on,
	// until it knows whether its newest event is that one.
	return !p.full() || p.form == rawForm && len(p.entries) > 0 && !p.entries[len(p.entries)-1].Last
}

// fillFromTail returns false if the page's first event is too old to be in memory.
func (s *Server) fillFromTail(p *page) bool {
	first := p.next
	if s.tail.Read(first, p.add) {
		return true
	}
	p.entries, p.data, p.next, p.scanned = p.entries[:0], p.data[:0], first, 0
	return false
}

// fillFromLog reads until the page is full or history ends. The caller has a turn among the
// decoders, and ends it before any client is written to.
func (s *Server) fillFromLog(ctx context.Context, p *page) error {
	for event, err := range s.reader.Events(ctx, p.next) {
		if err != nil || !p.add(&tail.Entry{Event: event}) {
			return err
		}
	}
	return nil
}

// fillWithChecksums is fillFromLog for a page that needs ids, and whose next event must exist. It
// costs two more seeks, which an account is spared, since its ids need no running checksum.
func (s *Server) fillWithChecksums(ctx context.Context, p *page) error {
	if !p.caller.Operator {
		return s.fillFromLog(ctx, p)
	}
	events, err := tail.SubscribeAfter(ctx, s.reader, p.next-1)
	if err != nil {
		return err
	}
	defer events.Close()
	for events.Next() {
		if !p.add(&tail.Entry{Event: events.Event(), Checksum: events.Checkpoint().Checksum}) || events.CaughtUp() {
			return nil
		}
	}
	return events.Err()
}

// appendEvent appends one of the page's events as JSON.
func (p *page) appendEvent(text []byte, e *tail.Entry) []byte {
	if p.form == rawForm {
		return recordjson.AppendRawEvent(text, &e.Event, p.server.idOf(p.caller, e).appendText(make([]byte, 0, 64)))
	}
	return p.run.AppendEvent(text, &e.Event, p.server.def.EventJSON)
}

type eventsRequest struct {
	From  uint64 `query:"from" default:"1" doc:"The seq to begin at, anywhere in history. One that has been pruned gives 410."`
	Limit int    `query:"limit" default:"1000" minimum:"1" limit:"10000" doc:"How many events, up to 10000."`
	Form  form   `query:"form" enum:"raw" doc:"raw gives each event as a RawEvent."`
}

func (s *Server) addEvents() {
	rawRoute(s, s.watchers(), huma.Operation{
		OperationID: "list-events", Method: http.MethodGet, Path: "/v1/events",
		Summary:     "Read events from anywhere in history, in pages",
		Description: "A page may be short, and an account's even empty, before the end. History ends where next equals from.",
		Responses:   s.responses(jsonType, schemaOf[eventPageSchema](s)),
	}, s.listEvents)
}

// errTooOld says that a page begins before the events that are in memory.
var errTooOld = errors.New("the events are no longer in memory")

func (s *Server) listEvents(ctx context.Context, w http.ResponseWriter, r *http.Request, c caller, in *eventsRequest) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeouts.work)
	defer cancel()
	if _, err := s.tail.CatchUp(ctx); err != nil {
		return err
	}
	if err := s.checkKept(ctx, max(in.From, 1)); err != nil {
		return err
	}
	// Pages from memory have turns of their own, so they never wait for a slow bucket.
	respond := func(makers *quota.Turns, fill func(context.Context, *page) error) error {
		return s.respond(ctx, w, r, c, makers, func(ctx context.Context) (draft, error) {
			p := page{server: s, caller: c, form: in.Form, limit: in.Limit, maxBytes: maxPageBytes, next: max(in.From, 1)}
			if err := fill(ctx, &p); err != nil {
				return draft{}, err
			}
			return s.draftOf(c, s.pageJSON(&p))
		})
	}
	err := respond(s.pagers, func(_ context.Context, p *page) error {
		if !s.fillFromTail(p) {
			return errTooOld
		}
		return nil
	})
	switch {
	case !errors.Is(err, errTooOld):
		return err
	case in.Form == rawForm:
		return respond(s.decoders, s.fillWithChecksums)
	}
	return respond(s.decoders, s.fillFromLog)
}

func (s *Server) pageJSON(p *page) []byte {
	text := append(make([]byte, 0, (len(p.entries)+1)*eventBytes), `{"journal":"`+s.info.Journal+`","events":[`...)
	for i := range p.entries {
		text = p.appendEvent(comma(text, i), &p.entries[i])
	}
	text = strconv.AppendUint(append(text, `],"next":`...), p.next, 10)
	return append(text, "}\n"...)
}
