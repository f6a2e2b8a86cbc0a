package admin

import (
	"context"
	"errors"
	"slices"

	"github.com/daybook/daybook/internal/copies"
	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/pruned"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/replica"
	"github.com/daybook/daybook/internal/segment"
)

// Missing is a run of inputs that a backup or the bucket has, and the journal's folder has not.
type Missing struct {
	First, Last uint64
	Journal     string
	// One of Backup and Bucket says where they are.
	Backup string
	Bucket remote.Location
	// Forked says that the folder has other inputs from First on than the backup has.
	Forked bool
}

// otherEnds is how far the inputs reach outside the journal's folder. Each is the seq after
// the last input, or 0.
type otherEnds struct {
	inBackup uint64
	// inBucket counts only the archived inputs that do not fit the folder.
	inBucket uint64
	bucket   remote.Location
}

// readBackupEnd must come before the journal's own inputs are read, so that a backup which
// is refreshed meanwhile does not seem to be ahead.
func (r *repair) readBackupEnd(ctx context.Context) error {
	if len(r.backups) == 0 {
		return nil
	}
	end, err := r.backups[0].Inputs.NewestKnown(ctx)
	r.ends.inBackup = end.Next
	// What an ancestor took after the fork is another history, which the journal does not lack.
	if parted, ok := r.forks.Parting(r.backupForks); ok && !r.lineageLost && len(r.backupForks.Since(r.forks)) == 0 {
		r.ends.inBackup = min(end.Next, parted.Input+1)
	}
	return err
}

// noteMissing compares the end of the journal's inputs with that of its other copies.
func (r *repair) noteMissing(ctx context.Context, inputs copies.Assessment) error {
	next, anchor := inputs.Next, segment.Position{}
	if endsInHole(inputs) {
		last := inputs.Holes[len(inputs.Holes)-1]
		next, anchor = last.From, last.Anchor
	}
	if end := r.ends.inBackup; end > 0 {
		backup, common := r.backups[0], min(next, end)
		fork, err := firstDifference(ctx, r.folder.Inputs.Log, backup.Inputs.Log, common)
		if err != nil {
			return err
		}
		if fork < end {
			forked := fork < common
			// The histories may part inside the damage. A backup that cannot be read there proves nothing.
			if !forked && anchor.Next > 0 {
				crc, err := backup.Inputs.ChecksumBefore(ctx, anchor.Next)
				forked = err == nil && crc != anchor.CRC
			}
			r.Missing = append(r.Missing, Missing{First: fork, Last: end - 1, Journal: backup.Name(), Backup: backup.Dir, Forked: forked})
		}
	}
	end, err := r.bucketEnd(ctx, next)
	if end > next {
		r.Missing = append(r.Missing, Missing{First: next, Last: end - 1, Journal: r.folder.Name(), Bucket: r.ends.bucket})
	}
	return err
}

// bucketEnd returns the seq after the last input that the bucket has, in its archives or its tail.
func (r *repair) bucketEnd(ctx context.Context, next uint64) (uint64, error) {
	if r.ends.bucket.URL == "" {
		return 0, nil
	}
	client, err := r.folder.Link.ClientAt(r.ends.bucket)
	if err != nil {
		return 0, err
	}
	end, err := replica.TailEnd(ctx, client, r.folder.ID, next)
	return max(end, r.ends.inBucket), err
}

// endsInHole reports whether a log's last hole has no segment after it.
func endsInHole(log copies.Assessment) bool {
	return slices.ContainsFunc(log.Holes, func(h copies.Hole) bool { return h.Next == 0 })
}

// firstDifference returns the first seq at which two logs are known to differ, or else end.
// A running checksum stands for all the records before it, so a binary search finds it.
func firstDifference(ctx context.Context, a, b *history.Log, end uint64) (uint64, error) {
	low, high := uint64(0), end
	for seq := end; low < high; seq = high - (high-low)/2 {
		differ, err := differBefore(ctx, a, b, seq)
		switch {
		case err != nil:
			return 0, err
		case differ:
			high = seq - 1
		default:
			low = seq
		}
	}
	return low, nil
}

// differBefore is false where damage or a prune hides the answer.
func differBefore(ctx context.Context, a, b *history.Log, seq uint64) (bool, error) {
	var crcs [2]uint32
	for i, log := range []*history.Log{a, b} {
		crc, err := log.ChecksumBefore(ctx, seq)
		if segment.IsDamage(err) || errors.Is(err, history.ErrShort) || errors.Is(err, pruned.Err) {
			return false, nil
		}
		if err != nil {
			return false, err
		}
		crcs[i] = crc
	}
	return crcs[0] != crcs[1], nil
}
