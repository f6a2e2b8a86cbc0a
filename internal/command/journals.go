package command

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/daybook/daybook"
)

// chooseJournal returns the id that was asked for or, without one, the journal that all the
// others have led up to.
func chooseJournal(journals []daybook.BucketJournal, id, place string) (string, error) {
	newest := slices.DeleteFunc(slices.Clone(journals), func(j daybook.BucketJournal) bool {
		return slices.ContainsFunc(journals, func(child daybook.BucketJournal) bool { return child.Parent == j.Journal })
	})
	var err error
	switch {
	case len(journals) == 0:
		return "", Advise(fmt.Errorf("%s holds no journal", place), "Give the same URL that the writer's --remote had.")
	case id == "" && len(newest) == 1:
		return newest[0].Journal, nil
	case id == "":
		err = Usagef("%s holds %s: choose one with --journal ID", place, Plural(len(journals), "journal"))
	case slices.ContainsFunc(journals, func(j daybook.BucketJournal) bool { return j.Journal == id }):
		return id, nil
	default:
		err = Usagef("%s holds no journal %q: give --journal one of these", place, id)
	}
	return "", Advise(err, describeJournals(journals))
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
