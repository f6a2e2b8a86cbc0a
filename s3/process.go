package s3

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
)

// throughProcess returns the credentials of a profile whose chain of roles begins with a
// credential_process. The SDK's own way fails on a command that begins and ends with a
// quote, lets the process read a command's standard input, and puts its output, secrets
// and all, into an error.
func throughProcess(cfg aws.Config, profile *config.SharedConfig) aws.CredentialsProvider {
	if profile.Source != nil {
		cfg.Credentials = throughProcess(cfg, profile.Source)
	} else {
		cfg.Credentials = process(asWritten(profile.CredentialProcess))
	}
	if profile.RoleARN == "" {
		return cfg.Credentials
	}
	return stscreds.NewAssumeRoleProvider(sts.NewFromConfig(cfg), profile.RoleARN, func(o *stscreds.AssumeRoleOptions) {
		o.RoleSessionName, o.Duration = profile.RoleSessionName, aws.ToDuration(profile.RoleDurationSeconds)
		if profile.ExternalID != "" {
			o.ExternalID = &profile.ExternalID
		}
	})
}

// asWritten puts back the outer quotes that the SDK's parser has taken off a command. It
// leaves them off if they enclose a program together with its arguments.
func asWritten(command string) string {
	if _, err := exec.LookPath(command); err != nil && !strings.ContainsAny(command, `"'`) {
		return command
	}
	for _, path := range []string{credentialsFile(), configFile()} {
		text, _ := readFile(path) // either may be missing
		for line := range strings.Lines(string(text)) {
			key, value, _ := strings.Cut(line, "=")
			for _, quote := range []string{`"`, `'`} {
				quoted := quote + command + quote
				if strings.EqualFold(strings.TrimSpace(key), "credential_process") && strings.HasPrefix(strings.TrimSpace(value), quoted) {
					return quoted
				}
			}
		}
	}
	return command
}

// A process is a shell command that prints credentials.
type process string

func (p process) NewCommand(ctx context.Context) (*exec.Cmd, error) {
	cmd := exec.CommandContext(ctx, "sh", "-c", string(p))
	// After a timeout, a child of the shell may still hold its output open.
	cmd.Stderr, cmd.WaitDelay = os.Stderr, time.Second
	return cmd, nil
}

func (p process) Retrieve(ctx context.Context) (aws.Credentials, error) {
	keys, err := processcreds.NewProviderCommand(p).Retrieve(ctx)
	if err != nil && strings.Contains(err.Error(), "parse failed") {
		err = errors.New("its credential_process does not print credentials as JSON")
	}
	return keys, err
}
