package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/config"
)

// maxSettingsFile is far above any file of profiles or certificates.
const maxSettingsFile = 16 << 20

// namedProfile is the profile that the user has asked for, or "".
func namedProfile() string { return cmp.Or(os.Getenv("AWS_PROFILE"), os.Getenv("AWS_DEFAULT_PROFILE")) }

func profileName() string { return cmp.Or(namedProfile(), "default") }

func configFile() string { return awsFile("AWS_CONFIG_FILE", "config") }

func credentialsFile() string { return awsFile("AWS_SHARED_CREDENTIALS_FILE", "credentials") }

func awsFile(variable, name string) string {
	home, _ := os.UserHomeDir()
	return cmp.Or(os.Getenv(variable), filepath.Join(cmp.Or(home, "~"), ".aws", name))
}

// readFile refuses a file that may be endless, or cannot be read a second time.
func readFile(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil, path == os.DevNull:
		return nil, err
	case !info.Mode().IsRegular(), info.Size() > maxSettingsFile:
		return nil, fmt.Errorf("%s must be a regular file of at most 16 MiB", path)
	}
	return os.ReadFile(path)
}

// checkProfiles refuses what the AWS CLI does. The SDK would pass over a file that it may
// not open or a line that it cannot parse, and requests could then go to Amazon by mistake.
// A missing file is an empty one. The error quotes no line, since that may hold a secret.
func checkProfiles(path string) error {
	text, err := readFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for i, line := range strings.Split(string(text), "\n") {
		if i == 0 && strings.HasPrefix(line, "\ufeff") {
			return fmt.Errorf("%s begins with a byte order mark: save it as plain UTF-8", path)
		}
		if !profileLine.MatchString(line) {
			return fmt.Errorf("%s has a line that is neither [PROFILE] nor KEY = VALUE: line %d", path, i+1)
		}
	}
	return err
}

// profileLine matches an empty or indented line, a comment, a section's name or a setting.
var profileLine = regexp.MustCompile(`^($|[\s#;]|\[.*\]|[^\[=:]+[=:])`)

// loadProfile reads the profile from both files. It is zero if neither has it.
func loadProfile(ctx context.Context) (config.SharedConfig, error) {
	if err := checkProfiles(configFile()); err != nil {
		return config.SharedConfig{}, err
	}
	// A file of keys that is closed to this user matters only once keys are found lacking.
	if err := checkProfiles(credentialsFile()); err != nil && !errors.Is(err, fs.ErrPermission) {
		return config.SharedConfig{}, err
	}
	profile, err := config.LoadSharedConfigProfile(ctx, profileName(), func(o *config.LoadSharedConfigOptions) {
		o.ConfigFiles, o.CredentialsFiles = []string{configFile()}, []string{credentialsFile()}
	})
	// The same error, wrapped, is about the profile's source_profile.
	if _, missing := err.(config.SharedConfigProfileNotExistError); missing { //nolint:errorlint // see above
		return config.SharedConfig{}, nil
	} else if err != nil && strings.Contains(err.Error(), "partial credentials") {
		return config.SharedConfig{}, fmt.Errorf("in the profile %q and its sources, aws_access_key_id and aws_secret_access_key must both be set or neither", profileName())
	} else if err != nil {
		return config.SharedConfig{}, fmt.Errorf("the profile %q: %w", profileName(), err)
	}
	return profile, nil
}

// usualEndpoint returns the endpoint that the AWS CLI would use, or "" for Amazon's, and
// where it was found.
func usualEndpoint() (endpoint, source string, _ error) {
	ctx := context.Background()
	profile, err := loadProfile(ctx)
	ignored := profile.IgnoreConfiguredEndpoints != nil && *profile.IgnoreConfiguredEndpoints
	if value := os.Getenv("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"); value != "" {
		ignored = strings.EqualFold(value, "true")
	}
	if ignored {
		return "", "", nil
	}
	for _, variable := range []string{"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"} {
		if endpoint := os.Getenv(variable); endpoint != "" {
			return endpoint, variable, nil
		}
	}
	if err != nil {
		return "", "", err
	}
	if name := profile.ServicesSectionName; name != "" && len(profile.Services.ServiceValues) == 0 {
		return "", "", fmt.Errorf("the profile %q needs a section [services %s], which %s lacks", profileName(), name, configFile())
	}
	endpoint, _, err = profile.GetServiceBaseEndpoint(ctx, "S3")
	return cmp.Or(endpoint, profile.BaseEndpoint), "endpoint_url in " + configFile(), err
}
