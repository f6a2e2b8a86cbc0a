package exchange

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/daybook/daybook"
)

// busyEngine has applied everyCommand, and then more. It also returns the encoded events.
func busyEngine(t failer, more ...string) (e *Engine, events [][]byte) {
	e = newEngine(Setup{Rules: rulesVersion, IDWindow: 3, MaxOpenOrders: 4})
	for _, text := range slices.Concat(everyCommand, more) {
		c := mustParse(t, text).Command
		e.Apply(daybook.Input{Seq: 1, Time: testStart, Data: c.Append(nil)}, func(data []byte) { events = append(events, bytes.Clone(data)) })
	}
	return e, events
}

// Journals hold these bytes for good, so a change here breaks every one of them.
func TestEncodingIsStable(t *testing.T) {
	const (
		a = "4100000000000000 0000000000000000 "
		b = "4200000000000000 0000000000000000 "
		x = "5800000000000000 0000000000000000 "
	)
	order := mustParse(t, everyCommand[1]).Command
	execute := mustParse(t, everyCommand[len(everyCommand)-1]).Command
	const expires = "0000d53533e8461a" // 2030
	expiring := order
	expiring.Expires = mustParse(t, expiryCommands[0]).Command.Expires
	accepted := Event{Type: Accepted, Symbol: order.Symbol, Account: order.Account, ID: 1, Side: Buy, TIF: GTC, Qty: 1, Price: 1, Expires: expiring.Expires}
	const one = "0100000000000000 "
	_, events := busyEngine(t)
	for want, got := range map[string][]byte{
		"0100000000000000 a086010000000000 40420f0000000000":                                                         DefaultSetup().Append(nil),
		"0201010000000000 " + a + "0100000000000000 00d2496b00000000 80ba953e00000000 " + x:                          order.Append(nil),
		"0802000000000000 " + a + "0100000000000000 00c2eb0b00000000 80ba953e00000000 " + x:                          execute.Append(nil),
		"0100000000000000 " + x + "40420f0000000000 00e1f50500000000":                                                events[0],
		"0302000000000000 " + x + b + "ffffffffffff1f00 00c2eb0b00000000 80ba953e00000000 " + a + "0100000000000000": events[3],

		"0201010000000000 " + a + one + "00d2496b00000000 80ba953e00000000 " + x + expires: expiring.Append(nil),
		"0201010000000000 " + x + a + one + one + one + expires:                            accepted.encode(new([maxEventSize]byte)),
		"0900000000000000 " + a + one:                                                      (&Command{Type: Expire, Account: order.Account, ID: 1}).Append(nil),
	} {
		if hex.EncodeToString(got) != strings.ReplaceAll(want, " ", "") {
			t.Errorf("got %x, want %s", got, want)
		}
	}
}

func TestDefinitionRefusesBadSetup(t *testing.T) {
	for _, setup := range [][]byte{nil, Setup{}.Append(nil), Setup{Rules: rulesVersion, IDWindow: -1, MaxOpenOrders: 1}.Append(nil)} {
		if _, err := Definition().New(setup); err == nil {
			t.Errorf("New accepted the setup %x", setup)
		}
	}
}

func TestCodecsDoNotAllocate(t *testing.T) {
	def, buf := Definition(), make([]byte, 0, 512)
	_, events := busyEngine(t, expiryCommands...)
	line := []byte(`{"seq":1,"time":"2012-06-21T13:30:00.004241176Z",` + expiryCommands[0][1:])
	allocs := testing.AllocsPerRun(10, func() {
		entry, err := ParseJSON(line)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := def.InputJSON(buf[72:72], entry.Command.Append(buf)); err != nil {
			t.Fatal(err)
		}
		for _, data := range events {
			if _, err := def.EventJSON(buf, data); err != nil {
				t.Fatal(err)
			}
		}
	})
	if allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}

// Whatever decodes has one encoding, prints as JSON, and is safe to apply.
func FuzzDecode(f *testing.F) {
	for _, text := range slices.Concat(everyCommand, expiryCommands) {
		c := mustParse(f, text).Command
		f.Add(c.Append(nil))
	}
	_, events := busyEngine(f, expiryCommands...)
	for _, data := range events {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if c, err := DecodeCommand(data); err == nil {
			if !bytes.Equal(c.Append(nil), data) || mustParse(t, asLogged(c)).Command != c {
				t.Fatalf("the command %x does not survive encoding and printing", data)
			}
			e, _ := busyEngine(t, expiryCommands...)
			applyAt(t, e, c, e.NextTimer())
			restart(t, e)
		}
		if ev, err := DecodeEvent(data); err == nil {
			if !bytes.Equal(ev.encode(new([maxEventSize]byte)), data) || !json.Valid(ev.AppendJSON(nil)) {
				t.Fatalf("the event %x does not survive encoding and printing", data)
			}
		}
	})
}
