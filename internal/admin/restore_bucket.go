package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/daybook/daybook/internal/copies"
	"github.com/daybook/daybook/internal/crypt"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/replica"
	"github.com/daybook/daybook/internal/segment"
)

// A BucketJournal is a journal that has segments in a bucket. Package daybook documents its fields.
type BucketJournal struct {
	Journal     string
	Created     time.Time
	LastInput   uint64
	StoredBytes int64
	Parent      string
	Fork        uint64
}

// ListJournals returns the journals in a bucket, oldest first.
func ListJournals(ctx context.Context, client *remote.Client) ([]BucketJournal, error) {
	holdings, err := client.Holdings(ctx)
	if err != nil {
		return nil, err
	}
	sources, err := replica.Sources(ctx, client)
	if err != nil {
		return nil, err
	}
	var journals []BucketJournal
	for _, s := range sources {
		if s.Whole {
			info := journal.Info{}.WithLineage(s.Lineage)
			journals = append(journals, BucketJournal{s.Journal, s.Created, s.LastInput, holdings[s.Family] + s.TailBytes, info.Parent, info.Fork})
			delete(holdings, s.Family)
		}
	}
	for id, stored := range holdings {
		start, err := replica.FindStart(ctx, client, id)
		if err != nil && !segment.IsDamage(err) {
			return nil, err
		}
		h := journal.InBucket(client, id, start)
		var end uint64
		if h.Inputs, end, err = copies.BucketEnds(ctx, client, h.Inputs); err != nil {
			return nil, err
		}
		info, err := h.Info(ctx)
		if err != nil && !segment.IsDamage(err) {
			return nil, err
		}
		journals = append(journals, BucketJournal{id.String(), info.Created, max(end, 1) - 1, stored, info.Parent, info.Fork})
	}
	slices.SortFunc(journals, func(a, b BucketJournal) int {
		return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Journal, b.Journal))
	})
	return journals, nil
}

// RestoreFromBucket is [Restore] for a journal of which only the bucket is left. name is the
// journal's id, or "" to let [replica.Choose] decide. It also returns the last input in the bucket.
func RestoreFromBucket(ctx context.Context, client *remote.Client, name string, request RestoreRequest) (_ Restored, lastInput uint64, _ error) {
	if err := checkEmpty(request.To); err != nil {
		return Restored{}, 0, err
	}
	source, err := chooseJournal(ctx, client, name)
	if err != nil {
		return Restored{}, 0, err
	}
	if source.Damage != nil && !request.Until.isSet() {
		return Restored{}, 0, source.Damage
	}
	if !source.Whole {
		return restoreFromArchives(ctx, client, source, request)
	}
	restored, err := restoreWithTail(ctx, source, request)
	return restored, source.LastInput, err
}

