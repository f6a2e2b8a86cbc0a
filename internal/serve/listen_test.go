package serve

import (
	"net"
	"strings"
	"testing"

	"github.com/daybook/daybook/internal/keys"
)

func TestExposure(t *testing.T) {
	for _, c := range []struct {
		ip      net.IP
		door    *door
		refusal string
	}{
		{net.IPv6loopback, &door{}, ""},
		{net.IPv4(127, 0, 0, 1), &door{keys: new(keys.Set)}, ""},
		{nil, &door{}, "loopback only"},
		{net.IPv4zero, &door{certFile: "cert.pem"}, "loopback only"},
		{net.IPv4zero, &door{allowPlainHTTP: true}, "loopback only"},
		{net.IPv4zero, &door{keys: new(keys.Set)}, "in the clear"},
		{nil, &door{keys: new(keys.Set)}, "in the clear"},
		{net.IPv4zero, &door{keys: new(keys.Set), allowPlainHTTP: true}, ""},
		{net.IPv4zero, &door{keys: new(keys.Set), certFile: "cert.pem"}, ""},
	} {
		err := c.door.checkExposure(c.ip)
		if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%v with %+v: got %v, want %q", c.ip, c.door, err, c.refusal)
		}
	}
}
