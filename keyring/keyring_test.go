package keyring_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"filippo.io/age"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/crypt"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/keyring"
)

func newKey() (secret, public string) {
	identity := must.Get(age.GenerateX25519Identity()) //nolint:staticcheck // people have such keys
	return identity.String(), identity.Recipient().String()
}

func inUTF16(text string) string {
	b := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(text)) {
		b = append(b, byte(unit), byte(unit>>8))
	}
	return string(b)
}

func TestIdentityFilesAreReadAsPeopleSaveThem(t *testing.T) {
	first, firstPublic := newKey()
	second, secondPublic := newKey()
	plain := "# created: 2026-01-01\n# public key: " + firstPublic + "\n" + first + "\n" + second + "\n"
	for name, file := range map[string]string{
		"as made":          plain,
		"CRLF":             strings.ReplaceAll(plain, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(plain, "\n", "\r"),
		"BOM":              "\ufeff" + plain,
		"two files joined": "\ufeff" + first + "\n\ufeff# old\n" + second,
		"UTF-16":           inUTF16(plain),
		"lower case":       strings.ToLower(plain),
		"spaces":           "\n  " + first + " \t# new\n\n\t" + second + "  \n\n",
		"with the notice":  "Public key: " + firstPublic + "\n" + plain,
		"a key twice":      plain + first,
	} {
		keys, err := keyring.Parse([]byte(file), keyring.Options{})
		if err != nil || !slices.Equal(keys.PublicKeys(), []string{firstPublic, secondPublic}) {
			t.Errorf("%s gives %v, %v", name, keys, err)
		}
	}
}

func TestRefusalsNameTheCauseAndNoSecret(t *testing.T) {
	secret, public := newKey()
	quantum := must.Get(age.GenerateHybridIdentity()).Recipient().String()
	parse := func(file string, recipients ...string) error {
		_, err := keyring.Parse([]byte(file), keyring.Options{Recipients: recipients})
		return err
	}
	load := func(path string) error { _, err := keyring.Load(path, keyring.Options{}); return err }
	var many []string
	for range 165 {
		_, key := newKey()
		many = append(many, key)
	}
	must.Succeed(t, parse(secret, many[:164]...))
	for want, err := range map[string]error{
		"has no secret key":                   parse("# nothing\n"),
		"line 2 a secret key that is mistype": parse("\n" + secret[:len(secret)-1]),
		"line 1 neither":                      parse("key = " + secret),
		"line 3 neither":                      parse("\n\n" + secret[5:]),
		"line 1 a public key":                 parse(public),
		"an encrypted file":                   parse(crypt.Magic),
		"of SSH":                              parse("-----BEGIN OPENSSH PRIVATE KEY-----"),
		"larger than":                         parse(strings.Repeat("#", 1<<20)),
		"recipient 2 is a secret key":         parse(secret, public, secret),
		"recipient 1 is not a public key":     parse(secret, secret[10:]),
		"cannot be mixed":                     parse(secret, quantum),
		"166 recipients are too many":         parse(secret, many...),
		"in place of the name":                load("./" + secret),
	} {
		must.Fail(t, err, daybook.ErrInvalid, want)
		if strings.Contains(strings.ToUpper(err.Error()), secret[30:40]) {
			t.Errorf("the error quotes the key: %v", err)
		}
	}
}

func TestRecipientsAreReadFromAFile(t *testing.T) {
	secret, public := newKey()
	path := filepath.Join(t.TempDir(), "recipients")
	read := func(text string) ([]string, error) {
		must.Do(os.WriteFile(path, []byte(text), 0o600))
		return keyring.LoadRecipients(path)
	}
	for _, text := range []string{public, inUTF16("# recovery\r\n" + public + "\r\n"), "Public key: " + public + "\n", strings.ToUpper(public)} {
		must.Equal(t, "the recipients", strings.Join(must.Get(read(text)), " "), public)
	}
	for text, want := range map[string]string{"# none": "has no public key", "\n" + secret: "line 2 is a secret key", public[:30]: "line 1 is not a public key"} {
		_, err := read(text)
		must.Fail(t, err, daybook.ErrInvalid, want)
	}
}

func TestAKeyringPrintsNoSecret(t *testing.T) {
	secret, _ := newKey()
	keys := must.Get(keyring.Parse([]byte(secret), keyring.Options{}))
	if text := fmt.Sprintf("%v %+v %#v %#v", keys, daybook.Remote{Keyring: keys}, keys, *keys); strings.Contains(text, secret[20:]) || strings.Contains(text, "secretKey") {
		t.Errorf("it prints as %s", text)
	}
}

func TestTheSizeOfAFileDoesNotDependOnItsRecipients(t *testing.T) {
	secret, public := newKey()
	quantum, other := must.Get(age.GenerateHybridIdentity()), must.Get(age.GenerateHybridIdentity())
	keys := must.Get(keyring.Parse([]byte(secret+"\n"+quantum.String()), keyring.Options{}))
	lists := [][]string{{quantum.Recipient().String()}, {other.Recipient().String(), quantum.Recipient().String()}}
	lists = append(lists, slices.Repeat(lists[0], 10))
	for n := 1; n <= 165; n += 4 {
		lists = append(lists, slices.Repeat([]string{public}, n))
	}
	sizes := []int64{0, 1, crypt.ChunkSize - 1, crypt.ChunkSize, crypt.ChunkSize + 1, 2 * crypt.ChunkSize}
	for i, recipients := range lists {
		var stored bytes.Buffer
		size := sizes[i%len(sizes)]
		w := must.Get(keys.Encrypt(&stored, recipients))
		must.Get(w.Write(make([]byte, size)))
		must.Do(w.Close())
		must.Equal(t, "the stored size", int64(stored.Len()), crypt.StoredSize(size))
		must.Equal(t, "the clear size", crypt.ClearSize(int64(stored.Len())), size)
		must.Equal(t, "the size read", must.Get(io.Copy(io.Discard, must.Get(keys.Decrypt(&stored)))), size)
	}
}

// No change to a header passes for a wrong key, and no wrong key for damage.
func TestAWrongKeyIsToldFromAnAlteredHeader(t *testing.T) {
	secret, public := newKey()
	wrong, _ := newKey()
	keys := must.Get(keyring.Parse([]byte(secret), keyring.Options{}))
	var stored bytes.Buffer
	must.Do(must.Get(keys.Encrypt(&stored, []string{public})).Close())
	_, err := must.Get(keyring.Parse([]byte(wrong), keyring.Options{})).Decrypt(bytes.NewReader(stored.Bytes()))
	must.Fail(t, err, daybook.ErrEncryptionKey)
	for offset := range 200 {
		altered := slices.Clone(stored.Bytes())
		altered[offset] ^= 1 << (offset % 7)
		if _, err := keys.Decrypt(bytes.NewReader(altered)); err == nil || errors.Is(err, daybook.ErrEncryptionKey) {
			t.Errorf("a change at %d gives %v", offset, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	secret, public := newKey()
	f.Add("# key\r\n"+secret+"\n", public)
	f.Add(inUTF16(secret), secret)
	f.Fuzz(func(t *testing.T, file, recipient string) {
		keys, err := keyring.Parse([]byte(file), keyring.Options{Recipients: []string{recipient}})
		switch {
		case err == nil && len(keys.PublicKeys()) == 0:
			t.Error("the keyring is empty")
		case err != nil && (!errors.Is(err, daybook.ErrInvalid) || strings.Contains(strings.ToUpper(err.Error()), "AGE-SECRET-KEY-1")):
			t.Errorf("the error is %v", err)
		}
	})
}
