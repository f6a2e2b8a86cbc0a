package command

import (
	"fmt"
	"math"
	"time"

	"github.com/spf13/pflag"

	"github.com/daybook/daybook/internal/timestamp"
)

// rangeFlags select records of a log. All four bounds are inside the range.
type rangeFlags struct {
	from, to     uint64
	since, until time.Time
}

// add defines the flags. leastTo is the lowest seq that the command has a use for.
func (r *rangeFlags) add(flags *pflag.FlagSet, verb string, leastTo uint64) {
	flags.Var(Number(&r.from, 0, math.MaxUint64), "from", "the first `SEQ` to "+verb)
	flags.Var(Number(&r.to, leastTo, math.MaxUint64), "to", "the last `SEQ` to "+verb)
	flags.Var(boundValue(&r.since), "since", "the earliest time to "+verb+", such as 2025-01-06T14:30Z")
	flags.Var(boundValue(&r.until), "until", "the latest time to "+verb)
}

// settle checks the parsed flags and the log's name.
func (r *rangeFlags) settle(flags *pflag.FlagSet, log string) error {
	if !flags.Changed("to") {
		r.to = math.MaxUint64
	}
	switch {
	case log != "input" && log != "events":
		return Usagef("there is no log named %q: use input or events", log)
	case r.from > r.to:
		return Usagef("--from %d lies after --to %d", r.from, r.to)
	case !r.until.IsZero() && r.since.After(r.until):
		return Usagef("--since %s lies after --until %s", r.since.Format(time.RFC3339Nano), r.until.Format(time.RFC3339Nano))
	}
	return nil
}

func boundValue(target *time.Time) pflag.Value {
	return value[time.Time]{target, "TIME", func(text string) (time.Time, error) {
		t, err := timestamp.Parse(text)
		if err != nil {
			return t, fmt.Errorf("it %w", err)
		}
		if t.IsZero() {
			t = t.Add(1) // the zero time stands for no bound, and no record is near either
		}
		return t, nil
	}}
}
