package daybook

import (
	"context"
	"errors"

	"github.com/daybook/daybook/internal/store"
)

// MissingInputs is a run of inputs that a backup or the bucket has and the journal's folder
// has not, as after the folder was rolled back. [Reader.Restore] or [RestoreFromBucket]
// makes a journal that has them.
type MissingInputs struct {
	First uint64 `json:"first"`
	Last  uint64 `json:"last"`
	// Journal is the journal's id, which chooses it among others in a bucket.
	Journal string `json:"journal"`
	// One of Backup and Bucket says where they are.
	Backup string   `json:"backup,omitempty"`
	Bucket Location `json:"bucket,omitzero"`
	// Forked says that the folder has other inputs from First on than the backup has.
	Forked bool `json:"forked,omitempty"`
}

// readBackupEnd must come before the journal's own inputs are read, so that a backup which
// is refreshed meanwhile does not seem to be ahead.
func (r *repair) readBackupEnd(ctx context.Context) (err error) {
	if r.backup.inputs != nil {
		r.backupEnd, err = r.backup.inputs.NewestKnown(ctx)
	}
	return err
}

// noteMissing compares the end of the journal's inputs with that of its other copies.
func (r *repair) noteMissing(ctx context.Context, inputs store.Mending) error {
	id, next := r.folder.id.String(), inputs.Next
	if endless(inputs) {
		next = inputs.Holes[len(inputs.Holes)-1].From
	}
	if r.backupEnd.Next > 0 {
		common := min(next, r.backupEnd.Next)
		fork, err := firstDifference(ctx, r.folder.inputs, r.backup.inputs, common)
		if err != nil {
			return err
		}
		if fork < r.backupEnd.Next {
			r.Missing = append(r.Missing, MissingInputs{First: fork, Last: r.backupEnd.Next - 1, Journal: id, Backup: r.backup.dir, Forked: fork < common})
		}
	}
	if r.bucketEnd > next {
		r.Missing = append(r.Missing, MissingInputs{First: next, Last: r.bucketEnd - 1, Journal: id, Bucket: r.bucket})
	}
	return nil
}

// firstDifference returns the first seq at which two logs are known to differ, or else end.
// A running checksum stands for all the records before it, so a binary search finds it.
func firstDifference(ctx context.Context, a, b *store.Log, end uint64) (uint64, error) {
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

// differBefore is false where damage hides the answer.
func differBefore(ctx context.Context, a, b *store.Log, seq uint64) (bool, error) {
	var crcs [2]uint32
	for i, log := range []*store.Log{a, b} {
		crc, err := log.ChecksumBefore(ctx, seq)
		if store.IsDamage(err) || errors.Is(err, store.ErrShort) {
			return false, nil
		}
		if err != nil {
			return false, err
		}
		crcs[i] = crc
	}
	return crcs[0] != crcs[1], nil
}
