package server

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"sync"

	"github.com/danielgtaylor/huma/v2"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/exchange"
)

const (
	commandsPath = "/v1/commands"
	// commandBytes is the size of an encoded order, the largest command.
	commandBytes = 64
)

// addCommands only describes the route. [Server.handle] calls it directly, since huma
// would read its numbers through floating point.
func (s *Server) addCommands() {
	op := huma.Operation{
		OperationID: "submit", Method: http.MethodPost, Path: commandsPath,
		Summary: "Submit a command, or an array of them",
		Description: "The answer comes once the commands are durable. An array is checked whole first, and gives an array. " +
			"A command that the exchange turns down gives 200 and a rejected event. An error's outcome says whether anything may have been applied.",
		RequestBody: &huma.RequestBody{Required: true, Content: map[string]*huma.MediaType{jsonType: {Schema: oneOrMany(s.commandSchema())}}},
		Responses:   s.responses(jsonType, oneOrMany(schemaOf[resultSchema](s))),
	}
	s.secure(&op, traders)
	s.api.OpenAPI().AddOperation(&op)
}

// A submission is the memory of one request, kept for the next.
type submission struct {
	// text is the body, and later the answer.
	text    bytes.Buffer
	encoded []byte
	inputs  []daybook.Input
	isArray bool
	// room is what it has taken of the quota of waiting commands.
	room int
}

// A submission that has grown beyond these is not kept.
const keptBytes, keptInputs = 4 * smallBytes, 1024

var submissions = sync.Pool{New: func() any { return new(submission) }}

func (b *submission) release() {
	if b.text.Cap() <= keptBytes && cap(b.inputs) <= keptInputs {
		b.text.Reset()
		b.encoded, b.inputs = b.encoded[:0], b.inputs[:0]
		submissions.Put(b)
	}
}

func (s *Server) postCommands(w http.ResponseWriter, r *http.Request, c caller) error {
	b := submissions.Get().(*submission)
	defer b.release()
	if err := s.receive(r, c, b); err != nil {
		return err
	}
	defer s.waiting.give(c, b.room)
	if err := s.checkNotRevoked(r, c); err != nil {
		return err
	}
	results, err := s.submit(b.inputs)
	if err != nil {
		return err
	}
	s.answer(w, c, b, results)
	return nil
}

var errBodySize = problemf(http.StatusRequestEntityTooLarge, "the body is over the limit of %d MiB: send fewer commands at once", maxBodyBytes>>20)

// receive reads the body into b.inputs. Unless it fails, the caller gives back b.room.
func (s *Server) receive(r *http.Request, c caller, b *submission) error {
	if r.ContentLength > maxBodyBytes {
		return errBodySize
	}
	if coding := r.Header.Get("Content-Encoding"); coding != "" && coding != "identity" {
		return problemf(http.StatusUnsupportedMediaType, "the body is encoded as %.40q: send it plain", coding)
	}
	body := io.LimitedReader{R: r.Body, N: smallBytes}
	_, err := b.text.ReadFrom(&body)
	if err == nil && body.N == 0 {
		size := int(r.ContentLength)
		if size < 0 {
			size = maxBodyBytes
		}
		if err := s.receiving.take(c, size); err != nil {
			return err
		}
		defer s.receiving.give(c, size)
		b.text.Grow(max(int(r.ContentLength)-smallBytes, 0) + bytes.MinRead)
		body.N = maxBodyBytes + 1 - smallBytes
		_, err = b.text.ReadFrom(&body)
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return problemf(http.StatusRequestTimeout, "the body did not arrive within %v", s.timeouts.request)
	case err != nil:
		return problemf(http.StatusBadRequest, "cannot read the body: %v", err)
	case b.text.Len() > maxBodyBytes:
		return errBodySize
	}
	return s.admit(c, b)
}

// admit takes room for the commands before it parses them, which needs several times the
// body's memory. A sound command has exactly one opening brace.
func (s *Server) admit(c caller, b *submission) error {
	b.room = min(max(bytes.Count(b.text.Bytes(), []byte("{")), 1), maxBatch)
	// Arrays leave room for single commands, however slowly their answers are read.
	if err := s.waiting.takeLeaving(c, b.room, min(b.room-1, 1024)); err != nil {
		return err
	}
	b.inputs, b.encoded = slices.Grow(b.inputs, b.room), slices.Grow(b.encoded, b.room*commandBytes)
	if err := b.parse(c); err != nil {
		s.waiting.give(c, b.room)
		return err
	}
	if b.text.Cap() > keptBytes {
		b.text = bytes.Buffer{} // no quota counts the body from here on
	}
	return nil
}

