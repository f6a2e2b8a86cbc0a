package golden

import (
	"context"
	"encoding/binary"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/must"
)

// checkTimeIndex has the archiver index a copy of a journal, which was stored without an index.
func (m *manual) checkTimeIndex(g journal) {
	dir := copyOf(m.T, g.name)
	must.Get(daybook.Archive(context.Background(), dir, daybook.ArchiveOptions{}))
	all := files(dir)
	inputs, head := m.readLog("input", all), m.read("The time index 1", all["input.times"])
	head.isHex("journal id", g.id)

	seq, latest := uint64(1), uint64(0)
	for entries := all["input.times"][head.size:]; len(entries) > 0; {
		e := m.read("The time index 2", entries)
		for ; seq < e.int("a seq"); seq++ {
			latest = max(latest, binary.LittleEndian.Uint64(inputs.records[seq].prefix))
		}
		e.is("the latest time", latest)
		e.is("the running checksum", inputs.records[seq-1].crc)
		e.sumFrom(head.int("checksum of bytes"))
		entries = entries[e.size:]
	}
}