func restoreWithTail(ctx context.Context, source replica.Source, request RestoreRequest) (_ Restored, err error) {
	dir, err := os.MkdirTemp("", "daybook-bucket-")
	if err != nil {
		return Restored{}, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	pulled, err := replica.Pull(ctx, source, dir, request.Until.isSet(), request.Policy.Logger)
	if err != nil {
		return Restored{}, err
	}
	h := pulled.History()
	h.Place = source.URL()
	return restoreFolder(ctx, pulled, h, request)
}

// restoreFromArchives serves a bucket that has no tail, or does not yet have all that is before it.
func restoreFromArchives(ctx context.Context, client *remote.Client, source replica.Source, request RestoreRequest) (_ Restored, lastInput uint64, _ error) {
	start, err := replica.FindStart(ctx, client, source.Family)
	if err != nil {
		return Restored{}, 0, err
	}
	b := &bucketHistory{History: journal.InBucket(client, source.Family, start)}
	if err := b.takeInventory(ctx, client, request.Until); err != nil {
		return Restored{}, 0, err
	}
	if !request.Until.isSet() {
		request.Until.Seq = new(b.next - 1)
	}
	if request.recipients, err = source.Recipients.Settle(request.To.Keys); err != nil {
		return Restored{}, 0, err
	}
	// Without a manifest, a recovery key would be dropped in silence.
	if to := request.recipients; !source.Recipients.IsSet() && len(to.Keys) == 1 {
		b.warnings = append(b.warnings, journal.Problem{File: crypt.RecipientsFile,
			Error: "the bucket does not say to whom it is encrypted, so the new journal has only " + to.String() + ": name any further recipients again"})
	}
	restored, err := restore(ctx, b.History, request)
	switch {
	case errors.Is(err, journal.ErrPastEnd) && b.flaw != nil:
		return Restored{}, 0, b.stopped()
	case err != nil:
		return Restored{}, 0, err
	}
	restored.Warnings = append(b.warnings, restored.Warnings...)
	return restored, b.next - 1, nil
}

// A bucketHistory is as much of a journal as its objects give without a flaw.
type bucketHistory struct {
	journal.History
	inputs *remote.Inventory
	// next is the seq after the last input in the bucket. flaw, if set, keeps a restore from
	// getting there: a gap, an unreadable object, or an object of another history.
	next     uint64
	flaw     *segment.DamageError
	warnings []journal.Problem
}

func (b *bucketHistory) takeInventory(ctx context.Context, client *remote.Client, until Until) error {
	adoption, err := copies.PlanAdoption(ctx, client, b.Logs())
	if err != nil {
		return err
	}
	b.inputs = adoption.Inventories[0]
	// If copies of the journal have gone separate ways, an input that only one has chooses it.
	strays := b.inputs.Strays
	if len(strays) > 0 && until.Seq != nil && *until.Seq >= b.inputs.StraysEnd {
		b.warnings, strays = append(b.warnings, journal.ProblemOf("", strays[0])), nil
	}
	b.next, b.flaw = b.inputs.Reach(strays)
	end := b.next
	switch {
	case b.flaw == nil && b.next == 0:
		return fmt.Errorf("%w at %s: it has events of %s, and no input", journal.ErrNoJournal, b.Place, b.ID)
	case b.flaw == nil:
	case b.flaw.Seq == 0 || !until.isSet():
		return b.stopped()
	default:
		end = b.flaw.Seq
	}
	b.Inputs = adoption.BucketLog(0, end)

	// Events only serve to check the replay, as far as they go.
	events := adoption.Inventories[1]
	end, flaw := events.Reach(events.Strays)
	if flaw != nil {
		end, b.warnings = flaw.Seq, append(b.warnings, journal.ProblemOf("", flaw))
	}
	b.Events = adoption.BucketLog(1, end)
	return nil
}

// stopped is the error for a restore that the flaw is in the way of. It says which ones would work.
func (b *bucketHistory) stopped() error {
	var err error = b.flaw
	if b.flaw.Seq > 1 {
		err = fmt.Errorf("%w; a restore until input %d stops before that", err, b.flaw.Seq-1)
	}
	if _, other := b.inputs.Reach(nil); other == nil && b.next > b.inputs.StraysEnd {
		err = fmt.Errorf("%w, and one until input %d takes the longer history", err, b.next-1)
	}
	return err
}

// chooseJournal also knows the journals of which the bucket has only archives.
func chooseJournal(ctx context.Context, client *remote.Client, name string) (replica.Source, error) {
	holdings, err := client.Holdings(ctx)
	if err != nil {
		return replica.Source{}, err
	}
	sources, err := replica.Candidates(ctx, client)
	if err != nil {
		return replica.Source{}, err
	}
	for _, s := range sources {
		delete(holdings, s.Family)
	}
	var untailed []replica.Source
	for id := range holdings {
		untailed = append(untailed, replica.Source{Family: id, Lineage: journal.Lineage{Journal: id.String()}})
	}
	slices.SortFunc(untailed, func(a, b replica.Source) int { return cmp.Compare(a.Journal, b.Journal) })
	return replica.Choose(append(untailed, sources...), client.Location().URL, name)
}
