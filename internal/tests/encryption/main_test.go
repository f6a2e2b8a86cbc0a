package encryption

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"filippo.io/age"
	"go.uber.org/goleak"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func remote(b *fixture.Bucket, keys daybook.Keyring) daybook.Remote {
	r := b.Remote()
	r.Keyring = keys
	return r
}

func options(b *fixture.Bucket, keys daybook.Keyring) daybook.Options {
	opts := b.Options()
	opts.Remote.Keyring = keys
	return opts
}

func reader(dir string, b *fixture.Bucket, keys daybook.Keyring) *daybook.Reader {
	return must.Get(daybook.OpenReader(dir, daybook.ReadOptions{Connect: b.Connect, Keyring: keys}))
}

// evicted makes a closed journal whose older segments are only in the bucket.
func evicted(t *testing.T, last uint64, keys daybook.Keyring) (string, *fixture.Bucket) {
	dir, b := fixture.History(t, fixture.SmallOptions(), last), fixture.NewBucket()
	must.Get(fixture.ArchiveTo(dir, remote(b, keys)))
	return dir, b
}

// wantInBucket checks that the bucket alone, with some keys, gives the inputs up to last.
func wantInBucket(t *testing.T, b *fixture.Bucket, keys daybook.Keyring, last uint64) {
	t.Helper()
	r := must.Get(daybook.OpenBucketReader(t.Context(), remote(b, keys)))
	defer r.Close()
	fixture.WantWhole(t, r.Reader, last)
}

// open decrypts with the age library alone.
func open(stored []byte, identity string) ([]byte, error) {
	r, err := age.Decrypt(bytes.NewReader(stored), fixture.Identity(identity))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}

// secrets returns the objects that say anything of the journal: all but the claims and the index.
func secrets(b *fixture.Bucket) map[string]string {
	objects := map[string]string{}
	for key, data := range b.Clone().Objects {
		if claim := len(data) == 32 && bytes.HasPrefix(data, []byte("DAYBKCLM")); !claim && !strings.HasPrefix(key, "journals/") {
			objects[key] = string(data)
		}
	}
	return objects
}

// filesOf returns a backup's files that are not empty.
func filesOf(dir string) map[string]string {
	files := fixture.Contents(dir)
	for name, data := range files {
		if data == "" {
			delete(files, name)
		}
	}
	return files
}

// wantReadableBy checks who of the tests' people can open each of some files, and that no other can.
func wantReadableBy(t *testing.T, files map[string]string, names string) {
	t.Helper()
	if len(files) == 0 {
		t.Fatal("there is nothing to open")
	}
	for file, data := range files {
		for _, name := range []string{"old", "new", "recovery"} {
			if _, err := open([]byte(data), name); (err == nil) != strings.Contains(names, name) {
				t.Fatalf("%s should be for %q, and the key %q gives: %v", file, names, name, err)
			}
		}
	}
}

// wantKeyError checks that an error is about the key, and passes for nothing else.
func wantKeyError(t *testing.T, err error) {
	t.Helper()
	must.Fail(t, err, daybook.ErrEncryptionKey)
	if fixture.IsDamage(err) || strings.Contains(err.Error(), "AGE-SECRET") {
		t.Fatalf("the error is %v", err)
	}
}
