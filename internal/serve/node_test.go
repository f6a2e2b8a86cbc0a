package serve

import (
	"maps"
	"net"
	"strings"
	"testing"
)

func FuzzPeers(f *testing.F) {
	for _, list := range []string{"a=h:1,b=[::1]:2", "a=h:1, b=h:2 ", "a=h:1 b=h:2", "a=h:1,a=h:2", "h:1", "a=:1", ","} {
		f.Add(list)
	}
	f.Fuzz(func(t *testing.T, list string) {
		peers, err := parsePeers(list)
		if err != nil {
			return
		}
		var entries []string
		for name, address := range peers {
			if host, _, err := net.SplitHostPort(address); err != nil || host == "" || name == "" {
				t.Errorf("%q gives %q at %q", list, name, address)
			}
			entries = append(entries, name+"="+address)
		}
		if again, _ := parsePeers(strings.Join(entries, ",")); !maps.Equal(again, peers) || len(peers) != strings.Count(list, ",")+1 {
			t.Errorf("%q gives %q, and that gives %q", list, peers, again)
		}
	})
}
