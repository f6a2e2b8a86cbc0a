package golden

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/cluster"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/tests/must"
)

// No figure here may ever change. The journal has 100 of the inputs, and the Raft log all.
var node = journal{
	name: "version2/node/journal", id: "cfb62c4ca1f647c996eb6b85676b3506",
	sha256: "2b260bcd0b58eab86b351cbf5f61d9e3e8367fa9bf5a5345b1c1e70e86bb042c", inputs: 120, events: 120, cursor: 60, snapshot: 100,
}

func TestANodesFolderGivesUpItsRaftLog(t *testing.T) {
	dir := copyOf(t, node.name)
	report := must.Get(cluster.Leave(t.Context(), dir, cluster.LeaveOptions{Apply: true, Logger: quiet}))
	report.Term = 0
	must.Equal(t, "the report", report, cluster.LeaveReport{Node: "a", Applied: true, InputSeq: node.inputs, FromRaftLog: node.inputs - node.snapshot})
	j := must.Get(daybook.Open(t.Context(), dir, exchange.Definition(), daybook.Options{MinFree: -1, Logger: quiet}))
	defer j.Close()
	must.Equal(t, "the hash", sound(t, j.Reader()).SHA256, node.sha256)
	must.Equal(t, "the parent", must.Get(j.Reader().Info(t.Context())).Parent, node.id)
	must.Equal(t, "the cursor", must.Get(j.Reader().Cursor(t.Context(), "reader")), node.cursor)
}

// checkNode reads the member file, and finds the journal's inputs in the Raft log.
func (m *manual) checkNode() {
	le, all := binary.LittleEndian, files("testdata/"+node.name)
	member := m.read("A node's folder 1", all["raft/member"])
	member.is("stage", 0)
	member.isHex("journal id", node.id)
	member.is("the cluster's segment size", 4096)
	must.Equal(m.T, "the name", strings.TrimRight(string(member.field("the node's name")), "\x00"), "a")

	segment := all["raft/raft-00000000000000000001.log"]
	header := m.read("Segments 1", segment)
	must.Equal(m.T, "the cluster's id", string(header.field("journal id")), string(member.field("the cluster's id")))
	inputs, last := m.readLog("input", all), uint64(0)
	for rest := segment[header.size:]; len(rest) > 0; {
		batch := m.read("Segments 2", rest)
		size := int(batch.int("size of the records"))
		records := rest[batch.size:][:size]
		if rest = rest[batch.size+size:]; size == 0 {
			continue
		}
		var saved pb.Message
		must.Do(proto.Unmarshal(records[4:], &saved))
		for _, e := range saved.Entries {
			if data := e.GetData(); e.GetType() == pb.EntryNormal && len(data) > 0 && int(data[0]) == m.number(`\| (\d) \| the end of history before`) {
				must.Equal(m.T, "the input before an entry", le.Uint64(data[1:]), last)
				if last = le.Uint64(data[25:]); last <= node.snapshot {
					must.Equal(m.T, "the checksum after it", uint64(le.Uint32(data[41:])), inputs.records[last].crc)
					want := inputs.records[last].data
					must.Equal(m.T, "that it ends with its last input", slices.Equal(data[len(data)-len(want):], want), true)
				}
			}
		}
	}
	must.Equal(m.T, "the last input in the Raft log", last, node.inputs)
}
