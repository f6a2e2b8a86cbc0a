package daybook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/store"
	"github.com/daybook/daybook/internal/vfs"
)

// A BucketJournal is a journal that has segments in a bucket.
type BucketJournal struct {
	Journal string `json:"journal"`
	// Created is as in [Info], or zero if damage hides it. LastInput is the newest input
	// in the bucket.
	Created     time.Time `json:"created,omitzero"`
	LastInput   uint64    `json:"last_input"`
	StoredBytes int64     `json:"stored_bytes"`
}

// ListJournals returns the journals at a location, oldest first.
func ListJournals(ctx context.Context, from Remote) ([]BucketJournal, error) {
	holdings, err := from.holdings(ctx)
	if err != nil {
		return nil, err
	}
	journals := []BucketJournal{}
	for id, stored := range holdings {
		f := from.folder(id)
		if err := f.inputs.AssumeEnds(ctx); err != nil {
			return nil, err
		}
		info, err := f.info(ctx)
		if err != nil && !store.IsDamage(err) {
			return nil, err
		}
		journals = append(journals, BucketJournal{Journal: id.String(), Created: info.Created, LastInput: max(f.inputs.End, 1) - 1, StoredBytes: stored})
	}
	slices.SortFunc(journals, func(a, b BucketJournal) int {
		return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Journal, b.Journal))
	})
	return journals, nil
}

// RestoreFromBucket is [Reader.Restore] for a journal of which only the bucket is left.
// It goes up to [RestoreReport.BucketInputs] unless opts say less, and changes nothing
// that is in the bucket. Cursors are not there, so the new journal has none.
//
// journal is an id from [ListJournals], or "" if the location has only one. An unknown
// one gives [ErrNoJournal]. A gap in the bucket's inputs gives a [*DamageError], unless
// opts stop before it. So does the place where two copies of the journal went separate
// ways, unless opts.UntilSeq is an input that only one of them uploaded.
func RestoreFromBucket(ctx context.Context, from Remote, journal, to string, def Definition, opts RestoreOptions) (RestoreReport, error) {
	fsys := vfs.Of(opts.Options)
	if err := checkEmpty(fsys, to); err != nil {
		return RestoreReport{}, err
	}
	id, err := from.choose(ctx, journal)
	if err != nil {
		return RestoreReport{}, err
	}
	f := from.folder(id)
	inventories, err := f.takeInventories(ctx, f.link.Override, false, nil)
	if err != nil {
		return RestoreReport{}, err
	}
	// If copies of the journal have gone separate ways, an input that only one has chooses it.
	var warnings []Problem
	inputs, strays := inventories[0], inventories[0].Strays
	if len(strays) > 0 && opts.UntilSeq != nil && *opts.UntilSeq >= inputs.StraysEnd {
		warnings, strays = []Problem{problemOf("", strays[0])}, nil
	}
	next, flaw := inputs.Reach(strays)
	stopped := func() error {
		if _, other := inputs.Reach(nil); other == nil && next > inputs.StraysEnd {
			return fmt.Errorf("%w, and one until input %d takes the longer history", stoppedBy(flaw), next-1)
		}
		return stoppedBy(flaw)
	}
	if next == 0 && flaw == nil {
		return RestoreReport{}, fmt.Errorf("%w at %s: it has events of %s, and no input", ErrNoJournal, from.URL, id)
	}
	if f.inputs.End = next; flaw != nil {
		f.inputs.End = flaw.Seq
	}
	if flaw != nil && (flaw.Seq == 0 || opts.UntilSeq == nil && opts.UntilTime.IsZero()) {
		return RestoreReport{}, stopped()
	}
	inputs.Assume(f.inputs.End)

	// Events only serve to check the replay, as far as they go.
	var eventFlaw *DamageError
	if f.events.End, eventFlaw = inventories[1].Reach(inventories[1].Strays); eventFlaw != nil {
		f.events.End, warnings = eventFlaw.Seq, append(warnings, problemOf("", eventFlaw))
	}
	inventories[1].Assume(f.events.End)

	if opts.UntilSeq == nil && opts.UntilTime.IsZero() {
		opts.UntilSeq = new(next - 1)
	}
	report, err := f.restore(ctx, fsys, to, def, opts)
	switch {
	case errors.Is(err, ErrPastEnd) && flaw != nil:
		return report, stopped()
	case err != nil:
		return report, err
	}
	report.BucketInputs, report.Warnings = next-1, append(warnings, report.Warnings...)
	return report, nil
}

func stoppedBy(flaw *DamageError) error {
	if flaw.Seq <= 1 {
		return flaw
	}
	return fmt.Errorf("%w; a restore until input %d stops before that", flaw, flaw.Seq-1)
}

func (r Remote) holdings(ctx context.Context) (map[segment.ID]int64, error) {
	if r.URL == "" {
		return nil, remoteError("the Remote has no URL")
	}
	if err := r.check(); err != nil {
		return nil, err
	}
	client, err := r.folder(segment.ID{}).link.Client()
	if err != nil {
		return nil, err
	}
	return client.Holdings(ctx)
}

func (r Remote) choose(ctx context.Context, journal string) (segment.ID, error) {
	holdings, err := r.holdings(ctx)
	if err != nil {
		return segment.ID{}, err
	}
	var names []string
	for id := range holdings {
		if id.String() == journal || journal == "" && len(holdings) == 1 {
			return id, nil
		}
		names = append(names, id.String())
	}
	slices.Sort(names)
	switch {
	case len(names) == 0:
		return segment.ID{}, fmt.Errorf("%w at %s", ErrNoJournal, r.URL)
	case journal == "":
		return segment.ID{}, remoteError(fmt.Sprintf("%s holds %d journals, so name one: %s", r.URL, len(names), strings.Join(names, ", ")))
	}
	return segment.ID{}, fmt.Errorf("%w %.40q at %s: it holds %s", ErrNoJournal, journal, r.URL, strings.Join(names, ", "))
}

// folder returns a journal that has this bucket and no file.
func (r Remote) folder(id segment.ID) *folder {
	f := newFolder(lostDisk{}, r.URL, id)
	f.connect(r.Connect)
	f.link.Override = store.Location(r.Location)
	return f
}

// A lostDisk has empty folders. It is only ever read.
type lostDisk struct{ vfs.FS }

func (lostDisk) List(string) ([]string, error) { return nil, nil }
func (lostDisk) Open(string) (vfs.File, error) { return nil, fs.ErrNotExist }
