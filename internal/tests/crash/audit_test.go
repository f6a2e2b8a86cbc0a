package crash

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

func (p *promised) open(ctx context.Context, opts daybook.Options) (*daybook.Journal, error) {
	opts.Remote, opts.SnapshotShare = p.remote(), p.share
	j, err := daybook.Open(ctx, fixture.SimDir, fixture.ChainDef, opts)
	if err == nil {
		p.update(func() { p.created = true })
	}
	return j, err
}

// close notes that a journal which closes well has left a snapshot of all its inputs.
func (p *promised) close(j *daybook.Journal) error {
	err := j.Close()
	if err == nil {
		p.update(func() { p.snapshot = max(p.snapshot, j.Durable().Input) })
	}
	return err
}

// auditCrashed is what must hold of a journal with no writer at any moment, even
// before it has been recovered.
func auditCrashed(disk *simfs.Disk, p *promised) error {
	_, err := auditHistory(disk, p)
	if errors.Is(err, daybook.ErrNoJournal) && !p.created {
		return nil
	}
	return err
}

// auditHistory also says whether the event log has every event of the inputs.
func auditHistory(disk *simfs.Disk, p *promised) (whole bool, _ error) {
	ctx := context.Background()
	r, err := daybook.OpenReader(fixture.SimDir, vfs.With(daybook.ReadOptions{Connect: p.remote().Connect}, disk.Start()))
	if err != nil {
		return false, err
	}
	last, err := p.readHistory(ctx, reader{Reader: r})
	if err != nil {
		return false, err
	}
	status, report, err := fixture.Inspect(ctx, r, !p.stray)
	if err != nil {
		return false, err
	}
	if report.Inputs != last.Input || status.Input.LastSeq != last.Input || status.Events.LastSeq != last.Event {
		return false, fmt.Errorf("readers end at %v, status at %d and %d, and check at input %d",
			last, status.Input.LastSeq, status.Events.LastSeq, report.Inputs)
	}
	return report.Events == last.Event, p.checkStatus(status)
}

// auditRecovered adds what must hold once a writer has opened the journal, archived
// and closed it: no event is missing, and nothing is left half done.
func auditRecovered(disk *simfs.Disk, p *promised) error {
	whole, err := auditHistory(disk, p)
	if err != nil {
		return err
	}
	if !whole {
		return errors.New("the event log is short")
	}
	// A live copy may stay beside its archive: a power cut can bring back a dropped
	// snapshot, and so take back the safe point. Below it, archive finds any such copy.
	archives := map[string]string{}
	for _, path := range disk.Paths() {
		segment, ext, _ := strings.Cut(path, ".log.")
		switch {
		case strings.HasSuffix(path, vfs.TempSuffix):
			return fmt.Errorf("%s is left behind", path)
		case ext == "", strings.Contains(ext, "-"): // no archive, or one that is set aside
		case archives[segment] != "":
			return fmt.Errorf("both %s and %s are left", archives[segment], path)
		default:
			archives[segment] = path
		}
	}
	return nil
}

// restart is a new writer's whole life after a crash: it recovers, takes an input,
// finishes the archiving and closes.
func restart(disk *simfs.Disk, p *promised) (err error) {
	// Reading syncs the input log, which would hide a recovery that forgets to. So it
	// is done on a clone, and only now and then on the disk itself.
	if err := auditCrashed(disk.Clone(0), p.Clone()); err != nil {
		return fmt.Errorf("before recovery: %w", err)
	}
	ctx := context.Background()
	if len(p.offered)%3 == 1 {
		if err := auditCrashed(disk, p); err != nil {
			return err
		}
	}
	// An operator may get there first, and drop snapshots on the word of the newest.
	if strings.Count(strings.Join(disk.Paths(), " ")+" ", ".snap ") > 1 {
		if err := fixture.ArchiveOnSim(disk.Start(), daybook.ArchiveOptions{KeepSnapshots: 1, SnapshotShare: p.share}); err != nil {
			return fmt.Errorf("archive before recovery: %w", err)
		}
	}

	j, err := p.open(ctx, fixture.SimOptions(disk.Start()))
	if err != nil {
		return fmt.Errorf("open: %w", err)
	}
	defer func() { err = errors.Join(err, p.close(j)) }()
	if _, err := p.readHistory(ctx, reader{j.Reader(), true}); err != nil {
		return err
	}
	if j.Recovery().Replayed == 0 {
		// This writes nothing, and calls the snapshot that was restored durable.
		if err := p.takeSnapshot(ctx, j); err != nil {
			return err
		}
	}
	if err := p.submit(ctx, j, 2); err != nil {
		return err
	}
	return p.archive(ctx, j)
}

// archive checks that a run leaves nothing to do.
func (p *promised) archive(ctx context.Context, j *daybook.Journal) error {
	if _, err := j.Archive(ctx); err != nil {
		return err
	}
	status, err := j.Reader().Status(ctx, daybook.StatusOptions{})
	if left := status.Input.Archivable + status.Events.Archivable; err == nil && left > 0 {
		return fmt.Errorf("the archiver has left %d segments", left)
	}
	if left := status.Input.Archived.Segments + status.Events.Archived.Segments; err == nil && p.bucket != nil && left > 1 {
		return fmt.Errorf("%d archives are left on the disk", left)
	}
	return err
}
