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

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/daybook/daybook"
)

// The only permissions that a journal needs.
const (
	actionPut  = "s3:PutObject"
	actionGet  = "s3:GetObject"
	actionList = "s3:ListBucket"
)

// maxObject is the most that S3 takes in one request, and more than any archive has.
const maxObject = 5 << 30

// Options are the settings of [Options.Connect].
type Options struct {
	// InstanceRole asks for the role of the EC2 instance, ECS task or EKS pod if neither
	// the variables nor the files have keys. Without it no metadata service is contacted.
	InstanceRole bool
	// Logger hears when the bucket keeps a reader waiting: [slog.Default] unless set.
	Logger *slog.Logger
}

// Connect is [Options.Connect] with the zero Options.
func Connect(at daybook.Location) (daybook.Bucket, error) { return Options{}.Connect(at) }

// Connect is a [daybook.Connector]. It sends no request, and creates no bucket.
//
// The region is AWS_REGION, AWS_DEFAULT_REGION or the profile's. If the server names
// another, that one is used from then on. An error for want of credentials or of a
// permission matches [io/fs.ErrPermission].
func (o Options) Connect(at daybook.Location) (daybook.Bucket, error) {
	b := &bucket{logger: o.Logger, keys: &keyring{instanceRole: o.InstanceRole}}
	b.credentials = credentials.New(b.keys)
	var err error
	if b.name, b.prefix, err = splitURL(at.URL); err != nil {
		return nil, err
	}
	if at, err = Locate(at.URL, at.Endpoint); err != nil {
		return nil, err
	}
	b.endpoint = cmp.Or(at.Endpoint, "https://s3.amazonaws.com")
	if b.transport, err = newTransport(); err != nil {
		return nil, err
	}
	region := cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"))
	if region == "" {
		region, _ = profileSetting("region") // a bad file is reported if its keys are needed
	}
	if err := b.useRegion(region); err != nil {
		return nil, err
	}
	return b, nil
}

type bucket struct {
	name, prefix, endpoint string

	keys        *keyring
	credentials *credentials.Credentials
	transport   transport
	client      atomic.Pointer[client]
	logger      *slog.Logger
}

// Logger is the optional method of a [daybook.Bucket].
func (b *bucket) Logger() *slog.Logger { return b.logger }

// A client is bound to a region, or minio-go would spend a request and need a
// permission to ask for it.
type client struct {
	*minio.Core
	region string
}

var regionName = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,64}$`)

// useRegion takes "" for the one in the endpoint's name, or else S3's first.
func (b *bucket) useRegion(region string) error {
	scheme, host, _ := strings.Cut(b.endpoint, "://")
	if region == "" {
		region = cmp.Or(s3utils.GetRegionFromURL(url.URL{Host: host}), "us-east-1")
	}
	if !regionName.MatchString(region) {
		return fmt.Errorf("%.80q is no region's name: see AWS_REGION", region)
	}
	core, err := minio.NewCore(host, &minio.Options{
		Creds: b.credentials, Secure: scheme == "https", Region: region, Transport: b.transport, MaxRetries: 1,
	})
	if err == nil {
		b.client.Store(&client{core, region})
	}
	return err
}

// send makes a request, and makes it once more if the bucket is in another region.
func (b *bucket) send(request func(*client) error) error {
	c := b.client.Load()
	err := request(c)
	answer, _ := errors.AsType[minio.ErrorResponse](err)
	misdirected := answer.StatusCode == http.StatusMovedPermanently || answer.StatusCode == http.StatusBadRequest
	if misdirected && answer.Region != "" && answer.Region != c.region && b.useRegion(answer.Region) == nil {
		return request(b.client.Load())
	}
	return err
}

// Put reads body twice: for the hashes by which the server checks what arrives, and to
// send it. An upload in parts would need buffers, and leave litter when interrupted.
func (b *bucket) Put(ctx context.Context, key string, body io.ReadSeeker, size int64) error {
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
	err := b.send(func(c *client) error {
		return lend(ctx, body, size, func(r io.Reader) error {
			_, err := c.PutObject(ctx, b.name, b.prefix+key, r, size,
				base64.StdEncoding.EncodeToString(md5Sum.Sum(nil)), hex.EncodeToString(shaSum.Sum(nil)),
				minio.PutObjectOptions{DisableContentSha256: true}) // which only turns off signing in chunks
			return err
		})
	})
	if _, local := errors.AsType[*sourceError](err); err == nil || local {
		return err
	}
	return b.explain(ctx, actionPut, key, err)
}

func (b *bucket) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	if length <= 0 {
		return http.NoBody, nil
	}
	var opts minio.GetObjectOptions
	if err := opts.SetRange(offset, offset+min(length, maxObject)-1); err != nil {
		return nil, err
	}
	var body io.ReadCloser
	var header http.Header
	err := b.send(func(c *client) (err error) {
		body, _, header, err = c.GetObject(ctx, b.name, b.prefix+key, opts)
		return err
	})
	if answer, _ := errors.AsType[minio.ErrorResponse](err); answer.StatusCode == http.StatusRequestedRangeNotSatisfiable {
		return http.NoBody, nil
	} else if err != nil {
		return nil, b.explain(ctx, actionGet, key, err)
	}
	promised, ok := promisedLength(header, offset, length)
	if !ok {
		body.Close()
		return nil, failf(daybook.ErrBucketRefuses, "does not answer with the range of %s that it is asked for", key)
	}
	return &download{body, promised, func(err error) error { return b.explain(ctx, actionGet, key, err) }}, nil
}

func (b *bucket) List(ctx context.Context, prefix string, found func(key string, size int64)) error {
	opts := minio.ListObjectsOptions{Prefix: b.prefix + prefix, Recursive: true, FetchOwner: new(false)}
	err := b.send(func(c *client) error {
		for object := range c.ListObjectsIter(ctx, b.name, opts) {
			if object.Err != nil {
				return object.Err
			}
			if strings.HasPrefix(object.Key, opts.Prefix) {
				found(object.Key[len(b.prefix):], object.Size)
			}
		}
		return ctx.Err() // a listing that is cancelled between pages ends as if it were whole
	})
	if err != nil {
		return b.explain(ctx, actionList, prefix, err)
	}
	return nil
}
