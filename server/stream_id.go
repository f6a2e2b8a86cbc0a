package server

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"net/http"
	"strconv"
	"strings"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tail"
)

// An eventID is the place after an event, from which a stream can resume.
type eventID struct {
	daybook.Checkpoint
	// unchecked says that it has no checksum, as in release 1.
	unchecked bool
}

func parseEventID(text string) (_ eventID, ok bool) {
	unchecked := strings.Count(text, ":") == 1
	if unchecked {
		text += ":00000000"
	}
	at, err := daybook.ParseCheckpoint(text)
	return eventID{at, unchecked}, err == nil && at.Journal != ""
}

// appendText writes what [daybook.Checkpoint.String] does, without allocating.
func (id eventID) appendText(text []byte) []byte {
	text = strconv.AppendUint(append(append(text, id.Journal...), ':'), id.Seq, 10)
	if id.unchecked {
		return text
	}
	var checksum [4]byte
	binary.BigEndian.PutUint32(checksum[:], id.Checksum)
	return hex.AppendEncode(append(text, ':'), checksum[:])
}

// idOf returns an event's id for a caller. An account is not given the running checksum: from
// two of those it could work out what is hidden between them. It gets
// a hash of the event's input and time, which differ in another history too.
func (s *Server) idOf(c caller, r *tail.Entry) eventID {
	checksum := r.Checksum
	if !c.Operator {
		var stamp [16]byte
		binary.BigEndian.PutUint64(stamp[:], r.Input)
		binary.BigEndian.PutUint64(stamp[8:], uint64(r.Time.UnixNano()))
		hash := sha256.Sum256(stamp[:])
		checksum = binary.BigEndian.Uint32(hash[:])
	}
	return eventID{Checkpoint: daybook.Checkpoint{Journal: s.info.WriterOf(r.Seq), Seq: r.Seq, Checksum: checksum}}
}

// idAt returns the id of the event seq, which must exist, or of the place before the first.
func (s *Server) idAt(ctx context.Context, c caller, seq uint64) (eventID, error) {
	plain := eventID{Checkpoint: daybook.Checkpoint{Journal: s.info.WriterOf(seq), Seq: seq}}
	if seq == 0 {
		return plain, nil
	}
	plain.unchecked = true
	inMemory := plain
	s.tail.Read(seq, func(e *tail.Entry) bool {
		inMemory = s.idOf(c, e)
		return false
	})
	if !inMemory.unchecked {
		return inMemory, nil
	}
	if err := s.decoders.Begin(ctx, c); err != nil {
		return plain, err
	}
	defer s.decoders.End()
	if c.Operator {
		at, err := s.reader.CheckpointAt(ctx, seq)
		if err != nil {
			return plain, err
		}
		return eventID{Checkpoint: at}, nil
	}
	for event, err := range s.reader.Events(ctx, seq) {
		if err != nil {
			return plain, err
		}
		return s.idOf(c, &tail.Entry{Event: event}), nil
	}
	return plain, nil
}

// streamStart returns the place after which a stream begins, if that is in this history.
func (s *Server) streamStart(ctx context.Context, c caller, in *streamRequest) (eventID, error) {
	if err := s.journal.Err(); err != nil {
		return eventID{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, s.timeouts.work)
	defer cancel()
	// An id from another node must not pass for a fork merely because this one lags.
	end, err := s.journal.Sync(ctx)
	if err != nil {
		return eventID{}, err
	}
	last := end.Event
	asked, err := s.askedStart(in, last)
	if err != nil {
		return eventID{}, err
	}
	// If the id fits and the events do not, only what its writer inherited is known to be shared.
	var inherited uint64
	known := asked.Journal == s.info.Journal
	for _, a := range s.info.Ancestors {
		if a.Journal == asked.Journal && asked.Seq > a.Event {
			return eventID{}, s.notInHistory(asked, a.Event, "this journal forked from that one before it")
		}
		known = known || a.Journal == asked.Journal
		if a.Event < asked.Seq {
			inherited = a.Event
		}
	}
	if !known {
		return eventID{}, s.notInHistory(asked, 0, "it is of another journal")
	}

	if asked.Seq > last {
		// A reader can see an event a moment before Durable counts it. A view cannot lag.
		if err := s.view(ctx, c, func(_ daybook.Machine, at daybook.Position) { last = at.Event }); err != nil {
			return eventID{}, err
		}
	}
	if asked.Seq > last {
		return eventID{}, s.notInHistory(asked, inherited, "the last event is "+strconv.FormatUint(last, 10))
	}
	if err := s.checkKept(ctx, asked.Seq+1); err != nil {
		return eventID{}, err
	}
	own, err := s.idAt(ctx, c, asked.Seq)
	_, damaged := errors.AsType[*daybook.DamageError](err)
	switch {
	// So a client can begin just after damage, and an account at the start of a pruned history.
	case damaged && asked.unchecked, errors.Is(err, daybook.ErrPruned):
		return own, nil
	case err == nil && !asked.unchecked && asked.Checksum != own.Checksum:
		return eventID{}, s.notInHistory(asked, inherited, "the journal has another event of that seq, so its folder was rolled back or copied")
	}
	return own, err
}

// askedStart reads where a request asks to begin. last is the journal's last event.
func (s *Server) askedStart(in *streamRequest, last uint64) (eventID, error) {
	after := func(seq uint64) eventID {
		return eventID{Checkpoint: daybook.Checkpoint{Journal: s.info.Journal, Seq: seq}, unchecked: true}
	}
	from, errFrom := strconv.ParseUint(in.From, 10, 64)
	switch id, ok := parseEventID(cmp.Or(in.LastEventID, in.From)); {
	case ok:
		return id, nil
	case in.LastEventID == "0": // the zero checkpoint
		return after(0), nil
	case in.LastEventID != "":
		return id, problemf(http.StatusConflict,
			"the Last-Event-ID %.80q is not in this history, whose ids are JOURNAL:SEQ:CHECKSUM: begin again without it", in.LastEventID)
	case in.From == "":
		return after(last), nil
	case errFrom != nil:
		return id, problemf(http.StatusBadRequest, "query.from: %.80q is neither a seq nor an event's id", in.From)
	}
	return after(max(from, 1) - 1), nil
}

func (s *Server) notInHistory(id eventID, lastShared uint64, why string) *problem {
	p := problemf(http.StatusConflict, "event %d of journal %s is not in this history: %s. Discard what you made of the events after %d, and begin again with from=%d",
		id.Seq, id.Journal, why, lastShared, lastShared+1)
	p.Fork = &fork{Journal: s.info.Journal, LastSharedEvent: lastShared}
	return p
}
