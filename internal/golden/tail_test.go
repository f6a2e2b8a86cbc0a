package golden

import (
	"bytes"
	"encoding/json"
	"io"

	"github.com/klauspost/compress/s2"

	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

// checkTail reads the tail of a journal that has all its history there.
func (m *manual) checkTail() {
	b := fixture.NewBucket()
	j := fixture.OpenChain(m.T, m.TempDir(), b.Options())
	fixture.SubmitThrough(j, 20)
	must.Do(j.Close())

	type place struct{ Next, CRC uint64 }
	at := [2]place{{Next: 0}, {Next: 1}}
	for _, key := range b.Keys("/tail/") {
		object := b.Objects[key]
		if len(object) == m.number(`An object of (\d+) bytes is a claim`) {
			m.read("The tail 1", object).field("random bytes")
			continue
		}
		e := m.read("The tail 2", object)
		rest, size := e.field("the description, in JSON"), e.int("length of the description")
		e.is("checksum of the description", checksum(0, rest[:size]))
		var description struct {
			From, To [2]place
			Bytes    [2]int
		}
		must.Do(json.Unmarshal(rest[:size], &description))
		must.Equal(m.T, "where an entry begins", description.From, at)
		records := must.Get(io.ReadAll(s2.NewReader(bytes.NewReader(rest[size:]))))
		for log, n := range description.Bytes {
			must.Equal(m.T, "the running checksum", description.To[log].CRC, checksum(at[log].CRC, records[:n]))
			records = records[n:]
		}
		at = description.To
	}
	must.Equal(m.T, "the seq after the last input", at[0].Next, 21)
}
