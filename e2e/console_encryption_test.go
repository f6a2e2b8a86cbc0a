package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/daybook/daybook/internal/s3test"
	"github.com/daybook/daybook/internal/tests/fixture"
)

func TestConsoleSaysWhetherTheBucketIsEncrypted(t *testing.T) {
	j, s, bucket := serveWithBucket(t)
	list(s, "ACME")
	s.stop()

	key := filepath.Join(t.TempDir(), "key.txt")
	must(t, os.WriteFile(key, []byte(fixture.Identity("own").String()), 0o600))
	bucket.Set(s3test.DenyDeletes)
	s = j.serve("--age-identity", key, "--age-recipient", fixture.PublicKey("recovery"))
	b := openBrowser(t, s.url)
	b.sees("#safety", "It is being encrypted to 2 keys, with", "keep any old key")
	b.sees("#troubles", "both clear and encrypted")
	b.expectFailedRequests(outageNoise)
	s.stop()

	bucket.Set(nil)
	openBrowser(t, j.serve("--age-identity", key).url).sees("#safety", "It is encrypted to 2 keys.")
}
