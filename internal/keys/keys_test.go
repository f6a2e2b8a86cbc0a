package keys

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/daybook/daybook/internal/tests/must"
)

var hashOne, hashTwo = fmt.Sprintf("%x", sha256.Sum256([]byte("one"))), fmt.Sprintf("%x", sha256.Sum256([]byte("two")))

var twoKeys = Key{SHA256: hashOne, Account: "A"}.TOML() + Key{SHA256: hashTwo, Operator: true}.TOML()

var rules = Rules{Program: "ledger"}

func keysFile(t *testing.T, text string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "keys.toml")
	must.Do(os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestKeysAsPeopleSaveThem(t *testing.T) {
	want := map[[sha256.Size]byte]Holder{
		sha256.Sum256([]byte("one")): {Account: "A"},
		sha256.Sum256([]byte("two")): {Operator: true},
	}
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(twoKeys)
	must.Do(err)
	for name, text := range map[string]string{
		"as printed":   twoKeys,
		"from Notepad": "\uFEFF" + strings.ReplaceAll(twoKeys, "\n", "\r\n"),
		"UTF-16":       wide,
		"upper case":   strings.ReplaceAll(twoKeys, hashOne, strings.ToUpper(hashOne)),
		"repeated":     twoKeys + twoKeys,
		"spelled out":  strings.ReplaceAll(twoKeys, `"A"`, "'A' # a trader\noperator = false"),
	} {
		if keys, err := rules.Read(keysFile(t, text)); err != nil || !maps.Equal(keys.holders, want) {
			t.Errorf("%s: got %v, %v", name, keys, err)
		}
	}
}

func TestBadKeysAreNamed(t *testing.T) {
	token, _ := New("")
	change := func(from, to string) string { return strings.Replace(twoKeys, from, to, 1) }
	for text, want := range map[string]string{
		"key = " + strings.Repeat("[", 1000):                   "nested",
		"# none yet\n":                                         "holds no key",
		"[key]\naccount = 'A'":                                 "begins with the line [[key]]",
		change("[[key]]", "[[keys]]"):                          `"keys" is out of place`,
		change("account", "acount"):                            `key 1: unknown field "acount"`,
		change(`"A"`, "7"):                                     "key 1: account must be a string",
		change(`"A"`, `"A\tB"`):                                `key 1: the account "A\tB" must be`,
		change(`"A"`, `""`):                                    `key 1: the account "" must be`,
		change(`"A"`, "A"):                                     "line 4",
		change(`"A"`, "'A'\noperator = true"):                  "key 1: it needs either",
		change("true", "true\nmetrics = true"):                 "key 2: it needs either",
		change("true", "false"):                                "key 2: it needs either",
		change("true", `"false"`):                              "key 2: operator must be true or false",
		change(hashTwo, hashTwo[2:]):                           "key 2: sha256 must be 64 hexadecimal digits",
		change(hashTwo, ""):                                    "key 2: sha256 is missing",
		change(hashTwo, token):                                 "key 2: sha256 holds a token",
		change(hashTwo, hashOne):                               "key 2: an earlier key gives the same token to someone else",
		change(hashTwo, fmt.Sprintf("%x", sha256.Sum256(nil))): "key 2: sha256 is the hash of an empty token",
		twoKeys + token + "\n":                                 "line 9",
		strings.Repeat("#", maxKeysBytes+1):                    "at most 16 MiB",
	} {
		if _, err := rules.Read(keysFile(t, text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), token) {
			t.Errorf("%.200s\ngot %v, want %s", text, err, want)
		}
	}
}

func TestReloadNeverKeepsADeletedKey(t *testing.T) {
	old, err := rules.Parse(twoKeys)
	must.Do(err)
	one, two := Key{SHA256: hashOne, Account: "A"}.TOML(), Key{SHA256: hashTwo, Operator: true}.TOML()
	three := Key{SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte("three"))), Operator: true}.TOML()
	for name, c := range map[string]struct {
		text, wantTokens string
		faulty           bool
	}{
		"empty":                        {"", "", false},
		"commented out":                {strings.ReplaceAll(twoKeys, "\n", "\n# "), "", false},
		"one swapped for another":      {two + three, "two three", false},
		"rubbish":                      {"rubbish", "", true},
		"a stray line":                 {twoKeys + "rubbish\n", "one two", true},
		"a misspelt header":            {twoKeys + "[[keys]]\naccount = 'B'\n", "one two", true},
		"a deletion and a stray line":  {two + "rubbish\n", "two", true},
		"an addition and a stray line": {twoKeys + three + "rubbish\n", "one two", true},
		"only the hash commented out":  {strings.Replace(twoKeys, "sha256", "# sha256", 1), "two", true},
		"only the header deleted":      {strings.Replace(twoKeys, "[[key]]", "", 1), "two", true},
		"a field that is made up":      {one + "revoked = true\n" + two, "two", true},
		"a demotion and a stray line":  {one + Key{SHA256: hashTwo, Account: "B"}.TOML() + "rubbish", "one", true},
		"one token for two holders":    {twoKeys + Key{SHA256: hashTwo, Account: "B"}.TOML(), "one", true},
	} {
		keys, err := rules.Reload(old, keysFile(t, c.text))
		var tokens []string
		for _, token := range []string{"one", "two", "three"} {
			if _, known := keys.holders[sha256.Sum256([]byte(token))]; known {
				tokens = append(tokens, token)
			}
		}
		if got := strings.Join(tokens, " "); got != c.wantTokens || (err != nil) != c.faulty {
			t.Errorf("%s: got the tokens %q and the error %v, want %q", name, got, err, c.wantTokens)
		}
	}
	if keys, err := rules.Reload(old, filepath.Join(t.TempDir(), "missing.toml")); err == nil || keys.Len() != 0 {
		t.Errorf("a missing file gave %d keys and the error %v", keys.Len(), err)
	}
}

func TestReloadKeepsKeysThatCameThroughAPipe(t *testing.T) {
	old, err := rules.Parse(twoKeys)
	must.Do(err)
	pipe, writer, err := os.Pipe()
	must.Do(err)
	defer pipe.Close()
	must.Do(writer.Close())
	if keys, err := rules.Reload(old, fmt.Sprint("/dev/fd/", pipe.Fd())); err == nil || keys.Len() != 2 {
		t.Errorf("got %d keys and the error %v", keys.Len(), err)
	}
}

func FuzzKeys(f *testing.F) {
	f.Add(twoKeys)
	f.Add(twoKeys + "rubbish")
	f.Fuzz(func(t *testing.T, text string) {
		old, err := rules.Parse(twoKeys)
		must.Do(err)
		for sum, c := range rules.stillListed(old, text).holders {
			if old.holders[sum] != c {
				t.Errorf("a faulty file grants a key to %+v", c)
			}
		}
		keys, err := rules.Parse(text)
		if err != nil {
			return
		}
		for _, c := range keys.holders {
			if (c.Operator || c.Metrics) == (c.Account != "") || c.Operator && c.Metrics {
				t.Errorf("a key is for %+v", c)
			}
		}
	})
}

func TestAnyPrintableAccountComesBackFromItsEntry(t *testing.T) {
	for _, account := range []string{"a.rather.long.name@example.com", `Zoë "Z" \ 山田`, strings.Repeat("x", maxAccountBytes)} {
		token, key := New(account)
		holder, _ := must.Get(rules.Parse(key.TOML())).HolderOf(token)
		must.Equal(t, "the holder", holder, Holder{Account: account})
	}
}
