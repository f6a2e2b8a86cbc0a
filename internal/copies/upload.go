package copies

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math"
	"slices"

	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
)

// An Uploader copies archives to the bucket, and evicts those that need not stay on the disk. Only
// the holder of the writer's lock may run one, and one run at a time. It remembers whether it has
// looked for a rival history, so one should be kept for as long as the lock is held.
//
// It may run beside an [Archiver] that does not rewrite. That one works on segments with a
// live copy or several archives, and this one on those with one archive and nothing else.
type Uploader struct {
	// KeepLocal is how many bytes of the newest archives stay, or MaxInt64 for all.
	KeepLocal int64
	// Shared says that other members of a cluster have uploaded too, so the bucket may have a segment
	// that the catalog does not list.
	Shared bool
	// Logger gets warnings.
	Logger *slog.Logger

	rivalSought bool
}

// An UploadReport says what a run did.
type UploadReport struct {
	Uploaded, Evicted int
	// Damage has an error for each archive that was not fit to upload.
	Damage []error
}

// Run does all that there is to do for logs whose bucket is adopted, oldest first. It goes on past
// damaged archives, and stops at any other failure. The first segment of the first log is never
// evicted, because a journal needs it to start.
func (u *Uploader) Run(ctx context.Context, logs []history.Local) (UploadReport, error) {
	r := uploadRun{Uploader: u, logs: logs}
	err := r.run(ctx)
	return r.UploadReport, err
}

// Evict is Run without any write to the bucket: it evicts only what the catalogs already list.
func (u *Uploader) Evict(ctx context.Context, logs []history.Local) (UploadReport, error) {
	r := uploadRun{Uploader: u, logs: logs, readOnly: true}
	err := r.run(ctx)
	return r.UploadReport, err
}

type uploadRun struct {
	*Uploader
	UploadReport
	logs     []history.Local
	readOnly bool
}

// A job is what one archive needs.
type job struct {
	log history.Local
	history.Segment
	// age orders the archives of both logs: it is how far into its log the segment lies.
	age   float64
	evict bool
}

func (u *uploadRun) run(ctx context.Context) error {
	jobs, err := u.plan()
	if err != nil || len(jobs) == 0 {
		return err
	}
	client, err := u.logs[0].Source.Client()
	if err != nil {
		return err
	}
	client = client.WithLogger(u.Logger)
	if err := CheckSameBucket(ctx, client, u.logs); err != nil {
		return err
	}
	for _, l := range u.logs {
		if err := catalogOf(l).Secure(); err != nil {
			return err
		}
	}
	// Only now are the catalogs durable, so only a plan that is made now may evict.
	if jobs, err = u.plan(); err != nil {
		return err
	}
	for _, j := range jobs {
		if err := u.do(ctx, client, j); segment.IsDamage(err) {
			u.Damage = append(u.Damage, err)
		} else if err != nil {
			return fmt.Errorf("upload %s: %w", j.log.File(j.Copies[0]), err)
		}
	}
	return nil
}

// ErrOtherBucket is the kind of [remote.ErrBucket] that CheckSameBucket gives.
var ErrOtherBucket = fmt.Errorf("%w", remote.ErrBucket)

// CheckSameBucket makes sure that the bucket still has some of the segments that were evicted. If
// it has none, it was emptied, or the same location now leads to another server. Going on would
// then put more history at risk, or split it between two places.
func CheckSameBucket(ctx context.Context, client *remote.Client, logs []history.Local) error {
	var missing []string
	for _, l := range logs {
		samples, err := evictedEnds(l)
		if err != nil {
			return err
		}
		for _, o := range samples {
			if exists, err := client.Exists(ctx, o); exists || err != nil {
				return err
			}
			missing = append(missing, o.Key())
		}
	}
	if len(missing) == 0 {
		return nil
	}
	return fmt.Errorf("%w: %s lacks all the evicted segments that it was asked for, such as %s: it has lost them, or is another place, to which you must copy them first",
		ErrOtherBucket, client.Location(), missing[0])
}

