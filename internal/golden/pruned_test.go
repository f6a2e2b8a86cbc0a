package golden

import (
	"encoding/binary"
	"encoding/hex"
	"math/bits"
	"slices"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/tests/must"
)

// No figure here may ever change. The journal is `packed` without its oldest history.
const (
	prunedJournal                  = "version2/pruned/journal"
	prunedInputs, prunedEvents     = 705, 744
	firstInputFile, firstEventFile = 633, 745
)

func TestAPrunedJournalOpensAndMatchesTheDigestOfTheWhole(t *testing.T) {
	t.Parallel()
	ctx, dir, whole := t.Context(), copyOf(t, prunedJournal), journals[1]
	j := must.Get(daybook.Open(ctx, dir, exchange.Definition(), daybook.Options{MinFree: -1, Logger: quiet}))
	defer j.Close()
	must.Get(j.SubmitBatch(ctx, orders("later", 10)))
	kept := daybook.Digest{Journal: whole.id, Inputs: whole.inputs, Hash: historyDigest}
	report := must.Get(j.Reader().Check(ctx, exchange.Definition(), daybook.CheckOptions{To: whole.inputs, Against: []daybook.Digest{kept}}))
	must.Equal(t, "the hash", report.SHA256, "802b2bacd92435d78eee76455f612f2e0bd8835ddcb6260d67f905ef43093c73")
	must.Equal(t, "the archived snapshots that were compared", report.ArchivedSnapshots, 3)
	must.Equal(t, "the inputs", sound(t, j.Reader()).Inputs, whole.inputs+10-prunedInputs)
}

// checkStart compares the start with the history that was pruned.
func (m *manual) checkStart() {
	le, whole := binary.LittleEndian, "testdata/"+journals[1].name
	inputs, events := m.readLog("input", files(whole)), m.readLog("events", files(whole))
	s := m.read("The start of a pruned history 1", files("testdata/" + prunedJournal)["START"])
	s.isHex("journal id", journals[1].id)
	s.is("seq of the last pruned input", prunedInputs)
	s.is("seq of the last pruned event", prunedEvents)
	s.is("the input log's running checksum", inputs.records[prunedInputs].crc)
	s.is("the event log's running checksum", events.records[prunedEvents].crc)
	s.is("first seq of the first input segment", firstInputFile)
	s.is("first seq of the first event segment", firstEventFile)
	s.is("the running checksum before that input", inputs.records[firstInputFile-1].crc)
	s.is("the running checksum before that event", events.records[firstEventFile-1].crc)
	s.is("time of the last pruned input", le.Uint64(inputs.records[prunedInputs].prefix))
	s.is("the latest time", s.int("time of the last pruned input"))
	must.Equal(m.T, "the day of the prune", timeOf(s.int("when it was pruned")).Format(time.DateOnly), "2026-12-31")

	leaves, _ := m.leavesOf(files(whole))
	hashes := le.AppendUint64(le.AppendUint64(nil, 1), prunedInputs+1)
	for from := uint(1); from <= prunedInputs; {
		size := min(from&-from, 1<<(bits.Len(prunedInputs+1-from)-1))
		hashes, from = append(hashes, m.treeHash(leaves[from:from+size])...), from+size
	}
	s.is("size of the hashes", uint64(len(hashes)))
	s.isHex("body", hex.EncodeToString(slices.Concat(hashes, inputs.records[0].prefix, inputs.records[0].data)))
	s.is("checksum of the body", checksum(0, s.field("body")))
}
