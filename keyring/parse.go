package keyring

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"filippo.io/age"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/daybook/daybook/internal/crypt"
)

const (
	secretPrefix = "AGE-SECRET-KEY-"
	// maxFile is the size of a hundred post-quantum identities, with their comments.
	maxFile = 256 << 10
	// maxIdentities bounds the tries that opening one file takes.
	maxIdentities = 100
	// notice begins what age-keygen prints beside its output, which `2>&1` saves with it.
	notice = "public key: "
)

// Load reads the identities in a file, as [Parse] does. The file may be a pipe.
func Load(path string, opts Options) (*Keyring, error) {
	data, err := readFile("identity", path)
	if err != nil {
		return nil, err
	}
	return parse(path, data, opts)
}

// LoadRecipients reads public keys for [Options.Recipients] from a file with one on each line, as `age -R` does.
func LoadRecipients(path string) (keys []string, _ error) {
	data, err := readFile("recipients", path)
	if err != nil {
		return nil, err
	}
	lines, err := linesOf(data)
	if err != nil {
		return nil, invalidf("%s %v", path, err)
	}
	for i, line := range lines {
		if line = strings.TrimPrefix(strings.ToLower(line), notice); line == "" {
			continue
		}
		if _, err := parseRecipient(line); err != nil {
			return nil, invalidf("%s, line %d %v", path, i+1, err)
		}
		keys = append(keys, line)
	}
	if keys == nil {
		return nil, invalidf("%s has no public key", path)
	}
	return keys, nil
}

func readFile(kind, path string) (data []byte, _ error) {
	if hasSecret(path) {
		return nil, invalidf("a secret key was given in place of the name of the %s file", kind)
	}
	f, err := os.Open(path)
	if err == nil {
		defer f.Close()
		data, err = io.ReadAll(io.LimitReader(f, maxFile+1))
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("cannot read the %s file %s: %w", kind, path, failed.Err)
	}
	return data, err
}

// linesOf returns a file's lines without their comments. Its errors go on from the file's name.
func linesOf(data []byte) ([]string, error) {
	if len(data) > maxFile {
		return nil, fmt.Errorf("is larger than %d KiB, which no file of keys is", maxFile>>10)
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	if err != nil {
		return nil, errors.New("is not text")
	}
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)), "\n")
	for i, line := range lines {
		// Files that have been joined have a byte order mark each.
		line, _, _ = strings.Cut(strings.TrimPrefix(line, "\ufeff"), "#")
		lines[i] = strings.TrimSpace(line)
	}
	return lines, nil
}

// Parse takes the text of an identity file: one secret key on each line, and comments that begin with #.
// It may be in UTF-8 or, with a byte order mark, UTF-16. Its errors match [daybook.ErrInvalid].
func Parse(identities []byte, opts Options) (*Keyring, error) {
	return parse("the identity file", identities, opts)
}

func parse(file string, data []byte, opts Options) (*Keyring, error) {
	identities, public, err := parseIdentities(data)
	if err != nil {
		return nil, invalidf("%s %v", file, err)
	}
	k := &Keyring{identities: func() []age.Identity { return identities }, public: public}
	if opts.Recipients == nil {
		return k, nil
	}
	k.further = []string{}
	for i, key := range opts.Recipients {
		key = strings.ToLower(strings.TrimSpace(key))
		if _, err := parseRecipient(key); err != nil {
			return nil, invalidf("recipient %d %v", i+1, err)
		}
		if key != public[0] && !slices.Contains(k.further, key) {
			k.further = append(k.further, key)
		}
	}
	if _, err := k.Encrypt(io.Discard, append(public[:1:1], k.further...)); err != nil {
		return nil, err
	}
	return k, nil
}

// parseIdentities gives errors that go on from the file's name, and quote nothing of it.
func parseIdentities(data []byte) (identities []age.Identity, public []string, _ error) {
	lines, err := linesOf(data)
	if err != nil {
		return nil, nil, err
	}
	for i, line := range lines {
		if line == "" || strings.HasPrefix(strings.ToLower(line), notice+"age1") {
			continue
		}
		identity, key, err := parseIdentity(line)
		if err != nil {
			return nil, nil, fmt.Errorf("has at line %d %w", i+1, err)
		}
		if !slices.Contains(public, key) {
			identities, public = append(identities, identity), append(public, key)
		}
		if len(public) > maxIdentities {
			return nil, nil, fmt.Errorf("has more than %d identities", maxIdentities)
		}
	}
	if len(public) == 0 {
		return nil, nil, errors.New("has no secret key: age-keygen makes one")
	}
	return identities, public, nil
}

func parseIdentity(line string) (_ age.Identity, public string, _ error) {
	switch upper := strings.ToUpper(line); {
	case strings.HasPrefix(upper, secretPrefix+"PQ-"):
		if identity, err := age.ParseHybridIdentity(upper); err == nil {
			return identity, identity.Recipient().String(), nil
		}
	case strings.HasPrefix(upper, secretPrefix):
		if identity, err := age.ParseX25519Identity(upper); err == nil {
			return identity, identity.Recipient().String(), nil
		}
	case strings.HasPrefix(upper, "AGE1"):
		return nil, "", errors.New("a public key, where a secret one (" + secretPrefix + "…) belongs")
	case strings.HasPrefix(line+"\n", crypt.Magic), strings.HasPrefix(upper, "-----BEGIN AGE"):
		return nil, "", errors.New("the start of an encrypted file: decrypt it with `age -d`, which can go through a pipe")
	case strings.HasPrefix(upper, "AGE-PLUGIN-"), strings.HasPrefix(upper, "-----BEGIN"):
		return nil, "", errors.New("the key of a plugin or of SSH, and only those that age-keygen makes are supported")
	default:
		return nil, "", errors.New("neither a secret key (" + secretPrefix + "…) nor a comment (#)")
	}
	return nil, "", errors.New("a secret key that is mistyped or cut short")
}

// parseRecipient gives errors that go on from the recipient's name. They do not quote it, since it may be a secret.
func parseRecipient(key string) (r age.Recipient, err error) {
	switch {
	case hasSecret(key):
		return nil, errors.New("is a secret key: give its public key (age1…), which `age-keygen -y` prints")
	case isPostQuantum(key):
		r, err = age.ParseHybridRecipient(key)
	default:
		r, err = age.ParseX25519Recipient(key) //nolint:staticcheck // people have such keys
	}
	if err != nil {
		return nil, errors.New("is not a public key of age-keygen's (age1…), or is mistyped or cut short")
	}
	return r, nil
}

func isPostQuantum(key string) bool { return strings.HasPrefix(key, "age1pq1") }

func hasSecret(text string) bool { return strings.Contains(strings.ToUpper(text), secretPrefix) }
