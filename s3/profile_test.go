package s3_test

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/s3test"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/s3"
)

const role = "role_arn = arn:aws:iam::123456789012:role/archivist\n"

// startMock serves on loopback, names its URL in a variable, and counts its requests.
func startMock(t *testing.T, variable string, handle http.HandlerFunc) *atomic.Int64 {
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		handle(w, r)
	}))
	t.Cleanup(server.Close)
	t.Setenv(variable, server.URL)
	return &requests
}

// assumeRole is STS, which gives the key "assumed" to one key.
func assumeRole(keyID string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.Header.Get("Authorization"), "="+keyID+"/") || !strings.HasSuffix(r.FormValue("RoleArn"), "/archivist") {
			w.WriteHeader(http.StatusForbidden)
			fmt.Fprint(w, "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>")
			return
		}
		fmt.Fprintf(w, `<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>assumed</AccessKeyId><SecretAccessKey>%s</SecretAccessKey>
			<SessionToken>%s</SessionToken><Expiration>2200-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>`, s3test.Secret, s3test.Token)
	}
}

// script writes a program whose path has a space in it.
func script(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "get keys")
	must.Succeed(t, os.WriteFile(path, []byte("#!/bin/sh\n"+text+"\n"), 0o700))
	return path
}

// printKeys gives its second argument as the key's id, or else "plain".
const printKeys = `echo "{\"Version\": 1, \"AccessKeyId\": \"${2:-plain}\", \"SecretAccessKey\": \"` + s3test.Secret + `\"}"`

func TestAProfileAssumesItsRoleOnce(t *testing.T) {
	for name, source := range map[string]string{
		"from keys":      profile("profile base", "base"),
		"from a process": fmt.Sprintf("[profile base]\ncredential_process = %q --as \"base\"\n", script(t, printKeys)),
	} {
		t.Run(name, func(t *testing.T) {
			server := startServer(t)
			dropKeys(t)
			server.Set(admit("assumed"))
			asked := startMock(t, "AWS_ENDPOINT_URL_STS", assumeRole("base"))
			setFile(t, "AWS_CONFIG_FILE", "[default]\nsource_profile = base\n"+role+source)
			b := connect(t, bucketURL)
			must.Succeed(t, put(t.Context(), b, "k", nil))
			must.Succeed(t, put(t.Context(), b, "k", nil))
			if asked.Load() != 1 {
				t.Errorf("STS was asked %d times", asked.Load())
			}
		})
	}
}

func TestARoleThatCannotBeAssumed(t *testing.T) {
	server := startServer(t)
	dropKeys(t)
	setFile(t, "AWS_CONFIG_FILE", "[default]\nsource_profile = base\n"+role+profile("profile base", "base"))
	for kind, handle := range map[error]http.HandlerFunc{
		fs.ErrPermission:      assumeRole("another"),
		daybook.ErrBucketBusy: func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) },
	} {
		asked := startMock(t, "AWS_ENDPOINT_URL_STS", handle)
		if err := put(t.Context(), connect(t, bucketURL), "k", nil); !errors.Is(err, kind) || asked.Load() != 1 || server.Requests.Load() > 0 {
			t.Errorf("got %v after %d requests, want %v", err, asked.Load(), kind)
		}
	}
}

func TestCredentialProcessIsQuotedAsInAShell(t *testing.T) {
	server, path := startServer(t), script(t, printKeys)
	dropKeys(t)
	for command, keyID := range map[string]string{
		`"PATH"`: "plain", `'PATH'`: "plain", `"PATH" --as ann`: "ann", `"PATH" --as "bob"`: "bob", `sh "PATH" --as "cy" x`: "cy",
	} {
		setFile(t, "AWS_CONFIG_FILE", "[default]\ncredential_process = "+strings.ReplaceAll(command, "PATH", path)+"\n")
		server.Set(admit(keyID))
		if err := put(t.Context(), connect(t, bucketURL), "k", nil); err != nil {
			t.Errorf("%s: %v", command, err)
		}
	}
	setFile(t, "AWS_CONFIG_FILE", fmt.Sprintf("[default]\ncredential_process = %q\n", script(t, "echo "+s3test.Secret)))
	wantError(t, put(t.Context(), connect(t, bucketURL), "k", nil), "credential_process")
}

