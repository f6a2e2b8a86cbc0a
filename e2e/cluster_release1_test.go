package e2e

import (
	"os"
	"testing"

	"github.com/tidwall/gjson"
)

// TestClusterFromRelease1 starts a journal whose writer was killed with two empty peers, and then runs an operator's
// commands on each folder while its node is busy.
func TestClusterFromRelease1(t *testing.T) {
	const id, cursor = "58af07d62a5628ac7aeea2cba9ba8dc0", 1280
	golden := checkReport{OK: true, Inputs: 1358, Events: 1461, SHA256: "06af775adc2565e56bedad62e15a7a41c04df1990d368a37512ed8abdf0caa90"}
	c := newTrio(t, nil)
	// Not in the first node, which would found the cluster anyway.
	must(t, os.CopyFS(c.nodes[2].dir, os.DirFS("../internal/golden/testdata/gzip")))
	c.launch()
	for _, n := range c.nodes {
		if got := n.sound(); got != golden {
			t.Fatalf("the check of %s gives %+v, and that of release 1 %+v", n.name, got, golden)
		}
	}

	l := startKeyedLoad(c, golden.Inputs)
	l.awaitAnswers(40)
	for _, n := range c.nodes {
		useRunningFolder(n)
	}
	killAndRestart(l, c.nodes[2])
	l.stop()
	c.stop()
	c.wantSameFolders()
	l.wantExactlyOnce(c.nodes[0].journal)
	for _, n := range c.nodes {
		if now := n.status(); now.Journal != id || now.Cursors["reader"] != cursor {
			t.Errorf("want %s to keep the id %s and the cursor at %d, got %+v", n.name, id, cursor, now)
		}
	}
	if !c.network.sawAccount.Load() {
		t.Error("the relays saw no account's name, though there is no TLS")
	}
}

// useRunningFolder checks that each command sees at least as much as the one before it.
func useRunningFolder(n *node) {
	n.t.Helper()
	before := n.status()
	var last uint64
	n.cat(func(line []byte) {
		if last++; gjson.GetBytes(line, "seq").Uint() != last {
			n.t.Fatalf("want event %d from %s, got %s", last, n.name, line)
		}
	}, "events")
	report := n.sound()
	backup := newJournal(n.t)
	n.run("backup", "--to", backup.dir)
	copied := backup.sound()
	if last < before.Events.LastSeq || report.Events < last || copied.Events < report.Events {
		n.t.Errorf("of the events of %s, status saw %d, cat %d, check %d and backup %d", n.name, before.Events.LastSeq, last, report.Events, copied.Events)
	}
}