// evictedEnds returns the newest and the oldest of the objects that have no local copy.
func evictedEnds(l history.Local) (ends []remote.Object, _ error) {
	local, err := l.Source.List()
	if err != nil {
		return nil, err
	}
	c, err := l.Source.OpenCatalog()
	if err != nil {
		return nil, err
	}
	defer c.Close()
	for _, way := range []struct{ from, step int }{{c.Count() - 1, -1}, {0, 1}} {
		for i := way.from; i >= 0 && i < c.Count(); i += way.step {
			e, at := c.Next(i)
			if held := history.Locate(local, e.First); at == i && (held < 0 || local[held].First != e.First) {
				ends = append(ends, e.Object)
				break
			}
		}
	}
	return slices.Compact(ends), c.Err()
}

func (u *uploadRun) plan() ([]job, error) {
	var jobs []job
	for _, l := range u.logs {
		more, err := archives(l)
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, more...)
	}
	slices.SortStableFunc(jobs, func(a, b job) int { return cmp.Compare(a.age, b.age) })

	room := u.KeepLocal
	for i := len(jobs) - 1; i >= 0 && u.KeepLocal < math.MaxInt64; i-- {
		j := &jobs[i]
		if j.log.Log == u.logs[0].Log && j.First == j.log.Origin {
			continue
		}
		if room >= 0 {
			size, err := sizeOf(j.log, j.Copies[0])
			if err != nil {
				return nil, err
			}
			room -= size
		}
		j.evict = room < 0
	}
	return slices.DeleteFunc(jobs, func(j job) bool {
		listed := len(j.Copies) > 1
		return listed && !j.evict || !listed && u.readOnly
	}), nil
}

// archives lists the segments whose one local copy is an archive.
func archives(l history.Local) (jobs []job, _ error) {
	local, err := l.Source.List()
	if err != nil {
		return nil, err
	}
	list, err := l.Segments.AddObjects(local)
	for _, s := range list {
		if len(s.Files()) == 1 && s.Copies[0].Place() == history.Archived {
			jobs = append(jobs, job{log: l, Segment: s, age: float64(s.First) / float64(local[len(local)-1].First+1)})
		}
	}
	return jobs, err
}

func sizeOf(l history.Local, c history.Copy) (int64, error) {
	f, err := l.Folder.FS.Open(l.Folder.Path(c))
	if err != nil {
		return 0, err
	}
	defer f.Close()
	return f.Size()
}

// do is the whole protocol for one archive. The archive is removed only after its object has been
// read back and compared in this same run, and the object's entry in the catalog is durable.
func (u *uploadRun) do(ctx context.Context, client *remote.Client, j job) error {
	l, archive := j.log, j.Copies[0]
	usable := false
	if len(j.Copies) > 1 {
		var err error
		if usable, err = canReplace(ctx, l, client, j.Copies[1], archive); err != nil {
			return err
		}
	}
	if !usable && u.readOnly {
		return &segment.DamageError{File: j.Copies[1].Entry().Key(), Seq: j.First, Reason: "the object is missing or has other bytes, so its archive stays on this disk"}
	}
	if !usable && u.Shared {
		var err error
		if usable, err = recordExisting(ctx, l, client, archive); err != nil {
			return err
		}
	}
	if !usable {
		e, err := send(ctx, l, client, archive)
		if err != nil {
			return err
		}
		if err := catalogOf(l).Record(e); err != nil {
			return err
		}
		u.Uploaded++
		if l.Log == u.logs[0].Log && !u.rivalSought {
			u.rivalSought = u.seekRival(ctx, client, l.Log, e)
		}
	}
	if err := ctx.Err(); err != nil || !j.evict {
		return err
	}
	// The folder needs no sync: an archive that comes back is evicted again.
	if err := remove(ctx, l, archive); err != nil {
		return err
	}
	u.Evicted++
	return nil
}