func TestAServicesSectionGivesTheEndpoint(t *testing.T) {
	startServer(t)
	t.Setenv("AWS_ENDPOINT_URL", "")
	const head = "[default]\nendpoint_url = http://127.0.0.1:1\nservices = local\n"
	setFile(t, "AWS_CONFIG_FILE", head+"[services local]\ns3 =\n  endpoint_url = http://127.0.0.1:2\n")
	if at, err := s3.Locate(bucketURL, ""); err != nil || at.Endpoint != "http://127.0.0.1:2" {
		t.Errorf("got %+v and %v", at, err)
	}
	setFile(t, "AWS_CONFIG_FILE", head)
	_, err := s3.Locate(bucketURL, "")
	wantError(t, err, "[services local]")
}

func TestTheInstancesRoleIsUsedOnlyIfAskedFor(t *testing.T) {
	metadata := func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "600")
		if r.Method == http.MethodPut || strings.HasSuffix(r.URL.Path, "credentials/") {
			fmt.Fprint(w, "name")
			return
		}
		fmt.Fprintf(w, `{"Code": "Success", "AccessKeyId": "instance", "SecretAccessKey": %q, "Token": "t", "Expiration": "2200-01-01T00:00:00Z"}`, s3test.Secret)
	}
	for name, c := range map[string]struct{ variable, config, keyID string }{
		"EC2":               {"AWS_EC2_METADATA_SERVICE_ENDPOINT", "[default]\ndefaults_mode = auto\n", "instance"},
		"a container":       {"AWS_CONTAINER_CREDENTIALS_FULL_URI", "", "instance"},
		"a role's source":   {"AWS_EC2_METADATA_SERVICE_ENDPOINT", "[default]\ncredential_source = Ec2InstanceMetadata\n" + role, "assumed"},
		"a source's source": {"AWS_EC2_METADATA_SERVICE_ENDPOINT", "[default]\nsource_profile = b\n" + role + "[profile b]\ncredential_source = Ec2InstanceMetadata\n" + role, ""},
	} {
		t.Run(name, func(t *testing.T) {
			server := startServer(t)
			dropKeys(t)
			asked := startMock(t, c.variable, metadata)
			t.Setenv("AWS_EC2_METADATA_DISABLED", "") // its endpoint is on loopback
			startMock(t, "AWS_ENDPOINT_URL_STS", assumeRole("instance"))
			setFile(t, "AWS_CONFIG_FILE", c.config)
			if err := put(t.Context(), connect(t, bucketURL), "k", nil); !errors.Is(err, fs.ErrPermission) || asked.Load() > 0 {
				t.Fatalf("got %v, after %d requests for metadata", err, asked.Load())
			}
			if c.keyID != "" {
				b, err := s3.Options{InstanceRole: true}.Connect(daybook.Location{URL: bucketURL})
				must.Succeed(t, err)
				server.Set(admit(c.keyID))
				must.Succeed(t, put(t.Context(), b, "k", nil))
			}
		})
	}
}

func TestAHugeSettingsFileIsRefused(t *testing.T) {
	for _, variable := range []string{"AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_CA_BUNDLE"} {
		startServer(t)
		dropKeys(t)
		setFile(t, variable, "")
		must.Succeed(t, os.Truncate(os.Getenv(variable), 1<<30))
		b, err := s3.Connect(daybook.Location{URL: bucketURL})
		if err == nil {
			err = put(t.Context(), b, "k", nil)
		}
		wantError(t, err, "16 MiB")
	}
}

func TestRequestsUseNothingThatOtherServersRefuse(t *testing.T) {
	server := startServer(t)
	secure := httptest.NewTLSServer(server.Config.Handler) // the SDK sends trailers only over TLS
	defer secure.Close()
	trust(t, secure)
	t.Setenv("AWS_REQUEST_CHECKSUM_CALCULATION", "when_supported")
	server.Set(func(w http.ResponseWriter, r *http.Request, sound http.Handler) {
		headers := strings.ToLower(fmt.Sprint(r.Header, r.TransferEncoding))
		for _, word := range []string{"checksum", "chunked", "trailer", "streaming", "unsigned", "accept-encoding"} {
			if strings.Contains(headers, word) {
				t.Errorf("a %s has %q in %s", r.Method, word, headers)
			}
		}
		sound.ServeHTTP(w, r)
	})
	for _, endpoint := range []string{server.URL, secure.URL} {
		t.Setenv("AWS_ENDPOINT_URL", endpoint)
		b := connect(t, bucketURL)
		must.Succeed(t, put(t.Context(), b, "k", []byte("content")))
		must.Succeed(t, errOf(get(t.Context(), b, "k", 0, 7)))
		must.Succeed(t, errOf(list(t.Context(), b, "")))
	}
}
