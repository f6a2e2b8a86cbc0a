package command

import (
	"errors"
	"math"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/daybook/daybook"
)

// bucketFlags say what a writer does with a bucket.
type bucketFlags struct {
	*locationFlags
	keepLocal     *int64
	maxLag        time.Duration
	ack           string
	resume, isNew bool
	journal       string
}

func addBucketFlags(flags *pflag.FlagSet) *bucketFlags {
	b := &bucketFlags{ack: "disk"}
	b.locationFlags = addLocationFlags(flags, "keep a copy of the journal in s3://BUCKET/PREFIX, or none to detach this folder from its bucket (default: the journal's own)")
	flags.Var(checkedValue{keepLocalValue(&b.keepLocal), b.check}, "keep-local", "how many bytes of uploaded archives also stay on the disk (default all)")
	flags.Var(maxLagValue(&b.maxLag), "max-lag", "how long a durable input may wait before it is sent to the bucket (default 1s)")
	flags.Var(Choice(&b.ack, "disk", "bucket"), "ack", "where an input must be before it is acknowledged: disk or bucket")
	flags.BoolVar(&b.resume, "resume", false, "if the folder is empty, continue the journal that --remote holds, or create one if it holds none")
	flags.BoolVar(&b.isNew, "new", false, "if the folder is empty, create a journal even though --remote already holds one")
	flags.Var(journalValue(&b.journal), "journal", "with --resume, the journal to continue if --remote holds several")
	return b
}

// check refuses settings that contradict each other. A flag on the command line overrides
// those in variables and the settings file that it leaves no use for.
func (b *bucketFlags) check(flags *pflag.FlagSet) error {
	typed := func(name string) bool { return isSetting(flags, name) && flags.Changed(name) }
	if b.none() {
		for _, other := range []struct {
			name string
			set  bool
		}{{"keep-local", b.keepLocal != nil}, {"max-lag", b.maxLag != 0}, {"ack", b.ack == "bucket"}, {"resume", b.resume}, {"new", b.isNew}} {
			if other.set && (typed(other.name) || !typed("remote")) {
				return Usagef("--remote none means that nothing goes to a bucket, so it cannot be combined with --%s", other.name)
			}
		}
		*b = bucketFlags{locationFlags: b.locationFlags}
	}
	if b.resume && b.isNew && typed("resume") != typed("new") {
		b.resume, b.isNew = typed("resume"), typed("new")
	}
	switch {
	case b.resume && b.isNew:
		return Usagef("give either --resume, to continue the bucket's journal, or --new, to create another beside it")
	case b.resume && b.url == "":
		return Usagef("--resume needs --remote s3://BUCKET/PREFIX, since an empty folder cannot say where its bucket is")
	case b.isNew && b.url == "":
		return Usagef("--new creates a journal beside those in a bucket, so it needs --remote s3://BUCKET/PREFIX")
	case typed("journal") && !b.resume && flags.Lookup("from") == nil:
		return Usagef("--journal chooses which of a bucket's journals to continue, so it needs --resume")
	}
	return nil
}

// storage is the part of remote that concerns a command which takes no input.
func (b *bucketFlags) storage(app *App) daybook.Remote {
	remote := app.remote(b.at)
	remote.KeepLocal = b.keepLocal
	return remote
}

// remote returns what the flags ask of the library.
func (b *bucketFlags) remote(app *App) daybook.Remote {
	remote := b.storage(app)
	remote.MaxLag = b.maxLag
	remote.Resume, remote.New, remote.Detach = b.resume, b.isNew, b.none()
	if b.ack == "bucket" {
		remote.Ack = daybook.AckBucket
	}
	if b.resume {
		remote.Journal = b.journal
		app.choice = remote
	}
	return remote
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

// maxLagValue refuses 0, which the library takes for its default and a user for "no loss".
func maxLagValue(target *time.Duration) pflag.Value {
	return value[time.Duration]{target, "TIME", func(text string) (time.Duration, error) {
		lag, err := time.ParseDuration(text)
		switch {
		case err != nil, lag < 0:
			return 0, errors.New("write a time as 200ms, 1s or 5m")
		case lag < 10*time.Millisecond:
			return 0, errors.New("it must be at least 10ms: to lose no acknowledged input, give --ack bucket")
		}
		return lag, nil
	}}
}

// journalValue refuses the empty id that an unset shell variable gives, which would leave
// the choice of a journal open.
func journalValue(target *string) pflag.Value {
	return value[string]{target, "ID", func(text string) (string, error) {
		if text == "" {
			return "", errors.New("give a journal's id")
		}
		return strings.ToLower(text), nil
	}}
}
