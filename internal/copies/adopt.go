package copies

import (
	"context"
	"fmt"
	"math"

	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
)

// An Adoption is a plan to make a bucket the journal's own: an inventory of each log, from which
// its catalog is made. The caller inspects the inventories, and decides by its own policy.
type Adoption struct {
	// Inventories has one for each log, in the order in which they were given.
	Inventories []*remote.Inventory

	client *remote.Client
	logs   []*history.Log
}

// PlanAdoption finds out what the client's bucket holds of each log. It changes nothing.
func PlanAdoption(ctx context.Context, client *remote.Client, logs []*history.Log) (*Adoption, error) {
	a := &Adoption{client: client, logs: logs}
	for _, l := range logs {
		inv, err := takeInventory(ctx, client, l)
		if err != nil {
			return nil, err
		}
		a.Inventories = append(a.Inventories, inv)
	}
	return a, nil
}

// CheckNothingLacks refuses a bucket that does not have every segment which has been evicted to
// the old one. A journal that moves to another bucket must pass it.
func (a *Adoption) CheckNothingLacks() error {
	for _, inv := range a.Inventories {
		if inv.Lacks != "" {
			return fmt.Errorf("%w: %s lacks %s, of which there is no local copy: copy the journal's objects there first, or keep the old location",
				remote.ErrBucket, a.client.Location(), inv.Lacks)
		}
	}
	return nil
}

// Commit writes the catalog of each log, and then saves the location as adopted. It keeps the old
// files aside. The logs are those of the plan, in the same order.
func (a *Adoption) Commit(link *remote.Link, logs []history.Local) error {
	for i, l := range logs {
		if err := catalogOf(l).Replace(a.Inventories[i].Entries); err != nil {
			return err
		}
	}
	old, _ := link.ReadLocation() // a damaged file has no flag to keep
	at := a.client.Location()
	return link.WriteLocation(remote.SavedLocation{Location: at, Adopted: true, Detached: old.Detached && old.Location == at})
}

// Assume returns the logs as they would be read after Commit, and writes nothing.
func (a *Adoption) Assume(logs []history.Local) (assumed []history.Local) {
	for i, l := range logs {
		assumed = append(assumed, l.WithTier(remote.Assume(l.Identity, a.client, a.Inventories[i].Entries)))
	}
	return assumed
}

// BucketLog returns the ith log as one that is read from the bucket alone, and ends before the seq end.
func (a *Adoption) BucketLog(i int, end uint64) *history.Log {
	return fromBucket(a.logs[i], a.client, a.Inventories[i].Before(end)).WithLimit(history.UpTo(end))
}

// BucketEnds returns a log that has only the first and the last readable object of l, and the seq
// after those. That is enough to describe a journal, and costs far less than an inventory.
func BucketEnds(ctx context.Context, client *remote.Client, l *history.Log) (_ *history.Log, end uint64, _ error) {
	entries, end, err := remote.Ends(ctx, client, l.Identity, inspector{fromBucket(l, client, nil)})
	if err != nil {
		return nil, 0, err
	}
	return fromBucket(l, client, entries).WithLimit(history.UpTo(end)), end, nil
}

func fromBucket(l *history.Log, client *remote.Client, entries []remote.Entry) *history.Log {
	start, _ := l.Source.ReadStart() // whatever reads the setup meets any error again
	return l.WithSource(history.Bucket{Tier: remote.Assume(l.Identity, client, entries), Pruned: start})
}

func takeInventory(ctx context.Context, client *remote.Client, l *history.Log) (*remote.Inventory, error) {
	disk, err := describeFiles(ctx, l)
	if err != nil {
		return nil, err
	}
	old, err := l.Source.OpenCatalog()
	if err != nil {
		return nil, err
	}
	defer old.Close()
	return remote.TakeInventory(ctx, client, l.Identity, disk, old, inspector{fromBucket(l, client, nil)})
}

// describeFiles reads the two ends of each local segment, and leaves out those whose header is damaged.
func describeFiles(ctx context.Context, l *history.Log) (remote.Local, error) {
	floor, err := l.Segments.Floor()
	if err != nil {
		return remote.Local{}, err
	}
	list, err := l.Source.List()
	disk := remote.Local{LiveEnd: math.MaxUint64, Floor: floor.Next}
	for i, s := range list {
		r, err := history.OpenNearest(ctx, l, &s)
		if segment.IsDamage(err) {
			continue
		} else if err != nil {
			return disk, err
		}
		end, sealed, err := r.End()
		r.Close()
		if err != nil {
			return disk, err
		}
		if !sealed {
			end = segment.Position{}
		}
		if !sealed && i+1 == len(list) && r.Copy.Place() == history.Live {
			disk.LiveEnd = s.First
		}
		disk.Segments = append(disk.Segments, remote.LocalSegment{Header: r.Header, End: end})
	}
	return disk, err
}

// An inspector is the [remote.Inspector] that reads objects through a log.
type inspector struct{ log *history.Log }

func (i inspector) Describe(ctx context.Context, o remote.Object) (remote.Entry, error) {
	return history.DescribeObject(ctx, i.log, o)
}

func (i inspector) Verify(ctx context.Context, e remote.Entry) error {
	_, err := history.VerifyCopy(ctx, i.log, history.ObjectCopy(e))
	return err
}
