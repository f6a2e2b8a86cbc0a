package command

import (
	"math"
	"strings"

	"github.com/spf13/pflag"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/s3"
)

// A locationValue is a flag that is checked only once all settings are in, since the
// message for any other flag quotes its text, and this may have a password in it.
type locationValue struct {
	value[string]
	check func() error
}

func newLocationValue(target *string, check func() error) pflag.Value {
	return locationValue{value[string]{target, "URL", func(text string) (string, error) { return text, nil }}, check}
}

func checkLocations(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		if v, ok := f.Value.(locationValue); ok && err == nil {
			err = v.check()
		}
	})
	return err
}

// locationFlags say where a bucket is.
type locationFlags struct {
	url, endpoint string
	// at is what they come to, once the command runs.
	at daybook.Location
}

func addLocationFlags(flags *pflag.FlagSet, usage string) *locationFlags {
	l := new(locationFlags)
	check := func() (err error) {
		l.at, err = l.locate("remote", l.url)
		return err
	}
	flags.Var(newLocationValue(&l.url, check), "remote", usage)
	flags.Var(newLocationValue(&l.endpoint, check), "s3-endpoint", "the bucket's server (default: AWS_ENDPOINT_URL, the one stored in the journal, or Amazon)")
	MarkSettings(flags, "remote", "s3-endpoint")
	return l
}

// locate puts the URL that a flag gave on the server of --s3-endpoint.
func (l *locationFlags) locate(flag, url string) (daybook.Location, error) {
	if _, err := s3.Locate("", l.endpoint); err != nil {
		return daybook.Location{}, Usagef("invalid --s3-endpoint: %w", err)
	}
	at, err := s3.Locate(url, l.endpoint)
	if err != nil {
		return at, Usagef("invalid --%s: %w", flag, err)
	}
	return at, nil
}

func keepLocalValue(target **int64) pflag.Value {
	return value[*int64]{target, "SIZE", func(text string) (*int64, error) {
		if strings.EqualFold(text, "all") {
			return new(int64(math.MaxInt64)), nil
		}
		size, err := parseSize(text)
		return &size, err
	}}
}

// remote reaches the bucket at a location, or with none, the journal's own.
func (a *App) remote(at daybook.Location) daybook.Remote {
	return daybook.Remote{Location: at, Connect: a.Connector()}
}

// describeLocation names a bucket as the library's errors do.
func describeLocation(at daybook.Location) string {
	if at.Endpoint == "" {
		return at.URL
	}
	return at.URL + " on " + at.Endpoint
}
