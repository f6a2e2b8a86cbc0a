package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"slices"
	"text/tabwriter"

	"github.com/daybook/daybook/cli"
)

var activityFile string

func reportFlags(flags *flag.FlagSet) {
	flags.StringVar(&activityFile, "file", "activity.json", "where the read model is kept, for one report at a time")
}

func report(ctx context.Context, call cli.Call) error {
	r, err := call.OpenReader(ctx)
	if err != nil {
		return err
	}
	// The cursor moves after the file. If a crash leaves it behind, it only keeps more events live.
	a, err := catchUp(ctx, r, activityFile, func(seq uint64) error {
		if call.InBucket { // whose cursors are read-only
			return nil
		}
		return r.SetCursor(ctx, cursorName, seq)
	})
	if err != nil {
		return err
	}
	if call.JSON {
		return json.NewEncoder(call.Stdout).Encode(a)
	}
	table := tabwriter.NewWriter(call.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ACCOUNT\tTRANSFERS\tCENTS")
	for _, name := range slices.Sorted(maps.Keys(a.Accounts)) {
		fmt.Fprintf(table, "%q\t%d\t%d\n", name, a.Accounts[name].Transfers, a.Accounts[name].Cents)
	}
	return table.Flush()
}
