package s3_test

import (
	"encoding/pem"
	"errors"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/daybook/daybook/internal/s3test"
	"github.com/daybook/daybook/internal/tests/must"
)

// setFile writes a file, and names it in a variable.
func setFile(t *testing.T, variable, text string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	must.Succeed(t, os.WriteFile(path, []byte(text), 0o600))
	t.Setenv(variable, path)
}

func profile(name, keyID string) string {
	return "[" + name + "]\naws_access_key_id = " + keyID + "\naws_secret_access_key = " + s3test.Secret + "\n"
}

// admit denies every request but those whose signature names all the words.
func admit(words ...string) s3test.Fault {
	return func(w http.ResponseWriter, r *http.Request, sound http.Handler) {
		for _, word := range words {
			if !strings.Contains(r.Header.Get("Authorization"), word+"/") {
				s3test.Deny(w, r, sound)
				return
			}
		}
		sound.ServeHTTP(w, r)
	}
}

func dropKeys(t *testing.T) {
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
}

func TestCredentialsComeFromVariablesAndThenFiles(t *testing.T) {
	server := startServer(t)
	setFile(t, "AWS_SHARED_CREDENTIALS_FILE", profile("default", "first")+profile("audit", "second"))
	setFile(t, "AWS_CONFIG_FILE", "[profile audit]\nregion = eu-west-3\n")
	signs := func(words ...string) {
		t.Helper()
		server.Set(admit(words...))
		must.Succeed(t, put(t.Context(), connect(t, bucketURL), "k", []byte("content")))
	}
	signs(s3test.KeyID, "us-east-1")
	dropKeys(t)
	signs("first")
	t.Setenv("AWS_PROFILE", "audit")
	signs("second", "eu-west-3")
}

func TestRenewedCredentialsAreReadAfterADenial(t *testing.T) {
	server := startServer(t)
	dropKeys(t)
	server.Set(admit("new"))
	b := connect(t, bucketURL)
	wantError(t, put(t.Context(), b, "k", nil), "needs credentials")
	setFile(t, "AWS_SHARED_CREDENTIALS_FILE", profile("default", "old"))
	wantError(t, put(t.Context(), b, "k", nil), "denies access")
	setFile(t, "AWS_SHARED_CREDENTIALS_FILE", profile("default", "new"))
	must.Succeed(t, put(t.Context(), b, "k", []byte("content")))
}

func TestNoRequestGoesUnsigned(t *testing.T) {
	for _, test := range []struct{ variable, value, file, words string }{
		{words: "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY are not set"},
		{variable: "AWS_SHARED_CREDENTIALS_FILE", value: filepath.Join(t.TempDir(), "none"), words: "has no keys"},
		{variable: "AWS_SECRET_ACCESS_KEY", value: s3test.Secret, file: profile("default", "id"), words: "only one of"},
		{variable: "AWS_PROFILE", value: "typo", file: profile("default", "id"), words: `no keys for the profile "typo"`},
		{file: "\ufeff" + profile("default", "id"), words: "byte order mark"},
		{file: "[default]\n", words: "has no keys"},
		{file: "[default]\naws_secret_access_key = " + s3test.Secret, words: "must both be set"},
		{file: "[default]\naws_secret_access_key " + s3test.Secret, words: "has a line that is neither"},
		{file: "[default\\" + s3test.Secret, words: "has a line that is neither"},
	} {
		server := startServer(t)
		dropKeys(t)
		setFile(t, "AWS_SHARED_CREDENTIALS_FILE", test.file)
		if test.variable != "" {
			t.Setenv(test.variable, test.value)
		}
		_, err := get(t.Context(), connect(t, bucketURL), "k", 0, 1)
		wantError(t, err, test.words)
		if !errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist) || server.Requests.Load() > 0 {
			t.Errorf("%q matches the wrong errors, or came after a request", err)
		}
	}
}

func TestPrivateCertificateNeedsItsBundle(t *testing.T) {
	secure := httptest.NewUnstartedServer(startServer(t).Config.Handler)
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	defer secure.Close()
	t.Setenv("AWS_ENDPOINT_URL", secure.URL)
	wantError(t, put(t.Context(), connect(t, bucketURL), "k", []byte("content")), "certificate")
	trust(t, secure)
	must.Succeed(t, put(t.Context(), connect(t, bucketURL), "k", []byte("content")))
}

func trust(t *testing.T, secure *httptest.Server) {
	setFile(t, "AWS_CA_BUNDLE", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})))
}
