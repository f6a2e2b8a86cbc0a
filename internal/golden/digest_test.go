package golden

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math/bits"
	"slices"
	"strconv"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/must"
)

// leavesOf makes a journal's leaves from its files, and counts the events up to each.
func (m *manual) leavesOf(all map[string][]byte) (leaves [][]byte, eventsUpTo []uint64) {
	le, inputs, events := binary.LittleEndian, m.readLog("input", all), m.readLog("events", all)
	lengthSize := m.number(`A \*field\* is a length in (\d) bytes`)
	field := func(b []byte) []byte { return append(le.AppendUint64(nil, uint64(len(b)))[:lengthSize], b...) }
	var setup struct {
		Machine string
		Setup   []byte
	}
	must.Do(json.Unmarshal(inputs.records[0].data, &setup))
	first := part{m.T, m.layouts["The digest 1"], make([]byte, m.layouts["The digest 1"].size)}
	first.is("the seq, which is 0", 0)
	first.row("a field with the machine's name, and a field with the setup")
	leaves, eventsUpTo = [][]byte{slices.Concat(first.bytes, field([]byte(setup.Machine)), field(setup.Setup))}, []uint64{0}

	event := uint64(1)
	for seq := uint64(1); seq < uint64(len(inputs.records)); seq++ {
		nanos, data := inputs.records[seq].prefix, inputs.records[seq].data
		if le.Uint64(nanos) == 1<<63 {
			tag := m.read("Idempotency keys 1", data)
			nanos, data = tag.field("the input's time"), data[m.number(fmt.Sprintf(`\| %d \| [a-z][^|]* \| (\d+) bytes \|`, tag.int("role"))):]
		}
		leaf := part{m.T, m.layouts["The digest 2"], make([]byte, m.layouts["The digest 2"].size)}
		le.PutUint64(leaf.field("the input's seq"), seq)
		copy(leaf.field("its time"), nanos)
		leaf.row("a field with its data, and then a field with the data of each of its events")
		b := slices.Concat(leaf.bytes, field(data))
		for ; event <= uint64(len(events.records)) && le.Uint64(events.records[event].prefix[8:])/2 == seq; event++ {
			b = append(b, field(events.records[event].data)...)
		}
		leaves, eventsUpTo = append(leaves, b), append(eventsUpTo, event-1)
	}
	return leaves, eventsUpTo
}

func (m *manual) treeHash(leaves [][]byte) []byte {
	prefix := func(of string) []byte {
		return []byte{byte(must.Get(strconv.ParseUint(m.says("SHA-256 of the byte `(..)` and "+of), 16, 8)))}
	}
	leaf, node := prefix("that leaf"), prefix("the hashes of two trees")
	var hash func(leaves [][]byte) []byte
	hash = func(leaves [][]byte) []byte {
		text := slices.Concat(leaf, leaves[0])
		if len(leaves) > 1 {
			k := 1 << (bits.Len(uint(len(leaves)-1)) - 1)
			text = slices.Concat(node, hash(leaves[:k]), hash(leaves[k:]))
		}
		sum := sha256.Sum256(text)
		return sum[:]
	}
	return hash(leaves)
}

// checkDigests compares the digests of release 1's journals, and of one with keys, with what the page gives.
func (m *manual) checkDigests() {
	ctx := context.Background()
	for _, g := range []journal{journals[0], journals[1], journals[3], keyed} {
		leaves, _ := m.leavesOf(files("testdata/" + g.name))
		r := must.Get(daybook.OpenReader("testdata/"+g.name, daybook.ReadOptions{}))
		for _, input := range []uint64{0, 1, 63, 64, g.inputs} {
			want := daybook.Digest{Journal: g.id, Inputs: input, Hash: hex.EncodeToString(m.treeHash(leaves[:input+1]))}
			must.Equal(m.T, "the digest of "+g.name, must.Get(r.DigestAt(ctx, input)), want)
		}
	}
	// Auditors keep digests for years, so the page and the code must not change together either.
	newest := must.Get(must.Get(daybook.OpenReader("testdata/"+journals[0].name, daybook.ReadOptions{})).Digest(ctx))
	must.Equal(m.T, "the hash", newest.Hash, historyDigest)
	m.checkDigestCheckpoint(journals[0])
}

// checkDigestCheckpoint has the archiver hash a copy of a journal, which was stored without a checkpoint.
func (m *manual) checkDigestCheckpoint(g journal) {
	dir := copyOf(m.T, g.name)
	must.Do(must.Get(daybook.OpenReader(dir, daybook.ReadOptions{})).DropCursor(context.Background(), "reader"))
	must.Get(daybook.Archive(context.Background(), dir, daybook.ArchiveOptions{KeepSnapshots: 1}))
	leaves, eventsUpTo := m.leavesOf(files(dir))
	all := files(dir)
	c := m.read("The digest's checkpoint 1", all["input.digest"])
	c.isHex("journal id", g.id)
	body := c.field("body")
	c.is("size of the body", uint64(len(body)))
	c.is("checksum of the body", checksum(0, body))
	count := binary.LittleEndian.Uint64(body[8:])
	c.is("seq of the last event", eventsUpTo[count-1])
	c.is("the input log's running checksum", m.readLog("input", all).records[count-1].crc)
	c.is("the event log's running checksum", m.readLog("events", all).records[eventsUpTo[count-1]].crc)

	want := binary.LittleEndian.AppendUint64(make([]byte, 8), count)
	for rest := leaves[:count]; len(rest) > 0; {
		k := 1 << (bits.Len(uint(len(rest))) - 1)
		want, rest = append(want, m.treeHash(rest[:k])...), rest[k:]
	}
	c.isHex("body", hex.EncodeToString(want))
}
