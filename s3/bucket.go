package s3

import (
	"cmp"
	"context"
	"crypto/md5"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/daybook/daybook"
)

// The only permissions that a journal needs.
const (
	actionPut    = "s3:PutObject"
	actionGet    = "s3:GetObject"
	actionList   = "s3:ListBucket"
	actionDelete = "s3:DeleteObject"
)

// maxObject is the most that S3 takes in one request, and more than any archive has.
const maxObject = 5 << 30

// Options are the settings of [Options.Connect].
type Options struct {
	// InstanceRole asks for the role of the EC2 instance, ECS task or EKS pod if neither
	// the variables nor the files have keys. Without it no metadata service is contacted.
	InstanceRole bool
	// Logger logs when a reader has to wait for the bucket. The default is [slog.Default].
	Logger *slog.Logger
}

// Connect is [Options.Connect] with the zero Options.
func Connect(at daybook.Location) (daybook.Bucket, error) { return Options{}.Connect(at) }

// Connect is a [daybook.Connector]. It sends no request, and creates no bucket.
//
// The region is AWS_REGION, AWS_DEFAULT_REGION or the profile's. If the server names
// another, that one is used from then on. An error that is caused by missing credentials
// or a missing permission matches [io/fs.ErrPermission].
func (o Options) Connect(at daybook.Location) (daybook.Bucket, error) {
	name, prefix, err := splitURL(at.URL)
	if err != nil {
		return nil, err
	}
	if at, err = Locate(at.URL, at.Endpoint); err != nil {
		return nil, err
	}
	profile, _ := loadProfile(context.Background()) // a bad one is reported if its keys are needed
	transport, err := newTransport(cmp.Or(os.Getenv("AWS_CA_BUNDLE"), profile.CustomCABundle))
	if err != nil {
		return nil, err
	}
	address := addressOf(at.Endpoint)
	region := cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"), profile.Region, address.region, "us-east-1")
	if !regionName.MatchString(region) {
		return nil, fmt.Errorf("%.80q is not a valid region: see AWS_REGION", region)
	}

	b := &bucket{name: name, prefix: prefix, logger: o.Logger, keys: &keyring{instanceRole: o.InstanceRole, region: region}}
	b.region.Store(&region)
	b.credentials = aws.NewCredentialsCache(b.keys, func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = renewBefore })
	b.client = awss3.New(awss3.Options{
		BaseEndpoint: address.endpoint, UsePathStyle: address.pathStyle, Credentials: b.credentials, HTTPClient: transport,
		// The journal retries, and the transport asks for consent to a large body.
		Retryer: aws.NopRetryer{}, ContinueHeaderThresholdBytes: -1,
		// Other servers refuse the SDK's own checksums, and the chunked bodies that carry them.
		RequestChecksumCalculation: aws.RequestChecksumCalculationWhenRequired,
		ResponseChecksumValidation: aws.ResponseChecksumValidationWhenRequired,
		APIOptions:                 []func(*middleware.Stack) error{withoutAcceptEncoding},
	})
	return b, nil
}

