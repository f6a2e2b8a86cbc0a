package server

import (
	"context"
	"errors"
	"net/http"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	"github.com/daybook/daybook/internal/exchange"
)

// eventBytes is about the size of an event as JSON.
const eventBytes = 200

// A page gathers what one caller may see of a stretch of events.
type page struct {
	caller caller
	limit  int

	records []exchange.Record
	// checksums has the running checksum after each record, but zeros from [Server.fillFromLog].
	checksums []uint32
	// next is the first event that has not been looked at.
	next    uint64
	scanned int
}

func (p *page) full() bool { return len(p.records) >= p.limit || p.scanned >= maxScan }

func (p *page) add(r *exchange.Record, checksum uint32) {
	if p.records = p.caller.appendVisible(p.records, r); len(p.records) > len(p.checksums) {
		p.checksums = append(p.checksums, checksum)
	}
	p.next++
	p.scanned++
}

// fillFromLog reads until the page is full or history ends. The caller has a turn among the
// decoders, and ends it before any client is written to.
func (s *Server) fillFromLog(ctx context.Context, p *page) error {
	for event, err := range s.reader.Events(ctx, p.next) {
		var record exchange.Record
		if err == nil {
			record, err = exchange.DecodeRecord(event)
		}
		if err != nil {
			return err
		}
		if p.add(&record, 0); p.full() {
			break
		}
	}
	return nil
}

// fillWithChecksums is fillFromLog for a stream, whose next event must exist. It costs two more
// seeks, which a trader is spared, since its ids need no running checksum.
func (s *Server) fillWithChecksums(ctx context.Context, p *page) error {
	if !p.caller.Operator {
		return s.fillFromLog(ctx, p)
	}
	events, err := subscribeAfter(ctx, s.reader, p.next-1)
	if err != nil {
		return err
	}
	defer events.Close()
	for events.Next() {
		record, err := exchange.DecodeRecord(events.Event())
		if err != nil {
			return err
		}
		if p.add(&record, events.Checkpoint().Checksum); p.full() || events.CaughtUp() {
			return nil
		}
	}
	return events.Err()
}

type eventsRequest struct {
	From  uint64 `query:"from" default:"1" doc:"The seq to begin at, anywhere in history."`
	Limit int    `query:"limit" default:"1000" minimum:"1" doc:"How many events, up to 10000."`
}

func (s *Server) addEvents() {
	rawRoute(s, traders, huma.Operation{
		OperationID: "list-events", Method: http.MethodGet, Path: "/v1/events",
		Summary:     "Read events from anywhere in history, in pages",
		Description: "A trader gets only its own, so its page may be short or empty before the end. History ends where next equals from.",
		Responses:   s.responses(jsonType, schemaOf[eventPageSchema](s)),
	}, s.listEvents)
}

// errTooOld says that a page begins before the events that are in memory.
var errTooOld = errors.New("the events are no longer in memory")

func (s *Server) listEvents(ctx context.Context, w http.ResponseWriter, r *http.Request, c caller, in *eventsRequest) error {
	if err := checkPage("limit", in.Limit); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, s.timeouts.work)
	defer cancel()
	if err := s.tail.catchUp(ctx); err != nil {
		return err
	}
	// Pages from memory have turns of their own, so they never wait for a slow bucket.
	respond := func(makers *turns, fill func(context.Context, *page) error) error {
		return s.respond(ctx, w, r, c, makers, func(ctx context.Context) (draft, error) {
			p := page{caller: c, limit: in.Limit, next: max(in.From, 1)}
			if err := fill(ctx, &p); err != nil {
				return draft{}, err
			}
			return s.draftOf(c, s.pageJSON(&p))
		})
	}
	err := respond(s.pagers, func(_ context.Context, p *page) error {
		if !s.tail.fill(p) {
			return errTooOld
		}
		return nil
	})
	if errors.Is(err, errTooOld) {
		return respond(s.decoders, s.fillFromLog)
	}
	return err
}

func (s *Server) pageJSON(p *page) []byte {
	text := append(make([]byte, 0, (len(p.records)+1)*eventBytes), `{"journal":"`+s.info.Journal+`","events":[`...)
	for i := range p.records {
		text = p.records[i].AppendJSON(comma(text, i))
	}
	text = strconv.AppendUint(append(text, `],"next":`...), p.next, 10)
	return append(text, "}\n"...)
}
