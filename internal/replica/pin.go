package replica

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
)

// A Pin is an object by which a detached copy says that it reads its older history from the bucket. It is all
// that such a copy ever writes there.
type Pin struct {
	Key string
	// After is the input after which the copy's history begins.
	After uint64
}

func pinPrefix(family segment.ID) string { return family.String() + "/detached/" }

// WritePin keeps the journal that a folder was detached from from pruning what the folder has evicted. It sends
// no request if the folder has all of its history on its own disk.
func WritePin(ctx context.Context, f *journal.Folder) error {
	needed := false
	for _, l := range f.Logs() {
		if err := l.Survey(ctx, func(s history.Info) { needed = needed || s.Place() == history.Remote }); err != nil {
			return err
		}
	}
	start, err := f.Start()
	if err != nil || !needed {
		return err
	}
	client, err := f.Inputs.Source.Client()
	if err != nil {
		return err
	}
	key := fmt.Sprintf("%s%s-%s", pinPrefix(f.ID), f.Name(), segment.FormatSeq(start.Input))
	text := "A detached copy of this journal reads its older history here. Delete this object once that copy is gone.\n"
	return client.InClear().Write(ctx, key, strings.NewReader(text), int64(len(text)))
}

// Pins returns the newest pin of each detached copy.
func Pins(ctx context.Context, client *remote.Client, family segment.ID) ([]Pin, error) {
	pins := map[string]Pin{}
	err := client.Keys(ctx, pinPrefix(family), func(key string, _ int64) {
		id, seq, _ := strings.Cut(strings.TrimPrefix(key, pinPrefix(family)), "-")
		if after, ok := segment.ParseSeq(seq, "", ""); ok && after >= pins[id].After {
			pins[id] = Pin{Key: key, After: after}
		}
	})
	return slices.SortedFunc(maps.Values(pins), func(a, b Pin) int { return strings.Compare(a.Key, b.Key) }), err
}