var regionName = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,64}$`)

// withoutAcceptEncoding leaves out a header that the SDK would sign and that proxies
// rewrite. The transport asks for no compression anyway.
func withoutAcceptEncoding(stack *middleware.Stack) error {
	_, _ = stack.Finalize.Remove("DisableAcceptEncodingGzip") // it fails only if there is none
	return nil
}

// withPayloadHash signs a body by its known SHA-256, so that the SDK reads it only to send it.
func withPayloadHash(sum []byte) func(*awss3.Options) {
	return awss3.WithAPIOptions(func(stack *middleware.Stack) error {
		return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("PayloadHash",
			func(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
				return next.HandleInitialize(v4.SetPayloadHash(ctx, hex.EncodeToString(sum)), in)
			}), middleware.After)
	})
}

type bucket struct {
	name, prefix string
	client       *awss3.Client
	// region is the one that requests are signed for. The server may correct it.
	region      atomic.Pointer[string]
	keys        *keyring
	credentials *aws.CredentialsCache
	logger      *slog.Logger
}

// Logger is the optional method of a [daybook.Bucket].
func (b *bucket) Logger() *slog.Logger { return b.logger }

// send makes a request, and makes it once more if the bucket is in another region.
func (b *bucket) send(request func(inRegion func(*awss3.Options)) error) error {
	region := *b.region.Load()
	inRegion := func(o *awss3.Options) { o.Region = region }
	err := request(inRegion)
	answer, _ := errors.AsType[refusal](err)
	misdirected := answer.status == http.StatusMovedPermanently || answer.status == http.StatusTemporaryRedirect || answer.status == http.StatusBadRequest
	if !misdirected || answer.Region == region || !regionName.MatchString(answer.Region) {
		return err
	}
	region = answer.Region
	b.region.Store(&answer.Region)
	return request(inRegion)
}

var (
	_ daybook.ConditionalBucket = (*bucket)(nil)
	_ daybook.DeletingBucket    = (*bucket)(nil)
)

func (b *bucket) Put(ctx context.Context, key string, body io.ReadSeeker, size int64) error {
	return b.put(ctx, key, body, size, nil)
}

// PutNew is a conditional write, which the server refuses if it has the key already.
func (b *bucket) PutNew(ctx context.Context, key string, body io.ReadSeeker, size int64) error {
	return b.put(ctx, key, body, size, new("*"))
}

// put reads body twice: for the hashes by which the server checks what arrives, and to
// send it. An upload in parts would need buffers, and leave litter when interrupted.
func (b *bucket) put(ctx context.Context, key string, body io.ReadSeeker, size int64, ifNoneMatch *string) error {
	if size > maxObject {
		return failf(daybook.ErrBucketRefuses, "cannot take %s: it has %d bytes, and an object may have 5 GiB", key, size)
	}
	md5Sum, shaSum := md5.New(), sha256.New()
	if err := lend(ctx, body, size, func(r io.Reader) error {
		_, err := io.Copy(io.MultiWriter(md5Sum, shaSum), r)
		return err
	}); err != nil {
		return err
	}
	err := b.send(func(inRegion func(*awss3.Options)) error {
		return lend(ctx, body, size, func(r io.Reader) error {
			_, err := b.client.PutObject(ctx, &awss3.PutObjectInput{
				Bucket: &b.name, Key: new(b.prefix + key), Body: r, ContentLength: &size, IfNoneMatch: ifNoneMatch,
				ContentMD5: new(base64.StdEncoding.EncodeToString(md5Sum.Sum(nil))),
			}, inRegion, withPayloadHash(shaSum.Sum(nil)))
			return err
		})
	})
	if _, local := errors.AsType[*sourceError](err); err == nil || local {
		return err
	}
	if ifNoneMatch != nil {
		return b.explainConditional(ctx, key, err)
	}
	return b.explain(ctx, actionPut, key, err)
}

// Delete succeeds for a missing key, although some servers answer 404 where Amazon does not.
func (b *bucket) Delete(ctx context.Context, key string) error {
	in := &awss3.DeleteObjectInput{Bucket: &b.name, Key: new(b.prefix + key)}
	err := b.send(func(inRegion func(*awss3.Options)) error {
		_, err := b.client.DeleteObject(ctx, in, inRegion)
		return err
	})
	answer, _ := errors.AsType[refusal](err)
	if err == nil || answer.Code == "NoSuchKey" {
		return nil
	}
	return b.explain(ctx, actionDelete, key, err)
}

func (b *bucket) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	if length <= 0 {
		return http.NoBody, nil
	}
	in := &awss3.GetObjectInput{
		Bucket: &b.name, Key: new(b.prefix + key), Range: new(fmt.Sprintf("bytes=%d-%d", offset, offset+min(length, maxObject)-1)),
	}
	var out *awss3.GetObjectOutput
	err := b.send(func(inRegion func(*awss3.Options)) (err error) {
		out, err = b.client.GetObject(ctx, in, inRegion)
		return err
	})
	if answer, _ := errors.AsType[refusal](err); answer.status == http.StatusRequestedRangeNotSatisfiable {
		return http.NoBody, nil
	} else if err != nil {
		return nil, b.explain(ctx, actionGet, key, err)
	}
	promised, ok := promisedLength(awsmiddleware.GetRawResponse(out.ResultMetadata).(*smithyhttp.Response).Header, offset, length)
	if !ok {
		out.Body.Close()
		return nil, failf(daybook.ErrBucketRefuses, "does not answer with the range of %s that it is asked for", key)
	}
	return &download{out.Body, promised, func(err error) error { return b.explain(ctx, actionGet, key, err) }}, nil
}

// List asks for keys in URL encoding, since XML cannot hold every character that the key
// of someone else's object may have.
func (b *bucket) List(ctx context.Context, prefix string, found func(key string, size int64)) error {
	in := &awss3.ListObjectsV2Input{Bucket: &b.name, Prefix: new(b.prefix + prefix), EncodingType: types.EncodingTypeUrl}
	for {
		var page *awss3.ListObjectsV2Output
		err := b.send(func(inRegion func(*awss3.Options)) (err error) {
			page, err = b.client.ListObjectsV2(ctx, in, inRegion)
			return err
		})
		if err != nil {
			return b.explain(ctx, actionList, prefix, err)
		}
		for _, object := range page.Contents {
			key := aws.ToString(object.Key)
			if page.EncodingType == types.EncodingTypeUrl {
				if key, err = url.QueryUnescape(key); err != nil {
					return failf(daybook.ErrBucketRefuses, "lists a key that is not in URL encoding: %v", err)
				}
			}
			if strings.HasPrefix(key, *in.Prefix) {
				found(key[len(b.prefix):], aws.ToInt64(object.Size))
			}
		}
		if !aws.ToBool(page.IsTruncated) {
			return nil
		}
		if next := aws.ToString(page.NextContinuationToken); next == "" || next == aws.ToString(in.ContinuationToken) {
			return failf(daybook.ErrBucketRefuses, "gives part of a listing, and no way to the rest")
		}
		in.ContinuationToken = page.NextContinuationToken
	}
}
