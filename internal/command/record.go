package command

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

// A recordFormat turns records into lines of JSON: what the journal knows of each,
// then the fields that the machine gives it. A line is valid until the next.
type recordFormat struct {
	// def is zero for a machine that this program does not know.
	def          daybook.Definition
	line, object []byte
}

func (f *recordFormat) setup(info daybook.Info) []byte {
	f.begin(0)
	f.addTime(info.Created)
	if !f.addFields(f.def.SetupJSON, info.Setup) {
		f.line = appendString(append(f.line, `,"type":"setup","machine":`...), info.Machine)
		f.addRaw(info.Setup)
	}
	return f.end()
}

func (f *recordFormat) input(in daybook.Input) []byte {
	f.begin(in.Seq)
	f.addTime(in.Time)
	if !f.addFields(f.def.InputJSON, in.Data) {
		f.addRaw(in.Data)
	}
	return f.end()
}

func (f *recordFormat) event(event daybook.Event) []byte {
	f.begin(event.Seq)
	f.line = strconv.AppendUint(append(f.line, `,"input":`...), event.Input, 10)
	f.addTime(event.Time)
	if !f.addFields(f.def.EventJSON, event.Data) {
		f.addRaw(event.Data)
	}
	return f.end()
}

func (f *recordFormat) begin(seq uint64) {
	f.line = strconv.AppendUint(append(f.line[:0], `{"seq":`...), seq, 10)
}

func (f *recordFormat) end() []byte {
	f.line = append(f.line, '}', '\n')
	return f.line
}

func (f *recordFormat) addTime(t time.Time) {
	f.line = append(t.UTC().AppendFormat(append(f.line, `,"time":"`...), time.RFC3339Nano), '"')
}

// addFields adds the inside of the machine's own object, if it gives one.
func (f *recordFormat) addFields(asJSON func(dst, data []byte) ([]byte, error), data []byte) bool {
	if asJSON == nil {
		return false
	}
	var err error
	f.object, err = asJSON(f.object[:0], data)
	object := bytes.TrimSpace(f.object)
	if err != nil || len(object) < 2 || object[0] != '{' || object[len(object)-1] != '}' {
		return false
	}
	if fields := bytes.TrimSpace(object[1 : len(object)-1]); len(fields) > 0 {
		f.line = append(append(f.line, ','), fields...)
	}
	return true
}

// addRaw adds data in a form that gives back every byte.
func (f *recordFormat) addRaw(data []byte) {
	isBinary := func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) }
	if utf8.Valid(data) && !bytes.ContainsFunc(data, isBinary) {
		f.line = appendString(append(f.line, `,"text":`...), string(data))
		return
	}
	f.line = append(base64.StdEncoding.AppendEncode(append(f.line, `,"base64":"`...), data), '"')
}

func appendString(dst []byte, text string) []byte {
	quoted, _ := json.Marshal(text) // a string always encodes
	return append(dst, quoted...)
}
