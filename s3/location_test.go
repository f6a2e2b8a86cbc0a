package s3_test

import (
	"strings"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/s3test"
	"github.com/daybook/daybook/s3"
)

func TestLocateGivesOneSpelling(t *testing.T) {
	startServer(t)
	t.Setenv("AWS_ENDPOINT_URL", "")
	want := func(url, endpoint string, want daybook.Location) {
		t.Helper()
		if got, err := s3.Locate(url, endpoint); err != nil || got != want {
			t.Errorf("%q and %q: got %+v and %v, want %+v", url, endpoint, got, err, want)
		}
	}
	want("s3://history/", "", daybook.Location{URL: "s3://history"})
	want("S3://history/A/b//", "HTTP://LocalHost:8333/", daybook.Location{URL: "s3://history/A/b", Endpoint: "http://localhost:8333"})
	want("", "https://[::1]:9000", daybook.Location{Endpoint: "https://[::1]:9000"})

	// Each source beats the one before.
	setFile(t, "AWS_CONFIG_FILE", "[default]\nendpoint_url = http://127.0.0.1:1\ns3 =\n  max_queue_size = 10\n")
	want(bucketURL, "", daybook.Location{URL: bucketURL, Endpoint: "http://127.0.0.1:1"})
	t.Setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:2")
	want(bucketURL, "", daybook.Location{URL: bucketURL, Endpoint: "http://127.0.0.1:2"})
	t.Setenv("AWS_ENDPOINT_URL_S3", "http://127.0.0.1:3")
	want(bucketURL, "", daybook.Location{URL: bucketURL, Endpoint: "http://127.0.0.1:3"})
	want(bucketURL, "http://127.0.0.1:4", daybook.Location{URL: bucketURL, Endpoint: "http://127.0.0.1:4"})
	want("", "", daybook.Location{})
}

func TestLocateRefusesWithoutGivingASecretAway(t *testing.T) {
	startServer(t)
	for url, words := range map[string]string{
		"history/p":                               "s3://BUCKET/PREFIX",
		"https://127.0.0.1/p":                     "s3://BUCKET/PREFIX",
		"s3://":                                   "not a valid bucket name",
		"s3://his tory":                           "not a valid bucket name",
		"s3://127.0.0.1:9000/b":                   "host or port",
		"s3://history//p":                         "empty, . or ..",
		"s3://history/p/../q":                     "empty, . or ..",
		"s3://history/p\r":                        "not printable",
		"s3://history/\xff":                       "not printable",
		"s3://history/p?key=" + s3test.Secret:     "no options",
		"s3://id:" + s3test.Secret + "/x@history": "no key, password",
		bucketURL + strings.Repeat("p", 800):      "may have 800",
	} {
		_, err := s3.Locate(url, "")
		wantError(t, err, words)
	}
	for endpoint, words := range map[string]string{
		"localhost:8333":                            "must be a URL",
		"ftp://localhost":                           "must be a URL",
		"http://":                                   "must be a URL",
		"http://localhost:99999":                    "port from 1",
		"http://localhost/history":                  "must end after its host",
		"http://localhost?" + s3test.Secret:         "must end after its host",
		"http://id:" + s3test.Secret + "@localhost": "no key or password",
	} {
		_, err := s3.Locate(bucketURL, endpoint)
		wantError(t, err, words)
		t.Setenv("AWS_ENDPOINT_URL", endpoint)
		_, err = s3.Connect(daybook.Location{URL: bucketURL})
		wantError(t, err, "AWS_ENDPOINT_URL must")
	}
}
