package main

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/crypt"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

// writeKeys saves some of the tests' identities as age-keygen does on Windows.
func writeKeys(path string, names ...string) string {
	text := "\ufeff"
	for _, name := range names {
		text += "# public key: " + fixture.PublicKey(name) + "\r\n" + fixture.Identity(name).String() + "\r\n"
	}
	must.Do(os.WriteFile(path, []byte(text), 0o600))
	return path
}

// keygen FILE NAME... writes an identity file, and FILE.pub. It sets $NAME to each public key, and $NAME_SECRET.
func keygen(ts *testscript.TestScript, _ bool, args []string) {
	writeKeys(ts.MkAbs(args[0]), args[1:]...)
	ts.Check(os.WriteFile(ts.MkAbs(args[0]+".pub"), []byte(fixture.PublicKey(args[1])+"\n"), 0o600))
	for _, name := range args[1:] {
		ts.Setenv(name, fixture.PublicKey(name))
		ts.Setenv(name+"_SECRET", fixture.Identity(name).String())
	}
}

func TestAClusterRotatesItsKeyNodeByNode(t *testing.T) {
	keys := filepath.Join(t.TempDir(), "keys")
	c := newTrio(t, "--remote", "s3://history/p", "--keep-local", "0", "--max-lag", "20ms", "--keep-snapshots", "1", "--snapshot-every", "1000", "--age-identity", keys)
	server := startBucket(t)
	writeKeys(keys, "old")
	for _, name := range trioNames {
		c.launch(name, "--age-recipient", fixture.PublicKey("recovery")) // and never again
	}
	for _, name := range trioNames {
		c.nodes[name].awaitReadyz(http.StatusOK)
	}
	c.nodes["a"].submit(market(t, 6000)...)
	c.nodes["a"].until("segments are evicted", func() bool { return c.nodes["a"].status().Events.Remote.Segments > 0 })

	for _, names := range [][]string{{"old", "new"}, {"new", "old"}, {"new"}} {
		writeKeys(keys, names...)
		for _, name := range trioNames {
			c.nodes[name].stop()
			c.start(name).nodes[name].settled(3)
		}
		for _, s := range c.nodes {
			s.until("the bucket needs no other key", func() bool {
				e := s.status().Encryption
				return !e.Rekeying && strings.Join(e.Recipients, " ") == fixture.PublicKey(names[0])+" "+fixture.PublicKey("recovery")
			})
		}
	}
	wantText(t, c.nodes["b"].ask("GET", "/metrics", ""), "daybook_encryption_recipients 2", "daybook_encryption_rekeying 0")
	for _, s := range c.nodes {
		s.ask("GET", "/v1/events?from=1&limit=1", "")
	}

	// A node is refused without the flag.
	c.nodes["c"].stop()
	bare := c.folder("c").start(append([]string{"serve", "--listen", "127.0.0.1:0"}, c.args("c")[:len(c.args("c"))-2]...)...)
	bare.finish(1)
	bare.wantStderr("no age identity was given")

	c.nodes["a"].stop()
	c.nodes["b"].stop()
	for _, key := range server.Keys() {
		if object := server.Read(key); len(object) > 64 && !bytes.HasPrefix(object, []byte(crypt.Magic)) {
			t.Errorf("%s is clear", key)
		}
	}
	for _, name := range []string{"new", "recovery"} {
		report := result[daybook.CheckReport](journal{t, "s3://history/p"}, "check", "--age-identity", writeKeys(keys, name))
		must.Equal(t, "the inputs", report.Inputs, 6000)
	}
}
