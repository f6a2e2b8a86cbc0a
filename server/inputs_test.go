package server

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
)

func TestAnyInputIsLoggedAsItIsAndShownOnOneLine(t *testing.T) {
	f := start(t, rigging{machine: splitting})
	stream := f.subscribe("")
	for i, c := range []struct{ input, shown string }{
		{"{\n  \"a\": [1,\r\n 2]\n}\n", `"a":[1,2]}`},
		{`{"seq":9}`, `"data_seq":9}`},
		{"two\nlines", `"text":"two\nlines"}`},
		{"\x00\xff", `"base64":"AP8="}`},
		{"{bad", `"text":"{bad"}`},
		{"undecodable", `"text":"undecodable"}`},
	} {
		seq := i + 1
		r := f.submit(c.input).is(200, fmt.Sprintf(`{"seq":%d,"events":[{"seq":%[1]d,"input":%[1]d,`, seq), c.shown+"]}\n")
		must.Equal(t, "the lines of the answer", strings.Count(r.body, "\n"), 1)
		if m := stream.message(); !strings.HasSuffix(m["data"], c.shown) || len(m) != 2 {
			t.Errorf("%q is streamed as %v", c.input, m)
		}
		entry := decoded[struct {
			Input  struct{ Text string }
			Events []struct{ Text string }
		}](f.get(fmt.Sprint("/v1/history?input=", seq)).is(200, c.shown+`,"text":`))
		if !strings.HasSuffix(entry.Input.Text, c.shown) || !strings.HasSuffix(entry.Events[0].Text, c.shown) {
			t.Errorf("%q is in the history as %+v", c.input, entry)
		}
		must.Equal(t, "the raw event", string(decoded[rawAnswer](f.get(fmt.Sprint("/v1/events?form=raw&from=", seq))).Events[0].Base64), c.input)
	}
	f.submit("malformed").is(400, `"code":"invalid"`, `"retryable":false`, notApplied, "it is malformed")
	f.do("POST", inputsPath+"?form=xml", "a").is(400, "query.form", notApplied)
	f.get("/v1/events?form=xml").is(400, "query.form")
}

func TestAnInputMayHaveNoEvents(t *testing.T) {
	f := start(t, rigging{machine: splitting})
	f.submit("").is(200, `{"seq":1,"events":[]}`)
	f.get("/v1/history?input=1").is(200, `"events":[]`)
	f.submit("a").is(200)
	f.get("/v1/history?input=1").is(200, `"events":[]`)
	f.get("/v1/history?input=0").is(200, `"type":"setup","machine":"splitter"`)
}

func TestBatchCarriesAnyBytes(t *testing.T) {
	f := start(t, rigging{machine: splitting})
	batch := func(body string) reply { return f.do("POST", batchPath+"?form=raw", body) }
	got := decoded[[]rawAnswer](batch("\uFEFF" + ` [{"base64":"AP8="}, {"text":"é\n\ud83d\ude00\ufffd\\ud800"}, {"json": {"n": 12345678901234567890.10}}, {"text":""}]` + "\n").is(200))
	for i, want := range []string{"\x00\xff", "é\n😀\ufffd\\ud800", `{"n": 12345678901234567890.10}`} {
		must.Equal(t, "an event", string(got[i].Events[0].Base64), want)
	}
	batch("[]").is(200, "[]")
	for _, item := range []string{`{}`, `"a"`, `{"text":1}`, `{"text":null}`, `{"base64":"!"}`, `{"text":"a","text":"b"}`, `{"data":"a"}`, "{\"text\":\"\xff\"}", `{"json":}`,
		`{"text":"\ud800"}`, `{"text":"\udc00\ud800"}`, `{"text":"\ud83d\u0041"}`, `{"text":"\ufffd\ud83dx"}`} {
		batch(`[{"text":"a"},`+item+`]`).is(400, "input 2 of the array", notApplied)
	}
	for _, body := range []string{``, `{"text":"a"}`, `[{"text":"a"}`, `[{"text":"a"}] []`, `[{"text":"a"},{"text":"malformed"}]`} {
		batch(body).is(400, `"code":"invalid"`, notApplied)
	}
	batch(`{"text":"a"}`).is(400, `"detail":"the body must be a JSON array`)
	batch(`[{"text":"a"}] []`).is(400, `"detail":"there is more after the array`)
	batch("["+strings.Repeat(`{"text":""},`, maxBatch)+`{"text":""}]`).is(413, "10000 inputs")
	must.Equal(t, "the inputs", f.journal.Durable().Input, 4)
}