// seekRival warns if the bucket has other records at the seqs of an upload. A folder that was
// copied or rolled back opens like any other, so this is the first chance to notice. Nothing shows
// which copy is the right one, so both go on. done is false while the bucket is ahead of this
// upload, since the two histories may yet diverge.
func (u *uploadRun) seekRival(ctx context.Context, client *remote.Client, l *history.Log, ours remote.Entry) (done bool) {
	at := func(first uint64) []remote.Object {
		objects, _ := client.ObjectsAt(ctx, l.Identity, first) // a warning is not worth failing an upload for
		return slices.DeleteFunc(objects, func(o remote.Object) bool { return o == ours.Object })
	}
	for _, o := range at(ours.First) {
		if e, err := history.DescribeObject(ctx, l, o); err == nil && !e.SameRecords(ours) {
			u.Logger.Warn("the bucket has another history of this journal: its folder has been copied or rolled back, and seqs have been used twice",
				"from_seq", e.First, "theirs", e.Key(), "ours", ours.Key())
			return true
		}
	}
	return len(at(ours.End.Next)) == 0
}

// recordExisting looks for an object that holds an archive's records, in whatever codec. If it can
// read one back, it adds that to the catalog.
func recordExisting(ctx context.Context, l history.Local, client *remote.Client, archive history.Copy) (found bool, _ error) {
	objects, err := client.ObjectsAt(ctx, l.Identity, archive.First)
	if err != nil {
		return false, err
	}
	for _, o := range objects {
		e, err := history.DescribeObject(ctx, l.Log, o)
		if err == nil {
			found, err = client.Holds(ctx, o)
		}
		if found && err == nil {
			found, err = equivalent(ctx, l.Log, archive, history.ObjectCopy(e))
		}
		switch {
		case found:
			return true, catalogOf(l).Record(e)
		case err != nil && !segment.IsDamage(err):
			return false, err
		}
	}
	return false, nil
}

// canReplace reports whether an object of an earlier run can still take an archive's place.
func canReplace(ctx context.Context, l history.Local, client *remote.Client, uploaded, archive history.Copy) (bool, error) {
	want := uploaded.Entry().Object
	if same, err := client.Holds(ctx, want); !same {
		return false, err
	}
	if have, err := objectOf(ctx, l, archive); err != nil || have == want {
		return err == nil, err
	}
	// It has been rewritten since, or else was put there from another copy of the journal.
	if same, err := equivalent(ctx, l.Log, archive, uploaded); same || err != nil {
		return same, err
	}
	return false, &segment.DamageError{File: l.File(archive), Seq: archive.First, Reason: "it holds other records than " + want.Key() + ", which was uploaded in its place"}
}

// send checks an archive, uploads it, and reads the object back.
func send(ctx context.Context, l history.Local, client *remote.Client, archive history.Copy) (remote.Entry, error) {
	o, err := objectOf(ctx, l, archive)
	if err != nil {
		return remote.Entry{}, err
	}
	x, err := history.VerifyCopy(ctx, l.Log, archive)
	if err != nil {
		return remote.Entry{}, err
	}
	f, err := l.Folder.FS.Open(l.Folder.Path(archive))
	if err != nil {
		return remote.Entry{}, err
	}
	defer f.Close()
	x.End.Offset += segment.BatchHeaderSize // the seal
	return remote.Entry{Object: o, CRC: x.Header.CRC, End: x.End}, client.Upload(ctx, o, f)
}

// objectOf names the object that would hold an archive's bytes.
func objectOf(ctx context.Context, l history.Local, archive history.Copy) (remote.Object, error) {
	f, err := l.Folder.FS.Open(l.Folder.Path(archive))
	if err != nil {
		return remote.Object{}, err
	}
	defer f.Close()
	return remote.NewObject(ctx, l.Identity, archive.First, archive.Codec, f)
}
