package command

import (
	"strings"

	"github.com/spf13/pflag"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/s3"
)

// A checkedValue is a flag with a check that runs only once all settings are in.
type checkedValue struct {
	pflag.Value
	check func(*pflag.FlagSet) error
}

func runChecks(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		if v, ok := f.Value.(checkedValue); ok && err == nil {
			err = v.check(flags)
		}
	})
	return err
}

// urlValue takes any text and leaves the check for later, since the message for a flag that
// fails to parse quotes its text, and a URL may have a password in it.
func urlValue(target *string) pflag.Value {
	return value[string]{target, "URL", func(text string) (string, error) { return text, nil }}
}

// locationFlags say where a bucket is.
type locationFlags struct {
	url, endpoint string
	// at is what they come to, once the command runs.
	at daybook.Location
}

func addLocationFlags(flags *pflag.FlagSet, usage string) *locationFlags {
	l := new(locationFlags)
	check := func(*pflag.FlagSet) (err error) {
		if !l.none() {
			l.at, err = locate("remote", l.url, l.endpoint)
		}
		return err
	}
	flags.Var(checkedValue{urlValue(&l.url), check}, "remote", usage)
	flags.Var(checkedValue{urlValue(&l.endpoint), check}, "s3-endpoint", "the bucket's server (default: AWS_ENDPOINT_URL, the one stored in the journal, or Amazon)")
	MarkSettings(flags, "remote", "s3-endpoint")
	return l
}

// none reports whether --remote asks for no bucket.
func (l *locationFlags) none() bool { return strings.EqualFold(l.url, "none") }

// locate puts the URL that a flag gave on the server of --s3-endpoint.
func locate(flag, url, endpoint string) (daybook.Location, error) {
	if _, err := s3.Locate("", endpoint); err != nil {
		return daybook.Location{}, Usagef("invalid --s3-endpoint: %w", err)
	}
	at, err := s3.Locate(url, endpoint)
	if err != nil {
		return at, Usagef("invalid --%s: %w", flag, err)
	}
	return at, nil
}

// remote reaches the bucket at a location, or with none, the journal's own.
func (a *App) remote(at daybook.Location) daybook.Remote {
	return daybook.Remote{Location: at, Connect: a.Connector(), Keyring: a.Keyring()}
}

// describeLocation names a bucket as the library's errors do.
func describeLocation(at daybook.Location) string {
	if at.Endpoint == "" {
		return at.URL
	}
	return at.URL + " on " + at.Endpoint
}
