package s3

import (
	"regexp"
	"strings"
)

// amazonHost matches Amazon's S3 endpoints. Its groups are what marks a special one, such as
// a FIPS or VPC endpoint, and the region.
var amazonHost = regexp.MustCompile(`^(.+\.)?s3(-fips)?(\.dualstack)?(?:[.-]([a-z]{2,4}(?:-[a-z]+)+-\d+))?(\.vpce)?\.amazonaws\.com(?:\.cn)?$`)

// An address is how the SDK is to reach a server.
type address struct {
	// endpoint is nil for Amazon's usual ones, of which the SDK picks the region's.
	endpoint *string
	// region is the one in the endpoint's name, if any.
	region string
	// pathStyle puts the bucket's name into the path. In the host it needs DNS to match,
	// which few servers but Amazon's and Alibaba's have, and the latter insists on it.
	pathStyle bool
}

// addressOf takes an endpoint as [Locate] spells it.
func addressOf(endpoint string) address {
	if endpoint == "" {
		return address{}
	}
	scheme, host, _ := strings.Cut(endpoint, "://")
	match := amazonHost.FindStringSubmatch(host)
	switch {
	case match == nil:
		return address{endpoint: &endpoint, pathStyle: !strings.HasSuffix(host, ".aliyuncs.com")}
	case scheme == "https" && match[1]+match[2]+match[3]+match[5] == "":
		return address{region: match[4]}
	}
	return address{endpoint: &endpoint, region: match[4]}
}
