package s3

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/daybook/daybook"
)

const (
	scheme = "s3://"
	// maxPrefix leaves room for the journal's own part of a key, in S3's 1,024 bytes.
	maxPrefix = 800
)

// bucketName is wider than Amazon's rule, as other servers' and its own old names are.
var bucketName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{1,61}[A-Za-z0-9]$`)

// Locate checks a URL of the form s3://BUCKET/PREFIX and a server's URL, and returns
// them in canonical form. The prefix is optional, and is taken as it is written.
//
// An empty endpoint is taken from AWS_ENDPOINT_URL_S3, AWS_ENDPOINT_URL, the profile's
// services section or its endpoint_url, so that the journal remembers it. With none of
// them it stays empty, which means Amazon's. An empty url stays empty too, for the bucket
// that a journal remembers.
func Locate(url, endpoint string) (at daybook.Location, err error) {
	if url != "" {
		bucket, prefix, err := splitURL(url)
		if err != nil {
			return daybook.Location{}, err
		}
		at.URL = strings.TrimSuffix(scheme+bucket+"/"+prefix, "/")
	}
	source := "the endpoint"
	if endpoint == "" && url != "" {
		if endpoint, source, err = usualEndpoint(); err != nil {
			return daybook.Location{}, err
		}
	}
	if endpoint != "" {
		if at.Endpoint, err = cleanEndpoint(endpoint); err != nil {
			return daybook.Location{}, fmt.Errorf("%s %w", source, err)
		}
	}
	return at, nil
}

// splitURL returns a prefix that is empty or ends in a slash. Like cleanEndpoint, it
// does not quote text that may hold a password.
func splitURL(url string) (bucket, prefix string, err error) {
	if len(url) < len(scheme) || !strings.EqualFold(url[:len(scheme)], scheme) {
		return "", "", errors.New("a bucket's URL has the form s3://BUCKET/PREFIX, and its server's URL is given separately, as the endpoint")
	}
	bucket, prefix, _ = strings.Cut(url[len(scheme):], "/")
	if strings.ContainsAny(bucket, ":@") {
		return "", "", errors.New("a bucket's URL has no key, password, host or port: write s3://BUCKET/PREFIX")
	}
	if !bucketName.MatchString(bucket) || strings.Contains(bucket, "..") || net.ParseIP(bucket) != nil {
		return "", "", fmt.Errorf("%.80q is not a valid bucket name: it must have 3 to 63 letters, digits and . _ -, and must not be an IP address", bucket)
	}
	switch prefix = strings.TrimRight(prefix, "/"); {
	case prefix == "":
		return bucket, "", nil
	case len(prefix) > maxPrefix:
		return "", "", fmt.Errorf("the prefix has %d bytes, and may have %d", len(prefix), maxPrefix)
	case strings.Contains(prefix, "?"):
		return "", "", errors.New("a bucket's URL takes no options after a ?: write s3://BUCKET/PREFIX")
	case !utf8.ValidString(prefix), strings.ContainsFunc(prefix, unicode.IsControl):
		return "", "", fmt.Errorf("the prefix %q is not printable text", prefix)
	}
	for part := range strings.SplitSeq(prefix, "/") {
		if part == "" || part == "." || part == ".." {
			return "", "", fmt.Errorf("the prefix %q has a part that is empty, . or .., which servers do not agree on", prefix)
		}
	}
	return bucket, prefix + "/", nil
}

// cleanEndpoint's errors lack their subject.
func cleanEndpoint(endpoint string) (string, error) {
	if strings.Contains(endpoint, "@") {
		return "", errors.New("must hold no key or password, since the journal stores it: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	u, err := url.Parse(endpoint)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return "", errors.New("must be a URL such as https://s3.example.com or http://127.0.0.1:8333")
	}
	if port, err := strconv.ParseUint(cmp.Or(u.Port(), "80"), 10, 16); err != nil || port == 0 {
		return "", errors.New("must have a port from 1 to 65535")
	}
	if strings.Trim(u.Path, "/") != "" || u.RawQuery != "" || u.Fragment != "" {
		return "", errors.New("must end after its host and port: the bucket's name goes in s3://BUCKET/PREFIX")
	}
	return u.Scheme + "://" + strings.ToLower(u.Host), nil
}
