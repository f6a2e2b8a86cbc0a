package command

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/daybook/daybook"
)

// explainChoice gives a table of a bucket's journals in place of an error that lists them all,
// as the library's does when it cannot tell which one is meant. Any other error stays as it is.
func explainChoice(ctx context.Context, from daybook.Remote, err error) error {
	if from.URL == "" || !errors.Is(err, daybook.ErrNoJournal) && !errors.Is(err, daybook.ErrInvalid) {
		return err
	}
	journals, errList := daybook.ListJournals(ctx, from)
	unnamed := func(j daybook.BucketJournal) bool { return !strings.Contains(err.Error(), j.Journal) }
	var choice error
	switch place := describeLocation(from.Location); {
	case errList != nil:
		return err
	case len(journals) == 0 && errors.Is(err, daybook.ErrNoJournal):
		return Advise(fmt.Errorf("%s holds no journal", place), "Give the same URL that the writer's --remote had.")
	case from.Journal != "" && errors.Is(err, daybook.ErrNoJournal):
		choice = Usagef("%s holds no journal %q: give --journal one of these", place, from.Journal)
	case len(journals) > 1 && !slices.ContainsFunc(journals, unnamed):
		choice = Usagef("%s holds %s: choose one with --journal ID", place, Plural(len(journals), "journal"))
	default:
		return err
	}
	return Advise(choice, describeJournals(journals))
}

// describeJournals is a table of the journals in a bucket.
func describeJournals(journals []daybook.BucketJournal) string {
	var list strings.Builder
	table := tabwriter.NewWriter(&list, 0, 0, 2, ' ', 0)
	fmt.Fprint(table, "ID\tCREATED\tLAST INPUT\tSTORED\tPARENT\tFORK")
	for _, j := range journals {
		created, parent, fork := "unknown", "-", "-"
		if !j.Created.IsZero() {
			created = j.Created.UTC().Format(time.RFC3339)
		}
		if j.Parent != "" {
			parent, fork = j.Parent, Count(j.Fork)
		}
		fmt.Fprintf(table, "\n%s\t%s\t%s\t%s\t%s\t%s", j.Journal, created, Count(j.LastInput), Size(j.StoredBytes), parent, fork)
	}
	table.Flush()
	return list.String()
}