var (
	errEmptyBody = problemf(http.StatusBadRequest, "the body is empty: send a command as a JSON object, or an array of them")
	errBatchSize = problemf(http.StatusRequestEntityTooLarge, "the array is over the limit of %d commands: send fewer at once", maxBatch)
)

func (b *submission) parse(c caller) error {
	const byteOrderMark = "\uFEFF"
	text := bytes.TrimLeft(bytes.TrimPrefix(b.text.Bytes(), []byte(byteOrderMark)), " \t\r\n")
	if len(text) == 0 {
		return errEmptyBody
	}
	if b.isArray = text[0] == '['; !b.isArray {
		entry, err := exchange.ParseJSON(text)
		return b.add(c, &entry, err)
	}
	for entry, err := range exchange.ParseJSONArray(text) {
		if err == nil && len(b.inputs) == maxBatch {
			return errBatchSize
		}
		if p, ok := errors.AsType[*problem](b.add(c, &entry, err)); ok {
			return problemf(p.Status, "command %d of the array: %s", len(b.inputs)+1, p.Detail)
		}
	}
	return nil
}

// add takes what the parser gave. It drops the command's time, which the journal stamps.
func (b *submission) add(c caller, entry *exchange.Entry, malformed error) error {
	switch {
	case malformed != nil:
		return problemf(http.StatusBadRequest, "%v", malformed)
	case entry.IsSetup():
		return problemf(http.StatusBadRequest, "a setup is not a command: a journal gets its setup when it is created")
	}
	if err := c.maySend(&entry.Command); err != nil {
		return err
	}
	start := len(b.encoded)
	b.encoded = entry.Command.Append(b.encoded)
	b.inputs = append(b.inputs, daybook.Input{Data: b.encoded[start:]})
	return nil
}

// submit goes on if the client hangs up, which leaves its outcome unknown in any case.
func (s *Server) submit(inputs []daybook.Input) ([]daybook.Result, error) {
	// Counting comes first, so that shutdown either sees this call or is seen by it.
	s.submitting.Add(1)
	defer s.submitting.Add(-1)
	switch {
	case s.running.Err() != nil:
		return nil, errStopping
	case len(inputs) == 0:
		return nil, nil
	}
	durable := s.journal.Durable().Input
	if err := s.checkNotStalled(durable); err != nil {
		return nil, err
	}
	results, err := s.journal.SubmitBatch(s.deadline.after(s.timeouts.work), inputs)
	if errors.Is(err, daybook.ErrUnknownOutcome) && s.journal.Durable().Input == durable {
		s.stalledAt.Store(new(durable))
	}
	return results, err
}

// answer writes in pieces, since one order can trade with a million.
func (s *Server) answer(w http.ResponseWriter, c caller, b *submission, results []daybook.Result) {
	// Commands that have been applied can no longer be refused. If their events find no
	// room to wait in, the client must keep reading, or lose the answer.
	hurried := false
	if n := sweptBytes(results); n > smallBytes {
		n = min(n, maxBuffered/2)
		if hurried = s.sweeps.take(c, n) != nil; !hurried {
			defer s.sweeps.give(c, n)
		}
	}
	w.Header()["Content-Type"] = jsonContent
	b.text.Reset()
	b.text.Grow(smallBytes + 1024)
	text, began := b.text.AvailableBuffer(), false
	if b.isArray {
		text = append(text, '[')
	}
	for i, result := range results {
		text = strconv.AppendUint(append(comma(text, i), `{"seq":`...), result.Seq, 10)
		text = append(text, `,"events":[`...)
		shown := 0
		for _, event := range result.Events {
			record, err := exchange.DecodeRecord(event)
			if err != nil {
				panic(err) // the engine has just encoded it
			}
			var one [1]exchange.Record
			if len(c.appendVisible(one[:0], &record)) > 0 {
				text = one[0].AppendJSON(comma(text, shown))
				shown++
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

// sweptBytes is about the memory of the events beyond the few for each command that the
// quota of waiting commands stands for.
func sweptBytes(results []daybook.Result) int {
	const usualEvents = 3
	events := 0
	for i := range results {
		events += len(results[i].Events) - usualEvents
	}
	return events * eventBytes
}

// comma goes before each item of a list but the first.
func comma(text []byte, item int) []byte {
	if item == 0 {
		return text
	}
	return append(text, ',')
}
