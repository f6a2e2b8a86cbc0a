package daybook

import (
	"cmp"
	"context"
	"time"

	"github.com/daybook/daybook/internal/admin"
	"github.com/daybook/daybook/internal/crypt"
	"github.com/daybook/daybook/internal/vfs"
)

// BackupOptions are the settings of [Reader.Backup].
type BackupOptions struct {
	// Quick does not read again the finished segments that earlier runs copied.
	Quick bool
	// Decrypt makes a clear copy of an encrypted backup, which a writer can then open. The copy still remembers
	// to encrypt its own bucket and backups. For any other folder it gives [ErrInvalid].
	Decrypt bool
}

// A BackupReport says what a backup holds, and what it took to get there.
type BackupReport struct {
	Inputs uint64 `json:"inputs"`
	Events uint64 `json:"events"`
	// FirstInput is where the backup's own history begins. See [Reader.Backup].
	FirstInput uint64 `json:"first_input"`
	// Files and Bytes count the segments and snapshots that this run copied.
	Files int   `json:"files"`
	Bytes int64 `json:"bytes"`
	// Recipients are the public keys that can open the backup, if it is encrypted. Rekeyed counts those of Files
	// that an earlier run had encrypted to others.
	Recipients []string `json:"recipients,omitempty"`
	Rekeyed    int      `json:"rekeyed,omitempty"`
	// Problems lists the journal's damaged snapshots and cursors, which were left out.
	Problems []Problem `json:"problems,omitempty"`
	// Warnings lists the copy's own segments that had to be set aside.
	Warnings []Problem `json:"warnings,omitempty"`
}

// Backup makes the folder to a copy of the journal as it stands, under the same id, or
// brings such a copy up to date. It copies only the files that are new or have grown,
// reads each back, and replaces any that it finds damaged there.
//
// The copy stands by itself: it has the remote segments as archives, and no bucket. It is
// encrypted if the reader has a [Keyring], which it needs if the journal or the copy is encrypted.
//
// It deletes no history. After a [Prune], a new copy begins where the journal does, and an older one keeps what
// it has, until it is pruned itself. One that ends before the journal begins gives [ErrOccupied].
//
// It gives [ErrOccupied] if to holds anything else, or inputs that this journal has not. If
// to is a journal in use, such as a backup that a writer has opened, that is [ErrNotBackup].
//
// If snapshots or cursors of the journal are damaged, it copies all the rest, and returns
// the full report along with a [*DamageError].
func (r *Reader) Backup(ctx context.Context, to string, opts BackupOptions) (BackupReport, error) {
	if err := r.folder().CheckUnchanged(); err != nil {
		return BackupReport{}, err
	}
	r.trySync(ctx)
	b, err := admin.Backup(ctx, r.folder(), to, opts.Quick, opts.Decrypt)
	return BackupReport{
		Inputs: b.Inputs, Events: b.Events, FirstInput: b.FirstInput, Files: b.Files, Bytes: b.Bytes, Recipients: b.Recipients, Rekeyed: b.Rekeyed,
		Problems: problems(b.LeftOut), Warnings: problems(b.SetAside),
	}, err
}

// RestoreOptions are the settings of [Reader.Restore].
type RestoreOptions struct {
	// UntilSeq is the last input to keep. UntilTime instead keeps the inputs before the
	// first that is later. With neither, all are kept.
	//
	// UntilTime gives [ErrInvalid] if it would keep no input, or if times go back so that
	// it would drop an input that is not later. The error says which seqs to choose from.
	UntilSeq  *uint64
	UntilTime time.Time
	// Of Options, the new journal is written with SegmentSize, Codec, SnapshotShare, NoArchive and
	// Remote. Without a Codec it gets that of the old journal's newest archive. It does
	// not inherit the old one's bucket, but is encrypted to the same recipients as that was.
	Options Options
}

// A RestoreReport describes a restored journal.
type RestoreReport struct {
	// Journal is its id, and Parent that of the journal that it came from.
	Journal string `json:"journal"`
	Parent  string `json:"parent"`
	// The rest is from its replay check. Inputs is also the seq of the fork.
	Inputs uint64 `json:"inputs"`
	Events uint64 `json:"events"`
	SHA256 string `json:"sha256"`
	// LastTime is the time of its last input, if it has one.
	LastTime time.Time `json:"last_time,omitzero"`
	// BucketInputs is set by [RestoreFromBucket]: the last input in the bucket. Any later
	// ones were only on the old journal's disk.
	BucketInputs uint64 `json:"bucket_inputs,omitempty"`
	// Warnings lists what was damaged in the old journal and had to be done without.
	Warnings []Problem `json:"warnings,omitempty"`
}

