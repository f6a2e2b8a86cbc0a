package golden

import (
	"bytes"
	"crypto/sha256"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/keyring"
)

// No figure here may ever change.
const (
	encryptedBucket, encryptedBackup = "version2/encrypted/bucket", "version2/encrypted/backup"
	encryptedBackupSHA256            = "9ee6e6808a9b8652b8b18445c00dabea21a253629dc70dd3006ea4d5c29bc606"
)

var encrypted = journal{
	id: "e8213f31e82c163d16e96ee7e732f98e", sha256: "842a6a1623a0035c033a0262f1496e026a0a525d37944d4fc8c6aebb22aab288",
	inputs: 330, events: 347, cursor: 300, snapshot: 330,
}

func TestAnEncryptedBucketIsReadAndResumedWithEitherKey(t *testing.T) {
	t.Parallel()
	own, recovery := keyringOf("own"), keyringOf("recovery")
	remote := daybook.Remote{Location: location, Connect: connectToBucket(encryptedBucket), Keyring: recovery}
	r := must.Get(daybook.OpenBucketReader(t.Context(), remote))
	defer r.Close()
	must.Equal(t, "the hash", sound(t, r.Reader).SHA256, encrypted.sha256)
	e := must.Get(r.Status(t.Context(), daybook.StatusOptions{})).Encryption
	must.Equal(t, "the recipients", strings.Join(e.Recipients, " "), own.PublicKeys()[0]+" "+recovery.PublicKeys()[0])
	must.Equal(t, "whether another key may be needed", e.Rekeying, false)

	remote.Keyring = keyringOf("stranger")
	_, err := daybook.OpenBucketReader(t.Context(), remote)
	must.Fail(t, err, daybook.ErrEncryptionKey)

	wantReadAndResumed(t, remote.Connect, own, encrypted)
}

func TestAnEncryptedBackupIsReadAndDecrypted(t *testing.T) {
	t.Parallel()
	dir, opened := copyOf(t, encryptedBackup), t.TempDir()
	_, err := daybook.OpenReader(dir, daybook.ReadOptions{Keyring: keyringOf("own")})
	must.Fail(t, err, daybook.ErrEncryptionKey)

	r := must.Get(daybook.OpenReader(dir, daybook.ReadOptions{Keyring: keyringOf("backup")}))
	must.Equal(t, "the hash", sound(t, r).SHA256, encryptedBackupSHA256)
	must.Get(r.Backup(t.Context(), opened, daybook.BackupOptions{Decrypt: true}))
	j := must.Get(daybook.Open(t.Context(), opened, exchange.Definition(), writerOptions(daybook.Remote{})))
	defer j.Close()
	must.Equal(t, "the recovery", j.Recovery(), daybook.Recovery{Snapshot: 300})
	must.Equal(t, "the cursor", must.Get(j.Reader().Cursor(t.Context(), "reader")), encrypted.cursor)
}

func TestAgeAloneMakesAnOrdinaryBackupOfAnEncryptedOne(t *testing.T) {
	t.Parallel()
	dir, identity := t.TempDir(), must.Get(age.ParseHybridIdentity(testKey("backup")))
	for name, data := range files("testdata/" + encryptedBackup) {
		name, isEncrypted := strings.CutSuffix(filepath.Join(dir, name), ".age")
		if isEncrypted {
			stored := len(data)
			data = must.Get(io.ReadAll(must.Get(age.Decrypt(bytes.NewReader(data), identity))))
			must.Equal(t, "the stored size of "+name, stored, 16384+len(data)+16)
		}
		must.Do(os.MkdirAll(filepath.Dir(name), 0o700))
		must.Do(os.WriteFile(name, data, 0o600))
	}
	must.Equal(t, "the hash", sound(t, must.Get(daybook.OpenReader(dir, daybook.ReadOptions{}))).SHA256, encryptedBackupSHA256)
}

func keyringOf(name string) *keyring.Keyring {
	return must.Get(keyring.Parse([]byte(testKey(name)), keyring.Options{}))
}

// testKey derives an identity that protects nothing. That of the backup is post-quantum.
func testKey(name string) string {
	seed, prefix := sha256.Sum256([]byte("a test key that protects nothing: "+name)), "age-secret-key-"
	if name == "backup" {
		prefix += "pq-"
	}
	return strings.ToUpper(bech32(prefix, seed[:]))
}

// bech32 is the encoding of BIP 173, which age does not export.
func bech32(prefix string, data []byte) string {
	groups := make([]byte, (len(data)*8+4)/5+6) // of five bits, and the last six are the checksum
	for bit := range len(data) * 8 {
		groups[bit/5] |= data[bit/8] >> (7 - bit%8) & 1 << (4 - bit%5)
	}
	summed := make([]byte, 2*len(prefix)+1)
	for i, c := range []byte(prefix) {
		summed[i], summed[len(prefix)+1+i] = c>>5, c&31
	}
	sum := uint32(1)
	for _, group := range append(summed, groups...) {
		top := sum >> 25
		sum = sum&(1<<25-1)<<5 ^ uint32(group)
		for i, generator := range []uint32{0x3b6a57b2, 0x26508e6d, 0x1ea119fa, 0x3d4233dd, 0x2a1462b3} {
			sum ^= top >> i & 1 * generator
		}
	}
	for i := range 6 {
		groups[len(groups)-1-i] = byte((sum ^ 1) >> (5 * i) & 31)
	}
	for i, group := range groups {
		groups[i] = "qpzry9x8gf2tvdw0s3jn54khce6mua7l"[group]
	}
	return prefix + "1" + string(groups)
}
