package recordjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"testing"
	"unicode/utf8"

	"github.com/daybook/daybook"
)

func echo(dst, data []byte) ([]byte, error) {
	switch string(data) {
	case "fail":
		return append(dst, "{}"...), errors.New("cannot decode")
	case "panic":
		panic("boom")
	}
	return append(dst, data...), nil
}

// decoded gives each record's object, or "" if it has none.
var decoded = map[string]string{
	"{\n  \"a\": [1, 2]\n}\n":            `{"a":[1,2]}`,
	`{"time":1,"a":"seq","input":2}`:     `{"data_time":1,"a":"seq","data_input":2}`,
	`{"a":{"seq":1},"b":[{}],"seq":2}`:   `{"a":{"seq":1},"b":[{}],"data_seq":2}`,
	`{"a":"\\","b":"}\"seq\":","seq":1}`: `{"a":"\\","b":"}\"seq\":","data_seq":1}`,
	"{\"a\":\"\xff\"}":                   "{\"a\":\"\uFFFD\"}",
	`{}`:                                 `{}`,
	`{"a":01}`:                           "",
	`{"a":1,}`:                           "",
	`{"a":1}}`:                           "",
	`{bad}`:                              "",
	`{} {}`:                              "",
	`[1]`:                                "",
	``:                                   "",
	"fail":                               "",
	"panic":                              "",
}

func TestGuardGivesOneObjectOrAnError(t *testing.T) {
	for data, want := range decoded {
		got, err := Guard(echo)([]byte("dst"), []byte(data))
		if (err != nil) != (want == "") || err == nil && string(got) != "dst"+want {
			t.Errorf("%q gave %q, %v; want %q", data, got, err, want)
		}
	}
}

func FuzzRecordIsOneLineOfJSON(f *testing.F) {
	for data := range decoded {
		f.Add([]byte(data))
	}
	f.Add([]byte(`{"a":"b","c":10,"d":0}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		line := AppendEvent(nil, &daybook.Event{Seq: 7, Data: data}, Guard(echo))
		if !json.Valid(line) || !utf8.Valid(line) || bytes.ContainsAny(line, "\r\n") {
			t.Errorf("%q is shown as %q", data, line)
		}
	})
}
