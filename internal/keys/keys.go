// Package keys makes the tokens of a server's clients, and reads the file that says whose each is.
package keys

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/BurntSushi/toml"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/daybook/daybook/internal/tomlfile"
)

const (
	// tokenPrefix lets a person or a scanner know a leaked token for what it is.
	tokenPrefix = "daybook_"
	// maxKeysBytes is room for over 100,000 keys.
	maxKeysBytes    = 16 << 20
	maxAccountBytes = 255
)

// A Set says whose each token is. It holds only their hashes, so the time that a look-up
// takes tells nothing about a token.
type Set struct {
	holders map[[sha256.Size]byte]Holder
}

// A Holder is whose a token is: an operator, one account, or a program that may only read
// the metrics. The zero value is nobody, and may do nothing.
type Holder struct {
	Operator, Metrics bool
	Account           string
}

// Rules are what differs between the keys files of two programs.
type Rules struct {
	// Program is the name of the program whose command makes keys, for messages.
	Program string
	// Account, if set, narrows the names that an account may have. Its error reads as the
	// end of a sentence about the name.
	Account func(name string) error
}

// CheckAccount says why no account can have this name.
func (r Rules) CheckAccount(name string) (err error) {
	if r.Account != nil {
		err = r.Account(name)
	}
	unprintable := func(c rune) bool { return !strconv.IsPrint(c) }
	if err == nil && (name == "" || len(name) > maxAccountBytes || !utf8.ValidString(name) || strings.ContainsFunc(name, unprintable)) {
		err = fmt.Errorf("must be 1 to %d bytes of printable text", maxAccountBytes)
	}
	if err != nil {
		return fmt.Errorf("the account %.40q %w", name, err)
	}
	return nil
}

// A Key is one entry of a keys file.
type Key struct {
	SHA256   string `json:"sha256"`
	Account  string `json:"account,omitempty"`
	Operator bool   `json:"operator,omitempty"`
	Metrics  bool   `json:"metrics,omitempty"`
}

// New makes a token for an account, or for an operator if account is empty.
func New(account string) (token string, key Key) {
	token = tokenPrefix + rand.Text()
	sum := sha256.Sum256([]byte(token))
	return token, Key{SHA256: hex.EncodeToString(sum[:]), Account: account, Operator: account == ""}
}

// NewForMetrics makes a token that can read /metrics and nothing else.
func NewForMetrics() (token string, key Key) {
	token, key = New("")
	return token, Key{SHA256: key.SHA256, Metrics: true}
}

// HolderOf returns whose a token is, or false if it is not in the set.
func (k *Set) HolderOf(token string) (Holder, bool) {
	holder, known := k.holders[sha256.Sum256([]byte(token))]
	return holder, known
}

// Len returns how many tokens are known.
func (k *Set) Len() int { return len(k.holders) }

// TOML returns the key as it stands in a file. It begins with an empty line, so that it
// can be appended to a file whose last line has no end.
func (k Key) TOML() string {
	holder := fmt.Sprintf("account = %q", k.Account)
	switch {
	case k.Operator:
		holder = "operator = true"
	case k.Metrics:
		holder = "metrics = true"
	}
	return fmt.Sprintf("\n[[key]]\nsha256 = %q\n%s\n", k.SHA256, holder)
}

// Read reads a keys file for a server that is about to start. One bad entry refuses all of it.
func (r Rules) Read(path string) (*Set, error) {
	text, err := readKeysFile(path)
	if err != nil {
		return nil, err
	}
	keys, err := r.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if keys.Len() == 0 {
		return nil, fmt.Errorf("%s: it holds no key, so nobody could get in: append one from `%s key`", path, r.Program)
	}
	return keys, nil
}

func readKeysFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("cannot read the keys: %w", err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxKeysBytes+1))
	if err != nil {
		return "", fmt.Errorf("cannot read the keys: %w", err)
	}
	if len(data) > maxKeysBytes {
		return "", fmt.Errorf("%s: a keys file may have at most %d MiB", path, maxKeysBytes>>20)
	}
	// Windows PowerShell writes UTF-16 when it redirects a new key to a file.
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return string(data), nil
}

// Parse reads the text of a keys file.
func (r Rules) Parse(text string) (*Set, error) {
	file, meta, err := tomlfile.Decode([]byte(text))
	if err != nil {
		return nil, err
	}
	var entries []map[string]toml.Primitive
	for _, name := range slices.Sorted(maps.Keys(file)) {
		if name != "key" || meta.PrimitiveDecode(file[name], &entries) != nil {
			return nil, fmt.Errorf("%.40q is out of place: each entry begins with the line [[key]]", name)
		}
	}

	keys := &Set{holders: make(map[[sha256.Size]byte]Holder, len(entries))}
	for i, entry := range entries {
		sum, c, err := r.parseKey(&meta, entry)
		if earlier, twice := keys.holders[sum]; err == nil && twice && earlier != c {
			err = errors.New("an earlier key gives the same token to someone else")
		}
		if err != nil {
			return nil, fmt.Errorf("key %d: %w", i+1, err)
		}
		keys.holders[sum] = c
	}
	return keys, nil
}

// parseKey never quotes the hash, where a token may have been pasted by mistake.
func (r Rules) parseKey(meta *toml.MetaData, entry map[string]toml.Primitive) (sum [sha256.Size]byte, c Holder, err error) {
	var key Key
	for _, name := range slices.Sorted(maps.Keys(entry)) {
		want := "a string, in double quotes"
		switch name {
		case "sha256":
			err = meta.PrimitiveDecode(entry[name], &key.SHA256)
		case "account":
			err = meta.PrimitiveDecode(entry[name], &key.Account)
		case "operator":
			want, err = "true or false", meta.PrimitiveDecode(entry[name], &key.Operator)
		case "metrics":
			want, err = "true or false", meta.PrimitiveDecode(entry[name], &key.Metrics)
		default:
			return sum, c, fmt.Errorf("unknown field %.40q: the fields are sha256, account, operator and metrics", name)
		}
		if err != nil {
			return sum, c, fmt.Errorf("%s must be %s", name, want)
		}
	}

	hash, err := hex.DecodeString(key.SHA256)
	_, hasAccount := entry["account"]
	switch {
	case key.SHA256 == "":
		return sum, c, errors.New("sha256 is missing")
	case strings.HasPrefix(key.SHA256, tokenPrefix):
		return sum, c, fmt.Errorf("sha256 holds a token, where its hash belongs: make a new key with `%s key`", r.Program)
	case err != nil || len(hash) != sha256.Size:
		return sum, c, errors.New("sha256 must be 64 hexadecimal digits")
	case [sha256.Size]byte(hash) == sha256.Sum256(nil):
		return sum, c, errors.New("sha256 is the hash of an empty token")
	case hasAccount == (key.Operator || key.Metrics), key.Operator && key.Metrics:
		return sum, c, errors.New("it needs either an account, operator = true or metrics = true, and only one of them")
	case !hasAccount:
		return [sha256.Size]byte(hash), Holder{Operator: key.Operator, Metrics: key.Metrics}, nil
	}
	return [sha256.Size]byte(hash), Holder{Account: key.Account}, r.CheckAccount(key.Account)
}
