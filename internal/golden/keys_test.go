package golden

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/tests/must"
)

// No figure here may ever change.
var keyed = journal{
	name: "version2/keys/journal", id: "6f8046b318b0f615531524c489d80da3",
	sha256: "97007a42ce90a245b6b666da7fadd6abc2a246c653f2c3c6b7e37e358f8e00f6", inputs: 122, events: 122, snapshot: 102,
}

func TestStoredKeysStillGetTheirFirstAnswers(t *testing.T) {
	j := must.Get(daybook.Open(t.Context(), copyOf(t, keyed.name), exchange.Definition(), daybook.Options{MinFree: -1, Logger: quiet}))
	defer j.Close()
	must.Equal(t, "the hash", sound(t, j.Reader()).SHA256, keyed.sha256)
	must.Equal(t, "the recovery", j.Recovery(), daybook.Recovery{Snapshot: keyed.snapshot, Replayed: keyed.inputs - keyed.snapshot})

	logged := []daybook.Input{{}}
	for in, err := range j.Reader().Inputs(t.Context(), 1) {
		must.Do(err)
		logged = append(logged, daybook.Input{Time: in.Time, Data: append([]byte(nil), in.Data...)})
	}
	for key, seqs := range map[string][]uint64{"one": {2}, "several": {3, 5}, "cut": {6, 7, 8}, "order 50": {52}, "order 120": {122}} {
		request := daybook.Request{Caller: "ann", Key: key}
		for _, seq := range seqs {
			request.Inputs = append(request.Inputs, logged[seq])
		}
		for i, got := range must.Get(j.SubmitRequest(t.Context(), request)) {
			if seq := seqs[i]; !got.Repeat || got.Seq != seq || got.Time != logged[seq].Time || len(got.Events) != 1 || got.Events[0].Seq != seq {
				t.Errorf("the key %q gets %+v for input %d", key, got, seq)
			}
		}
	}
	must.Equal(t, "the inputs", j.Durable().Input, keyed.inputs)
}

// checkKeys reads the tags and the snapshot of the keyed journal.
func (m *manual) checkKeys() {
	le, all := binary.LittleEndian, files("testdata/"+keyed.name)
	inputs, events := m.readLog("input", all), m.readLog("events", all)
	trunk := must.Get(strconv.ParseUint(m.says("the branch `([0-9a-f]{8})`"), 16, 64))
	m.checkBranches(inputs, map[uint64]uint64{1: trunk})

	role := func(words string) uint64 { return uint64(m.number(`\| (\d) \| ` + words)) }
	only, first, next, timer := role("the only input"), role("the first of several"), role("each later input"), role("a timer that fired")
	digest := func(text []byte) string {
		sum := sha256.Sum256(text)
		return string(sum[:m.number(`digest is the first (\d+) bytes of the SHA-256`)])
	}
	digestOf := func(key string) string { return digest([]byte("\x03\x00\x00\x00ann" + key)) }
	type tagged struct {
		role   uint64
		digest string
		// call lists the inputs that a first tag counts.
		call []uint64
	}
	want := map[uint64]tagged{
		2: {only, digestOf("one"), nil},
		3: {first, digestOf("several"), []uint64{3, 5}}, 4: {role: timer}, 5: {role: next},
		6: {first, digestOf("cut"), []uint64{6, 7, 8}},
		7: {first, digest(le.AppendUint64([]byte("\xff\xff\xff\xff"+digestOf("cut")), 6)), []uint64{7, 8}}, 8: {role: next},
	}
	for seq := uint64(9); seq <= keyed.inputs; seq++ {
		want[seq] = tagged{only, digestOf(fmt.Sprint("order ", seq-2)), nil}
	}
	dataOf := func(seq uint64) []byte {
		return inputs.records[seq].data[m.number(fmt.Sprintf(`\| %d \| [a-z][^|]* \| (\d+) bytes \|`, want[seq].role)):]
	}

	must.Equal(m.T, "the time of an input with no tag", timeOf(le.Uint64(inputs.records[1].prefix)).Format(time.DateOnly), "2025-01-06")
	for seq, w := range want {
		must.Equal(m.T, "the prefix", fmt.Sprintf("% x", inputs.records[seq].prefix), m.says("prefix is `([0-9 ]+)`"))
		tag := m.read("Idempotency keys 1", inputs.records[seq].data)
		must.Equal(m.T, "the magic", "`"+string(tag.field("`KEY`"))+"`", "`KEY`")
		tag.is("role", w.role)
		tag.is("the input's time", le.Uint64(events.records[seq].prefix)) // each has one event
		if w.digest != "" {
			must.Equal(m.T, "the digest", string(tag.field("the key's digest")), w.digest)
		}
		if w.call != nil {
			var crc uint64
			for _, member := range w.call {
				crc = checksum(checksum(crc, le.AppendUint32(nil, uint32(len(dataOf(member))))), dataOf(member))
			}
			tag.is("number of inputs", uint64(len(w.call)))
			tag.is("checksum of those inputs", crc)
		}
		_, err := exchange.Definition().InputJSON(nil, dataOf(seq))
		must.Succeed(m.T, err)
	}

	b := all[fmt.Sprintf("snapshots/%020d.snap", keyed.snapshot)]
	m.checkSnapshot(keyed, keyed.snapshot, b, inputs, events)
	end := len(b) - m.layouts["Snapshots 2"].size
	trailer := m.read("Snapshots 2", b[end:])
	keys, count, at := b[end-int(trailer.int("size of the keys")):end], uint64(0), [2]uint64{}
	for seq := range keyed.snapshot + 1 {
		d := want[seq].digest
		if d == "" {
			continue
		}
		must.Equal(m.T, "a digest in the snapshot", string(keys[:len(d)]), d)
		keys, count = keys[len(d):], count+1
		for i := range at {
			step, size := binary.Uvarint(keys)
			at[i], keys = at[i]+step, keys[size:]
		}
		must.Equal(m.T, "its input and event", at, [2]uint64{seq, seq})
	}
	trailer.is("number of keys", count)
	must.Equal(m.T, "the bytes after the keys", len(keys), 0)
}
