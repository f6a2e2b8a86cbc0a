package recordjson

import (
	"errors"
	"testing"
	"time"

	"github.com/daybook/daybook"
)

func TestRecordIsJSONWhateverTheMachineGives(t *testing.T) {
	decode := Guard(func(dst, data []byte) ([]byte, error) {
		if string(data) == "{bad}" {
			return append(dst, data...), errors.New("cannot decode")
		}
		return append(dst, data...), nil
	})
	for data, want := range map[string]string{
		`{"a":1}`:     `,"a":1`,
		"{\"a\":1}\n": `,"a":1`,
		`{ }`:         ``,
		`{bad}`:       `,"text":"{bad}"`,
		`[1]`:         `,"text":"[1]"`,
		"":            `,"text":""`,
		"a\tb\n":      `,"text":"a\tb\n"`,
		"\x01":        `,"base64":"AQ=="`,
		"\xff":        `,"base64":"/w=="`,
	} {
		want = `{"seq":7,"time":"1970-01-01T00:00:01Z"` + want + "}"
		if got := string(AppendInput(nil, daybook.Input{Seq: 7, Time: time.Unix(1, 0), Data: []byte(data)}, decode)); got != want {
			t.Errorf("%q\n got %swant %s", data, got, want)
		}
	}
}
