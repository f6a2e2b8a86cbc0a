package s3

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/smithy-go/logging"
)

const (
	// credentialsTimeout bounds a request for credentials, which goes on even if the
	// caller who wanted them has left.
	credentialsTimeout = 10 * time.Second
	// renewBefore is how long before they expire that credentials are renewed.
	renewBefore = time.Minute
)

// A keyring finds credentials. The SDK does that, but its own chain ends at the instance's
// role, which here has to be asked for. Each Retrieve rereads the files.
type keyring struct {
	instanceRole bool
	// region is where a role is assumed.
	region string
	last   atomic.Pointer[aws.Credentials]
}

// A credentialsError says that no request was sent to the bucket.
type credentialsError struct{ error }

func (k *keyring) Retrieve(ctx context.Context) (aws.Credentials, error) {
	keys, err := k.find(ctx)
	if err != nil {
		return aws.Credentials{}, credentialsError{err}
	}
	k.last.Store(&keys)
	return keys, nil
}

func (k *keyring) find(ctx context.Context) (aws.Credentials, error) {
	env, err := config.NewEnvConfig()
	switch {
	case err != nil, env.Credentials.HasKeys():
		return env.Credentials, err
	case os.Getenv("AWS_ACCESS_KEY_ID") != "", os.Getenv("AWS_SECRET_ACCESS_KEY") != "":
		return aws.Credentials{}, errors.New("only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set")
	}

	profile, err := loadProfile(ctx)
	if err != nil {
		return aws.Credentials{}, err
	}
	first := firstSource(&profile)
	source, opts := fmt.Sprintf("the profile %q", profileName()), k.loadOptions()
	switch {
	case first.CredentialSource != "" && first.CredentialSource != "Environment" && !k.instanceRole:
		return aws.Credentials{}, fmt.Errorf("%s has credential_source = %s, and the instance's role was not asked for", source, first.CredentialSource)
	case givesCredentials(first):
		opts = append(opts, config.WithSharedConfigProfile(profileName()))
	// A profile that was asked for by name must not give way to another identity.
	case k.instanceRole && namedProfile() == "":
		source = "the instance's role"
	default:
		if err := checkProfiles(credentialsFile()); errors.Is(err, fs.ErrPermission) {
			return aws.Credentials{}, err
		}
		return aws.Credentials{}, fmt.Errorf("AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY are not set, and %s has no keys for %s", credentialsFile(), source)
	}

	cfg, err := config.LoadDefaultConfig(ctx, opts...)
	if err != nil {
		return aws.Credentials{}, fmt.Errorf("%s: %w", source, err)
	}
	if usesProcess(first) {
		cfg.Credentials = throughProcess(cfg, &profile)
	}
	keys, err := cfg.Credentials.Retrieve(ctx)
	if err != nil {
		return aws.Credentials{}, fmt.Errorf("%s: %w", source, err)
	}
	return keys, nil
}

func (k *keyring) loadOptions() []func(*config.LoadOptions) error {
	opts := []func(*config.LoadOptions) error{
		config.WithSharedConfigFiles([]string{configFile()}), config.WithSharedCredentialsFiles([]string{credentialsFile()}),
		config.WithRegion(k.region), config.WithLogger(logging.Nop{}),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(credentialsTimeout)),
		config.WithRetryer(func() aws.Retryer { return aws.NopRetryer{} }),
		// The mode "auto" would ask the metadata service for the instance's region.
		config.WithDefaultsMode(aws.DefaultsModeLegacy),
	}
	if !k.instanceRole {
		opts = append(opts, config.WithEC2IMDSClientEnableState(imds.ClientDisabled))
	}
	return opts
}

// firstSource follows source_profile to the profile whose credentials begin the chain.
func firstSource(profile *config.SharedConfig) *config.SharedConfig {
	for profile.Source != nil {
		profile = profile.Source
	}
	return profile
}

func givesCredentials(p *config.SharedConfig) bool {
	return p.CredentialProcess != "" || outranksProcess(p)
}

func usesProcess(p *config.SharedConfig) bool {
	return p.CredentialProcess != "" && !outranksProcess(p)
}

// outranksProcess reports whether a profile has any source that the SDK tries before
// credential_process, which is its last.
func outranksProcess(p *config.SharedConfig) bool {
	return p.Credentials.HasKeys() || p.CredentialSource != "" || p.WebIdentityTokenFile != "" ||
		p.SSOSessionName != "" || p.SSOStartURL != "" || p.LoginSession != ""
}

// redact takes the secrets out of a server's text, which may repeat the request.
func (k *keyring) redact(text string) string {
	if keys := k.last.Load(); keys != nil {
		for _, secret := range []string{keys.SessionToken, keys.SecretAccessKey} {
			if secret != "" {
				text = strings.ReplaceAll(text, secret, "[secret]")
			}
		}
	}
	return text
}
