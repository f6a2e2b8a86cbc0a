package crypt

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/tests/must"
)

// names is a keyring that only says who it is.
type names struct {
	Keyring
	held, further string
}

func (n names) PublicKeys() []string         { return strings.Fields(n.held) }
func (n names) Recipients() ([]string, bool) { return strings.Fields(n.further), n.further != "" }

func (names) Encrypt(dst io.Writer, _ []string) (io.WriteCloser, error) {
	_, err := dst.Write(make([]byte, HeadSize))
	return nil, err
}

func TestSettle(t *testing.T) {
	const none = " "
	for _, c := range []struct{ what, before, held, further, want string }{
		{"a first key", "", "a", "", "a"},
		{"a first key, with a spare one in its file", "", "a b", "r", "a r"},
		{"the recipients are not named again", "a r", "a", "", "a r"},
		{"the recovery key stands in", "a r", "r", "", "a r"},
		{"a rotation", "a r", "b a", "", "b r"},
		{"a rotation after the key is lost", "a r", "b r", "", "b r"},
		{"a new key that is not yet first", "a r", "a b", "", "a r"},
		{"other recipients", "a r", "a", "s a s", "a s"},
		{"no recipients", "a r", "a", none, "a"},
		{"the same, from another node", "a b", "b", "a", "a b"},
		{"a wrong key", "a r", "b", "a r", ""},
	} {
		before := Recipients{Keys: strings.Fields(c.before), Serial: 1}
		got, err := before.Settle(names{held: c.held, further: c.further})
		if c.want == "" {
			must.Fail(t, err, ErrKey)
			continue
		}
		must.Succeed(t, err)
		must.Equal(t, c.what, strings.Join(got.Keys, " "), c.want)
		must.Equal(t, c.what+": that the serial has risen", got.Serial > before.Serial, c.want != c.before)
	}
}

func TestEveryChangeToTheRecipientsIsDamage(t *testing.T) {
	file := Recipients{Keys: []string{"age1own", "age1recovery"}, Serial: 2}.Encode()
	must.Get(ParseRecipients(file))
	for i := range file {
		flipped := bytes.Clone(file)
		flipped[i] ^= 1
		for _, harmed := range [][]byte{file[:i], flipped} {
			if _, err := ParseRecipients(harmed); !segment.IsDamage(err) {
				t.Errorf("%q gives %v", harmed, err)
			}
		}
	}
}

func FuzzParseRecipients(f *testing.F) {
	f.Add(Recipients{Keys: []string{"age1own"}, Serial: 1}.Encode())
	f.Fuzz(func(t *testing.T, file []byte) {
		r, err := ParseRecipients(file)
		if _, damage := errors.AsType[*segment.DamageError](err); damage == r.IsSet() {
			t.Errorf("it gives %v and %v", r, err)
		}
	})
}