func FuzzBatch(f *testing.F) {
	f.Add([]byte(`[{"base64":"AP8="},{"text":"a\ud83d\ude00"},{"json":{"a":[1]}}]`))
	f.Fuzz(func(t *testing.T, body []byte) {
		added := 0
		err := parseBatch(body, func([]byte) error {
			added++
			return nil
		})
		var items []json.RawMessage
		if err == nil && (json.Unmarshal(bytes.TrimPrefix(body, []byte("\uFEFF")), &items) != nil || len(items) != added) {
			t.Errorf("%q gave %d inputs", body, added)
		}
	})
}

func TestAnInputMayBeAsLargeAsARecord(t *testing.T) {
	sweep.OnlyInFull(t)
	f := start(t, rigging{machine: splitting, service: byPrefix, traders: []string{"A"}})
	a, largest := f.as("A"), "A"+strings.Repeat("x", f.journal.MaxRecordSize()-1)
	stream := a.subscribe("?form=raw")
	a.submit(largest+"x").is(413, `"code":"too_large"`, "16 MiB", notApplied)
	a.submit(largest, keyHeader, "large").is(200)
	a.do("POST", batchPath, `[{"base64":"`+base64.StdEncoding.EncodeToString([]byte(largest))+`"}]`).is(200)
	a.submit("Asmall").is(200)

	// Such an event is not kept in memory, and fills a page by itself.
	sizes := []int{len(largest) - 1, len(largest) - 1, len("small")}
	for _, size := range sizes {
		var streamed rawEvent
		noError(t, json.Unmarshal([]byte(stream.message()["data"]), &streamed))
		must.Equal(t, "the streamed bytes", len(streamed.Base64), size)
	}
	for i, size := range sizes {
		must.Eventually(t, "the last answer has left", func() bool { return f.server.sending.InUse() == 0 })
		page := decoded[rawAnswer](a.get(fmt.Sprint("/v1/events?form=raw&from=", i+1)).is(200))
		if len(page.Events) != 1 || len(page.Events[0].Base64) != size {
			t.Errorf("event %d came in a page of %d", i+1, len(page.Events))
		}
	}
	must.Eventually(t, "the quotas are given back", func() bool { return f.server.receiving.InUse()+f.server.sending.InUse() == 0 })
}

func TestASmallRecordSizeRefusesALargerInput(t *testing.T) {
	f := start(t, rigging{machine: splitting, journal: daybook.Options{MaxRecordSize: 100}})
	f.submit(strings.Repeat("x", 100)).is(200)
	f.submit(strings.Repeat("x", 101)).is(413, "the limit is 100", notApplied)
}

func TestTheExchangeTakesACommandInBothForms(t *testing.T) {
	f := start(t, rigging{traders: []string{"A"}, before: restOrders(t, 1)})
	a, cancel := f.as("A"), exchange.Command{Type: exchange.Cancel, Account: exchange.MustName("A"), ID: 1}
	a.submit(string(cancel.Append(nil))).is(200, `"type":"cancelled"`)
	a.submit("\n"+orderCommand("A", 2, "buy", "1", "1")+"\n").is(200, `"type":"accepted"`)
	a.submit(orderCommand("B", 2, "buy", "1", "1")).is(403, notApplied)
	a.submit("junk").is(400)
	a.submit("").is(400)
	cancel.Type = exchange.Expire
	a.submit(string(cancel.Append(nil))).is(400, "sends expire itself")
	a.post(`{"type":"expire","account":"A","id":2}`).is(400, "sends expire itself")

	a.post(`{"type":"order","account":"A","id":3,"symbol":"X","side":"buy","price":1,"qty":1,"expires":"2200-01-01T00:00:00Z"}`).is(200)
	a.get("/v1/orders").is(200, `"qty":"1"},`, `"expires":"2200-01-01T00:00:00Z"`)

	// Nor do the raw bytes name the other side of a trade.
	f.post(orderCommand("OTHER", 1, "sell", "1", "1")).is(200, `"trade"`)
	for _, event := range decoded[rawAnswer](a.get("/v1/events?form=raw").is(200)).Events {
		if bytes.Contains(event.Base64, []byte("OTHER")) {
			t.Errorf("a trader is shown %q", event.Base64)
		}
	}
}
