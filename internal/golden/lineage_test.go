package golden

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/must"
)

// A lineage is where a journal comes from.
type lineage struct {
	// family is the id in the journal's files.
	family    string
	ancestors []daybook.Ancestor
}

const (
	gzipID   = "58af07d62a5628ac7aeea2cba9ba8dc0"
	middleID = "afb67b78295d3ae8cfa27719c7356c7f"
	mixedID  = "5dd94cb80d82a3a8e059bb17c4f0ece1"
)

// No figure here may ever change.
var lineages = map[string]lineage{
	"restored": {
		"951d6feb60baa2bf546cd5e1b4cc51ff",
		[]daybook.Ancestor{{Journal: "c90fa3c5875a9a06654dcef2fb1c24c4", Input: 150}},
	},
	"version2/forked": {
		"fb63795559c56f97fb68fb77dbd02601",
		[]daybook.Ancestor{{Journal: "fb63795559c56f97fb68fb77dbd02601", Input: 5, Event: 5}},
	},
	"version2/mixed": {
		gzipID,
		[]daybook.Ancestor{{Journal: gzipID, Input: 1358, Event: 1461}, {Journal: middleID, Input: 1508, Event: 1611}},
	},
	"version2/restored": {
		"fe37bbcf2e8e4e4db297bcc5a15ecdd5",
		[]daybook.Ancestor{{Journal: gzipID, Input: 1358, Event: 1461}, {Journal: middleID, Input: 1400, Event: 1503}, {Journal: mixedID, Input: 1400, Event: 1503}},
	},
}

// family returns the id in the journal's files.
func (g journal) family() string {
	if l, ok := lineages[g.name]; ok {
		return l.family
	}
	return g.id
}

func TestJournalsKnowTheirAncestors(t *testing.T) {
	for _, g := range journals {
		r := must.Get(daybook.OpenReader(copyOf(t, g.name), daybook.ReadOptions{}))
		if got := must.Get(r.Info(t.Context())).Ancestors; !slices.Equal(got, lineages[g.name].ancestors) {
			t.Errorf("%s has the ancestors %+v", g.name, got)
		}
	}
}

func TestACheckpointOfVersion1ResumesInItsDescendants(t *testing.T) {
	at := must.Get(must.Get(daybook.OpenReader(copyOf(t, "gzip"), daybook.ReadOptions{})).CheckpointAt(t.Context(), 1461))
	must.Equal(t, "the checkpoint", at.String(), gzipID+":1461:5a00475b")
	for _, name := range []string{"version2/mixed", "version2/restored"} {
		s := must.Get(must.Get(daybook.OpenReader(copyOf(t, name), daybook.ReadOptions{})).Subscribe(t.Context(), at))
		must.Equal(t, "whether the next event is the middle journal's", s.Next() && s.Checkpoint().Journal == middleID, true)
		s.Close()
	}
}

// checkLineage returns the branch of each fork, by the first input after it.
func (m *manual) checkLineage(g journal, b []byte) map[uint64]uint64 {
	want, branches := lineages[g.name].ancestors, map[uint64]uint64{}
	h := m.read("The lineage 1", b)
	h.isHex("journal id", g.family())
	h.is("number of forks", uint64(len(want)))
	rest := b[h.size:]
	for i, parent := range want {
		fork, id := m.read("The lineage 2", rest), g.id
		if i+1 < len(want) {
			id = want[i+1].Journal
		}
		fork.isHex("the new id", id)
		fork.is("the last input", parent.Input)
		fork.is("the last event", parent.Event)
		branches[parent.Input+1], rest = fork.int("branch"), rest[fork.size:]
	}
	must.Equal(m.T, "the size of the last checksum", len(rest), m.number(`a checksum of all the forks \((\d) bytes`))
	sum := checksum(0, b[h.size:len(b)-len(rest)])
	must.Equal(m.T, "the last checksum", uint64(binary.LittleEndian.Uint32(rest)), sum)
	return branches
}

// checkBranches makes sure that each fork began a segment, and that the later ones have its branch.
func (m *manual) checkBranches(l *log, branches map[uint64]uint64) {
	for first := range branches {
		must.Equal(m.T, "whether a segment begins after a fork", l.segments[first].header != nil, true)
	}
	for first, s := range l.segments {
		var fork uint64
		for after := range branches {
			if after <= first {
				fork = max(fork, after)
			}
		}
		must.Equal(m.T, "a segment's branch", s.branch, branches[fork])
	}
}

// checkAncestors reads the ancestors of a restored journal from its input 0.
func (m *manual) checkAncestors(g journal, zero []byte) {
	var fields map[string]json.RawMessage
	must.Do(json.Unmarshal(zero, &fields))
	var want []string
	for _, a := range lineages[g.name].ancestors {
		want = append(want, fmt.Sprintf(`{%q:%q,%q:%d,%q:%d}`,
			m.says("each with `(\\w+)` \\(its id"), a.Journal, m.says("its id\\), `(\\w+)` and"), a.Input, m.says("its id\\), `\\w+` and `(\\w+)`"), a.Event))
	}
	must.Equal(m.T, "the ancestors", string(fields[m.says("`(\\w+)` lists the journals")]), "["+strings.Join(want, ",")+"]")
}
