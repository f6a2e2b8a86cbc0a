// Package recordjson shows records as JSON, the same way in `cat`, over HTTP and in Kafka:
// what the journal knows of a record, and then the fields that the machine gives it.
package recordjson

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"strconv"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/daybook/daybook"
)

// A Decoder is a Definition's SetupJSON, InputJSON or EventJSON. The functions here trust it
// to give one compact object, which [Guard] ensures. If it is nil or fails, they show the
// record as text or base64.
type Decoder = func(dst, data []byte) ([]byte, error)

// AppendSetup appends a journal's setup, as the input with seq 0.
func AppendSetup(dst []byte, info daybook.Info, decode Decoder) []byte {
	dst = AppendTime(appendSeq(dst, 0), info.Created)
	if whole, ok := appendFields(dst, info.Setup, decode); ok {
		return whole
	}
	dst = appendString(append(dst, `,"type":"setup","machine":`...), info.Machine)
	return appendBytes(dst, info.Setup)
}

// AppendInput appends an input.
func AppendInput(dst []byte, in daybook.Input, decode Decoder) []byte {
	return appendData(AppendTime(appendSeq(dst, in.Seq), in.Time), in.Data, decode)
}

// AppendEvent appends an event.
func AppendEvent(dst []byte, event *daybook.Event, decode Decoder) []byte {
	return new(Run).AppendEvent(dst, event, decode)
}

// A Run appends events that follow one another. Many share their time, so it formats each
// time only once. The zero value is ready.
type Run struct {
	time  time.Time
	field [len(`,"time":""`) + len(time.RFC3339Nano)]byte
	size  int
}

// AppendEvent is the function [AppendEvent].
func (r *Run) AppendEvent(dst []byte, event *daybook.Event, decode Decoder) []byte {
	if r.size == 0 || !event.Time.Equal(r.time) {
		r.time, r.size = event.Time, len(AppendTime(r.field[:0], event.Time))
	}
	return appendData(append(appendSeqs(dst, event), r.field[:r.size]...), event.Data, decode)
}

// AppendRawEvent appends all of an event, with its data in base64. An empty checkpoint is left out.
func AppendRawEvent(dst []byte, event *daybook.Event, checkpoint []byte) []byte {
	dst = strconv.AppendBool(append(AppendTime(appendSeqs(dst, event), event.Time), `,"last":`...), event.Last)
	if len(checkpoint) > 0 {
		dst = append(append(append(dst, `,"checkpoint":"`...), checkpoint...), '"')
	}
	return appendBase64(dst, event.Data)
}

// AppendTime appends the field "time" to an object that has a field already.
func AppendTime(dst []byte, t time.Time) []byte {
	return append(t.UTC().AppendFormat(append(dst, `,"time":"`...), time.RFC3339Nano), '"')
}

func appendSeq(dst []byte, seq uint64) []byte {
	return strconv.AppendUint(append(dst, `{"seq":`...), seq, 10)
}

func appendSeqs(dst []byte, event *daybook.Event) []byte {
	return strconv.AppendUint(append(appendSeq(dst, event.Seq), `,"input":`...), event.Input, 10)
}

// appendData, and the functions that it calls, end the object.
func appendData(dst, data []byte, decode Decoder) []byte {
	if whole, ok := appendFields(dst, data, decode); ok {
		return whole
	}
	return appendBytes(dst, data)
}

func appendFields(dst, data []byte, decode Decoder) (_ []byte, ok bool) {
	if decode == nil {
		return nil, false
	}
	whole, err := decode(dst, data)
	switch {
	case err != nil:
		return nil, false
	case len(whole) == len(dst)+len("{}"):
		return append(dst, '}'), true
	}
	whole[len(dst)] = ',' // in place of the opening brace
	return whole, true
}

// appendBytes chooses a form that gives back every byte.
func appendBytes(dst, data []byte) []byte {
	isBinary := func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) }
	if utf8.Valid(data) && !bytes.ContainsFunc(data, isBinary) {
		return append(appendString(append(dst, `,"text":`...), string(data)), '}')
	}
	return appendBase64(dst, data)
}

func appendBase64(dst, data []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(dst, `,"base64":"`...), data), '"', '}')
}

func appendString(dst []byte, text string) []byte {
	quoted, _ := json.Marshal(text) // a string always encodes
	return append(dst, quoted...)
}