// Restore builds a new journal in the folder to, from this one's inputs up to a point,
// and runs the replay check on it. It needs nothing but those inputs to be intact. Where
// the old events or their checksums can be read, the new ones must be the same.
//
// The new journal has a new id, because its later seqs will mean other things. It
// records its parent, and has the old cursors, none beyond its last event.
//
// It gives [ErrOccupied] if to is not empty, and [ErrPastEnd] for a point after the last
// input. What a failed or interrupted restore leaves does not open, and can be deleted.
func (r *Reader) Restore(ctx context.Context, to string, def Definition, opts RestoreOptions) (RestoreReport, error) {
	opts.Options = vfs.With(opts.Options, crypt.Disk(r.folder().FS))
	if opts.Options.Remote.Keyring == nil {
		opts.Options.Remote.Keyring = r.folder().Keys
	}
	request, err := opts.request(to, def)
	if err = cmp.Or(err, r.folder().CheckUnchanged()); err != nil {
		return RestoreReport{}, err
	}
	restored, err := admin.Restore(ctx, r.folder(), request)
	if err != nil {
		return RestoreReport{}, err
	}
	return restoreReport(restored), nil
}

// A BucketJournal is a journal that has segments in a bucket.
type BucketJournal struct {
	Journal string `json:"journal"`
	// Created is as in [Info], or zero if damage hides it. LastInput is the newest input
	// in the bucket.
	Created     time.Time `json:"created,omitzero"`
	LastInput   uint64    `json:"last_input"`
	StoredBytes int64     `json:"stored_bytes"`
	// Parent and Fork are as in [Info].
	Parent string `json:"parent,omitempty"`
	Fork   uint64 `json:"fork,omitempty"`
}

// ListJournals returns the journals at a location, oldest first.
func ListJournals(ctx context.Context, from Remote) ([]BucketJournal, error) {
	client, err := from.dial()
	if err != nil {
		return nil, err
	}
	journals, err := admin.ListJournals(ctx, client)
	if err != nil {
		return nil, err
	}
	return listed(convert(journals, func(j admin.BucketJournal) BucketJournal { return BucketJournal(j) })), nil
}

// RestoreFromBucket is [Reader.Restore] for a journal of which only the bucket is left.
// It goes up to [RestoreReport.BucketInputs] unless opts say less, and changes nothing
// that is in the bucket. [Remote.Resume] is quicker, since it replays no old history.
//
// journal is an id from [ListJournals], or "" to choose as [Remote.Journal] says. An unknown
// one gives [ErrNoJournal]. A gap in the bucket's inputs gives a [*DamageError], unless
// opts stop before it.
//
// A bucket that only release 1 has written has no cursors, and may have the archives of two
// copies that went separate ways. That is damage too, unless opts.UntilSeq is an input that
// only one of them uploaded.
func RestoreFromBucket(ctx context.Context, from Remote, journal, to string, def Definition, opts RestoreOptions) (RestoreReport, error) {
	if opts.Options.Remote.Keyring == nil {
		opts.Options.Remote.Keyring = from.Keyring
	}
	request, err := opts.request(to, def)
	if err != nil {
		return RestoreReport{}, err
	}
	client, err := from.dial()
	if err != nil {
		return RestoreReport{}, err
	}
	restored, lastInput, err := admin.RestoreFromBucket(ctx, client, cmp.Or(journal, from.Journal), request)
	if err != nil {
		return RestoreReport{}, err
	}
	report := restoreReport(restored)
	report.BucketInputs = lastInput
	return report, nil
}

func (o RestoreOptions) request(to string, def Definition) (admin.RestoreRequest, error) {
	s, err := o.Options.resolve()
	request := admin.RestoreRequest{
		Machine: def.internal(), Until: admin.Until{Seq: o.UntilSeq, Time: o.UntilTime},
		To: s.site(to), SegmentSize: s.SegmentSize, NoArchive: s.NoArchive, KeyWindow: o.Options.KeyWindow, Policy: s.policy(),
	}
	if o.Options.Codec == "" {
		request.Policy.Codec = nil
	}
	return request, cmp.Or(err, def.check())
}

func restoreReport(r admin.Restored) RestoreReport {
	return RestoreReport{
		Journal: r.Journal, Parent: r.Parent, LastTime: r.LastTime, Warnings: problems(r.Warnings),
		Inputs: r.Checked.Inputs, Events: r.Checked.Events, SHA256: r.Checked.SHA256,
	}
}
