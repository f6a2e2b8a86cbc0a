package s3

import (
	"cmp"
	"testing"

	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
)

// This only works out URLs, and sends nothing.
func TestWhereRequestsGo(t *testing.T) {
	for endpoint, want := range map[string]string{
		"":                                        "https://history.s3.eu-north-1.amazonaws.com",
		"https://s3.amazonaws.com":                "https://history.s3.eu-north-1.amazonaws.com",
		"https://s3.us-gov-west-1.amazonaws.com":  "https://history.s3.us-gov-west-1.amazonaws.com",
		"https://s3-eu-west-1.amazonaws.com":      "https://history.s3.eu-west-1.amazonaws.com",
		"https://s3.cn-north-1.amazonaws.com.cn":  "https://history.s3.cn-north-1.amazonaws.com.cn",
		"https://s3-fips.us-east-2.amazonaws.com": "https://history.s3-fips.us-east-2.amazonaws.com",
		"https://oss-cn-hangzhou.aliyuncs.com":    "https://history.oss-cn-hangzhou.aliyuncs.com",
		"https://s3.example.com":                  "https://s3.example.com/history",
		"http://localhost:8333":                   "http://localhost:8333/history",

		"https://bucket.vpce-1a.s3.us-east-2.vpce.amazonaws.com": "https://history.bucket.vpce-1a.s3.us-east-2.vpce.amazonaws.com",
	} {
		a := addressOf(endpoint)
		got, err := awss3.NewDefaultEndpointResolverV2().ResolveEndpoint(t.Context(), awss3.EndpointParameters{
			Bucket: new("history"), Region: new(cmp.Or(a.region, "eu-north-1")), Endpoint: a.endpoint, ForcePathStyle: &a.pathStyle,
		})
		if err != nil || got.URI.String() != want {
			t.Errorf("%q leads to %s and %v, want %s", endpoint, got.URI.String(), err, want)
		}
	}
}
